import av
import numpy as np
import pytest

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.frames import open_frames
from scenebench_assets.formats.hdf5 import open_hdf5
from scenebench_assets.formats.lerobot_rows import read_columns
from scenebench_assets.formats.tensors import read_tensors
from scenebench_assets.formats.video import write_video
from scenebench_assets_tests.videos import read_frames


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "orange.mp4", np.full((4, 32, 32, 3), (200, 60, 0), np.uint8), 15)


def test_colours_survive(video):
    assert np.abs(np.stack(list(read_frames(video))) - np.array([200, 60, 0])).max() <= 3


@pytest.mark.parametrize("damage", [lambda data: data[:300], lambda data: data.replace(b"avc1", b"zzzz")])
def test_a_damaged_video_is_a_plain_error(video, damage):
    video.write_bytes(damage(video.read_bytes()))
    with pytest.raises(InputError, match=r"orange\.mp4"):
        list(read_frames(video))


def test_oversized_frames_are_refused(video, monkeypatch):
    monkeypatch.setattr(limits, "FRAME_PIXELS", 100)
    with pytest.raises(InputError, match="limited to 100 pixels"):
        list(read_frames(video))


def encoded(path, title="plain"):
    """H.264 with B-frames."""
    with av.open(str(path), "w") as container:
        container.metadata["title"] = title
        stream = container.add_stream("libx264", 10, width=32, height=32, pix_fmt="yuv420p")
        for level in range(12):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.full((32, 32, 3), 2 * level, np.uint8))))
        container.mux(stream.encode())
    return path


def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    path = encoded(tmp_path / "titled.mp4", "TITLE!")
    path.write_bytes(path.read_bytes().replace(b"TITLE!", "로봇팔".encode("cp949")))
    assert len(list(read_frames(path))) == 12


@pytest.mark.parametrize("probe", [True, False])
@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_frame_times_need_no_decoding(tmp_path, suffix, probe):
    with open_frames(encoded(tmp_path / f"clip.{suffix}"), probe=probe) as video:
        assert video.times == pytest.approx(np.arange(12) / 10)


def test_reordered_frames_in_an_avi_are_not_called_damage(tmp_path):
    with pytest.raises(InputError, match="Convert it to MP4"), open_frames(encoded(tmp_path / "clip.avi")):
        pass


@pytest.mark.parametrize(
    "read",
    [
        lambda path: list(read_frames(path)),
        lambda path: open_hdf5(path).__enter__(),
        lambda path: read_columns(path, bool),
        read_tensors,
    ],
)
def test_a_git_lfs_pointer_is_named(tmp_path, read):
    (path := tmp_path / "file").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n")
    with pytest.raises(InputError, match="git lfs pull"):
        read(path)
