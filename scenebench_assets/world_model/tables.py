"""The tables of `[world_model]`."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import takewhile
from pathlib import Path

import pandas as pd

from scenebench_assets import world_model
from scenebench_assets.core.checks import TableResult
from scenebench_assets.labels.drops import LabelSet
from scenebench_assets.pipeline.lane import Lane
from scenebench_assets.pipeline.review import REVIEW_CHECKS, review_table
from scenebench_assets.pipeline.step import READING, Step
from scenebench_assets.world_model import (
    Study,
    WorldModelSettings,
    alignment,
    control,
    episodes,
    judging,
    python_model,
    rollouts,
    schemas,
    verdicts,
)
from scenebench_assets.world_model.labels import (
    SPEC,
    UNKNOWN,
    as_meant,
    cached_ties,
    tied,
    under_todays_names,
    with_models,
)
from scenebench_assets.world_model.model_settings import PythonSettings
from scenebench_assets.world_model.recorded import recorded_videos
from scenebench_assets.world_model.sources import find_recordings, listing_files

lane = Lane("world_model", WorldModelSettings, "scenebench_assets.world_model", has_labels=True)
_TIME = ("steps", "fps", "chunk")
_FRAMES = ("steps", "fps", "video_fps", "composite_width", "real_crop")
_MODELS = ("backend", "models")
_EPISODES = (*_FRAMES, *READING, *_MODELS, "episodes", "outcomes", "cameras", "sample_size", "sample_seed", "seeds",
             "steps_before_close", "view", "views", "gripper_closed", "action_fps", "dynamic_motion_m",
             "dynamic_change")  # fmt: skip
# Finding a Python model's older chunks lists the episodes again.
_ROLLOUTS = (*_EPISODES, "chunk", "n")
_LPIPS = ("lpips_net", "lpips_weights", "view", "views")
type WmStep = Step[WorldModelSettings]


def _study(step: WmStep) -> Study:
    return Study(step.settings, step.project.root)


def _reads_all(step: WmStep, paths: Iterable[Path]) -> None:
    """Name thousands of files by a few globs, each of which is fingerprinted once rather than file by file."""
    alike: dict[tuple, set[Path]] = {}
    for path in paths:
        parts = Path(step.project.relative(path)).parts
        alike.setdefault((parts[: parts.count("..") + 1], len(parts), path.suffix), set()).add(path)
    for (_, _, suffix), (first, *others) in alike.items():
        shared = [
            same[0]
            for same in takewhile(
                lambda same: len(set(same)) == 1, zip(first.parts, *(path.parts for path in others), strict=False)
            )
        ]
        step.reads(Path(*shared, *["*"] * (len(first.parts) - len(shared) - 1), f"*{suffix}") if others else first)


def _reads_model(step: WmStep) -> None:
    """Before the work, for a refusal to rest on, and after it, since only running the model shows what it reads."""
    for model in step.settings.backends.values():
        if isinstance(model, PythonSettings):
            step.reads(model.function.source(), model.checkpoint, *python_model.files_read(_study(step), model))


@lane.table(schemas.WmEpisodes, episodes.CHECKS, settings=_EPISODES, costly=True)
def wm_episodes(step: WmStep) -> TableResult:
    step.reads(*listing_files(step.settings))
    recordings = find_recordings(_study(step))
    _reads_all(step, (path for one in recordings for path in (*one.videos, *one.files)))
    if not step.settings.steps:
        _reads_all(step, recorded_videos(step.settings, [one.episode_id for one in recordings], [1]))
    return world_model.wm_episodes(_study(step), recordings, step.work)


@lane.table(
    schemas.WmRollouts, rollouts.CHECKS, when=lambda settings: settings.backends, settings=_ROLLOUTS, costly=True
)
def wm_rollouts(step: WmStep, wm_episodes: pd.DataFrame) -> TableResult:
    settings, study = step.settings, _study(step)
    _reads_all(step, recorded_videos(settings, wm_episodes["episode_id"], settings.n))
    _reads_model(step)
    built = world_model.wm_rollouts(study, wm_episodes, step.work)
    _reads_model(step)
    # The metrics read these chunks, so one that is lost or damaged later must bring this table round again.
    step.reads(study.cache_folder("chunks") if settings.generates else None)
    return built


@lane.table(
    schemas.WmFrameMetrics,
    [alignment.ALIGNED],
    when=lambda settings: settings.backends,
    settings=[*_FRAMES, *_LPIPS, *_MODELS, "chunk"],
    costly=True,
)
def wm_frame_metrics(step: WmStep, wm_episodes: pd.DataFrame, wm_rollouts: pd.DataFrame) -> TableResult:
    step.reads(step.settings.lpips_weights)
    return world_model.wm_frame_metrics(_study(step), wm_episodes, wm_rollouts, step.work)


@lane.table(schemas.WmHorizon, when=lambda settings: settings.backends, settings=[*_TIME, "lpips_net"])
def wm_horizon(step: WmStep, wm_episodes: pd.DataFrame, wm_frame_metrics: pd.DataFrame) -> TableResult:
    return world_model.wm_horizon(step.settings, wm_frame_metrics, len(wm_episodes))


@lane.table(schemas.WmViews, when=lambda settings: settings.backends and settings.views)
def wm_views(step: WmStep, wm_frame_metrics: pd.DataFrame) -> TableResult:
    return world_model.wm_views(wm_frame_metrics)


@lane.table(
    schemas.WmVideos, when=lambda settings: settings.backends, settings=[*_FRAMES, "chunk", "seeds"], costly=True
)
def wm_videos(step: WmStep, wm_episodes: pd.DataFrame, wm_rollouts: pd.DataFrame) -> TableResult:
    return world_model.wm_videos(_study(step), wm_episodes, wm_rollouts, step.work)


@lane.table(
    schemas.WmControl,
    control.CHECKS,
    when=lambda settings: settings.control,
    settings=[*_ROLLOUTS, "lpips_net", "lpips_weights"],
    costly=True,
)
def wm_control(step: WmStep, wm_episodes: pd.DataFrame, wm_frame_metrics: pd.DataFrame) -> TableResult:
    built = world_model.wm_control(_study(step), wm_episodes, wm_frame_metrics, step.work)
    _reads_model(step)
    step.reads(step.settings.lpips_weights)
    return built


@lane.table(schemas.WmJudged, judging.CHECKS, when=lambda settings: settings.judge, settings=["judge"], costly=True)
def wm_judged(step: WmStep, wm_episodes: pd.DataFrame, wm_rollouts: pd.DataFrame) -> TableResult:
    return world_model.wm_judged(_study(step), wm_episodes, wm_rollouts, step.work)


@lane.table(schemas.WmVerdicts, verdicts.CHECKS, settings=[*_TIME, *READING, "n", "seeds", "models"])
def wm_verdicts(
    step: WmStep, wm_episodes: pd.DataFrame, wm_rollouts: pd.DataFrame | None, wm_judged: pd.DataFrame | None
) -> TableResult:
    labels = _dropped_verdicts(step, wm_rollouts)
    return world_model.wm_verdicts(step.settings, wm_episodes, labels, wm_rollouts, wm_judged)


def _dropped_verdicts(step: WmStep, made: pd.DataFrame | None) -> LabelSet:
    """Each with the rollout that it judged, where `made` has one."""
    labels = step.labels(SPEC)
    meant = as_meant(labels, step.settings)
    if made is None:
        return meant
    noted = cached_ties(meant.votes, step.work.cache("wm_labels"))
    return tied(labels, step.settings, made, partial(step.tied, noted=noted))


@lane.table(schemas.WmComparison, when=lambda settings: len(settings.models) > 1, settings=["n", "models", "lpips_net"])
def wm_comparison(step: WmStep, wm_frame_metrics: pd.DataFrame, wm_verdicts: pd.DataFrame) -> TableResult:
    return world_model.wm_comparison(step.settings, wm_frame_metrics, wm_verdicts)


@lane.table(schemas.WmSummary, settings=[*_TIME, "n", "min_accuracy"])
def wm_summary(step: WmStep, wm_verdicts: pd.DataFrame) -> TableResult:
    return world_model.wm_summary(step.settings, wm_verdicts)


@lane.table(schemas.WmSummaryDynamic, settings=[*_TIME, "n", "min_accuracy"])
def wm_summary_dynamic(step: WmStep, wm_verdicts: pd.DataFrame) -> TableResult:
    return world_model.wm_summary_dynamic(step.settings, wm_verdicts)


def _several_seeds(settings: WorldModelSettings) -> bool:
    return bool(settings.backends) and len(settings.seeds) > 1


@lane.table(schemas.WmSeedSpread, when=_several_seeds, settings=[*_LPIPS, "steps", "chunk"], costly=True)
def wm_seed_spread(step: WmStep, wm_rollouts: pd.DataFrame) -> TableResult:
    step.reads(step.settings.lpips_weights)
    return world_model.wm_seed_spread(_study(step), wm_rollouts, step.work)


@lane.table(schemas.WmSeedSignal, when=_several_seeds)
def wm_seed_signal(step: WmStep, wm_seed_spread: pd.DataFrame, wm_verdicts: pd.DataFrame) -> TableResult:
    return world_model.wm_seed_signal(wm_seed_spread, wm_verdicts)


@lane.table(schemas.WmReview, REVIEW_CHECKS, settings=[*READING, "seeds", "models"])
def wm_review(step: WmStep, wm_judged: pd.DataFrame | None, wm_verdicts: pd.DataFrame) -> TableResult:
    labels = _dropped_verdicts(step, wm_verdicts)
    labels = replace(labels, votes=with_models(labels.votes, wm_verdicts))
    renamed = partial(under_todays_names, votes=labels.votes, cases=wm_verdicts)
    return review_table(step, schemas.WmReview, labels, wm_verdicts, UNKNOWN, wm_judged, "the judge", renamed)
