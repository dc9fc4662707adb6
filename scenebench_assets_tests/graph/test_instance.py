"""Dagster reads the path of its folder as a glob and as a URL. A project's name must mean nothing to it."""

import shutil
import sys

import dagster as dg
import pytest

from scenebench_assets import api
from scenebench_assets.config import load_project
from scenebench_assets.graph import event_log
from scenebench_assets.graph.instance import dagster_home
from scenebench_assets_tests.small_project import EXEC, SmallProject

pytestmark = pytest.mark.usefixtures("own_user_cache")


def project_in(folder):
    project = SmallProject(folder)
    project.write("scenebench.toml", EXEC)
    return project


def instance_of(root):
    return dg.DagsterInstance.from_config(str(dagster_home(load_project(root))))


@pytest.mark.parametrize("name", ["study [v2]", "study?", "study*", "study%41", "주방 #1 & {id}"])
def test_any_folder_keeps_telemetry_off_and_its_history_to_itself(tmp_path, name):
    """The neighbour is what the name would match or decode to."""
    neighbour, project = project_in(tmp_path / "studyA"), project_in(tmp_path / name)
    with instance_of(neighbour.root):
        assert project.run().ok
    assert set(tmp_path.iterdir()) == {neighbour.root, project.root}
    for each, n_runs in ((project, 1), (neighbour, 0)):
        assert len(list(each.out.glob("dagster/history/runs/*-*.db"))) == n_runs
        with instance_of(each.root) as instance:
            assert not instance.telemetry_enabled
            assert instance.get_runs_count() == n_runs


def test_a_copied_project_keeps_its_own_run_history(small, tmp_path):
    small.write("scenebench.toml", EXEC)
    small.run()
    copy = shutil.copytree(small.root, tmp_path / "copy")
    assert api.run(copy).ok
    for root, runs in ((small.root, 1), (copy, 2)):
        with instance_of(root) as instance:
            assert len(instance.fetch_materializations(dg.AssetKey("exec_summary"), 9).records) == runs


def test_a_plain_path_needs_nothing_outside_the_project(tmp_path):
    project = project_in(tmp_path / "study")
    assert dagster_home(load_project(project.root)) == project.out / "dagster"


def test_emptying_the_users_cache_loses_no_history(small, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    assert small.run("exec_summary").ok
    shutil.rmtree(tmp_path / "cache")
    with instance_of(small.root) as instance:
        assert instance.get_runs_count() == 1


def test_without_any_plain_path_nothing_runs(small, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache [old]"))
    with pytest.raises(api.InputError, match="XDG_CACHE_HOME"):
        small.run()


@pytest.mark.parametrize("change", ["moved", "renamed"])
def test_where_dagsters_private_parts_have_changed_its_own_event_log_goes_on_with_the_history(
    small, monkeypatch, change
):
    assert small.run("exec_scores").ok
    if change == "moved":
        monkeypatch.setitem(sys.modules, event_log.__name__, None)
    else:
        monkeypatch.setattr(event_log, "SqliteEventLogStorage", object)
    assert small.run("exec_scores").ok and "EventLog" not in (small.out / "dagster/dagster.yaml").read_text()
    with instance_of(small.root) as instance:
        assert len(instance.fetch_materializations(dg.AssetKey("exec_scores"), 9).records) == 2
