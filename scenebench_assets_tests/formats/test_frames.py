from fractions import Fraction

import av
import numpy as np
import pytest

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.frames import open_frames
from scenebench_assets_tests.videos import read_frames

KINDS = {
    "B-frames": ("a.mp4", "libx264", {"g": "12", "bf": "3"}, False),
    "open groups": ("a.mp4", "libx264", {"g": "12", "bf": "3", "x264-params": "open-gop=1:b-adapt=0"}, False),
    "uneven times": ("a.mp4", "libx264", {"g": "12", "bf": "3"}, True),
    "Matroska": ("a.mkv", "libx264", {"g": "12"}, False),
    "MPEG-4": ("a.mp4", "mpeg4", {"g": "5", "bf": "2"}, False),
    "AV1": ("a.mp4", "libsvtav1", {"g": "2", "preset": "12"}, False),
}


def frames_at(path, indexes, longest_side=None):
    with open_frames(path) as video:
        found = dict(video.frames(indexes, longest_side))
    return [found[index] for index in indexes]


def write(folder, name, codec, options, uneven):
    ticks = np.arange(50) + uneven * (np.arange(50) // 7)
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    with av.open(str(folder / name), "w") as container:
        stream = container.add_stream(codec, 10, options=options, width=64, height=64, pix_fmt="yuv420p")
        for tick in ticks.tolist():
            frame = av.VideoFrame.from_ndarray(np.roll(noise, tick, axis=1), format="rgb24")
            frame.pts, frame.time_base = tick, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return folder / name, ticks / 10


@pytest.mark.parametrize("kind", KINDS)
def test_chosen_frames_are_those_of_decoding_everything(tmp_path, kind):
    path, times = write(tmp_path, *KINDS[kind])
    every = list(read_frames(path))
    for indexes in ([49, 0, 0, 13], list(range(50)), list(range(1, 50, 7)), *([one] for one in range(8, 27))):
        assert np.array_equal(frames_at(path, indexes), [every[index] for index in indexes])
    with open_frames(path) as video:
        assert video.times == pytest.approx(times)
        assert video.showing([times[20] + 0.01, -1, times[-1] + 0.1]).tolist() == [20, -1, -1]


def test_frames_shrink_and_one_past_the_end_is_an_error(tmp_path):
    path, _ = write(tmp_path, *KINDS["B-frames"])
    assert [frames_at(path, [3], side)[0].shape for side in (16, 100)] == [(16, 16, 3), (64, 64, 3)]
    with pytest.raises(InputError, match="no frame 50"):
        frames_at(path, [50])
