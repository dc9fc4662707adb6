import os
import time
from contextlib import ExitStack, suppress
from dataclasses import replace

import dagster as dg
import pytest

from scenebench_assets import api
from scenebench_assets.config import load_project
from scenebench_assets.graph import sensor
from scenebench_assets.graph.instance import dagster_home
from scenebench_assets.labels import drops
from scenebench_assets.pipeline import due
from scenebench_assets.visibility.tables import lane as visibility
from scenebench_assets_tests.small_project import EXEC, VISIBILITY

IDLE = "Every table is current."
LABELLED = {f"visibility_{name}" for name in ("labels", "ablation", "gain", "breakdowns", "review")}
OUTPUTS = {"paper", "report"}


class Daemon:
    """Does for the sensor what Dagster's daemon does, with a clock that a test moves."""

    def __init__(self, small, instance):
        self.small, self.instance, self.cursor, self.now = small, instance, None, int(time.time())

    def tick(self):
        """The assets that the sensor asks for, or why it asks for none."""
        context = dg.build_sensor_context(self.instance, self.cursor)
        result = sensor.watching_sensor(self.loaded, watch_s=0)(context)
        self.cursor = context.cursor
        for event in result.asset_events:
            self.instance.report_runless_asset_event(event)
        if not result.run_requests:
            return result.skip_reason.skip_message
        (self.request,) = result.run_requests
        return {key.path[0] for key in self.request.asset_selection}

    def launch(self):
        job = api.definitions(self.small.root).resolve_job_def(sensor.JOB)
        options = {"asset_selection": self.request.asset_selection, "tags": self.request.tags}
        return job.execute_in_process(instance=self.instance, raise_on_error=False, **options).success

    def follow(self):
        assert isinstance(self.tick(), set)
        return self.launch()

    def recipe(self, name):
        event = self.instance.get_latest_materialization_event(dg.AssetKey(f"{name}_recipe"))
        return event.asset_materialization.tags["dagster/data_version"]


@pytest.fixture
def daemon(small, monkeypatch):
    with dg.DagsterInstance.from_config(str(dagster_home(load_project(small.root)))) as instance:
        daemon = Daemon(small, instance)
        daemon.loaded = load_project(small.root)
        monkeypatch.setattr(sensor, "time", lambda: daemon.now)
        yield daemon


@pytest.fixture
def built(small, daemon):
    assert small.run().ok and daemon.tick() == IDLE
    return daemon


def test_nothing_is_started_on_a_new_project_nor_above_a_drop(small, daemon):
    small.drop(seen=2)
    assert "Nothing has been built yet" in daemon.tick()
    small.run("group:exec")
    waiting = daemon.tick()
    assert "tracked_pixels is costly" in waiting and "visibility_labels waits for tracked_pixels" in waiting
    small.run("tracked_pixels")
    assert daemon.tick() >= LABELLED


def test_a_drop_builds_the_label_tables_alone_and_labels_that_come_back_are_read_again(small, built):
    for seen in (2, 6, 2):
        small.drop(seen)
        assert built.tick() == LABELLED | OUTPUTS
        assert built.launch() and small.n_seen() == seen
    assert built.tick() == IDLE


def test_cheap_tables_follow_files_and_settings_and_costly_ones_wait_marked(small, built):
    small.results(successes=5)
    small.write("scenebench.toml", EXEC + VISIBILITY + "sensitivity_px = 7\n")
    assert built.tick() == {"exec_scores", "exec_summary", "exec_pairs", "visibility_breakdowns"} | OUTPUTS
    assert built.launch() and small.table("exec_summary")["n_success"].item() == 5

    small.pixels(7, 999)
    assert built.tick() == OUTPUTS and built.recipe("tracked_pixels") == "changed"
    assert built.launch() and b"tracked_pixels" in small.paper()["STALE.txt"]
    assert "tracked_pixels is costly" in built.tick()
    small.pixels(7, 0)
    assert built.follow() and built.recipe("tracked_pixels") == "as built" and "STALE.txt" not in small.paper()


def test_a_drop_goes_through_on_stale_costly_tables_with_one_label_set_throughout(small, built):
    small.pixels(7, 999)
    small.drop(seen=2)
    assert built.follow()
    paper = small.paper()
    assert b"n: 2 seen" in paper["visibility_ablation.tex"] and b"official" in paper["visibility_ablation.tex"]
    assert rb"\sbVisibilityNSeen}{2}" in paper["numbers.tex"] and b"OUT OF DATE. Localization" in paper["numbers.tex"]
    assert "not run" not in (small.out / "checks.json").read_text()


def test_bad_input_waits_for_a_change_of_its_recipe(small, built):
    small.drop(text=small.label_text(seen=2).replace("query_id", "question"))
    assert not built.follow()
    built.now += 10_000
    assert "visibility_labels waits for a change" in built.tick()
    small.write("scenebench.toml", EXEC + VISIBILITY + "[visibility.columns]\nquery_id = 'question'\n")
    assert "visibility_labels" in built.tick()


def test_taking_bad_input_away_clears_its_failure(small, built):
    labels = small.drop(text="query_id,seen\nq0,perhaps\n")
    assert not built.follow()
    labels.unlink()
    assert built.tick() == LABELLED | OUTPUTS and built.launch() and built.tick() == IDLE


def test_a_typo_in_the_settings_only_delays_a_drop(small, built):
    small.write("scenebench.toml", EXEC + "paierd = true\n" + VISIBILITY)
    small.drop(seen=2)
    assert built.tick().startswith("scenebench.toml: exec: there is no setting `paierd`")
    assert small.marked_behind() == {"paper", "report", "checks.json", "checks.xml"}
    small.write("scenebench.toml", EXEC + VISIBILITY)
    assert built.follow() and small.n_seen() == 2


@pytest.mark.parametrize("ending", [KeyboardInterrupt, ZeroDivisionError, OSError])
def test_a_cancel_a_crash_and_a_disk_fault_are_tried_again_with_growing_waits(small, built, monkeypatch, ending):
    def end(step, **tables):
        raise ending

    small.drop(seen=2)
    with monkeypatch.context() as patch:
        patch.setitem(
            visibility.tables, "visibility_labels", replace(visibility.tables["visibility_labels"], build=end)
        )
        built.tick()
        with suppress(KeyboardInterrupt, dg.DagsterExecutionInterruptedError):
            assert not built.launch()
    assert small.marked_behind() or "STALE.txt" in small.paper()
    for wait_s in (10, 20, 40):
        built.now += wait_s - 1
        assert "visibility_labels will be tried again" in built.tick()
        built.now += 1
        assert built.tick() >= LABELLED
    assert built.launch() and small.n_seen() == 2


def test_the_tables_of_a_run_in_flight_are_left_alone_and_no_others(small, built, monkeypatch):
    real, asked = visibility.tables["tracked_pixels"], []

    def look_then_build(step):
        asked.append(built.tick())
        return real.build(step)

    monkeypatch.setitem(visibility.tables, real.name, replace(real, build=look_then_build))
    for selection, count in (("group:visibility", 998), ("tracked_pixels", 999)):
        small.pixels(7, count)
        small.drop(seen=count % 5)
        small.run(selection)
    assert asked[0] == "A run is under way." and asked[1] == LABELLED | OUTPUTS


def test_labels_saved_again_during_a_run_leave_it_green_and_are_read_next(small, built, monkeypatch):
    real = visibility.tables["visibility_gain"]

    def drop_then_build(*given, **tables):
        small.drop(seen=6)
        return real.build(*given, **tables)

    small.drop(seen=2)
    with monkeypatch.context() as patch:
        patch.setitem(visibility.tables, real.name, replace(real, build=drop_then_build))
        assert built.follow() and "STALE.txt" in small.paper()
    assert built.follow() and small.n_seen() == 6 and "STALE.txt" not in small.paper()


def test_the_sensor_deletes_no_table(small, built):
    small.write("scenebench.toml", EXEC)
    assert "Waiting for the definitions" in built.tick()
    built.loaded = load_project(small.root)
    assert built.follow() and "tracked_pixels" in small.versions()


def test_a_half_written_file_waits(small, built):
    with small.drop(text="query_id,seen\n").open("a"), (small.root / "results.csv").open("a") as results:
        print("q5,a,", end="", file=results, flush=True)
        waiting = built.tick()
        assert "labels/visibility is still being written" in waiting and "results.csv is still" in waiting
    assert "visibility_labels" in built.tick()


def test_a_file_finished_during_the_search_for_writers_starts_one_run(small, built, monkeypatch):
    small.drop(text="query_id,seen\n")

    def finish_then_search(folder):
        small.drop(seen=5)
        return drops.open_for_writing(folder)

    monkeypatch.setattr(due, "open_for_writing", finish_then_search)
    assert "still being written" in built.tick()
    assert built.follow() and built.tick() == IDLE


def test_a_file_that_is_emptied_before_it_shows_as_open_waits(small, built, monkeypatch):
    """Overwriting does these two things in this order, within one system call."""
    path = small.drop(seen=5)
    os.truncate(path, 0)
    with monkeypatch.context() as patch, ExitStack() as writer:
        patch.setattr(drops, "sleep", lambda seconds: writer.enter_context(path.open("w")))
        assert "still being written" in built.tick()
    assert "visibility_labels" in built.tick()
