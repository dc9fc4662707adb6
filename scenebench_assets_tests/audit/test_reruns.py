"""What is opened on a first run and on later ones, and the lane as a project."""

import shutil
from collections import Counter
from pathlib import Path

import av
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

from scenebench_assets.audit import audit_data, screen_windows
from scenebench_assets.audit.screening.settings import ScreeningSettings
from scenebench_assets.audit.shortcuts import scenes
from scenebench_assets.core.compute import ComputeSettings
from scenebench_assets.core.work import WorkContext
from scenebench_assets.models.judge import JudgeSettings
from scenebench_assets_tests.audit.datasets import STATE, audit, cut, kinds, recordings, settings_of, write_source
from scenebench_assets_tests.audit.screening_inputs import repeated
from scenebench_assets_tests.models.judge_double import JudgeDouble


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
    # Twelve windows each: a video is opened to scan it, to watch it and, for one of two cameras, for its windows.
    assert (opened["episode_000001.parquet"], opened["episode_000001.mp4"]) == (4, 5)
    opened.clear()
    for name, built in audit(tmp_path).items():
        pd.testing.assert_frame_equal(built.frame, first[name].frame)
    assert not opened
    episodes = recordings()
    episodes[2].columns[STATE][3, 0] = np.nan
    changed = "data/chunk-000/episode_000002.parquet"
    shutil.copy(write_source(tmp_path / "new", "v2.1", episodes) / changed, folder / changed)
    assert kinds(audit(tmp_path)["audit_findings"].frame) == {("non_finite", 2)}
    assert not any(name.endswith(".mp4") for name in opened)
    # The others' states are read again, to judge their videos.
    assert {name for name, count in opened.items() if count > 2} == {"episode_000002.parquet"}


def test_damaged_caches_and_lost_pictures_are_made_again(tmp_path):
    write_source(tmp_path)
    first = audit(tmp_path)["audit_strips"]
    first.files[0].unlink()
    assert all(path.exists() for path in audit(tmp_path)["audit_strips"].files)
    for entry in (tmp_path / "cache").rglob("*.gz"):
        cut(entry)
    pd.testing.assert_frame_equal(audit(tmp_path)["audit_strips"].frame, first.frame)


def test_old_strips_are_deleted_and_the_users_pictures_are_not(tmp_path):
    write_source(tmp_path)
    edited, copied, *_ = audit(tmp_path)["audit_strips"].files
    theirs = {edited, edited.with_name("figure_2.jpg"), edited.with_name("notes.txt")}
    for path in theirs:
        path.write_bytes(copied.read_bytes())
    current = audit(tmp_path, horizon=5)["audit_strips"].files
    assert set((tmp_path / "pictures").iterdir()) == {*current, *theirs} and not copied.exists()


class InProcesses(WorkContext):
    def map(self, function, items, label, **options):
        return super().map(function, items, label, **options | {"gil_s": 3600})


@pytest.mark.slow
def test_worker_processes_give_the_same_tables(tmp_path):
    cut(write_source(tmp_path) / "data/chunk-000/file-001.parquet")
    alone, work = audit(tmp_path), InProcesses(compute=ComputeSettings(workers=2))
    for name, built in audit_data(settings_of(tmp_path), tmp_path / "pictures", tmp_path, work).items():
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


def test_models_open_a_video_once_however_many_batches_it_would_fill(tmp_path, opened, monkeypatch):
    write_source(tmp_path, "v2.1")
    tables = audit(tmp_path)
    sample, windows = tables["audit_sample"].frame, tables["audit_windows"].frame
    once = {Path(video).name: 1 for video in windows["video"]}
    work = WorkContext(tmp_path / "cache")
    monkeypatch.setattr(scenes, "embed", lambda name, frames, side_px: np.full((len(frames), 4), 0.5, np.float32))

    opened.clear()
    reply = {"reason": "Seen.", "frames": [], "only_goal_unfinished": False, "category": "no_issue"}
    with JudgeDouble(lambda asked: reply) as double:
        many = repeated(sample, 15), repeated(windows, 15)
        screened = screen_windows(*many, JudgeSettings(**double.settings()), 8, tmp_path, work).frame
    assert (screened["status"] == "judged").sum() == 720
    assert opened == once

    opened.clear()
    windows = windows.assign(l1="pick up block " + windows["episode_index"].astype(str))
    assert len(scenes.find_scene_pairs(windows, ScreeningSettings(), tmp_path, work, tmp_path / "pairs").frame) == 200
    assert opened == once
    assert not list((tmp_path / "cache/scratch").rglob("*.jpg"))
