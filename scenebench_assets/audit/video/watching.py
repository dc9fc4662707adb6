"""The one pass over a camera's file, which keeps a few numbers for each tenth of a second."""

import io
import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np
from av.video.reformatter import VideoReformatter

from scenebench_assets.audit.faults import without_path
from scenebench_assets.audit.video.clips import Clip, Frames, read_clips
from scenebench_assets.audit.video.stillness import still_stretches
from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError

GRID = (6, 8)
"""The blocks of a picture that each get one flow vector: rows and columns."""
_BLOCK_PX = 8
_HEIGHT, _WIDTH = (blocks * _BLOCK_PX for blocks in GRID)
_LOOK_PX, _LOOK_FRAMES = 16, 8
_MOST_HZ = 12.6
_FLAT = 12 * _BLOCK_PX**2
"""Added to a block's squared gradients, so that one without texture gets no flow from noise."""
_AT_ONCE = 32


def step_of(fps: float) -> int:
    """Every frame is decoded, and one in this many is looked at."""
    return math.ceil(fps / _MOST_HZ)


@dataclass(frozen=True)
class Seen:
    """One clip."""

    flow: np.ndarray
    """From each frame that was looked at to the next: steps × 2 (right, down) × `GRID`."""
    look: np.ndarray
    """Its mean picture, as a small RGB square."""
    stills: np.ndarray
    """The first and last frame of each stretch that shows one picture, and whether a jump ends it."""
    broken: np.ndarray
    """The frames that do not decode."""

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        for field in fields(self):
            np.save(buffer, getattr(self, field.name))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        buffer = io.BytesIO(data)
        return cls(*(np.load(buffer) for _ in fields(cls)))


@dataclass(frozen=True)
class CameraFile:
    path: Path
    camera: str
    clips: list[Clip]
    identity: str
    """Tells the file from others, and changes whenever it does."""

    def key(self, clip: Clip) -> str:
        """Of the clip's `Seen` in the cache."""
        return digest(_RULES, self.identity, self.camera, list(clip))


_RULES = 1
"""Raise this when the same clip would give another `Seen`."""


def watch_file(file: CameraFile, cache: Cache) -> str | None:
    """Puts each clip's `Seen` in the cache. Returns what is wrong with a file that does not open."""
    try:
        for clip, frames in zip(file.clips, read_clips(file.path, file.camera, file.clips), strict=True):
            cache.put(file.key(clip), watch(frames, clip).to_bytes())
    except InputError as error:
        return without_path(error, file.path)
    return None


def watch(frames: Frames, clip: Clip) -> Seen:
    step, look_step = step_of(clip.fps), math.ceil(clip.length / _LOOK_FRAMES)
    # Each keeps the tables of one conversion.
    to_grey, to_look = VideoReformatter(), VideoReformatter()
    greys, looks, broken = [], [], []
    grey: np.ndarray = np.zeros((_HEIGHT, _WIDTH), np.uint8)
    for number, frame in enumerate(frames):
        if frame is None:
            broken.append(number)
        elif number % look_step == look_step // 2:
            look = to_look.reformat(frame, _LOOK_PX, _LOOK_PX, "rgb24", interpolation="AREA", threads=1)
            looks.append(look.to_ndarray())
        if not number % step:
            if frame is not None:
                grey = to_grey.reformat(frame, _WIDTH, _HEIGHT, "gray", interpolation="AREA", threads=1).to_ndarray()
            greys.append(grey)
    pictures = np.array(greys, np.uint8).reshape(-1, _HEIGHT, _WIDTH)
    flows = [_flow(pictures[first : first + _AT_ONCE + 1]) for first in range(0, len(pictures) - 1, _AT_ONCE)]
    return Seen(
        np.concatenate([np.empty((0, 2, *GRID)), *flows], dtype=np.float16),
        np.mean(looks or [np.zeros((_LOOK_PX, _LOOK_PX, 3), np.uint8)], axis=0).round().astype(np.uint8),
        still_stretches(pictures, math.ceil(clip.fps / step)) * [step, step, 1],
        np.array(broken, np.int64),
    )


_ROWS, _COLUMNS = (np.repeat(np.eye(blocks, dtype=np.float32), _BLOCK_PX, axis=0) for blocks in GRID)
_ROWS[[0, -1]] = _COLUMNS[[0, -1]] = 0  # The edge has no gradient.


def _flow(pictures: np.ndarray) -> np.ndarray:
    """Lucas and Kanade's least squares, once a block. Larger motion keeps its sign, though not its size."""
    flat = pictures.astype(np.float32).ravel()
    before, after = flat[: -_HEIGHT * _WIDTH], flat[_HEIGHT * _WIDTH :]
    total, change = before + after, after - before
    # Slices of one flat array are several times quicker than those of its rows. What wraps around lands on the edge.
    right, down = np.zeros_like(total), np.zeros_like(total)
    np.subtract(total[2:], total[:-2], out=right[1:-1])
    np.subtract(total[2 * _WIDTH :], total[: -2 * _WIDTH], out=down[_WIDTH:-_WIDTH])

    def summed(values: np.ndarray) -> np.ndarray:
        return _ROWS.T @ (values.reshape(-1, _WIDTH) @ _COLUMNS).reshape(-1, _HEIGHT, GRID[1])

    xx, yy = summed(right * right) / 16 + _FLAT, summed(down * down) / 16 + _FLAT
    xy, xt, yt = summed(right * down) / 16, summed(right * change) / 4, summed(down * change) / 4
    return np.stack([xy * yt - yy * xt, xy * xt - xx * yt], axis=1) / (xx * yy - xy * xy)[:, None]
