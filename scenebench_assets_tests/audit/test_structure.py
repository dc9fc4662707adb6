"""Each kind of fault, planted in a clean dataset, gives its own finding and no other."""

from pathlib import Path

import numpy as np
import pytest

from scenebench_assets.audit.faults import FAULTS
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.video import write_video
from scenebench_assets_tests.audit.datasets import (
    FPS,
    HEAD,
    LENGTH,
    STATE,
    WRIST,
    audit,
    cut,
    edit_episodes,
    edit_info,
    findings,
    kinds,
    recordings,
    write_source,
)

VERSIONS = ("v2.0", "v2.1", "v3.0")
V2_DATA, V2_VIDEO = "data/chunk-000/episode_000001.parquet", f"videos/chunk-000/{HEAD}/episode_000001.mp4"
V3_DATA, V3_VIDEO = "data/chunk-000/file-001.parquet", f"videos/{HEAD}/chunk-000/file-001.mp4"
TICKS = np.arange(LENGTH)


def setting(column, place, value):
    return lambda episode: episode.columns[column].__setitem__(place, value)


def column(name, values):
    return lambda episode: episode.columns.update({name: values})


def filming(camera, change):
    return lambda episode: episode.frames.update({camera: change(episode.frames[camera])})


def times(start, end):
    return {f"videos/{HEAD}/from_timestamp": start, f"videos/{HEAD}/to_timestamp": end}


def zero_arm(episode):
    episode.columns[STATE][:, 8:] = episode.columns["action"][:, 8:] = 0


@pytest.mark.parametrize("version", VERSIONS)
def test_a_clean_dataset_has_no_finding(tmp_path, version):
    write_source(tmp_path, version)
    built = audit(tmp_path)["audit_findings"]
    assert built.frame.empty
    assert [outcome.passed for outcome in built.outcomes] == [True, True]
    assert (built.facts["n_windows"], built.facts["n_rebuilt"], built.facts["n_faulty"]) == (48, 48, 0)


IN_RECORDING = [
    ("non_finite", setting(STATE, (5, 0), np.nan)),
    ("non_finite", setting("action", (5, 4), np.inf)),
    ("quaternion_norm", lambda episode: episode.columns[STATE][:, 11:15].__imul__(1.02)),
    ("dead_channel", zero_arm),
    ("dead_channel", setting(STATE, (slice(None), 15), 0.5)),
    ("timestamps", column("timestamp", (TICKS * 0.13).astype(np.float32))),
    ("timestamps", column("timestamp", ((TICKS + (TICKS > 9)) / FPS).astype(np.float32))),
    ("timestamps", column("timestamp", (1.7e9 + TICKS / FPS).astype(np.float32))),
    ("row_index", column("frame_index", TICKS + 20)),
    ("wrong_file", column("episode_index", TICKS * 0 + 9)),
    ("unknown_task", column("task_index", TICKS * 0 + 9)),
    ("task_mismatch", column("task_index", TICKS * 0)),
    ("empty_instruction", lambda episode: setattr(episode, "task", " | ")),
    ("frame_count", filming(HEAD, lambda frames: frames[:-1])),
    ("frame_count", filming(WRIST, lambda frames: frames[:-2])),
    ("frozen_video", filming(HEAD, lambda frames: frames[:1] * LENGTH)),
    ("frozen_other_camera", filming(WRIST, lambda frames: frames[:1] * LENGTH)),
]


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize(("check", "plant"), IN_RECORDING, ids=[check for check, _ in IN_RECORDING])
def test_a_fault_in_a_recording(tmp_path, version, check, plant):
    episodes = recordings()
    plant(episodes[1])
    write_source(tmp_path, version, episodes)
    assert kinds(findings(tmp_path)) == {(check, 1)}


IN_FILES = {
    "no footer": ("v2.1", lambda at: cut(at / V2_DATA), {("unreadable_file", 1)}),
    "no footer, shared": ("v3.0", lambda at: cut(at / V3_DATA), {("unreadable_file", 2), ("unreadable_file", 3)}),
    "cut video": ("v2.1", lambda at: cut(at / V2_VIDEO, 0.97), {("unreadable_file", 1)}),
    "empty video": ("v2.1", lambda at: cut(at / V2_VIDEO, 0), {("unreadable_file", 1)}),
    "no data": ("v2.1", lambda at: (at / V2_DATA).unlink(), {("missing_file", 1)}),
    "no video": ("v3.0", lambda at: (at / V3_VIDEO).unlink(), {("missing_file", 2), ("missing_file", 3)}),
    "no camera": ("v3.0", lambda at: (at / "videos" / WRIST).rename(at / "old"), {("missing_camera", None)}),
    "points at nothing": ("v3.0", lambda at: edit_episodes(at, {1: {"data/file_index": 7}}), {("missing_file", 1)}),
    "wrong data": ("v3.0", lambda at: edit_episodes(at, {2: {"data/file_index": 0}}), {("wrong_file", 2)}),
    "wrong video": ("v3.0", lambda at: edit_episodes(at, {2: {f"videos/{HEAD}/file_index": 0}}), {("video_time", 2)}),
    "drift": ("v3.0", lambda at: edit_episodes(at, {1: times(2.003, 4.003)}), {("video_time", 1)}),
    "drift by a frame": ("v3.0", lambda at: edit_episodes(at, {1: times(1.9, 3.9)}), {("video_time", 1)}),
    "time is NaN": ("v3.0", lambda at: edit_episodes(at, {1: times(np.nan, np.nan)}), {("video_time", 1)}),
    "not reset after a merge": (
        "v3.0",
        lambda at: edit_episodes(at, {2: times(4.0, 6.0), 3: times(6.0, 8.0)}),
        {("video_time", 2), ("video_time", 3)},
    ),
    "row range": (
        "v3.0",
        lambda at: edit_episodes(at, {2: {"dataset_from_index": 0, "dataset_to_index": 20}}),
        {("row_index", 2)},
    ),
    "length": (
        "v3.0",
        lambda at: (edit_episodes(at, {1: {"length": 23}}), edit_info(at, total_frames=83)),
        {("row_count", 1)},
    ),
    "long video": (
        "v2.1",
        lambda at: write_video(at / V2_VIDEO, recordings()[1].frames[HEAD] * 2, FPS),
        {("extra_frames", 1)},
    ),
    "video at another rate": (
        "v2.1",
        lambda at: write_video(at / V2_VIDEO, recordings()[1].frames[HEAD], 12),
        {("video_time", 1)},
    ),
    "total frames": ("v2.1", lambda at: edit_info(at, total_frames=81), {("metadata_totals", None)}),
    "total episodes": ("v3.0", lambda at: edit_info(at, total_episodes=5), {("metadata_totals", None)}),
    "total tasks": ("v3.0", lambda at: edit_info(at, total_tasks=5), {("task_total", None)}),
    "cut task table": ("v3.0", lambda at: cut(at / "meta/tasks.parquet"), {("metadata_file", None)}),
}


@pytest.mark.parametrize(("version", "plant", "expected"), IN_FILES.values(), ids=IN_FILES)
def test_a_fault_in_the_files(tmp_path, version, plant, expected):
    plant(write_source(tmp_path, version))
    assert kinds(findings(tmp_path)) == expected


def test_a_missing_column(tmp_path):
    episodes = recordings()
    del episodes[1].columns["action"]
    write_source(tmp_path, "v2.1", episodes)
    assert kinds(findings(tmp_path)) == {("missing_column", 1)}


def test_a_corrupt_file_is_named_and_its_windows_stay_in_the_sample(tmp_path):
    cut(write_source(tmp_path, "v2.1") / V2_DATA)
    tables = audit(tmp_path)
    built = tables["audit_findings"]
    assert built.frame[["source", "episode_index", "path"]].to_numpy().tolist() == [["set", 1, f"set/{V2_DATA}"]]
    assert (built.facts["n_windows"], built.facts["n_rebuilt"], built.facts["n_faulty"]) == (48, 36, 12)
    assert [outcome.passed for outcome in built.outcomes] == [False, True]


@pytest.mark.parametrize("name", ["episodes/chunk-000/file-000.parquet", "info.json"])
def test_a_source_with_unreadable_metadata_does_not_stop_the_others(tmp_path, name):
    write_source(tmp_path)
    cut(write_source(tmp_path / "other") / "meta" / name)
    found = findings(tmp_path, sources={"set": "set", "other": "other/set"})
    assert found[["source", "check"]].to_numpy().tolist() == [["other", "metadata_file"]]
    with pytest.raises(InputError, match=name):
        audit(tmp_path, sources={"other": "other/set"})


def test_an_arm_of_zeros_in_every_episode_can_be_accepted(tmp_path):
    episodes = recordings()
    for episode in episodes:
        zero_arm(episode)
    write_source(tmp_path, episodes=episodes)
    assert set(findings(tmp_path)["severity"]) == {"error"}
    built = audit(tmp_path, sources={"set": {"path": "set", "accept": ["dead_channel"]}})["audit_findings"]
    assert kinds(built.frame) == {("dead_channel", None)}
    assert [outcome.passed for outcome in built.outcomes] == [True, False]


def stamped(seconds):
    return column("timestamp", seconds.astype(np.float32))


def both(*plants):
    return lambda episode: [plant(episode) for plant in plants]


SLOW, CLOCK = stamped(TICKS * 0.13), stamped(1.7e9 + TICKS / FPS)
STUCK = setting(STATE, (slice(None), 0), 0.5)
IN_EVERY_EPISODE = {
    "one rate": ("timestamps", [SLOW] * 4, [None]),
    "clock times": ("timestamps", [CLOCK] * 4, [None]),
    "one rate and a gap": ("timestamps", [SLOW, stamped((TICKS + (TICKS > 9)) * 0.13), SLOW, SLOW], [None, 1]),
    "a gap each": ("timestamps", [stamped((TICKS + (at < TICKS)) / FPS) for at in range(4)], [0, 1, 2, 3]),
    "two causes": ("timestamps", [SLOW, SLOW, SLOW, CLOCK], [0, 1, 2, 3]),
    "all but one": ("timestamps", [SLOW, SLOW, SLOW, both()], [0, 1, 2]),
    "one arm": ("dead_channel", [zero_arm] * 4, [None]),
    "one arm and a joint": ("dead_channel", [zero_arm, zero_arm, both(zero_arm, STUCK), zero_arm], [None, 2]),
    "a NaN each": ("non_finite", [setting(STATE, (5, 0), np.nan)] * 4, [0, 1, 2, 3]),
}


@pytest.mark.parametrize(("check", "plants", "named"), IN_EVERY_EPISODE.values(), ids=IN_EVERY_EPISODE)
def test_only_what_all_episodes_have_alike_is_the_sources_fault(tmp_path, check, plants, named):
    episodes = recordings()
    for episode, plant in zip(episodes, plants, strict=True):
        plant(episode)
    write_source(tmp_path, episodes=episodes)
    tables = audit(tmp_path, trains_on_keep_list=True)
    built, keep = tables["audit_findings"], tables["audit_keep"].frame
    assert kinds(built.frame) == {(check, episode) for episode in named}
    assert len(built.frame) == len(named)
    assert keep["keep"].tolist() == [episode not in named for episode in range(4)]
    assert built.outcomes[0].passed == (None not in named)


def at_29_97(episode):
    episode.columns["timestamp"] = (TICKS / 29.97).astype(np.float32)


def split_state(episode):
    state = episode.columns.pop(STATE)
    episode.columns |= {f"{STATE}.left": state[:, :8].copy(), f"{STATE}.right": state[:, 8:].copy()}


def joints(episode):
    episode.columns[STATE] *= 3


def resting(episode):
    noise = np.random.default_rng(0).normal(0, 1e-3, (LENGTH, 16)).astype(np.float32)
    episode.columns |= {STATE: episode.columns[STATE][0] + noise}
    episode.frames = {camera: frames[:1] * LENGTH for camera, frames in episode.frames.items()}


def flipping(episode):
    resting(episode)
    episode.columns[STATE][LENGTH // 2 :, 3:7] *= -1


NO_FAULTS = {
    "29.97 fps": (at_29_97, {"fps": 29.97}),
    "split state": (split_state, {}),
    "16 joints": (joints, {"names": {}}),
    "nested names": (lambda episode: None, {"names": {STATE: {"motors": [f"m{at}" for at in range(16)]}}}),
    "a robot at rest": (resting, {}),
    "a quaternion that changes sign at rest": (flipping, {}),
}


@pytest.mark.parametrize("version", VERSIONS[1:])
@pytest.mark.parametrize(("change", "options"), NO_FAULTS.values(), ids=NO_FAULTS)
def test_what_is_not_a_fault(tmp_path, version, change, options):
    episodes = recordings()
    for episode in episodes:
        change(episode)
    write_source(tmp_path, version, episodes, **options)
    assert kinds(findings(tmp_path)) == set()


def test_cameras_may_start_at_different_times(tmp_path):
    folder, episodes = write_source(tmp_path), recordings()
    frames = [frame for episode in (episodes[0], *episodes[2:]) for frame in episode.frames[HEAD]]
    write_video(folder / V3_VIDEO, frames[LENGTH - 5 :], FPS)
    edit_episodes(folder, {2: times(0.5, 2.5), 3: times(2.5, 4.5)})
    assert kinds(findings(tmp_path)) == set()


def test_the_manual_lists_every_check():
    manual = (Path(__file__).parents[2] / "docs/audit.md").read_text(encoding="utf-8")
    for name, fault in FAULTS.items():
        assert f"| `{name}`{' †' if fault.severity == 'warn' else ''} | {fault.description} |" in manual
