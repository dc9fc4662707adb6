"""Ways to damage the videos of a LeRobot v2 dataset, in a copy. Every video keeps its number of frames."""

import shutil
from collections.abc import Callable, Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from scenebench_assets.core.files import replacing
from scenebench_assets.formats.frames import open_frames
from scenebench_assets.formats.lerobot import read_dataset

type Frames = list[np.ndarray]


def linked_copy(source: Path, target: Path) -> Path:
    """Videos are links until they are damaged, which replaces the link and leaves the original alone."""

    def copy(original: str, new: str) -> None:
        Path(new).symlink_to(Path(original).resolve()) if original.endswith(".mp4") else shutil.copyfile(original, new)

    return shutil.copytree(source, target, copy_function=copy)


def encode(path: Path, frames: Sequence[np.ndarray], fps: float) -> None:
    """With LeRobot's default quality, and its keyframe every second frame."""
    height, width = frames[0].shape[:2]
    with replacing(path) as scratch, av.open(str(scratch), "w") as container:
        options = {"g": "2", "crf": "30", "preset": "veryfast", "threads": "1"}
        rate = Fraction(fps).limit_denominator(1001)
        stream = container.add_stream("libx264", rate, options=options, width=width, height=height, pix_fmt="yuv420p")
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame))))
        container.mux(stream.encode())


class Videos:
    """Those of one camera, by default the first that has files. Each method damages the episodes that it is given."""

    def __init__(self, folder: Path, camera: str | None = None) -> None:
        dataset = read_dataset(folder)
        self.folder, self.fps = folder, dataset.info.fps
        self._videos = {episode.index: episode.videos for episode in dataset.episodes}
        self.cameras = [name for name, video in dataset.episodes[0].videos.items() if (folder / video.path).exists()]
        self.camera = camera or self.cameras[0]

    def path(self, episode: int, camera: str | None = None) -> Path:
        return self.folder / self._videos[episode][camera or self.camera].path

    def read(self, episode: int, camera: str | None = None) -> Frames:
        with open_frames(self.path(episode, camera)) as video:
            return [frame for _, frame in video.frames(range(len(video.times)))]

    def change(self, episode: int, change: Callable[[Frames], Frames]) -> None:
        encode(self.path(episode), change(self.read(episode)), self.fps)

    def replace(self, episode: int, other: Frames, *, stretch: bool = False) -> None:
        """With another video, which is stretched to this one's length, or else cut or held at its end."""

        def fitted(own: Frames) -> Frames:
            numbers = np.linspace(0, len(other) - 1, len(own)) if stretch else np.arange(len(own))
            return [other[number] for number in numbers.round().astype(int).clip(max=len(other) - 1)]

        self.change(episode, fitted)

    def exchange(self, first: int, second: int, *, stretch: bool = False) -> None:
        of_first, of_second = self.read(first), self.read(second)
        self.replace(first, of_second, stretch=stretch)
        self.replace(second, of_first, stretch=stretch)

    def shift(self, episode: int, seconds: float) -> None:
        """Later for a positive time. The first or the last frame fills the gap."""
        by = round(seconds * self.fps)
        self.change(episode, lambda own: [own[at] for at in (np.arange(len(own)) - by).clip(0, len(own) - 1)])

    def freeze(self, episode: int, seconds: float | None = None) -> None:
        """For a time in the middle, or throughout."""

        def frozen(own: Frames) -> Frames:
            n = min(len(own), round(seconds * self.fps)) if seconds else len(own)
            first = (len(own) - n) // 2
            return own[:first] + own[first : first + 1] * n + own[first + n :]

        self.change(episode, frozen)

    def to_bgr(self, episode: int) -> None:
        self.change(episode, lambda own: [frame[..., ::-1] for frame in own])

    def mirror(self, episode: int) -> None:
        self.change(episode, lambda own: [frame[:, ::-1] for frame in own])

    def flip(self, episode: int) -> None:
        self.change(episode, lambda own: [frame[::-1] for frame in own])

    def turn(self, episode: int, quarters: int = 2) -> None:
        self.change(episode, lambda own: [np.rot90(frame, quarters) for frame in own])

    def exchange_cameras(self, episode: int) -> None:
        """This camera and the next."""
        other = next(name for name in self.cameras if name != self.camera)
        own, theirs = self.path(episode), self.path(episode, other)
        parked = own.rename(own.with_suffix(".parked"))
        theirs.rename(own)
        parked.rename(theirs)

    def corrupt(self, episode: int, n_bytes: int = 4096) -> None:
        """Zeros in the middle of the file, as a bad disk block leaves them."""
        data = bytearray(self.path(episode).read_bytes())
        data[len(data) // 2 : len(data) // 2 + n_bytes] = bytes(n_bytes)
        with replacing(self.path(episode)) as scratch:
            scratch.write_bytes(data)
