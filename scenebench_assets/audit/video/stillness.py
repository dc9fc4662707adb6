"""Where a video shows one picture."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from scenebench_assets.audit.motion import Motion, moving_ticks

_FINE, _COARSE, _COARSE_MEAN = 22, 6, 1.3
"""The most that encoding one picture again changes a pixel, a block of 4 × 4, and the blocks on average."""
_JUMP = 1.7
"""How many times the next step's squared change a jump is."""


def is_same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For pairs of small grey pictures. Encoding changes fine detail, but hardly blocks. Motion changes one or both."""
    change = first.astype(np.int16) - second
    same = np.abs(change).max(axis=(1, 2), initial=0) <= _FINE
    _, height, width = change.shape
    blocks = (
        np.abs(
            change[same].reshape(-1, height // 4, 4, width).sum(axis=2).reshape(-1, height * width // 16, 4).sum(axis=2)
        )
        / 16
    )
    same[same] = (blocks.max(axis=1) <= _COARSE) & (blocks.mean(axis=1) <= _COARSE_MEAN)
    return same


def still_stretches(pictures: np.ndarray, least: int) -> np.ndarray:
    """The first and last picture of each stretch of `least` steps or more, and whether a jump ends it."""
    stretches, reached = [], 0
    for first in np.flatnonzero(is_same(pictures[least:], pictures[:-least])).tolist():
        if first >= reached and (last := _last_same(pictures, first, least)) - first >= least:
            stretches.append((first, last, _jumps(pictures[last : last + 3])))
            reached = last
    return np.array(stretches, np.int64).reshape(-1, 3)


def _last_same(pictures: np.ndarray, first: int, at_once: int) -> int:
    for start in range(first + 1, len(pictures), at_once):
        if not (same := is_same(pictures[start : start + at_once], pictures[first])).all():
            return start + int(same.argmin()) - 1
    return len(pictures) - 1


def _jumps(pictures: np.ndarray) -> bool:
    """A frozen video catches up in one step. A robot that starts to move, or comes into view, does so gradually."""
    if len(pictures) < 3 or is_same(pictures[:1], pictures[1])[0]:
        return False
    jump, following = (np.diff(pictures.astype(float), axis=0) ** 2).mean(axis=(1, 2))
    return bool(jump > _JUMP * following)


class Still(NamedTuple):
    first: int
    last: int
    jumps: bool
    is_whole: bool
    is_at_end: bool


def stills_in_motion(stretches: np.ndarray, motion: Motion | None, usual_reach: float, step: int) -> Iterator[Still]:
    """Those of an episode's still stretches, in frames, over which the robot moves enough to be seen."""
    for first, last, jumps in stretches.tolist() if motion else ():
        assert motion
        length, ticks = motion.channels.shape[1], last - first
        if moving_ticks([(ticks, motion.amount(first, ticks))], motion.reach, usual_reach):
            is_whole = ticks + step >= 0.8 * length
            yield Still(first, last, bool(jumps), is_whole, last + step >= length and not is_whole)
