import av
import numpy as np
import pytest

from scenebench_assets.demo.lerobot import Recording, write_lerobot
from scenebench_assets.formats.frames import open_frames
from scenebench_assets.formats.lerobot_rows import numbers, read_columns
from scenebench_assets_tests.audit.datasets import HEAD, STATE, audit, kinds

KNOWN = {
    "gr1_v20": (32, 1936, {("missing_camera", None), ("loader_specific", None)}, ["egoview", "start at 0.05 s"]),
    "franka_v21": (32, 1539, {("missing_file", 0), ("missing_file", 1), ("missing_file", 3)}, ["missing"] * 9),
    "droid_v30": (
        32,
        690,
        {("missing_camera", None), ("empty_instruction", 0), ("loader_specific", None), ("stats_missing", None)},
        ["image_1", "wrist", " |  | ", "plain column", "nothing is stored"],
    ),
    "g1_v21": (32, 11236, set(), []),
    "images_v21": (2, 2, {("stats_missing", None)}, ["nothing is stored"]),
}


@pytest.mark.parametrize("name", KNOWN)
def test_real_faults_and_no_false_alarm(tmp_path, shared_data, name):
    horizon, n_windows, expected, words = KNOWN[name]
    (tmp_path / "set").symlink_to(shared_data / "lerobot" / name)
    tables = audit(tmp_path, horizon=horizon)
    found = tables["audit_findings"].frame
    assert tables["audit_sources"].frame["n_windows"].tolist() == [n_windows]
    assert len(tables["audit_windows"].frame) == n_windows
    assert kinds(found) == expected
    # Passing would mean nothing if the robot never counted as moving.
    assert name == "images_v21" or tables["audit_windows"].frame["state_moves"].mean() > 0.9
    assert all(word in detail for word, detail in zip(words, found["detail"], strict=True))
    assert tables["audit_strips"].frame["image"].notna().equals(tables["audit_windows"].frame["video"].notna())


def g1(shared_data, episode):
    """Its state and its frames. The robot rests at the end of episode 5, and at the start of 12 and 27."""
    folder = shared_data / "lerobot/g1_v21"
    state = numbers(read_columns(next(folder.rglob(f"episode_{episode:06}.parquet")), STATE.__eq__), STATE)
    with open_frames(next(folder.rglob(f"episode_{episode:06}.mp4"))) as video:
        return state, [frame for _, frame in video.frames(range(len(state)))]


def as_lerobot_does(path, frames, fps):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        options = {"g": "2", "crf": "30"}
        stream = container.add_stream("libx264", fps, options=options, width=160, height=120, pix_fmt="yuv420p")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())


@pytest.mark.parametrize("unit", [1, 180 / np.pi])
def test_a_frozen_real_video_is_told_from_a_resting_robot(tmp_path, shared_data, unit):
    (state, frames), (other_state, other_frames) = g1(shared_data, 5), g1(shared_data, 27)
    episodes = [
        (state, frames),
        (state[340:], frames[340:]),
        (other_state, other_frames),
        (state, frames[:1] * len(frames)),
        (other_state, other_frames[:100] + other_frames[100:101] * 60 + other_frames[160:]),
    ]
    recordings = [Recording("pick", {STATE: unit * rows}, {HEAD: pictures}) for rows, pictures in episodes]
    write_lerobot(tmp_path / "set", "v2.1", recordings, 30, encode=as_lerobot_does)
    found = audit(tmp_path, sample_size=1)["audit_videos"].frame
    assert found["checks"].tolist() == [[], [], [], ["frozen_video"], ["frozen_video"]]
    assert "from frame 99 to 159" in found["details"][4][0]
