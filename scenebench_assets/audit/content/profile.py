"""What the content checks need to know of one episode's rows, measured while its file is open.

A source may have 100,000 episodes, so a profile is small, and takes few passes over the rows.
"""

import base64
import math
from functools import lru_cache
from typing import Any

import numpy as np

MEASURES = ("low", "high", "mean", "std", "step", "step_frame", "near_step", "noise", "leaves", "arrives", "follows")
"""Of each channel, the state's and then the action's:

step, step_frame: its largest change between two frames, and the later of them.
near_step: the third largest change around there. A spike has two large ones, and quick motion more.
noise: its mean change between two frames.
leaves, arrives: for how many frames it stays at its first value, and at its last.
follows: the correlation of a state channel with the action channel in the same place.
"""
N_POSES = 9
"""Evenly spaced rows that follow the measures, from the first to the last."""

_AT_REST = 0.03
"""Of a channel's range in the episode."""
_NEAR = np.arange(-4, 5)
_PHASES = np.linspace(0, 1, N_POSES)
_LONGEST_LAG_S, _SMOOTHING_S = 3, 0.25


def profile(state: np.ndarray, action: np.ndarray, fps: float, bounds: np.ndarray | None = None) -> dict[str, Any]:
    """As JSON, and empty if a value is not finite. `bounds` has a low and a high row, to count the values outside."""
    n, split = state.shape
    values = np.empty((split + action.shape[1], n), np.float32)
    values[:split], values[split:] = state.T, action.T
    table = np.zeros((len(MEASURES) + N_POSES, len(values)), np.float32)
    low, high, mean, std, step, step_frame, near_step, noise, leaves, arrives, follows = table[: len(MEASURES)]
    span = values.max(axis=1, out=high) - values.min(axis=1, out=low)
    # A product with it is several times quicker than a mean along short rows. Rounding must not move a constant.
    share = np.full(n, 1 / n, np.float32)
    np.minimum(np.maximum(values @ share, low), high, out=mean)
    centred = values - mean[:, None]
    np.sqrt(np.vecdot(centred, centred) / n, out=std)
    if not len(values) or not math.isfinite(std.sum()):
        return {}
    table[len(MEASURES) :] = values.T[(_PHASES * (n - 1) + 0.5).astype(int)]

    own, slack = values[:split], _AT_REST * span[:split, None]
    leaves[:split] = (np.abs(own - own[:, :1]) > slack).argmax(axis=1)
    arrives[:split] = (np.abs(own - own[:, -1:]) > slack)[:, ::-1].argmax(axis=1)

    steps, sizes, frames = _steps(values, span)
    firsts = np.arange(0, values.size, n)
    step_frame[:], step[:], noise[:] = frames, steps.take(firsts + frames), sizes @ share
    # Frame 0 has no step, and so stands for the frames beyond either end.
    around = frames[:, None] + _NEAR
    around[(around < 0) | (around >= n)] = 0
    near_step[:] = np.sort(sizes.take(around + firsts[:, None]))[:, -3]

    found: dict[str, Any] = {"rows": n, "widths": (split, action.shape[1])}
    if pairs := min(split, action.shape[1]):
        of_state, of_action = slice(pairs), slice(split, split + pairs)
        covariance = np.vecdot(centred[of_state], centred[of_action])
        follows[of_state] = follows[of_action] = covariance / (n * std[of_state] * std[of_action] + 1e-30)
        moves = span[of_state] > 1e-20
        found["copies"], is_copied = _copied(values[of_state], values[of_action], moves)
        # A channel that moves in one step, as a gripper does, has a lag of its own.
        smooth = (1 - np.abs(step[of_state]) / span[of_state]) ** 2 * np.maximum(follows[of_state], 0.3)
        weights = np.where(moves & ~is_copied, smooth * smooth / span[of_state], 0)
        gaps = np.abs(mean[of_state] - mean[of_action]) + 3 * np.abs(std[of_state] - std[of_action])
        alike = weights * (gaps < 1.5 * (std[of_state] + std[of_action]))
        if 3 * np.count_nonzero(alike) >= np.count_nonzero(weights):
            reached, commanded = alike @ steps[of_state], alike @ steps[of_action]
        else:  # The action is no position, so it may be a velocity.
            reached, commanded = weights @ steps[of_state], weights @ centred[of_action]
        found["lag"] = _lag(reached, commanded, fps) if found["copies"] is None else found["copies"]
    if bounds is not None and bounds.shape[1] == len(values):
        found["outside"] = ((values < bounds[0, :, None]) | (values > bounds[1, :, None])).sum(axis=1).tolist()
    return found | {"table": base64.b64encode(table).decode()}


def unpacked(found: dict[str, Any]) -> np.ndarray:
    """A row for each of `MEASURES` and then each pose, with a column for each channel."""
    return np.frombuffer(base64.b64decode(found["table"]), np.float32).reshape(len(MEASURES) + N_POSES, -1)


def _steps(values: np.ndarray, span: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The change into each frame, its size, and the frame of each channel's largest.

    It is 0 where an angle wraps or a rotation changes its sign, as nothing moves then.
    """
    steps = np.empty_like(values)
    np.subtract(values.ravel()[1:], values.ravel()[:-1], out=steps.ravel()[1:])
    steps[:, 0] = 0
    frames = (sizes := np.abs(steps)).argmax(axis=1)
    # The largest part of a unit quaternion is at least 0.5, so its change of sign is a step of 1.
    (sudden,) = (sizes[np.arange(len(frames)), frames] > np.maximum(0.9, 0.5 * span)).nonzero()
    if len(sudden):
        size, sums = sizes[sudden], np.abs(2 * values[sudden] - steps[sudden])
        flips = (size > 0.9) & (size < 2.1 * math.pi) & (sums < 0.1 * size)
        wraps = (np.abs(size / math.tau - 1) < 0.06) | (np.abs(size / 360 - 1) < 0.06)
        for channel, at in zip(sudden, flips | (wraps & (size > 0.9 * span[sudden, None])), strict=True):
            steps[max(channel - 3, 0) : channel + 4, at] = 0
        frames = (sizes := np.abs(steps)).argmax(axis=1)
    return steps, sizes, frames


def _copied(state: np.ndarray, action: np.ndarray, moves: np.ndarray) -> tuple[int | None, np.ndarray]:
    """0 if the action is the same row's state and 1 if it is the next row's, and the channels that are either."""
    middle = (state.shape[1] - 1) // 2
    is_copied = (state[:, middle : middle + 2] == action[:, middle, None]).any(axis=1) & moves
    if not np.count_nonzero(is_copied):
        return None, is_copied
    copied = np.array([(state == action).all(axis=1), (state[:, 1:] == action[:, :-1]).all(axis=1)]) & moves
    # A gripper may have a command of its own where the joints have none.
    offsets = np.flatnonzero(copied.sum(axis=1) >= 0.8 * np.count_nonzero(moves))
    return int(offsets[0]) if len(offsets) else None, copied.any(axis=0)


def _lag(reached: np.ndarray, commanded: np.ndarray, fps: float) -> int | None:
    """By how many frames one velocity trails the other. None where they do not resemble each other."""
    n = len(reached)
    reach, window = min(round(_LONGEST_LAG_S * fps), n // 3), min(max(1, round(_SMOOTHING_S * fps)), n)
    # Without smoothing, the jitter of a hand or a tracker would outweigh the motion.
    sums = np.zeros((2, n + 2 * reach + window), np.float32)
    sums[0, reach + window : reach + window + n] = reached - reached.sum() / n
    sums[1, reach + window : reach + window + n] = commanded - commanded.sum() / n
    sums = sums.cumsum(axis=1)
    reached, commanded = sums[:, window:] - sums[:, :-window]
    commanded, reached[reach + n :] = commanded[reach : reach + n], 0
    fits = np.correlate(reached, commanded) * _per_overlap(n, reach)
    best = int(fits.argmax())
    return best - reach if fits[best] > 0.6 * math.sqrt(commanded @ commanded) * math.sqrt(reached @ reached) else None


@lru_cache(1024)
def _per_overlap(n: int, reach: int) -> np.ndarray:
    """Fewer frames overlap at a long lag, which would otherwise favour a short one."""
    return n / (n - np.abs(np.arange(-reach, reach + 1)))
