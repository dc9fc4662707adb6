import numpy as np
import pytest

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.video import read_frames, write_video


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
