"""The changes from frame to frame that are motion. An angle that wraps, or a rotation that changes sign, is none."""

import math

import numpy as np

TURNS = (math.tau, 360.0)
"""A whole turn, in radians and in degrees."""


def steps_of(values: np.ndarray, span: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The change into each frame, its size, the frame of each channel's largest, and its turn if it wraps or else 0.

    `values` is episodes × channels × frames, and its angles are unwrapped in place.
    """
    steps = np.empty_like(values)
    np.subtract(values.ravel()[1:], values.ravel()[:-1], out=steps.ravel()[1:])
    steps[:, :, 0] = 0
    largest, turns = (sizes := np.abs(steps)).argmax(axis=2), np.zeros(span.shape)
    # The largest part of a unit quaternion is at least 0.5, so its change of sign is a step of 1.
    sudden = np.take_along_axis(sizes, largest[:, :, None], axis=2)[:, :, 0] > np.maximum(0.9, 0.5 * span)
    for at in np.flatnonzero(sudden.any(axis=1)):
        channels = np.flatnonzero(sudden[at])
        after, change, size = values[at, channels], steps[at, channels], sizes[at, channels]
        is_still = (size > 0.9) & (size < 2.1 * math.pi) & (np.abs(2 * after - change) < 0.1 * size)
        for turn in TURNS:
            wraps = _wraps(after - change, after, turn)
            is_still |= wraps
            # A hand may also cross about 2π in one step. An angle goes on at the pace that it has elsewhere.
            paces = np.where(wraps, 0, size).max(axis=1, keepdims=True)
            is_angle = wraps.any(axis=1) & (~wraps | (np.abs(size - turn) <= 2 * paces + 1e-3 * turn)).all(axis=1)
            values[at, channels[is_angle]] -= turn * (np.sign(change) * wraps)[is_angle].cumsum(axis=1)
            turns[at, channels[is_angle]] = turn
        # The other parts of a rotation leap with it.
        for channel, frames in zip(channels, is_still, strict=True):
            steps[at, max(channel - 3, 0) : channel + 4, frames] = 0
        sizes[at] = np.abs(steps[at])
        largest[at] = sizes[at].argmax(axis=1)
    return steps, sizes, largest, turns


def _wraps(before: np.ndarray, after: np.ndarray, turn: float) -> np.ndarray:
    """Steps of about a turn, across a seam at a multiple of half a turn, and within a turn of zero."""
    low, high = np.minimum(before, after) / turn, np.maximum(before, after) / turn
    is_at_seam = np.abs(low + high - np.round(low + high)) < 0.06
    return (np.abs(high - low - 1) < 0.06) & is_at_seam & (low > -1.01) & (high < 1.01)
