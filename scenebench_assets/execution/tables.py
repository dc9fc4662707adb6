"""The tables of `[exec]`."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets import execution
from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import fixed_folder
from scenebench_assets.execution import schemas
from scenebench_assets.execution.gate import NO_REGRESSION
from scenebench_assets.execution.grid import KNOWN_NAMES
from scenebench_assets.execution.pairs import PAIR_CHECKS
from scenebench_assets.execution.plans import PLAN_CHECKS
from scenebench_assets.execution.preparing import HAS_RESULTS
from scenebench_assets.execution.result_files import result_files
from scenebench_assets.execution.scores import SCORE_CHECKS, SCORING, scored
from scenebench_assets.execution.settings import ExecSettings
from scenebench_assets.execution.summary import SUMMARY_CHECKS
from scenebench_assets.formats.cells import as_name
from scenebench_assets.formats.path_columns import unmatched_part
from scenebench_assets.pipeline.lane import Lane
from scenebench_assets.pipeline.step import READING, Step

lane = Lane("exec", ExecSettings, "scenebench_assets.execution", has_first_look=True)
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
    names = set(pd.Series(cells).unique())
    folders = [fixed_folder(pattern) for pattern in patterns if pattern]
    return [folder for folder in folders if as_name(folder.name) in names]


@lane.table(schemas.Plans, PLAN_CHECKS, when=lambda settings: settings.predictions, settings=_ASKED)
def plans(step: Step[ExecSettings]) -> TableResult:
    asked = _asked(step)
    built = execution.build_plans(**asked, folder=step.project.out / "plans")
    return replace(built, named_after=_named_after(asked["predictions"]["cell"], step.settings.predictions))


# An abstention has no plan, so scoring goes back to the predictions. It waits for plans, whose checks guard them.
@lane.table(
    schemas.ExecScores,
    SCORE_CHECKS,
    when=lambda settings: settings.results,
    upstream=["plans"],
    settings=[*_ASKED, *SCORING],
)
def exec_scores(step: Step[ExecSettings], **_: pd.DataFrame | None) -> TableResult:
    settings = step.settings
    assert settings.results
    step.reads(settings.results)
    if not (files := result_files(settings.results)):
        problem = f"`results` matches no file: {unmatched_part(settings.results)}"
        if not settings.predictions:
            raise InputError(problem, settings.results)
        advice = "Mend the path or, until the plans have been run, leave `results` out of [exec]"
        return TableResult(
            pd.DataFrame(), [HAS_RESULTS.failed(f"{step.project.relative(settings.results)}: {problem}. {advice}")]
        )
    built = scored(settings, files, step.project.root, **_asked(step))
    cells = built.frame.get("cell", ())
    return replace(built, named_after=_named_after(cells, settings.results, settings.predictions))


@lane.table(schemas.ExecSummary, SUMMARY_CHECKS, when=lambda settings: settings.results, settings=["paired"])
def exec_summary(step: Step[ExecSettings], exec_scores: pd.DataFrame) -> TableResult:
    return replace(execution.summarize(exec_scores, paired=step.settings.paired), facts=step.facts("exec_scores"))


@lane.table(schemas.ExecPairs, PAIR_CHECKS, when=lambda settings: settings.results, settings=["paired"])
def exec_pairs(step: Step[ExecSettings], exec_scores: pd.DataFrame) -> TableResult:
    return execution.compare_cells(exec_scores, paired=step.settings.paired)


@lane.table(schemas.ExecStratumPairs, when=lambda settings: settings.results and settings.strata, settings=["paired"])
def exec_stratum_pairs(step: Step[ExecSettings], exec_scores: pd.DataFrame) -> TableResult:
    return execution.compare_within_strata(exec_scores, paired=step.settings.paired)


@lane.table(
    schemas.ExecGrid,
    [KNOWN_NAMES],
    when=lambda settings: settings.results and settings.strata,
    settings=["order", "names"],
)
def exec_grid(
    step: Step[ExecSettings],
    exec_scores: pd.DataFrame,
    exec_summary: pd.DataFrame,
    exec_pairs: pd.DataFrame,
    exec_stratum_pairs: pd.DataFrame,
) -> TableResult:
    tables, found = (exec_scores, exec_summary, exec_pairs, exec_stratum_pairs), step.facts("exec_scores")["order"]
    return execution.build_grid(*tables, order=step.settings.order, names=step.settings.names, found_order=found)


@lane.table(schemas.ExecMetrics, when=lambda settings: settings.results and settings.metrics)
def exec_metrics(step: Step[ExecSettings], exec_scores: pd.DataFrame) -> TableResult:
    return execution.average_metrics(exec_scores)


@lane.table(schemas.ExecMetricPairs, when=lambda settings: settings.results and settings.metrics, settings=["paired"])
def exec_metric_pairs(step: Step[ExecSettings], exec_scores: pd.DataFrame) -> TableResult:
    return execution.compare_metrics(exec_scores, paired=step.settings.paired)


@lane.table(
    schemas.ExecTrackAgreement,
    when=lambda settings: settings.results and settings.reference_track,
    settings=["reference_track"],
)
def exec_track_agreement(step: Step[ExecSettings], exec_summary: pd.DataFrame) -> TableResult:
    assert step.settings.reference_track
    return execution.compare_tracks(exec_summary, step.settings.reference_track)


@lane.table(
    schemas.ExecGate,
    [NO_REGRESSION],
    when=lambda settings: settings.results and settings.gate,
    settings=["gate", "paired"],
)
def exec_gate(step: Step[ExecSettings], exec_scores: pd.DataFrame) -> TableResult:
    assert step.settings.gate
    return execution.check_gate(exec_scores, step.settings.gate, paired=step.settings.paired)
