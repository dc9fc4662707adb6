"""LPIPS, PSNR and SSIM of every predicted frame, and of persistence, against the real frame."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.work import WorkContext
from scenebench_assets.world_model import alignment, footage
from scenebench_assets.world_model.labels import KEYS
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.study import LOCAL, Study, TableRow, rows, rows_by_episode

MEASURES = ["lpips", "psnr", "ssim", "lpips_persistence", "psnr_persistence", "ssim_persistence"]
_HIGHEST_PSNR = 100.0


@dataclass(frozen=True)
class Frame:
    """Frames with the same pixels are equal, so each is worked on once."""

    digest: str
    pixels: np.ndarray = field(compare=False)

    @classmethod
    def of(cls, pixels: np.ndarray) -> Frame:
        return cls(footage.frame_digest(pixels), pixels)


@dataclass(frozen=True)
class StepFrames:
    """One step of an episode: the real frame, and each rollout's prediction and persistence frame."""

    step: int
    real: Frame
    predicted: list[Frame]
    persistence: list[Frame]
    recurring: set[Frame]
    """The real frames that this step or the next one needs for persistence."""


def step_frames(
    settings: WorldModelSettings, real: Iterable[np.ndarray], predicted: Sequence[tuple[int, Iterable[np.ndarray]]]
) -> Iterator[StepFrames]:
    """Steps 1 to `steps`, from the real frames of steps 0 on, and each rollout's N and frames of steps 1 on."""
    truth, conditions = map(Frame.of, real), [n for n, _ in predicted]
    anchors = {0: next(truth)}
    for step, (frame, *others) in enumerate(zip(truth, *(frames for _, frames in predicted), strict=True), 1):
        needed = {settings.anchor(n, at) for n in conditions for at in (step, min(step + 1, settings.steps))}
        anchors = {at: anchor for at, anchor in (anchors | {step: frame}).items() if at in needed}
        persistence = [anchors[settings.anchor(n, step)] for n in conditions]
        yield StepFrames(step, frame, [*map(Frame.of, others)], persistence, set(anchors.values()))


@dataclass
class Comparer:
    """LPIPS of frames against one frame at a time. Each distinct frame passes through the backbone once."""

    settings: WorldModelSettings
    _kept: dict[Frame, Any] = field(default_factory=dict)

    @property
    def identity(self) -> list[str | None]:
        """What its results are cached under."""
        weights = self.settings.lpips_weights
        return [self.settings.lpips_net, stamp(weights) if weights else None]

    def lpips(self, real: Frame, others: Iterable[Frame], recurring: Collection[Frame] = ()) -> dict[Frame, float]:
        """The features of `recurring` frames are kept for the next call, and no others."""
        self._kept = kept = {frame: features for frame, features in self._kept.items() if frame in recurring}
        distances = dict.fromkeys(others, 0.0)
        if not (different := [frame for frame in distances if frame != real]):
            return distances
        from scenebench_assets.models import lpips

        metric = lpips.load(self.settings.lpips_net, self.settings.lpips_weights)
        fresh = metric.features([frame.pixels for frame in (real, *different) if frame not in kept])

        def features(frame: Frame) -> lpips.Features:
            found = kept.get(frame) or next(fresh)
            if frame in recurring:
                kept[frame] = found
            return found

        ours = features(real)
        return distances | {frame: metric.distance(ours, features(frame)) for frame in different}


def psnr(real: np.ndarray, other: np.ndarray) -> float:
    error = np.square(real.astype(np.int32) - other).mean()
    return min(10 * math.log10(255**2 / error), _HIGHEST_PSNR) if error else _HIGHEST_PSNR


def ssim(real: np.ndarray, other: np.ndarray) -> float:
    """scikit-image's defaults: a uniform 7×7 window, and the mean over RGB."""
    from skimage.metrics import structural_similarity

    pair = (np.ascontiguousarray(frame.transpose(2, 0, 1), np.float32) for frame in (real, other))
    return min(float(structural_similarity(*pair, data_range=255, channel_axis=0)), 1.0)


def wm_frame_metrics(
    study: Study, episodes: pd.DataFrame, rollouts: pd.DataFrame, work: WorkContext = LOCAL
) -> TableResult:
    """One episode is held at a time, a step at a time, for all models at once.

    A model whose frames are out of line with the truth gets no rows, and fails the check `frames_aligned`.
    """
    study, made = study.fitted(episodes), rollouts[rollouts["error"].isna()]
    found = alignment.misalignments(study, episodes, made, work)
    withheld = [model for model, own in found.items() if not all(one.is_accepted for one in own.findings)]
    by_episode = rows_by_episode(made[~made["model"].isin(withheld)])
    jobs = [(episode, by_episode[episode.episode_id]) for episode in rows(episodes) if episode.episode_id in by_episode]
    scored = list(work.map(partial(_score_views, study), jobs, "LPIPS", most=1))
    frame = pd.concat(scored, ignore_index=True) if scored else pd.DataFrame()
    net = study.settings.lpips_net
    facts = {
        "lpips_net": net,
        "view": list(study.settings.view or []),
        "n_failed": int(rollouts["error"].count()),
        "misaligned": [{"model": model, **asdict(one)} for model, own in found.items() for one in own.findings],
        "alignment_caveats": {model: own.caveat for model, own in found.items() if own.caveat},
    }
    return TableResult(frame.assign(lpips_net=net), [alignment.outcome(found)], facts)


def _score_views(study: Study, job: tuple[TableRow, list[TableRow]]) -> pd.DataFrame:
    return pd.concat(_score(own, job).assign(view=name) for name, own in study.by_view().items())


def _score(study: Study, job: tuple[TableRow, list[TableRow]]) -> pd.DataFrame:
    episode, rollouts = job
    settings, cache = study.settings, study.cache("metrics")
    height = min(rollout.height_px for rollout in rollouts)
    scope = digest(Comparer(settings).identity, episode.real, settings.view, height)
    keys = [digest(scope, rollout.rollout, rollout.n, settings.chunk) for rollout in rollouts]
    values = {key: cache.get_json(key) for key in keys}
    if missing := {key: rollout for key, rollout in zip(keys, rollouts, strict=True) if values[key] is None}:
        for key, measured in zip(missing, _measure(study, episode, [*missing.values()], height, scope), strict=True):
            cache.put_json(key, measured)
            values[key] = measured
    frame = pd.DataFrame([step for key in keys for step in values[key]], columns=MEASURES, dtype=float)
    names = {name: np.repeat([getattr(rollout, name) for rollout in rollouts], settings.steps) for name in KEYS}
    return frame.assign(**names, step=np.tile(np.arange(1, settings.steps + 1), len(rollouts)))


def _measure(
    study: Study, episode: TableRow, rollouts: list[TableRow], height: int, scope: str
) -> list[list[list[float]]]:
    """For each rollout and step, the prediction's measures and then the baseline's."""
    settings, cache, view = study.settings, study.cache("metrics"), partial(study.viewed, height=height)
    # Kept by pair as well, so that a further condition, or a killed run, redoes no frame that was scored.
    pairs: dict[str, list[float]] = cache.get_json(scope) or {}
    comparer, results = Comparer(settings), []
    predicted = [(rollout.n, map(view, predicted_frames(study, rollout))) for rollout in rollouts]
    for frames in step_frames(settings, map(view, study.real_frames(episode)), predicted):
        real = frames.real
        names = {frame: real.digest[:16] + frame.digest[:16] for frame in (*frames.predicted, *frames.persistence)}
        new = [frame for frame, name in names.items() if name not in pairs]
        for frame, distance in comparer.lpips(real, new, frames.recurring).items():
            same = [_HIGHEST_PSNR, 1.0] if frame == real else None
            pairs[names[frame]] = [
                distance,
                *(same or (psnr(real.pixels, frame.pixels), ssim(real.pixels, frame.pixels))),
            ]
        if frames.step % settings.chunk == 0 or frames.step == settings.steps:
            cache.put_json(scope, pairs)
        both = zip(frames.predicted, frames.persistence, strict=True)
        results.append([pairs[names[ours]] + pairs[names[baseline]] for ours, baseline in both])
    return [list(steps) for steps in zip(*results, strict=True)]
