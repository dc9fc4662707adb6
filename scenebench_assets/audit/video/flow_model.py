"""How a camera's picture moves when the robot does, learnt from a source's own episodes.

Canonical correlation finds the few mixtures of joint speeds and of optical flow that rise and fall together. Both are
high-passed first, since slow motion is much the same in all episodes of a task.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import fft
from scipy.ndimage import gaussian_filter1d

_SLOW_S = 0.3
_POSES, _MIXTURES, _FOLDS = 2, 6, 5
_MOST_CHANNELS = 48
_RIDGE = 0.1
_FURTHEST_LAG_S = 3


class Pair(NamedTuple):
    """An episode's state, a row a frame, and its flow, a row a step."""

    state: np.ndarray
    flow: np.ndarray


@dataclass(frozen=True)
class Signals:
    """Turns states and flows into what is correlated."""

    step: int
    fps: float
    channels: np.ndarray
    speeds: np.ndarray
    """Each channel's usual change in a step."""
    centre: np.ndarray
    poses: np.ndarray
    """The main directions in which the state varies. Which way a joint moves the picture depends on the pose."""
    flow_size: float

    def of_state(self, state: np.ndarray) -> np.ndarray:
        """A row for each frame that a step can start from."""
        state = state[:, self.channels]
        # The squashing keeps a glitch or a wrapped angle from outweighing the rest of its episode.
        speed = np.arcsinh((state[self.step :] - state[: -self.step]) / self.speeds).astype(np.float32)
        pose = np.tanh((state[: len(speed)] - self.centre) @ self.poses).astype(np.float32)
        return np.hstack([speed, *(speed * pose[:, [at]] for at in range(pose.shape[1]))])

    def of_flow(self, flow: np.ndarray) -> np.ndarray:
        return np.arcsinh(flow.reshape(len(flow), -1).astype(np.float32) / self.flow_size)


@dataclass(frozen=True)
class FlowModel:
    signals: Signals
    lag: int
    """How many frames after its rows the camera usually shows a motion."""
    of_state: np.ndarray
    of_flow: np.ndarray

    def expected(self, state: np.ndarray) -> np.ndarray:
        """The motion that these rows should give, a row a frame."""
        return _levelled(self.signals.of_state(state) @ self.of_state, self.signals.fps)

    def activity(self, state: np.ndarray) -> float:
        """How much of such motion there is."""
        return float(np.std(_fast(self.signals.of_state(state) @ self.of_state, self.signals.fps)))

    def observed(self, flow: np.ndarray) -> np.ndarray:
        """The motion of a video in the same terms, a row a step."""
        return _levelled(self.signals.of_flow(flow) @ self.of_flow, self.signals.fps / self.signals.step)

    def fit(self, expected: np.ndarray, observed: np.ndarray) -> float:
        """The correlation at the usual lag."""
        rows, steps = _overlap(expected, observed, self.signals.step, self.lag)
        return float(np.vdot(rows, steps) / (np.linalg.norm(rows) * np.linalg.norm(steps) + 1e-9))

    def fits(self, expected: np.ndarray, observed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each shift from the usual lag that leaves half of the episode to compare, and the correlation at it."""
        step = self.signals.step
        spread = np.zeros((len(observed) * step, observed.shape[1] + 1))
        spread[::step] = np.c_[observed, np.ones(len(observed))]
        size = fft.next_fast_len(len(spread) + len(expected), real=True)

        def correlated(video: np.ndarray, rows: np.ndarray) -> np.ndarray:
            return fft.irfft((fft.rfft(video, size, axis=0) * fft.rfft(rows, size, axis=0).conj()).sum(axis=1), size)

        motion, present = spread[:, :-1], spread[:, -1:]
        video_power = correlated((motion**2).sum(axis=1, keepdims=True), np.ones((len(expected), 1)))
        rows_power = correlated(present, (expected**2).sum(axis=1, keepdims=True))
        fits = correlated(motion, expected) / np.sqrt(np.maximum(video_power * rows_power, 1e-9))
        furthest = min(len(spread), len(expected)) // 2
        shifts = np.arange(-furthest, furthest + 1)
        return shifts, fits.take(shifts + self.lag, mode="wrap")


def learn(pairs: Sequence[Pair], step: int, fps: float) -> list[FlowModel]:
    """Models of which number `i % len(models)` has not seen pair `i`. None if the robot or the picture never moves."""
    if not (signals := _signals(pairs, step, fps)):
        return []
    rows = [_fast(signals.of_state(pair.state), fps) for pair in pairs]
    steps = [_fast(signals.of_flow(pair.flow), fps / step) for pair in pairs]
    lag = _usual_lag(rows, steps, step, fps)
    folds = []
    for fold in range(min(_FOLDS, len(pairs))):
        own = [
            np.hstack(_overlap(*each, step, lag)) for each in zip(rows[fold::_FOLDS], steps[fold::_FOLDS], strict=True)
        ]
        joined = np.vstack(own, dtype=float)
        folds.append(joined.T @ joined)
    return [FlowModel(signals, lag, *_canonical(sum(folds) - own, rows[0].shape[1])) for own in folds]


def _signals(pairs: Sequence[Pair], step: int, fps: float) -> Signals | None:
    changes = np.vstack([np.diff(pair.state[::step], axis=0) for pair in pairs])
    # A high quantile, since a gripper rests most of the time, and not the top, where angles wrap.
    speeds = np.sqrt(np.mean(np.minimum(np.abs(changes), np.quantile(np.abs(changes), 0.99, axis=0)) ** 2, axis=0))
    flow_size = float(np.sqrt(np.mean([np.mean(pair.flow.astype(np.float32) ** 2) for pair in pairs])))
    channels = np.flatnonzero(speeds)[:_MOST_CHANNELS]
    if not len(channels) or not flow_size:
        return None
    states, speeds = np.vstack([pair.state[::step, channels] for pair in pairs]), speeds[channels]
    centre = states.mean(axis=0)
    scaled = (states - centre) / speeds
    variances, directions = np.linalg.eigh(scaled.T @ scaled / len(scaled))
    poses = (directions / np.sqrt(np.maximum(variances, 1e-9)))[:, -_POSES:] / speeds[:, None]
    return Signals(step, fps, channels, speeds, centre, poses, flow_size)


def _fast(values: np.ndarray, hz: float) -> np.ndarray:
    return values - gaussian_filter1d(values, _SLOW_S * hz, axis=0, mode="nearest", truncate=3)


def _levelled(values: np.ndarray, hz: float) -> np.ndarray:
    """High-passed, and with brisk stretches turned down, so that one jerk cannot decide a fit."""
    values = _fast(values, hz)
    power = gaussian_filter1d((values**2).sum(axis=1), hz / 2, truncate=3)
    return values / np.sqrt(power + 0.3 * power.mean() + 1e-12)[:, None]


def _overlap(rows: np.ndarray, steps: np.ndarray, step: int, lag: int) -> tuple[np.ndarray, np.ndarray]:
    """The steps that have a row `lag` frames earlier, after those rows."""
    skipped = max(0, -(-lag // step))
    rows, steps = rows[skipped * step - lag :: step], steps[skipped:]
    return rows[: len(steps)], steps[: len(rows)]


def _whitening(products: np.ndarray) -> np.ndarray:
    variances, directions = np.linalg.eigh(products)
    return directions / np.sqrt(np.maximum(variances, 0) + _RIDGE * variances.mean() + 1e-12)


def _canonical(products: np.ndarray, split: int) -> tuple[np.ndarray, np.ndarray]:
    left, right = _whitening(products[:split, :split]), _whitening(products[split:, split:])
    of_left, strengths, of_right = np.linalg.svd(left.T @ products[:split, split:] @ right, full_matrices=False)
    return (left @ of_left * strengths)[:, :_MIXTURES], (right @ of_right.T * strengths)[:, :_MIXTURES]


def _usual_lag(rows: Sequence[np.ndarray], steps: Sequence[np.ndarray], step: int, fps: float) -> int:
    """The lag at which the rows explain most of the flow: to a step first, and then to a frame."""
    left, right = (_whitening(np.asarray(sum(part.T.astype(float) @ part for part in side))) for side in (rows, steps))
    furthest = round(_FURTHEST_LAG_S * fps)
    # All episodes end to end, with gaps that no lag bridges.
    sizes = [max(len(own) // step + 1, len(flow)) + furthest // step + 2 for own, flow in zip(rows, steps, strict=True)]
    all_rows = np.vstack(
        [np.pad(own, ((0, size * step - len(own)), (0, 0))) for own, size in zip(rows, sizes, strict=True)]
    )
    all_steps = np.vstack([np.pad(own, ((0, size - len(own)), (0, 0))) for own, size in zip(steps, sizes, strict=True)])

    def explained(lag: int) -> float:
        earlier, later = _overlap(all_rows, all_steps, step, lag)
        return float(np.sum(np.linalg.svd(left.T @ (earlier.T @ later) @ right, compute_uv=False)[:_MIXTURES] ** 2))

    coarse = max(sorted(range(-furthest // step * step, furthest + 1, step), key=abs), key=explained)
    return max(range(coarse - step + 1, coarse + step), key=explained)
