"""Measuring how one clip is out of line with another: in time, in space and in colour.

Each function sets a fault against what an honest model could also do, such as blur or move slowly.
"""

from collections.abc import Callable, Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np
import scipy

from scenebench_assets.world_model.footage import changed_share, resized

LONGEST_SHIFT = 6
NOISE_LEVELS = 2.0
"""A mean difference between thumbnails that encoders and autoencoders leave."""
_EXPLAINED, _ROUNDING_LEVELS = 0.5, 1.0
_BLURS = (0, 0.7, 1.5, 3, 6)
_RELATED, _SCENE_BLUR, _SCENE_KEEPS = 0.5, 2, 0.4
_GAINS, _OTHER_SHARE = (0.5, 1.5), 0.25
_RANGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "squeezed into 16 to 235": lambda levels: 16 + levels * 219 / 255,
    "stretched from 16 to 235": lambda levels: (levels - 16) * 255 / 219,
    "made from 0 to 1 and written as if from -1 to 1": lambda levels: (levels + 255) / 2,
    "made from -1 to 1 and written as if from 0 to 1": lambda levels: 2 * levels - 255,
    "left between 0 and 1": lambda levels: levels / 255,
    "inverted": lambda levels: 255 - levels,
}
_PACES = (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.35, 1.5, 2, 3)
_INERTIAS = (0.3, 0.5, 0.65, 0.8, 0.9)
_SHIFTS = [sign * size for size in range(1, LONGEST_SHIFT + 1) for sign in (1, -1)]
_SHIFT_SHARES, _SHIFT_GAIN = (0.3, 0.4, 0.5, 0.65), 0.06
_FEWEST_STEPS, _NOISE_POWER, _STALLED_SHARE = 5, 2.0, 0.02
_WIDEST_PX, _NARROWEST_PX, _ROUNDS = 384, 20, 6
_SMALLEST_MOVE_PX, _WARP_LEAVES = 0.75, 0.8


def distance(first: np.ndarray, second: np.ndarray) -> float:
    return float(np.abs(first - second).mean())


def _blurred(thumbnail: np.ndarray, width: float) -> np.ndarray:
    return scipy.ndimage.gaussian_filter(thumbnail.astype(float), (width, width, 0))


def _centred(thumbnail: np.ndarray) -> np.ndarray:
    return thumbnail - thumbnail.mean(axis=(0, 1))


def is_related(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two thumbnails are light and dark in the same places. One of a single colour is related to none."""
    ours, theirs = _centred(first).ravel(), _centred(second).ravel()
    return bool(ours @ theirs > _RELATED * np.linalg.norm(ours) * np.linalg.norm(theirs))


def is_scene(thumbnail: np.ndarray) -> bool:
    """A single colour has no contrast, and noise loses its own to a little blur."""
    sharp, blurred = (_centred(one).std() for one in (thumbnail, _blurred(thumbnail, _SCENE_BLUR)))
    return bool(blurred > max(NOISE_LEVELS, _SCENE_KEEPS * sharp))


def is_other_picture(real: np.ndarray, predicted: np.ndarray) -> bool:
    """Whether much of two thumbnails differs by more than blur, noise and exposure account for."""
    theirs = _centred(_blurred(predicted, 1))

    def differs(width: float) -> bool:
        ours = _centred(_blurred(real, np.hypot(1, width)))
        gain = np.clip((ours * theirs).sum() / max(np.square(ours).sum(), 1), *_GAINS)
        return changed_share(gain * ours, theirs) > _OTHER_SHARE

    return all(map(differs, _BLURS))


def channel_order(real: np.ndarray, predicted: np.ndarray) -> str | None:
    """Such as `BGR`, from two thumbnails."""
    ours, theirs = (one - one.mean(axis=2, keepdims=True) for one in (real, predicted))
    errors = {order: distance(ours[..., order], theirs) for order in permutations(range(3))}
    best, plain = min(errors, key=errors.__getitem__), errors[0, 1, 2]
    return (
        "".join("RGB"[place] for place in best) if plain > NOISE_LEVELS and errors[best] < _EXPLAINED * plain else None
    )


def colour_range(real: np.ndarray, predicted: np.ndarray) -> str | None:
    """Which of the usual mistakes gives the second thumbnail. Blur lowers contrast too, so each is tried blurred."""
    blurred = [_blurred(real, width) for width in _BLURS]
    plain = min(distance(one, predicted) for one in blurred)
    errors = {
        name: min(distance(wrong(one).clip(0, 255), predicted) for one in blurred) for name, wrong in _RANGES.items()
    }
    best = min(errors, key=errors.__getitem__)
    # A mistake must give the picture, and not only its mean level, which a model that paints one colour may hit.
    contrast = distance(predicted, predicted.mean(axis=(0, 1)))
    is_explained = errors[best] < min(_EXPLAINED * plain, _ROUNDING_LEVELS + _EXPLAINED * contrast)
    shows_picture = is_related(_RANGES[best](real).clip(0, 255), predicted)
    return best if plain > NOISE_LEVELS and is_explained and shows_picture else None


class Timing(NamedTuple):
    """How badly each account of a prediction's timing fits: its mean log error, less the nearest real frames'."""

    honest: list[float]
    """For each steady pace, taken up at the step that fits best, and for each inertia."""
    late: list[float]
    """For each of `_SHIFTS`."""


def timing(real: np.ndarray, predicted: np.ndarray, first: int) -> Timing | None:
    """From thumbnails of the real frames from step 0, and the predicted ones from `first`. None if they cannot tell."""
    reach = min(LONGEST_SHIFT, (len(real) - 1) // 3)
    steps = np.arange(first, min(first + len(predicted), len(real) - reach))
    if len(steps) < _FEWEST_STEPS or _power(real[steps] - real[0]) < _NOISE_POWER:
        return None
    truth, drawn = (frames.reshape(len(frames), -1) for frames in (real, predicted[: len(steps)]))
    # Logarithms give most weight to the earliest steps, where the model's own error is least.
    errors = np.log(scipy.spatial.distance.cdist(drawn, truth, "sqeuclidean") / truth.shape[1] + _NOISE_POWER)
    errors -= errors.min(axis=1, keepdims=True)

    def misfit(times: np.ndarray) -> float:
        return float(errors[steps - first, times.round().clip(0, len(real) - 1).astype(int)].mean(axis=-1).min())

    since = (steps - np.arange(steps[-1])[:, None]).clip(0)
    paced = [misfit(steps + (pace - 1) * since) for pace in _PACES]
    # Whatever its inertia, a model does not stand quite still as the real scene moves.
    moved = min(_power(predicted[1 - first] - before) for before in (real[0], *predicted[: 1 - first]))
    stalls = moved < _STALLED_SHARE * _power(real[1] - real[0])
    lags = [0 if stalls else inertia * (1 - inertia**steps) / (1 - inertia) for inertia in _INERTIAS]
    return Timing([*paced, *(misfit(steps - lag) for lag in lags)], [misfit(steps - shift) for shift in _SHIFTS])


def time_shift(timings: Sequence[Timing]) -> int:
    """By how many steps a model is late, or 0. One shift must fit its episodes clearly better than one pace or inertia.

    An episode on its own can favour a shift by chance, so the fewer they are, the better it must fit.
    """
    if not timings:
        return 0
    honest, late = (np.array(misfits) for misfits in zip(*timings, strict=True))
    best = int(late.sum(axis=0).argmin())
    ours, theirs = late[:, best], honest[:, honest.sum(axis=0).argmin()]
    share = _SHIFT_SHARES[min(len(timings), len(_SHIFT_SHARES)) - 1]
    is_clear = ours.sum() < share * theirs.sum() and (theirs - ours).mean() > _SHIFT_GAIN
    return _SHIFTS[best] if is_clear and (ours < theirs).mean() >= 0.5 else 0


def _power(differences: np.ndarray) -> float:
    return float(np.square(differences, dtype=float).mean())


class Warp(NamedTuple):
    """How the prediction shows the real frame: enlarged about its centre, then moved right and down."""

    zoom_x: float
    zoom_y: float
    right_px: float
    down_px: float

    def apart_px(self, other: Warp, shape: Sequence[int]) -> float:
        """The furthest that the two put one point of a frame from each other, along either side."""
        zoom_x, zoom_y, right, down = np.abs(np.subtract(self, other))
        return float(max(zoom_x * shape[1] / 2 + right, zoom_y * shape[0] / 2 + down))


NO_WARP = Warp(1, 1, 0, 0)


def space_shift(real: np.ndarray, predicted: np.ndarray) -> Warp | None:
    """The zoom and shift that clearly bring two frames into line: Lucas and Kanade's method, from coarse to fine."""
    height, width, _ = real.shape
    shrinks = [2**level for level in range(8, -1, -1) if min(height, width) >= _NARROWEST_PX * 2**level]
    # Scale less one and shift, for x and for y, in half-widths and half-heights.
    fit, before, after = np.zeros(4), 0.0, 0.0
    for shrink in [one for one in shrinks if width <= 2 * _WIDEST_PX * one and height <= _WIDEST_PX * one] or shrinks[
        :1
    ]:
        ours, theirs = (_smoothed(frame, (width // shrink, height // shrink)) for frame in (real, predicted))
        fit, before, after = _refined(ours, theirs, fit)
    if np.abs(fit).max() > 0.5 or after >= _WARP_LEAVES * before:
        return None
    warp = Warp(1 + fit[0], 1 + fit[2], fit[1] * width / 2, fit[3] * height / 2)
    return warp if warp.apart_px(NO_WARP, real.shape) >= _SMALLEST_MOVE_PX else None


def _smoothed(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    grey = scipy.ndimage.gaussian_filter(resized(frame, size).mean(axis=2), 1)
    return (grey - grey.mean()) / max(grey.std(), 1)


def _refined(real: np.ndarray, predicted: np.ndarray, fit: np.ndarray) -> tuple[np.ndarray, float, float]:
    """With the mean error before and after it. Things that move have large errors, and so get little weight."""
    half_y, half_x = (np.array(real.shape) - 1) / 2
    rows, columns = np.indices(real.shape).reshape(2, -1)
    y, x = rows / half_y - 1, columns / half_x - 1
    down, right = (slope.ravel() for slope in np.gradient(real))
    slopes = np.column_stack([right * x * half_x, right * half_x, down * y * half_y, down * half_y])
    for _ in range(_ROUNDS):
        places = [rows + (fit[2] * y + fit[3]) * half_y, columns + (fit[0] * x + fit[1]) * half_x]
        wrong = scipy.ndimage.map_coordinates(predicted, places, order=1, cval=np.nan) - real.ravel()
        if (inside := np.isfinite(wrong)).mean() < 0.25:
            return np.zeros(4), 0.0, 0.0
        wrong = wrong[inside]
        weighted = slopes[inside].T / (1 + np.square(wrong / (3 * np.abs(wrong).mean() + 1e-6)))
        step = np.linalg.lstsq(weighted @ slopes[inside], weighted @ wrong)[0]
        fit = fit - step
        if np.abs(step).max() * max(half_x, half_y) < 0.03:
            break
    return fit, float(np.abs(predicted - real).ravel()[inside].mean()), float(np.abs(wrong).mean())
