"""Faults of several sizes to put into an episode or the stored statistics, for `audit_content`."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

type Rows = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Robot:
    """What a fault needs to know of the clean source."""

    episodes: list[Rows]
    fps: float
    gripper: list[int]
    """The channels of one gripper or hand, in the state and in the action."""
    random: np.random.Generator

    @property
    def limits(self) -> list[np.ndarray]:
        """The lowest and highest value of each channel, of the state and of the action."""
        return [np.quantile(np.vstack(part), [0, 1], axis=0) for part in zip(*self.episodes, strict=True)]

    def joints(self, count: int) -> np.ndarray:
        """Some of the arm's channels at random, from those that do its work."""
        width = min(part.shape[1] for part in self.episodes[0])
        travel = np.median([np.ptp(state[:, :width], axis=0) for state, _ in self.episodes], axis=0)
        travel[[at for at in self.gripper if at < width]] = 0
        working = np.argsort(-travel)[: max(count, np.count_nonzero(travel > 0.2 * travel.max()))]
        return self.random.choice(working, count, replace=False)


def scaled(factor: float, parts: tuple[int, ...], rows: Rows, robot: Robot) -> Rows:
    for part in parts:
        rows[part][:, np.setdiff1d(np.arange(rows[part].shape[1]), robot.gripper)] *= factor
    return rows


def inverted(parts: tuple[int, ...], rows: Rows, robot: Robot) -> Rows:
    for part in parts:
        channels = [min(at, rows[part].shape[1] - 1) for at in robot.gripper]
        rows[part][:, channels] = robot.limits[part][:, channels].sum(axis=0) - rows[part][:, channels]
    return rows


def reordered(count: int, parts: tuple[int, ...], rows: Rows, robot: Robot) -> Rows:
    channels = robot.joints(count)
    for part in parts:
        rows[part][:, channels] = rows[part][:, np.roll(channels, 1)]
    return rows


def leaping(size: float, frames: int | None, rows: Rows, robot: Robot) -> Rows:
    """By `size` times a channel's range, for some frames or for good."""
    (channel,), start = robot.joints(1), robot.random.integers(5, max(6, len(rows[0]) - 5))
    rows[0][start : frames and start + frames, channel] += size * np.ptp(robot.limits[0][:, channel])
    return rows


def waiting(seconds: float, end: int, rows: Rows, robot: Robot) -> Rows:
    """With sensor noise of 0.1% of each channel's travel."""

    def longer(values: np.ndarray) -> np.ndarray:
        noise = robot.random.normal(0, 1e-3, (round(seconds * robot.fps), values.shape[1])) * np.ptp(values, axis=0)
        return np.vstack([values, values[-1] + noise] if end else [values[0] + noise, values]).astype(values.dtype)

    return longer(rows[0]), longer(rows[1])


def lagging(seconds: float, rows: Rows, robot: Robot) -> Rows:
    frames = np.arange(len(rows[1])) + round(seconds * robot.fps)
    return rows[0], rows[1][frames.clip(0, len(frames) - 1)]


def cut(share: float, rows: Rows, robot: Robot) -> Rows:
    n = max(10, round(share * len(rows[0])))
    return rows[0][:n], rows[1][:n]


def repeating(noise: float, trimmed: int, rows: Rows, robot: Robot) -> Rows:
    state, action = (
        (part + robot.random.normal(0, noise, part.shape) * np.ptp(part, axis=0)).astype(part.dtype)[trimmed:]
        for part in robot.episodes[0]
    )
    return state, action


def copying(rows: Rows, robot: Robot) -> Rows:
    width = min(part.shape[1] for part in rows)
    rows[1][:, :width] = rows[0][:, :width]
    return rows


BOTH, STATE, ACTION = (0, 1), (0,), (1,)
IN_EPISODE: dict[str, Callable[[Rows, Robot], Rows]] = {
    "units: × 57.3": partial(scaled, math.degrees(1), BOTH),
    "units: ÷ 57.3": partial(scaled, math.radians(1), BOTH),
    "units: the action × 1,000": partial(scaled, 1000, ACTION),
    "gripper inverted: in the action": partial(inverted, ACTION),
    "gripper inverted: in both": partial(inverted, BOTH),
    "order: two joints of the state": partial(reordered, 2, STATE),
    "order: two joints of both": partial(reordered, 2, BOTH),
    "order: four joints of both": partial(reordered, 4, BOTH),
    "glitch: 0.25 ranges": partial(leaping, 0.25, 1),
    "glitch: 1 range": partial(leaping, 1, 1),
    "glitch: 5 ranges for 3 frames": partial(leaping, 5, 3),
    "jump: 0.5 ranges": partial(leaping, 0.5, None),
    "idle: 4 s at the start": partial(waiting, 4, 0),
    "idle: 10 s at the end": partial(waiting, 10, 1),
    "lag: 0.2 s more": partial(lagging, 0.2),
    "lag: 0.5 s more": partial(lagging, 0.5),
    "lag: 1 s less": partial(lagging, -1),
    "cut: to 40%": partial(cut, 0.4),
    "cut: to 20%": partial(cut, 0.2),
    "duplicate: exact": partial(repeating, 0, 0),
    "duplicate: with noise of 0.1%": partial(repeating, 1e-3, 0),
    "duplicate: less 5 frames": partial(repeating, 0, 5),
    "action copies the state": copying,
}


def stats_of(share: float, factor: float, robot: Robot) -> dict[str, list[float]]:
    """Of the first episodes only, or in another unit."""
    actions = factor * np.vstack([action for _, action in robot.episodes[: math.ceil(share * len(robot.episodes))]])
    return {name: getattr(actions, name)(axis=0).tolist() for name in ("min", "max", "mean", "std")}


def without_spread(robot: Robot) -> dict[str, list[float]]:
    spreads = stats_of(1, 1, robot)["std"]
    spreads[robot.joints(1)[0]] = 0
    return {"std": spreads}


def narrow_quantiles(robot: Robot) -> dict[str, list[float]]:
    low, high = np.quantile(np.vstack([action for _, action in robot.episodes]), [0.2, 0.8], axis=0).tolist()
    return {"q01": low, "q99": high}


IN_STATS: dict[str, Callable[[Robot], dict[str, list[float]]]] = {
    "statistics: of half the episodes": partial(stats_of, 0.5, 1),
    "statistics: × 57.3": partial(stats_of, 1, math.degrees(1)),
    "statistics: one spread is zero": without_spread,
    "statistics: the 20th percentile as the 1st": narrow_quantiles,
}
"""What replaces part of the action's stored statistics."""
