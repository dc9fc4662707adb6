import os
from contextlib import ExitStack

import dagster as dg
import pytest

from scenebench_assets.config import load_project
from scenebench_assets.graph import sensor
from scenebench_assets.labels import drops


@pytest.fixture
def tick(small, monkeypatch):
    """One evaluation of the sensor: the assets that it asks for, or why it asks for none."""
    monkeypatch.setattr(sensor, "WATCH_S", 0)
    (watcher,) = sensor.label_sensors(load_project(small.root))
    context = dg.build_sensor_context()

    def evaluate():
        result = watcher(context)
        return result.skip_message if isinstance(result, dg.SkipReason) else {k.path[0] for k in result.asset_selection}

    return evaluate


def test_a_drop_asks_once_for_the_label_table_and_what_follows(small, tick):
    small.run()
    assert tick() == "No label folder has changed."
    small.drop(seen=2)
    asked = tick()
    assert {"visibility_labels", "visibility_ablation", "paper", "report"} <= asked
    assert not asked & {"tracked_pixels", "visibility_scores", "exec_summary"}
    assert tick() == "No label folder has changed."


def test_labels_that_come_back_are_read_again(small, tick):
    small.run()
    for seen in (2, 6, 2, 6):
        small.drop(seen)
        assert small.run(",".join(tick())).ok
        assert small.n_seen() == seen


def test_an_invalid_file_is_tried_once(small, tick):
    small.run()
    small.drop(text="query_id,seen\nq0,perhaps\n")
    assert not small.run(",".join(tick())).ok
    assert tick() == "No label folder has changed."


def test_a_drop_never_starts_upstream_work(small, tick):
    assert tick() == "No label folder has changed."
    small.drop(seen=2)
    assert "once these are materialized: tracked_pixels" in tick()
    small.run("tracked_pixels,visibility_scores")
    assert "visibility_labels" in tick()


def test_a_half_written_file_waits(small, tick):
    small.run()
    with small.drop(text="query_id,seen\n").open("a"):
        assert "still being written" in tick()
    assert "visibility_labels" in tick()


def test_a_file_finished_during_the_search_for_writers_starts_one_run(small, tick, monkeypatch):
    small.run()
    small.drop(text="query_id,seen\n")

    def finish_then_search(folder):
        small.drop(seen=5)
        return drops.open_for_writing(folder)

    monkeypatch.setattr(sensor, "open_for_writing", finish_then_search)
    assert "still being written" in tick()
    assert "visibility_labels" in tick()
    assert tick() == "No label folder has changed."


def test_a_file_that_is_emptied_before_it_shows_as_open_waits(small, tick, monkeypatch):
    """Overwriting does these two things in this order, within one system call."""
    small.run()
    path = small.drop(seen=5)
    os.truncate(path, 0)
    with monkeypatch.context() as patch, ExitStack() as writer:
        patch.setattr(drops, "sleep", lambda seconds: writer.enter_context(path.open("w")))
        assert "still being written" in tick()
    assert "visibility_labels" in tick()
