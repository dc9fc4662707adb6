import av
import pytest

from scenebench_assets.audit.strips import is_still
from scenebench_assets.formats.frames import open_frames
from scenebench_assets_tests.audit.datasets import audit, kinds

KNOWN = {
    "gr1_v20": (32, 1936, {("missing_camera", None)}, ["egoview"]),
    "franka_v21": (32, 1539, {("missing_file", 0), ("missing_file", 1), ("missing_file", 3)}, ["missing"] * 9),
    "droid_v30": (32, 690, {("missing_camera", None), ("empty_instruction", 0)}, ["image_1", "wrist", " |  | "]),
    "images_v21": (2, 2, set(), []),
}


@pytest.mark.parametrize("name", KNOWN)
def test_real_faults_and_no_false_alarm(tmp_path, shared_data, name):
    horizon, n_windows, expected, words = KNOWN[name]
    (tmp_path / "set").symlink_to(shared_data / "lerobot" / name)
    tables = audit(tmp_path, horizon=horizon, sample_size=60)
    found = tables["audit_findings"].frame
    assert tables["audit_sources"].frame["n_windows"].tolist() == [n_windows]
    assert kinds(found) == expected
    assert all(word in detail for word, detail in zip(words, found["detail"], strict=True))
    assert tables["audit_strips"].frame["image"].notna().equals(tables["audit_windows"].frame["video"].notna())


def test_a_real_picture_is_still_through_lossy_encoding_and_real_motion_is_not(tmp_path, shared_data):
    video = shared_data / "lerobot/gr1_v20/videos/chunk-000/observation.images.ego_view/episode_000000.mp4"
    with open_frames(video) as real:
        moving = [frame for _, frame in real.frames([50, 58])]
    with av.open(str(tmp_path / "frozen.mp4"), "w") as container:
        options = {"g": "2", "crf": "30"}
        stream = container.add_stream("libx264", 20, options=options, width=256, height=256, pix_fmt="yuv420p")
        for _ in range(33):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(moving[0])))
        container.mux(stream.encode())
    with open_frames(tmp_path / "frozen.mp4") as frozen:
        assert is_still([frame for _, frame in frozen.frames([0, 11, 21, 32], 192)])
    assert not is_still(moving)
