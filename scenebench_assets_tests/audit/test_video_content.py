"""The checks on what videos show, on synthetic episodes and on real ones."""

import shutil

import av
import numpy as np
import pytest
from PIL import Image

from benchmarks.video_damage import Videos, linked_copy
from scenebench_assets.audit import check_videos, scan_sources
from scenebench_assets.audit.video.table import AuditVideos
from scenebench_assets.core.compute import ComputeSettings
from scenebench_assets.core.schema import validated
from scenebench_assets.core.work import Progress, WorkContext
from scenebench_assets.demo.lerobot import write_lerobot
from scenebench_assets_tests.audit.datasets import HEAD, STATE, WRIST, findings, settings_of
from scenebench_assets_tests.audit.filmed import FPS, LENGTH, filmed


class Said(Progress):
    def __init__(self):
        self.messages = []

    def say(self, message):
        self.messages.append(message)


def checked(root, progress=None, **given):
    settings = settings_of(root, **given)
    work = WorkContext(root / "cache", ComputeSettings(workers=1), progress or Progress())
    built = check_videos(scan_sources(settings, root, work).frame, settings, root / "pictures", root, work)
    validated(AuditVideos, built.frame)
    return built


def written(root, episodes, version="v3.0"):
    write_lerobot(root / "set", version, episodes, FPS, episodes_a_file=5)
    return root


def found(built):
    return {row.episode_index: row.checks for row in built.frame.itertuples() if row.checks}


def shifted(frames, by):
    return [frames[at] for at in (np.arange(len(frames)) - by).clip(0, len(frames) - 1)]


@pytest.mark.parametrize("n", [4, 12])
def test_clean_episodes_are_checked_and_have_no_finding(tmp_path, n):
    built = checked(written(tmp_path, [filmed(seed) for seed in range(n)]))
    assert (found(built), built.facts["findings"], built.files) == ({}, [], [])
    assert built.frame["is_checked"].all() and built.frame["image"].isna().all()


FAULTS = {
    1: ("wrong_video", "the video of episode 17", lambda own, episodes: episodes[17].frames[HEAD]),
    17: ("wrong_video", "the video of episode 1.", lambda own, episodes: filmed(1).frames[HEAD]),
    2: ("wrong_video", "the video of episode 0", lambda own, episodes: episodes[0].frames[HEAD]),
    3: ("wrong_video", "not of one recording", lambda own, episodes: filmed(99).frames[HEAD]),
    4: ("video_unlike_rows", "the camera moved", lambda own, episodes: filmed(98, room=7).frames[HEAD]),
    5: ("video_shift", "12 frames (1.20 s) behind", lambda own, episodes: shifted(own, 12)),
    6: ("video_shift", "30 frames (3.00 s) ahead of", lambda own, episodes: shifted(own, -30)),
    7: ("video_lag", "2 frames (0.20 s) behind", lambda own, episodes: shifted(own, 2)),
    8: ("bgr_video", "red and blue", lambda own, episodes: [frame[..., ::-1] for frame in own]),
    9: ("turned_video", "mirrored", lambda own, episodes: [frame[:, ::-1] for frame in own]),
    10: ("turned_video", "180°", lambda own, episodes: [frame[::-1, ::-1] for frame in own]),
    11: ("turned_video", "90° anticlockwise", lambda own, episodes: [np.rot90(frame) for frame in own]),
    12: ("exchanged_cameras", f"the view of {WRIST}", lambda own, episodes: episodes[12].frames[WRIST]),
    13: ("frozen_video", "frame 50 to 80", lambda own, episodes: own[:50] + own[50:51] * 31 + own[81:]),
    14: ("frozen_video", f"to {LENGTH - 1}", lambda own, episodes: own[:100] + own[100:101] * (LENGTH - 100)),
}


@pytest.fixture(scope="module")
def damaged(tmp_path_factory):
    episodes = [filmed(seed) for seed in range(70)]
    for index, (_, _, damage) in FAULTS.items():
        episodes[index].frames[HEAD] = damage(episodes[index].frames[HEAD], episodes)
    root = written(tmp_path_factory.mktemp("damaged"), episodes, "v2.1")
    return root, checked(root)


@pytest.mark.parametrize("index", FAULTS)
def test_a_fault_is_named_with_its_cause_and_a_picture(damaged, index):
    root, built = damaged
    check, words, _ = FAULTS[index]
    row = built.frame.iloc[index]
    assert row["checks"] == [check]
    assert row["details"][0].startswith(f"{HEAD}: ") and words in row["details"][0]
    assert row["paths"] == [f"set/videos/chunk-000/{HEAD}/episode_{index:06}.mp4"]
    assert np.asarray(Image.open(root / row["image"]))[20:130].std() > 20


def test_the_sound_episodes_among_damaged_ones_have_no_finding(damaged):
    assert set(found(damaged[1])) == set(FAULTS)


def test_a_camera_that_is_late_or_frozen_throughout_is_one_finding(tmp_path):
    episodes = [filmed(seed) for seed in range(5)]
    for episode in episodes:
        episode.frames = {HEAD: shifted(episode.frames[HEAD], 7), WRIST: episode.frames[WRIST][:1] * LENGTH}
    of_videos = findings(written(tmp_path, episodes), sample_size=1).query("check.str.contains('video|camera')")
    assert of_videos["episode_index"].isna().all()
    details = dict(zip(of_videos["check"], of_videos["detail"], strict=True))
    assert list(of_videos["check"]) == ["frozen_other_camera", "video_lag"]
    assert "7 frames (0.70 s) behind" in details["video_lag"]


def test_videos_that_are_all_their_neighbours_are_one_finding(tmp_path):
    episodes = [filmed(seed) for seed in range(8)]
    for seed, episode in enumerate(episodes):
        episode.frames[HEAD] = filmed(seed + 1).frames[HEAD]
    built = checked(written(tmp_path, episodes))
    (finding,) = built.facts["findings"]
    assert (finding["check"], found(built)) == ("wrong_video", {})
    assert finding["detail"].startswith(HEAD) and "of the next episode" in finding["detail"]


def test_half_the_videos_may_be_wrong(tmp_path):
    episodes = [filmed(seed) for seed in range(16)]
    for index in range(8, 16):
        episodes[index].frames[HEAD] = filmed(8 + (index + 1) % 8).frames[HEAD]
    assert found(checked(written(tmp_path, episodes))) == {index: ["wrong_video"] for index in range(8, 16)}


def test_episodes_of_a_frame_or_two_are_not_checked(tmp_path):
    built = checked(written(tmp_path, [filmed(length, length=length) for length in (2, 3, 10, 11, 21, 22)]))
    assert (found(built), built.frame["is_checked"].any()) == ({}, False)


def test_without_motion_to_go_by_the_pictures_alone_tell_a_turn(tmp_path):
    episodes = [filmed(seed, length=15) for seed in range(8)]
    episodes[1].frames[HEAD] = [frame[::-1, ::-1] for frame in episodes[1].frames[HEAD]]
    episodes[2].frames[HEAD] = [frame[:, ::-1] for frame in episodes[2].frames[HEAD]]
    episodes[3].frames[WRIST] = episodes[3].frames[HEAD]
    built = checked(written(tmp_path, episodes))
    assert found(built) == {1: ["turned_video"], 2: ["unusual_picture"], 3: ["exchanged_cameras"]}
    assert not built.frame["is_checked"].any()


def unrelated(episodes):
    for seed, episode in enumerate(episodes, 50):
        episode.frames[HEAD] = filmed(seed).frames[HEAD]
    return episodes


def at_rest(episodes):
    episodes[0].columns[STATE][:] = episodes[0].columns[STATE][0]
    episodes[0].frames = {camera: frames[:1] * LENGTH for camera, frames in episodes[0].frames.items()}
    return episodes


def not_finite(episodes):
    episodes[0].columns[STATE][9, 1] = np.nan
    return episodes


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda episodes: episodes[:3], "it takes 4 episodes"),
        (lambda episodes: episodes[:1] * 6, "too much alike"),
        (lambda episodes: [filmed(9, length=12), *episodes], "too short"),
        (lambda episodes: [*unrelated(episodes[:1]), *episodes[1:]], "among so few episodes"),
        (unrelated, "do not predict"),
        (at_rest, "moves too little"),
        (not_finite, "missing or damaged"),
    ],
)
def test_what_cannot_be_told_is_not_checked_and_no_fault(tmp_path, change, reason):
    built = checked(written(tmp_path, change([filmed(seed) for seed in range(6)])))
    row = built.frame.iloc[0]
    assert (found(built), row["is_checked"], HEAD in row["checked_cameras"]) == ({}, False, False)
    assert reason in row["unchecked"][0]


def test_a_camera_that_was_moved_for_some_episodes_is_no_error(tmp_path):
    episodes = [filmed(seed, room=int(seed > 15)) for seed in range(20)]
    for episode in episodes[16:]:
        episode.frames[HEAD] = [np.roll(frame, (24, 32), (0, 1)) for frame in episode.frames[HEAD]]
    assert found(checked(written(tmp_path, episodes))) == {}


def out_of_sight(episode):
    """The hand fades from the picture in the middle of the episode, and back."""
    frames = np.array(episode.frames[HEAD])
    sight = np.clip((np.abs(np.arange(LENGTH) - 75) - 15) / 8, 0, 1)[:, None, None, None]
    episode.frames[HEAD] = list((sight * frames + (1 - sight) * frames[0]).astype(np.uint8))
    return episode


def test_a_robot_that_leaves_the_picture_does_not_freeze_it(tmp_path):
    assert found(checked(written(tmp_path, [out_of_sight(filmed(0))]))) == {}


def test_a_stall_is_no_finding_in_a_camera_that_often_loses_sight_of_the_robot(tmp_path):
    episodes = [filmed(seed) for seed in range(30)]
    episodes[0].frames[HEAD][50:80] = episodes[0].frames[HEAD][50:51] * 30
    out_of_sight(episodes[1])
    assert found(checked(written(tmp_path, episodes))) == {0: ["frozen_video"], 1: ["unusual_picture"]}
    for episode in episodes[2:6]:
        out_of_sight(episode)
    assert found(checked(written(tmp_path, episodes))) == {}


def test_a_pass_says_its_time_and_decodes_only_what_changed(tmp_path, monkeypatch):
    written(tmp_path, [filmed(seed) for seed in range(5)], "v2.1")
    first, again, changed = Said(), Said(), Said()
    checked(tmp_path, first)
    checked(tmp_path, again)
    videos = Videos(tmp_path / "set")
    shutil.copy(videos.path(0), videos.path(3))
    opened, real = set(), av.open
    monkeypatch.setattr(av, "open", lambda path, **options: opened.add(path) or real(path, **options))
    built = checked(tmp_path, changed)
    assert first.messages[0].startswith("Decoding 10 videos (1,500 frames) takes about ") and not again.messages
    assert changed.messages[0].startswith("Decoding 1 video (150 frames)")
    # Episode 0 is opened for the picture.
    assert (found(built), opened) == ({3: ["wrong_video"]}, {str(videos.path(0)), str(videos.path(3))})
    built.files[0].unlink()
    assert checked(tmp_path).files[0].exists()
    left_out = checked(tmp_path, video_content=False)
    assert (found(left_out), list((tmp_path / "pictures").iterdir())) == ({}, [])
    assert left_out.frame["unchecked"].tolist() == [["`video_content` is false"]] * 5


def test_damage_to_real_videos_is_found_and_no_other_episode_is_flagged(tmp_path, shared_data):
    videos = Videos(linked_copy(shared_data / "lerobot/g1_v21", tmp_path / "set"))
    videos.exchange(2, 30)
    videos.shift(7, 0.5)
    videos.to_bgr(11)
    videos.mirror(15)
    videos.freeze(19, 2)
    videos.corrupt(23)
    built = checked(tmp_path)
    assert found(built) == {
        2: ["wrong_video"],
        7: ["video_shift"],
        11: ["bgr_video"],
        15: ["turned_video"],
        19: ["frozen_video"],
        23: ["unreadable_file"],
        30: ["wrong_video"],
    }
    assert built.frame["is_checked"].all()
