"""The tables of `[exec]`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets import execution
from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import expand, fixed_folder
from scenebench_assets.execution.pairs import PAIR_CHECKS
from scenebench_assets.execution.plans import PLAN_CHECKS
from scenebench_assets.execution.schemas import ExecPairs, ExecScores, ExecSummary, Plans
from scenebench_assets.execution.scores import SCORE_CHECKS
from scenebench_assets.execution.settings import ExecSettings
from scenebench_assets.execution.summary import SUMMARY_CHECKS
from scenebench_assets.formats.cells import as_name
from scenebench_assets.pipeline.lane import Lane
from scenebench_assets.pipeline.step import READING, Step

lane = Lane("exec", ExecSettings, "scenebench_assets.execution")
_ASKED = ("queries", "predictions", "strata", *READING)


def _asked(step: Step[ExecSettings]) -> dict[str, Any]:
    settings = step.settings
    step.reads(settings.queries, settings.predictions)
    columns, encoding = settings.columns, settings.encoding
    return {
        "queries": settings.queries and execution.read_queries(settings.queries, columns, settings.strata, encoding),
        "predictions": settings.predictions and execution.read_predictions(settings.predictions, columns, encoding),
    }


def _named_after(cells: Iterable[str], *patterns: Path | None) -> list[Path]:
    """The folder where a pattern begins may be the project's own, whose name is in no setting or fingerprint."""
    names = set(cells)
    folders = [fixed_folder(pattern) for pattern in patterns if pattern]
    return [folder for folder in folders if as_name(folder.name) in names]


@lane.table(Plans, PLAN_CHECKS, when=lambda settings: settings.predictions, settings=_ASKED)
def plans(step: Step[ExecSettings]) -> TableResult:
    asked = _asked(step)
    built = execution.build_plans(**asked, folder=step.project.out / "plans")
    return replace(built, named_after=_named_after(asked["predictions"]["cell"], step.settings.predictions))


# An abstention has no plan, so scoring goes back to the predictions. It waits for plans, whose checks guard them.
@lane.table(
    ExecScores,
    SCORE_CHECKS,
    when=lambda settings: settings.results,
    upstream=["plans"],
    settings=[*_ASKED, "results", "reach_radius_m", "paired"],
)
def exec_scores(step: Step[ExecSettings], **_: pd.DataFrame | None) -> TableResult:
    settings = step.settings
    assert settings.results
    step.reads(settings.results)
    if not settings.predictions and not expand(settings.results):
        raise InputError("`results` matches no file", settings.results)
    asked = _asked(step)
    results = execution.read_results(settings.results, settings.columns, settings.strata, settings.encoding)
    built = execution.score_results(
        results, **asked, reach_radius_m=settings.reach_radius_m, strata=settings.strata, paired=settings.paired
    )
    cells = built.frame.get("cell", ())
    return replace(built, named_after=_named_after(cells, settings.results, settings.predictions))


@lane.table(ExecSummary, SUMMARY_CHECKS, when=lambda settings: settings.results, settings=["paired"])
def exec_summary(step: Step[ExecSettings], exec_scores: pd.DataFrame) -> TableResult:
    return replace(execution.summarize(exec_scores, paired=step.settings.paired), facts=step.facts("exec_scores"))


@lane.table(ExecPairs, PAIR_CHECKS, when=lambda settings: settings.results, settings=["paired"])
def exec_pairs(step: Step[ExecSettings], exec_scores: pd.DataFrame) -> TableResult:
    return execution.compare_cells(exec_scores, paired=step.settings.paired)
