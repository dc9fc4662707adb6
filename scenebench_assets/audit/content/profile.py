"""What the content checks need to know of one episode's rows, measured while its file is open.

A source may have 100,000 episodes, so a profile is small, and takes few passes over the rows.
"""

import base64
import math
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
    low[:], high[:] = values.min(axis=1), values.max(axis=1)
    span = high - low
    table[len(MEASURES) :] = values[:, (_PHASES * (n - 1) + 0.5).astype(int)].T

    moved = values - values[:, :1]
    shift = moved.sum(axis=1) / n
    mean[:] = values[:, 0] + shift
    std[:] = np.sqrt(np.maximum(np.vecdot(moved, moved) / n - shift**2, 0))
    if not table.size or not np.isfinite(table).all():
        return {}
    pairs = min(split, len(values) - split)
    of_state, of_action = slice(pairs), slice(split, split + pairs)
    covariance = np.vecdot(moved[of_state], moved[of_action]) / n - shift[of_state] * shift[of_action]
    follows[of_state] = follows[of_action] = covariance / np.maximum(std[of_state] * std[of_action], 1e-30)

    slack = _AT_REST * span[:split, None]
    leaves[:split] = (np.abs(moved[:split]) > slack).argmax(axis=1)
    arrives[:split] = (np.abs(values[:split] - values[:split, -1:]) > slack)[:, ::-1].argmax(axis=1)

    steps = _steps(values, span)
    sizes, channels = np.abs(steps), np.arange(len(values))
    step_frame[:] = frames = sizes.argmax(axis=1)
    step[:], noise[:] = steps[channels, frames], sizes.sum(axis=1) / n
    # Frame 0 has no step, and so stands for the frames beyond either end.
    around = frames[:, None] + _NEAR
    near_step[:] = np.sort(sizes[channels[:, None], around * ((around > 0) & (around < n))])[:, -3]

    found: dict[str, Any] = {"table": base64.b64encode(table).decode(), "rows": n, "widths": (split, action.shape[1])}
    if pairs:
        spreads = std[of_state] + std[of_action]
        alike = np.abs(mean[of_state] - mean[of_action]) + 3 * np.abs(std[of_state] - std[of_action]) < 1.5 * spreads
        # A channel that moves in one step, as a gripper does, has a lag of its own.
        weights = np.where(span > 1e-20, (1 - np.minimum(np.abs(step) / span, 1)) ** 4 / span, 0)[of_state]
        weights *= np.maximum(follows[of_state], 0.3) ** 2
        copied = _copied(values[of_state], values[of_action]) & (span[of_state] > 0)
        # A gripper may have a command of its own where the joints have none, and the reverse.
        offsets = np.flatnonzero(copied.sum(axis=1) >= max(1, 0.8 * np.count_nonzero(span[of_state])))
        weights[copied.any(axis=0)] = 0
        if len(offsets):
            found["lag"] = found["copies"] = int(offsets[0])
        else:
            found["lag"] = _lag(np.stack([steps[of_state], steps[of_action]]), values[of_action], alike, weights, fps)
    if bounds is not None and bounds.shape[1] == len(values):
        found["outside"] = ((values < bounds[0, :, None]) | (values > bounds[1, :, None])).sum(axis=1).tolist()
    return found


def unpacked(found: dict[str, Any]) -> np.ndarray:
    """A row for each of `MEASURES` and then each pose, with a column for each channel."""
    return np.frombuffer(base64.b64decode(found["table"]), np.float32).reshape(len(MEASURES) + N_POSES, -1)


def _steps(values: np.ndarray, span: np.ndarray) -> np.ndarray:
    """The change into each frame. It is 0 where an angle wraps or a rotation changes its sign, as nothing moves."""
    steps = np.empty_like(values)
    np.subtract(values.ravel()[1:], values.ravel()[:-1], out=steps.ravel()[1:])
    steps[:, 0] = 0
    # The largest part of a unit quaternion is at least 0.5, so its change of sign is a step of 1.
    sudden = np.flatnonzero(np.maximum(steps.max(axis=1), -steps.min(axis=1)) > np.maximum(0.9, 0.5 * span))
    if len(sudden):
        sizes, sums = np.abs(steps[sudden]), np.abs(2 * values[sudden] - steps[sudden])
        flips = (sizes > 0.9) & (sizes < 2.1 * math.pi) & (sums < 0.1 * sizes)
        wraps = (np.abs(sizes / math.tau - 1) < 0.06) | (np.abs(sizes / 360 - 1) < 0.06)
        for channel, frames in zip(sudden, flips | (wraps & (sizes > 0.9 * span[sudden, None])), strict=True):
            steps[max(channel - 3, 0) : channel + 4, frames] = 0
    return steps


def _lag(steps: np.ndarray, action: np.ndarray, alike: np.ndarray, weights: np.ndarray, fps: float) -> int | None:
    """By how many frames the state's velocity trails the commanded one. None where they do not resemble each other.

    `steps` holds the state's and the action's. Channels are summed first, as they all have about the same lag.
    """
    n = action.shape[1]
    if 3 * np.count_nonzero(weights * alike) >= np.count_nonzero(weights):
        reached, commanded = (weights * alike) @ steps
    else:  # The action is no position, so it may be a velocity.
        reached, commanded = weights @ steps[0], weights @ action
    # Without smoothing, the jitter of a hand or a tracker would outweigh the motion.
    window = np.ones(max(1, round(_SMOOTHING_S * fps)), np.float32)
    reached, commanded = (np.correlate(part - part.sum() / n, window, "same") for part in (reached, commanded))
    reach = min(round(_LONGEST_LAG_S * fps), n // 3)
    padded = np.zeros(len(reached) + 2 * reach, np.float32)
    padded[reach : reach + len(reached)] = reached
    fits = np.correlate(padded, commanded) * n / (n - np.abs(np.arange(-reach, reach + 1)))
    best = int(fits.argmax())
    return best - reach if fits[best] > 0.6 * math.sqrt(commanded @ commanded) * math.sqrt(reached @ reached) else None


def _copied(state: np.ndarray, action: np.ndarray) -> np.ndarray:
    """For each channel, whether the action is the same row's state, and whether it is the next row's."""
    return np.array([(state == action).all(axis=1), (state[:, 1:] == action[:, :-1]).all(axis=1)])
