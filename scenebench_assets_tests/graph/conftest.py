import pytest

from scenebench_assets_tests.graph.small_project import SmallProject


@pytest.fixture(autouse=True)
def own_user_cache(tmp_path_factory, monkeypatch):
    """Where the link to a project with brackets in its name goes."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "user_cache"))


@pytest.fixture
def small(tmp_path):
    return SmallProject(tmp_path / "study [v2]")
