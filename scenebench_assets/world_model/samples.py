"""A chunk with its request, and when two such chunks can be of one model."""

import io
from dataclasses import dataclass
from typing import Self

import numpy as np

from scenebench_assets.core.user_code import UserFunction
from scenebench_assets.world_model.calls import Request, predicted

_BLOCK_PX = 8
_ROUNDED_SHARE = 0.1
# Grain is measured well by two answers. Noise that moves whole regions has so few degrees of freedom that two answers
# can be close by chance, and a false alarm would discard every chunk.
_GRAIN_MARGIN, _COARSE_MARGIN, _GRAIN_SHARE = 3, 10, 1 / 6


@dataclass(frozen=True)
class Chunk:
    """The `Sample` of a world model."""

    request: Request
    frames: np.ndarray

    @property
    def question(self) -> str:
        return self.request.key("")

    @property
    def interest(self) -> float:
        """How far it moves. A chunk in which nothing happens would look the same from any model."""
        height, width = np.minimum(self.frames.shape[1:3], self.request.frame.shape[:2])
        last, given = self.frames[-1, :height, :width], self.request.frame[:height, :width]
        return float(np.abs(last.astype(np.int16) - given).mean())

    def again(self, function: UserFunction) -> Self:
        return type(self)(self.request, predicted(function, self.request))

    def distance(self, other: Self) -> np.ndarray:
        """The RMS difference of pixels, and that of 8 × 8 blocks, in which grain averages out."""
        if self.frames.shape != other.frames.shape:
            return np.full(2, np.inf)
        blocks = apart = self.frames.astype(np.float32) - other.frames
        # One level in a few values is how another GPU's rounding shows.
        if np.abs(apart).max() <= 1 and np.abs(apart).mean() < _ROUNDED_SHARE:
            return np.zeros(2)
        for axis in (1, 2):
            blocks = np.add.reduceat(blocks, np.arange(0, blocks.shape[axis], _BLOCK_PX), axis) / _BLOCK_PX
        return np.sqrt([np.square(apart).mean(dtype=float), np.square(blocks).mean(dtype=float)])

    def within(self, other: Self, noise: np.ndarray) -> bool:
        margin = _GRAIN_MARGIN if noise[1] < _GRAIN_SHARE * noise[0] else _COARSE_MARGIN
        return bool((self.distance(other) / margin <= noise).all())

    def dumps(self) -> bytes:
        request, stored = self.request, io.BytesIO()
        np.savez(stored, request.frame, request.actions, request.seed, request.instruction or "", self.frames)
        return stored.getvalue()

    @classmethod
    def loads(cls, stored: bytes) -> Self:
        frame, actions, seed, instruction, frames = np.load(io.BytesIO(stored)).values()
        return cls(Request(frame, actions, int(seed), str(instruction) or None), frames)
