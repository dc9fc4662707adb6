"""What the content checks need to know of each episode's rows, measured while its file is open.

A source may have 100,000 episodes, so a profile is small, and episodes of about one length are measured together.
Arrays are episodes × channels × frames, and a shorter episode is padded with its last row.
"""

import base64
from collections import defaultdict
from collections.abc import Sequence
from itertools import batched
from typing import Any

import numpy as np

from scenebench_assets.audit.content.following import copied, lags
from scenebench_assets.audit.content.steps import steps_of

MOMENTS = ("low", "high", "mean", "std")
MEASURES = (
    *MOMENTS,
    "step",
    "step_frame",
    "near_step",
    "spike",
    "spike_frame",
    "noise",
    "leaves",
    "arrives",
    "follows",
)
"""Of each channel, the state's and then the action's, with angles unwrapped:

step, step_frame: its largest change between two frames, and the later of them.
near_step: the third largest change around there. A spike has two large ones, and quick motion more.
spike, spike_frame: the furthest that it goes out in one frame and back in the next, and that frame.
noise: its mean change between two frames.
leaves, arrives: for how many frames it stays at its first value, and at its last.
follows: the correlation of a state channel with the action channel in the same place.
"""
N_POSES = 9
"""Evenly spaced rows that follow the measures, from the first to the last."""

_AT_REST = 0.03
"""Of a channel's range in the episode, as it is stored."""
_NEAR = np.arange(-4, 5)
_PHASES = np.linspace(0, 1, N_POSES)
_VALUES_AT_ONCE = 120_000
"""More would not stay in the processor's cache."""

type Rows = tuple[np.ndarray, np.ndarray]
"""An episode's state and action."""


def profiles(episodes: Sequence[Rows], fps: float, bounds: np.ndarray | None = None) -> list[dict[str, Any]]:
    """As JSON, and empty if a value is not finite. `bounds` has a low and a high row, to count the values outside."""
    by_shape = defaultdict(list)
    for at, (state, action) in enumerate(episodes):
        by_shape[_padded_length(len(state)), state.shape[1], action.shape[1]].append(at)
    found: list[dict[str, Any]] = [{} for _ in episodes]
    for (frames, *widths), places in by_shape.items():
        if not sum(widths):
            continue
        for batch in batched(places, max(1, _VALUES_AT_ONCE // (frames * sum(widths))), strict=False):
            with np.errstate(all="ignore"):
                measured = _measured([episodes[at] for at in batch], frames, fps, bounds)
            for at, profile in zip(batch, measured, strict=True):
                found[at] = profile
    return found


def unpacked(found: dict[str, Any]) -> np.ndarray:
    """A row for each of `MEASURES` and then each pose, with a column for each channel."""
    return np.frombuffer(base64.b64decode(found["table"]), np.float32).reshape(len(MEASURES) + N_POSES, -1)


def _padded_length(n: int) -> int:
    """At most an eighth more. It depends on no other episode, so that two copies are rounded alike in any file."""
    unit = 1 << max(1, n.bit_length() - 4)
    return -(-n // unit) * unit


def _measured(episodes: list[Rows], frames: int, fps: float, bounds: np.ndarray | None) -> list[dict[str, Any]]:
    split, lengths = episodes[0][0].shape[1], np.array([len(state) for state, _ in episodes])
    values = _stacked(episodes, frames)
    width, is_row = values.shape[1], np.arange(frames) < lengths[:, None]
    shares = (is_row / lengths[:, None]).astype(np.float32)[:, None]
    tables = np.zeros((len(episodes), len(MEASURES) + N_POSES, width), np.float32)
    measures = dict(zip(MEASURES, tables.transpose(1, 0, 2), strict=False))
    pairs = min(split, width - split)
    of_state, of_action = np.s_[:, :pairs], np.s_[:, split : split + pairs]
    found: list[dict[str, Any]] = [{"rows": n, "widths": (split, width - split)} for n in lengths.tolist()]

    # Copies and stored statistics are about the values as they are stored, so these come before unwrapping.
    centred = _fill_moments(measures, values, is_row, shares)
    span = measures["high"] - measures["low"]
    copies, is_copied = copied(values[of_state], values[of_action], lengths, span[of_state] > 1e-20)
    if bounds is not None and bounds.shape[1] == width:
        for profile, counts in zip(found, _outside(values, measures, bounds, is_row).tolist(), strict=True):
            profile["outside"] = counts
    steps, sizes, largest, turns = steps_of(values, span)
    if turns.any():
        for at in np.flatnonzero(turns.any(axis=1)):
            found[at] |= {"turns": turns[at].tolist(), "stored": tables[at, : len(MOMENTS)].tolist()}
        centred = _fill_moments(measures, values, is_row, shares)

    poses = (_PHASES * (lengths[:, None] - 1) + 0.5).astype(int)
    tables[:, len(MEASURES) :] = values[np.arange(len(values))[:, None], :, poses]
    _fill_rests(measures, values[:, :split], span[:, :split], frames - lengths)
    _fill_steps(measures, steps, sizes, largest)
    measures["noise"][:] = np.vecdot(sizes, shares)
    if pairs:
        covariance = np.vecdot(centred[of_state], centred[of_action]) / lengths[:, None]
        follows = covariance / (measures["std"][of_state] * measures["std"][of_action] + 1e-30)
        measures["follows"][of_state] = measures["follows"][of_action] = follows
        weights, is_position = _lag_weights(measures, of_state, of_action, is_copied)
        reached, commanded = (np.vecmat(weights, steps[part]) for part in (of_state, of_action))
        if not is_position.all():  # Then the action may be a velocity.
            commanded = np.where(is_position[:, None], commanded, np.vecmat(weights, centred[of_action]))
        for profile, copy, lag in zip(found, copies, lags(reached, commanded, is_row, fps), strict=True):
            profile |= {"copies": copy, "lag": lag if copy is None else copy}
    is_finite = np.isfinite(measures["std"].sum(axis=1))
    return [
        profile | {"table": base64.b64encode(table).decode()} if finite else {}
        for profile, table, finite in zip(found, tables, is_finite, strict=True)
    ]


def _stacked(episodes: list[Rows], frames: int) -> np.ndarray:
    split = episodes[0][0].shape[1]
    values = np.empty((len(episodes), split + episodes[0][1].shape[1], frames), np.float32)
    for own, (state, action) in zip(values, episodes, strict=True):
        n = len(state)
        own[:split, :n], own[split:, :n] = state.T, action.T
        own[:, n:] = own[:, n - 1, None]
    return values


def _fill_moments(
    measures: dict[str, np.ndarray], values: np.ndarray, is_row: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Returns the values less their means, with zeros as padding."""
    low, high, mean, std = (measures[name] for name in MOMENTS)
    # Finding the place of an extreme is several times quicker than `min` and `max` along short rows.
    low[:], high[:] = _at(values, values.argmin(axis=2)), _at(values, values.argmax(axis=2))
    # Rounding must not move a constant.
    mean[:] = np.minimum(np.maximum(np.vecdot(values, shares), low), high)
    centred = values - mean[:, :, None]
    for own, n in zip(centred, is_row.sum(axis=1).tolist(), strict=True):
        own[:, n:] = 0
    std[:] = np.sqrt(np.vecdot(centred, centred) * shares[:, :, 0])
    return centred


def _at(values: np.ndarray, frames: np.ndarray) -> np.ndarray:
    """Each channel's value at a frame of its own."""
    return values.take(np.arange(0, values.size, values.shape[2]).reshape(frames.shape) + frames)


def _outside(values: np.ndarray, measures: dict[str, np.ndarray], bounds: np.ndarray, is_row: np.ndarray) -> np.ndarray:
    counts = np.zeros(values.shape[:2], int)
    episodes, channels = np.nonzero((measures["low"] < bounds[0]) | (measures["high"] > bounds[1]))
    own, (low, high) = values[episodes, channels], bounds[:, channels, None]
    counts[episodes, channels] = (((own < low) | (own > high)) & is_row[episodes]).sum(axis=1)
    return counts


def _fill_rests(measures: dict[str, np.ndarray], state: np.ndarray, span: np.ndarray, padding: np.ndarray) -> None:
    slack, own = _AT_REST * span[:, :, None], np.s_[:, : state.shape[1]]
    gaps = state - state[:, :, :1]
    measures["leaves"][own] = (np.abs(gaps, out=gaps) > slack).argmax(axis=2)
    np.subtract(state, state[:, :, -1:], out=gaps)
    from_end = (np.abs(gaps, out=gaps) > slack)[:, :, ::-1].argmax(axis=2)
    measures["arrives"][own] = np.maximum(from_end - padding[:, None], 0)


def _fill_steps(measures: dict[str, np.ndarray], steps: np.ndarray, sizes: np.ndarray, largest: np.ndarray) -> None:
    measures["step_frame"][:], measures["step"][:] = largest, _at(steps, largest)
    # Frame 0 has no step, and so stands for the frames beyond either end.
    around = largest[:, :, None] + _NEAR
    around[(around < 0) | (around >= steps.shape[2])] = 0
    firsts = np.arange(0, sizes.size, sizes.shape[2]).reshape(*largest.shape, 1)
    measures["near_step"][:] = np.sort(sizes.take(firsts + around))[:, :, -3]
    # A product of two steps in a row is negative where the second goes back.
    products = np.empty_like(steps)
    np.multiply(steps.ravel()[:-1], steps.ravel()[1:], out=products.ravel()[:-1])
    products[:, :, -1] = 0
    measures["spike_frame"][:] = peaks = products.argmin(axis=2)
    measures["spike"][:] = np.minimum(_at(sizes, peaks), _at(sizes, peaks + 1))


def _lag_weights(
    measures: dict[str, np.ndarray], of_state: tuple[slice, ...], of_action: tuple[slice, ...], is_copied: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each pair of channels' part in its episode's velocity, and whether the episode's action is a position."""
    mean, std, span = measures["mean"], measures["std"], (measures["high"] - measures["low"])[of_state]
    # A channel that moves in one step, as a gripper does, has a lag of its own.
    smooth = (1 - np.abs(measures["step"][of_state]) / span) ** 2 * np.maximum(measures["follows"][of_state], 0.3)
    weights = np.where((span > 1e-20) & ~is_copied, smooth * smooth / span, 0)
    gaps = np.abs(mean[of_state] - mean[of_action]) + 3 * np.abs(std[of_state] - std[of_action])
    alike = weights * (gaps < 1.5 * (std[of_state] + std[of_action]))
    is_position = 3 * (alike != 0).sum(axis=1) >= (weights != 0).sum(axis=1)
    return np.where(is_position[:, None], alike, weights), is_position
