"""After each fault every published table is whole, and the next run gives the right result."""

import errno
import os
import random
import signal
import subprocess
import time
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from scenebench_assets.graph import catalog
from scenebench_assets_tests.graph.small_project import COMMAND, SmallProject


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
    moments = random.Random(0)
    for attempt in range(6):
        small.drop(seen=attempt + 1)
        # Timed from the run's first lock, so that the kills land in its work and not in its imports.
        lock = small.out / "state/dagster.lock"
        lock.unlink(missing_ok=True)
        process = start(small)
        while process.poll() is None and not lock.exists():
            time.sleep(0.001)
        time.sleep(moments.uniform(0, 0.6) + 0.5 * attempt)
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
        assert all(len(small.table(name).columns) for name in small.versions())
    assert recovers(small, right_paper)


@pytest.mark.slow
def test_two_runs_at_once(small, right_paper):
    small.drop(seen=6)
    assert [process.wait() for process in [start(small), start(small)]] == [0, 0]
    assert small.paper() == right_paper


def test_a_drop_during_a_run(small, right_paper, monkeypatch):
    real = catalog.TABLES["visibility_ablation"]

    def drop_then_build(*given, **tables):
        small.drop(seen=6)
        return real.build(*given, **tables)

    with monkeypatch.context() as patch:
        patch.setitem(catalog.TABLES, real.name, replace(real, build=drop_then_build))
        assert "visibility_ablation" in small.run().outputs.tables.stale
    assert recovers(small, right_paper)


def test_a_full_disk(small, right_paper, monkeypatch):
    small.run()
    small.drop(seen=6)
    write_table = pq.write_table

    def half_then_full(table, where, **options):
        if not isinstance(where, Path):
            return write_table(table, where, **options)
        where.write_bytes(b"PAR1")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(pq, "write_table", half_then_full)
        result = small.run()
    assert not result.ok and any("No space left" in record.message for record in result.failed)
    assert small.n_seen() == 4
    assert recovers(small, right_paper)


def test_corrupt_caches_and_state(small, right_paper):
    small.run()
    entries = [path for path in (small.out / "cache").rglob("*") if path.is_file()]
    assert entries
    for path in [*entries, small.write("out/state/tracked_pixels.refused.json", ""), *small.out.glob("tables/track*")]:
        path.write_bytes(b"garbage")
    assert small.run().ok
    assert recovers(small, right_paper)
