"""After each fault every published table is whole, and the next run gives the right result."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from dataclasses import replace

import pytest

from scenebench_assets.config import load_project
from scenebench_assets.core.own_files import RECORD
from scenebench_assets.core.work import Progress
from scenebench_assets.execution.tables import lane as execution
from scenebench_assets.labels import drops
from scenebench_assets.pipeline.build import build_table
from scenebench_assets.report.outputs import write_outputs
from scenebench_assets.visibility.tables import lane as visibility
from scenebench_assets_tests.small_project import COMMAND, SmallProject


@pytest.fixture(scope="module")
def right_paper(tmp_path_factory):
    project = SmallProject(tmp_path_factory.mktemp("undisturbed"))
    project.drop(seen=6)
    assert project.run().ok
    return project.paper()


def recovers(small, right_paper):
    assert all(len(small.table(name).columns) for name in small.versions())
    small.drop(seen=6)
    return small.run().ok and small.paper() == right_paper


def start(small):
    return subprocess.Popen([COMMAND, "run", small.root], stdout=subprocess.DEVNULL, start_new_session=True)


@pytest.mark.slow
def test_being_killed_at_random_moments(small, right_paper):
    moments, cut_short = random.Random(0), 0
    for attempt in range(6):
        small.drop(seen=attempt + 1)
        # Timed from the run's own notes, so that the kills land in its work whatever the machine's speed.
        shutil.rmtree(runs := small.out / "state/runs", ignore_errors=True)
        process = start(small)
        while process.poll() is None and len(list(runs.glob("*/*"))) <= 2 * attempt:
            time.sleep(0.001)
        time.sleep(moments.uniform(0, 0.05))
        os.killpg(process.pid, signal.SIGKILL)
        cut_short += process.wait() == -signal.SIGKILL and not list(runs.glob("*/outputs.written"))
        assert all(len(small.table(name).columns) for name in small.versions())
    assert cut_short >= 5 and recovers(small, right_paper)


@pytest.mark.slow
def test_two_runs_at_once(small, right_paper):
    small.drop(seen=6)
    assert [process.wait() for process in [start(small), start(small)]] == [0, 0]
    assert small.paper() == right_paper


def test_a_drop_during_a_run(small, right_paper, monkeypatch):
    real = visibility.tables["visibility_ablation"]

    def drop_then_build(*given, **tables):
        small.drop(seen=6)
        return real.build(*given, **tables)

    with monkeypatch.context() as patch:
        patch.setitem(real.lane.tables, real.name, replace(real, build=drop_then_build))
        assert "visibility_ablation" in small.run().outputs.tables.stale
    assert recovers(small, right_paper)


@contextmanager
def copied_over(path, lines):
    """The same file is copied over itself, as a sync job does. Inside the block only its first lines are there."""
    whole = path.read_text()
    path.write_text("".join(whole.splitlines(keepends=True)[:lines]))
    try:
        yield
    finally:
        path.write_text(whole)


@pytest.mark.parametrize("lines", [0, 3])
def test_labels_overwritten_while_they_are_read_are_read_again(small, monkeypatch, lines):
    small.run()
    path, read_labels = small.drop(seen=6), drops.read_labels

    def interrupted(*given, **options):
        monkeypatch.setattr("scenebench_assets.pipeline.step.read_labels", read_labels)
        with copied_over(path, lines):
            return read_labels(*given, **options)

    monkeypatch.setattr("scenebench_assets.pipeline.step.read_labels", interrupted)
    result = small.run()
    assert result.ok and not result.outputs.tables.stale and small.n_seen() == 6


def test_an_input_overwritten_while_it_is_read_never_passes_for_current(small, right_paper, monkeypatch):
    real = execution.tables["exec_scores"]

    def interrupted(step, **tables):
        step.reads(step.settings.results)
        with copied_over(step.settings.results, 3), monkeypatch.context() as patch:
            patch.setattr(type(step), "reads", lambda *patterns: None)
            return real.build(step, **tables)

    with monkeypatch.context() as patch:
        patch.setitem(real.lane.tables, real.name, replace(real, build=interrupted))
        assert "exec_summary" in small.run().outputs.tables.stale
    assert recovers(small, right_paper)


@contextmanager
def files_limited_to(size):
    """Writes past `size` bytes of any file really fail, as on a full disk. Child processes inherit it."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_writes_that_fail_in_a_table_the_paper_and_the_report(small, right_paper):
    small.run()
    small.drop(seen=6)
    project, before = load_project(small.root), small.versions()
    for size in (0, 1000):
        with files_limited_to(size):
            attempt = build_table(project, "visibility_labels", Progress())
        assert attempt.crash is None and "File too large" in attempt.checks[0].message
        assert small.versions() == before and small.n_seen() == 4
    for size in (0, 3000, 10_000):
        with pytest.raises(OSError, match="File too large"), files_limited_to(size):
            write_outputs(project, Progress())
    assert {path.name for path in small.out.rglob(".*") if path.name != ".db"} == {RECORD}, "no scratch file is left"
    assert recovers(small, right_paper)


@pytest.mark.slow
def test_a_run_whose_writes_fail_says_so_plainly(small, right_paper):
    small.run()
    small.drop(seen=6)
    with files_limited_to(40_000):
        process = small.command("run")
    assert process.returncode == 2 and "cannot be written" in process.stderr and "Traceback" not in process.stderr
    assert recovers(small, right_paper)


def test_an_input_that_is_cut_short(small, right_paper):
    small.run()
    path = small.root / "episodes/house/e0/traj.h5"
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    result = small.run()
    assert not result.ok and any("e0/traj.h5" in record.message for record in result.failed)
    assert "visibility_ablation" in result.outputs.tables.stale and small.n_seen() == 4
    path.write_bytes(whole)
    assert recovers(small, right_paper)


def test_corrupt_caches_and_state(small, right_paper):
    small.run()
    entries = [path for path in (small.out / "cache").rglob("*") if path.is_file()]
    assert entries
    for path in [*entries, small.write("out/state/tracked_pixels.refused.json", ""), *small.out.glob("tables/track*")]:
        path.write_bytes(b"garbage")
    assert small.run().ok
    assert recovers(small, right_paper)
