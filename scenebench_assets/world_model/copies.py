"""Whether predicted frames are the real ones: a copy of their video, or that video encoded again."""

from collections.abc import Callable, Iterable
from functools import partial

import numpy as np
from PIL import Image

from scenebench_assets.core.digests import digest
from scenebench_assets.world_model.footage import CHANGED_LEVELS
from scenebench_assets.world_model.metrics import StepFrames, step_frames
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.study import Study, TableRow

_BLOCKS_ACROSS = 40
_WORST_BLOCK_LEVELS, _BRIGHTNESS_LEVELS, _SHARE_OF_MOTION = 32, 2, 0.08
_BLURRED_SHARE, _ROUNDING_POWER = 0.65, 1.0


def copies_truth(study: Study, episode: TableRow, n: int, rollout: TableRow) -> bool:
    """In the whole frame, or in a view that is scored."""
    settings, cache = study.settings, study.cache("copies")
    key = digest(rollout.rollout, n, settings.chunk, settings.view, *settings.views.values())
    if (copied := cache.get_json(key)) is None:
        views = [partial(own.viewed, height=rollout.height_px) for own in study.by_view().values() if own.settings.view]
        is_copy_in = partial(_is_copy_in, study, episode, n, rollout)
        cache.put_json(
            key, copied := is_copy_in(lambda frame: frame[: rollout.height_px]) or any(map(is_copy_in, views))
        )
    return copied


def _is_copy_in(
    study: Study, episode: TableRow, n: int, rollout: TableRow, part: Callable[[np.ndarray], np.ndarray]
) -> bool:
    real, predicted = map(part, study.real_frames(episode)), map(part, predicted_frames(study, rollout))
    return is_copy(step_frames(study.settings, real, [(n, predicted)]))


def is_copy(steps: Iterable[StepFrames]) -> bool:
    """Whether a scene that changes is predicted exactly, or with no more error than an encoder leaves.

    An encoder's error averages out over a block of pixels, even where things move, and a model's does not. So the
    first block that is clearly wrong ends the search. A still scene can be predicted perfectly, and is never a copy.
    """
    exact, changes = True, False
    error = motion = 0.0
    brighter, detail = [], []
    for step in steps:
        exact &= step.predicted[0] == step.real
        changes |= step.persistence[0] != step.real
        real, predicted, given = (_grey(frame.pixels) for frame in (step.real, *step.predicted, *step.persistence))
        wrong, moved = np.abs(_blocks(predicted - real)), np.abs(_blocks(given - real))
        if wrong.max() > _WORST_BLOCK_LEVELS:
            return False
        error += wrong[moved > CHANGED_LEVELS].sum()
        motion += moved[moved > CHANGED_LEVELS].sum()
        brighter.append((predicted - real).mean())
        detail.append([np.square(np.diff(one)).mean() / 2 for one in (real, predicted, predicted - real)])
    if exact:
        return changes
    close = error < _SHARE_OF_MOTION * motion and abs(np.mean(brighter)) <= _BRIGHTNESS_LEVELS
    return bool(close) and not _blurred_or_noisy(*np.mean(detail, axis=0))


def _blurred_or_noisy(real: float, predicted: float, error: float) -> bool:
    """From the power of each one's fine detail. An encoder keeps most of it, and adds no noise of its own."""
    blurred, noisy = predicted < _BLURRED_SHARE * real, abs(predicted - real - error) < error / 2
    return error > _ROUNDING_POWER and (blurred or noisy)


def _grey(frame: np.ndarray) -> np.ndarray:
    """Encoders keep brightness at full resolution, but not colour."""
    return np.asarray(Image.fromarray(frame).convert("L"), np.float32)


def _blocks(levels: np.ndarray) -> np.ndarray:
    return np.asarray(Image.fromarray(levels).reduce(max(2, levels.shape[1] // _BLOCKS_ACROSS)))
