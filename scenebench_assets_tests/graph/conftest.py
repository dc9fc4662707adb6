import pytest

from scenebench_assets_tests.graph.small_project import SmallProject


@pytest.fixture
def small(tmp_path):
    return SmallProject(tmp_path / "study [v2]")
