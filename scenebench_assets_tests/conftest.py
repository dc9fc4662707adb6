import os
from pathlib import Path

import pytest
from hypothesis import settings

from scenebench_assets_tests.small_project import SmallProject

settings.register_profile("seeded", derandomize=True, max_examples=50, deadline=None, database=None)
settings.load_profile("seeded")
# Whatever a test finds wrong with our settings, Dagster uploads nothing.
os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(scope="session")
def shared_data():
    """Real files with known answers. They are other people's, so they are not in the repository."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not at ../shared/data")
    return folder


@pytest.fixture(scope="session")
def run_project():
    """Run a project folder in this process, as `scenebench run` does."""
    from scenebench_assets.config import load_project
    from scenebench_assets.graph.run import materialize

    return lambda folder, select=None: materialize(load_project(folder), select)


@pytest.fixture
def own_user_cache(tmp_path_factory, monkeypatch):
    """Where the link to a project with brackets in its name goes."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "user_cache"))


@pytest.fixture
def small(tmp_path, own_user_cache):
    return SmallProject(tmp_path / "study [v2]")
