"""The tables of `[visibility]`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.paths import deeper_globs, fill
from scenebench_assets.formats.tables import read_table
from scenebench_assets.labels.drops import LabelSet
from scenebench_assets.pipeline.lane import Lane
from scenebench_assets.pipeline.review import REVIEW_CHECKS, review_table
from scenebench_assets.pipeline.step import READING, Step
from scenebench_assets.visibility import ablation, frames, pixels, schemas, scores, swap
from scenebench_assets.visibility.labels import SPEC, with_evidence
from scenebench_assets.visibility.queries import QUERY_FIELDS, checked_queries, paths_of
from scenebench_assets.visibility.settings import VisibilitySettings

lane = Lane("visibility", VisibilitySettings, "scenebench_assets.visibility", has_labels=True)
_QUERIES = ("queries", "camera", *READING)
_COMPARED = ("baseline", "model_groups")
_LABELLED = ("tracked_pixels", "visibility_scores", "visibility_labels")


@lane.table(
    schemas.TrackedPixels,
    checks=pixels.CHECKS,
    settings=[*_QUERIES, "trajectories", "threshold_px", "pixels_path"],
    costly=True,
)
def tracked_pixels(step: Step[VisibilitySettings]) -> TableResult:
    given = step.settings
    queries = _queries(step, given.trajectories)
    return pixels.tracked_pixels(
        queries, given.trajectories, given.camera, given.threshold_px, given.pixels_path, step.work
    )


@lane.table(
    schemas.VisibilityFrames,
    checks=[frames.EXTRACTED],
    when=lambda settings: settings.videos,
    settings=[*_QUERIES, "videos"],
    costly=True,
)
def visibility_frames(step: Step[VisibilitySettings], tracked_pixels: pd.DataFrame) -> TableResult:
    given = step.settings
    videos = fill(str(given.videos), camera=given.camera)
    queries = _queries(step, videos)
    return frames.visibility_frames(queries, tracked_pixels, videos, given.camera, step.media("visibility"), step.work)


@lane.table(schemas.VisibilityScores, checks=scores.CHECKS, settings=["scores", "model_groups", *READING])
def visibility_scores(step: Step[VisibilitySettings], tracked_pixels: pd.DataFrame) -> TableResult:
    given = step.settings
    step.reads(given.scores)
    rows = read_table(given.scores, scores.SCORE_FIELDS, given.columns, encoding=given.encoding)
    return scores.visibility_scores(tracked_pixels, rows, given.model_groups)


@lane.table(schemas.VisibilityThresholds, settings=[*_COMPARED, "threshold_px"])
def visibility_thresholds(
    step: Step[VisibilitySettings], tracked_pixels: pd.DataFrame, visibility_scores: pd.DataFrame
) -> TableResult:
    given = step.settings
    return ablation.visibility_thresholds(
        tracked_pixels, visibility_scores, given.baseline, given.model_groups, given.threshold_px
    )


@lane.table(schemas.VisibilityLabels, checks=swap.CHECKS, settings=READING)
def visibility_labels(
    step: Step[VisibilitySettings], tracked_pixels: pd.DataFrame, visibility_frames: pd.DataFrame | None
) -> TableResult:
    built = swap.visibility_labels(*_queries_and_labels(step, tracked_pixels, visibility_frames))
    return replace(built, facts=step.facts("tracked_pixels") | built.facts)


@lane.table(schemas.VisibilityAblation, checks=[ablation.LARGE_ENOUGH], upstream=_LABELLED, settings=_COMPARED)
def visibility_ablation(step: Step[VisibilitySettings], **tables: pd.DataFrame) -> TableResult:
    return _result(ablation.visibility_ablation, step, tables)


@lane.table(schemas.VisibilityGain, upstream=_LABELLED, settings=_COMPARED)
def visibility_gain(step: Step[VisibilitySettings], **tables: pd.DataFrame) -> TableResult:
    return _result(ablation.visibility_gain, step, tables)


@lane.table(schemas.VisibilityBreakdowns, upstream=_LABELLED, settings=[*_COMPARED, "sensitivity_px"])
def visibility_breakdowns(step: Step[VisibilitySettings], **tables: pd.DataFrame) -> TableResult:
    return _result(partial(ablation.visibility_breakdowns, sensitivity_px=step.settings.sensitivity_px), step, tables)


# `visibility_labels` lacks the undecided queries. It is named so that a file which it refuses stops this table too.
@lane.table(schemas.VisibilityReview, REVIEW_CHECKS, settings=READING)
def visibility_review(
    step: Step, tracked_pixels: pd.DataFrame, visibility_frames: pd.DataFrame | None, visibility_labels: pd.DataFrame
) -> TableResult:
    queries, labels = _queries_and_labels(step, tracked_pixels, visibility_frames)
    shown = queries[~queries["hidden"]]
    machine = shown.assign(seen=shown["seen"].map({True: "yes", False: "no"}))
    unknown = "no such query, or a hidden one"
    return review_table(step, schemas.VisibilityReview, labels, shown, unknown, machine, "the pixel threshold")


def _queries_and_labels(step: Step, pixels: pd.DataFrame, frames: pd.DataFrame | None) -> tuple[pd.DataFrame, LabelSet]:
    """Both with their evidence."""
    cases = with_evidence(pixels, frames, step.facts("tracked_pixels")["camera"])
    return cases, step.tied(step.labels(SPEC), cases)


def _queries(step: Step[VisibilitySettings], template: Path) -> pd.DataFrame:
    """The queries, for a table that depends on the files which they fill into `template`."""
    given = step.settings
    step.reads(given.queries, template)
    queries = read_table(given.queries, QUERY_FIELDS, given.columns, encoding=given.encoding)
    step.reads(*deeper_globs(template, paths_of(checked_queries(queries).query("not hidden"), template, given.camera)))
    return queries


def _result(
    build: Callable[..., TableResult], step: Step[VisibilitySettings], tables: dict[str, pd.DataFrame]
) -> TableResult:
    """A result keeps the facts of the labels that it rests on, so its caption stays true when newer labels land."""
    given, tied = step.settings, step.facts("visibility_labels")["tied_queries"]
    built = build(*(tables[name] for name in _LABELLED), given.baseline, given.model_groups, tied=tied)
    return replace(built, facts=step.facts("visibility_scores") | step.facts("visibility_labels") | built.facts)
