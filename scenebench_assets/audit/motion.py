"""Whether the robot moves enough around a window that its cameras must see it."""

import math
from typing import Any

import numpy as np

from scenebench_assets.audit.channels import ENOUGH_FRAMES

_CURVE_POINTS, _CURVE_CHANNELS = 9, 4
_LEAST_MOTION = 0.08
"""Of a working channel's range. Where real pictures stood still for a second, the state moved by half that."""
_WORKING_QUANTILE = 0.85
"""Above the channels of an idle arm, and below a gripper or two in other units."""


def stretches(horizon: int, length: int, fps: float) -> list[int]:
    """The ticks over which motion is looked for: the window's and a second at least, then more for a slow robot.

    In less than a second, real motion can change a picture no more than encoding it again does.
    """
    return [min(times * max(horizon, math.ceil(fps)), length - 1) for times in (1, 3)]


def first_frame(start: int, ticks: int, length: int) -> int:
    """A stretch begins with its window, unless the episode would end too soon."""
    return min(start, length - 1 - ticks)


class Motion:
    """One episode's state."""

    def __init__(self, state: np.ndarray) -> None:
        self.channels = np.array(state.T, float, order="C")
        self.channels[~np.isfinite(self.channels)] = 0
        steps, whole = np.diff(self.channels, prepend=self.channels[:, :1]), np.ptp(self.channels, axis=1)
        # An angle that wraps, or a quaternion that changes sign, crosses its range in one step and has not moved.
        steps[np.abs(steps) > 0.5 * whole[:, None]] = 0
        ranges = np.minimum(whole, np.ptp(steps.cumsum(axis=1), axis=1))
        live = ranges[ranges > 0]
        self.reach = float(np.quantile(live, _WORKING_QUANTILE, method="lower")) if len(live) else 0.0
        """The range of a channel that works. An idle one covers all its own range by drifting."""
        self.scales = np.maximum(ranges, self.reach)

    def amount(self, first: int, ticks: int) -> float:
        """The share of their scale that two channels both cover, or one where the state has no more than two."""
        stretch = self.channels[:, first : first + ticks + 1]
        if not self.reach or self.channels.shape[1] < ENOUGH_FRAMES or stretch.shape[1] < 2:
            return 0.0
        covered, steps = np.ptp(stretch, axis=1), np.diff(stretch)
        sizes = np.abs(steps)
        others = np.where(np.arange(steps.shape[1]) == sizes.argmax(axis=1, keepdims=True), 0, steps)
        # Sensor noise covers its range in every step, and a glitch or a wrap in one, with only noise left beside it.
        fewest_steps = min(6, 0.75 * ticks)
        is_steady = covered > fewest_steps * sizes.mean(axis=1)
        path = np.cumulative_sum(others, axis=1, include_initial=True)
        is_steady &= np.ptp(path, axis=1) > fewest_steps * np.abs(others).mean(axis=1)
        shares = np.sort(np.where(is_steady, covered - sizes.max(axis=1), 0) / self.scales)
        return float(shares[-2 if len(shares) > 2 else -1])

    def curve(self, start: int, horizon: int, names: list[str]) -> dict[str, Any]:
        """The `state_names` and `state_curve` of a window."""
        window = self.channels.take(np.arange(start, start + horizon + 1), axis=1, mode="clip")
        most = np.sort(np.argsort(-np.ptp(window, axis=1), kind="stable")[:_CURVE_CHANNELS])
        curve = window[most][:, (np.arange(_CURVE_POINTS) * horizon / (_CURVE_POINTS - 1)).round().astype(int)]
        return {
            "state_names": [names[channel] for channel in most],
            "state_curve": [float(f"{value:.5g}") for value in curve.ravel().tolist()],
        }


def moving_ticks(amounts: list[tuple[int, float | None]], reach: float, usual_reach: float) -> int:
    """The ticks of the first stretch with enough motion, or 0. `amounts` has each one's ticks and `Motion.amount`.

    A robot may rest for a whole episode, so its `reach` is set against the usual one of its source.
    """
    least = _LEAST_MOTION * max(reach, usual_reach)
    return next((ticks for ticks, amount in amounts if (amount or 0) * reach > least), 0)
