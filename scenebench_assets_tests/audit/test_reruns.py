"""What is opened on a first run and on later ones, and the lane as a project."""

import shutil
from collections import Counter
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from scenebench_assets_tests.audit.datasets import STATE, audit, cut, kinds, recordings, write_source


@pytest.fixture
def opened(monkeypatch):
    counts = Counter()
    for module, name, original in ((av, "open", av.open), (pq, "ParquetFile", pq.ParquetFile)):

        def counting(path, *rest, real=original, **options):
            counts.update([Path(path).name] if Path(path).name.startswith("episode_") else [])
            return real(path, *rest, **options)

        monkeypatch.setattr(module, name, counting)
    return counts


def test_only_a_changed_episode_is_read_again(tmp_path, opened):
    folder = write_source(tmp_path, "v2.1")
    first = audit(tmp_path)
    # Twelve windows each: one opening to scan a file and one for its windows, and two cameras share a name.
    assert (opened["episode_000001.parquet"], opened["episode_000001.mp4"]) == (2, 4)
    opened.clear()
    for name, built in audit(tmp_path).items():
        pd.testing.assert_frame_equal(built.frame, first[name].frame)
    assert not opened
    episodes = recordings()
    episodes[2].columns[STATE][3, 0] = np.nan
    changed = "data/chunk-000/episode_000002.parquet"
    shutil.copy(write_source(tmp_path / "new", "v2.1", episodes) / changed, folder / changed)
    assert kinds(audit(tmp_path)["audit_findings"].frame) == {("non_finite", 2)}
    assert set(opened) == {"episode_000002.parquet"}


def test_damaged_caches_and_lost_pictures_are_made_again(tmp_path):
    write_source(tmp_path)
    first = audit(tmp_path)["audit_strips"]
    first.files[0].unlink()
    assert all(path.exists() for path in audit(tmp_path)["audit_strips"].files)
    for entry in (tmp_path / "cache").rglob("*.gz"):
        cut(entry)
    pd.testing.assert_frame_equal(audit(tmp_path)["audit_strips"].frame, first.frame)


@pytest.mark.slow
def test_worker_processes_give_the_same_tables(tmp_path, monkeypatch):
    cut(write_source(tmp_path) / "data/chunk-000/file-001.parquet")
    alone = audit(tmp_path)
    shutil.rmtree(tmp_path / "cache")
    for name in ("episodes._FILES", "windows._WINDOWS", "frames._FRAMES"):
        monkeypatch.setattr(f"scenebench_assets.audit.{name}_WORTH_PROCESSES", 0)
    for name, built in audit(tmp_path, workers=2).items():
        pd.testing.assert_frame_equal(built.frame, alone[name].frame)


def test_an_error_fails_the_run_after_the_tables_are_published(tmp_path, run_project):
    data = write_source(tmp_path, "v2.1") / "data/chunk-000/episode_000001.parquet"
    (tmp_path / "scenebench.toml").write_text('[audit]\nhorizon = 8\nscene_pairs = 0\n[audit.sources]\nset = "set"\n')
    whole = data.read_bytes()
    cut(data)
    result = run_project(tmp_path, "*audit_findings")
    assert not result.ok
    assert [(record.asset, record.check) for record in result.failed] == [("audit_findings", "no_errors")]
    assert kinds(pd.read_parquet(tmp_path / "out/tables/audit_findings.parquet")) == {("unreadable_file", 1)}
    data.write_bytes(whole)
    assert run_project(tmp_path, "*audit_findings").ok
