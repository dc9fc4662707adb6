"""The assets of `[exec]`."""

from dataclasses import replace
from typing import Any

import pandas as pd

from scenebench_assets import execution
from scenebench_assets.core.checks import Built
from scenebench_assets.execution.plans import PLAN_CHECKS
from scenebench_assets.execution.schemas import ExecPairs, ExecScores, ExecSummary, Plans
from scenebench_assets.execution.scores import SCORE_CHECKS
from scenebench_assets.execution.settings import ExecSettings
from scenebench_assets.execution.summary import SUMMARY_CHECKS
from scenebench_assets.graph.lane import Lane, Step

lane = Lane("exec")


def _asked(step: Step[ExecSettings]) -> dict[str, Any]:
    settings = step.settings
    step.reads(settings.queries, settings.predictions)
    return {
        "queries": settings.queries and execution.read_queries(settings.queries, settings.columns, settings.strata),
        "predictions": settings.predictions and execution.read_predictions(settings.predictions, settings.columns),
    }


@lane.table(Plans, PLAN_CHECKS, when=lambda settings: settings.predictions)
def plans(step: Step[ExecSettings]) -> Built:
    return execution.build_plans(**_asked(step), folder=step.project.out / "plans")


# An abstention has no plan, so scoring goes back to the predictions. It waits for plans, whose checks guard them.
@lane.table(ExecScores, SCORE_CHECKS, when=lambda settings: settings.results, upstream=["plans"])
def exec_scores(step: Step[ExecSettings], **_: pd.DataFrame | None) -> Built:
    settings = step.settings
    assert settings.results
    step.reads(settings.results)
    asked, results = _asked(step), execution.read_results(settings.results, settings.columns, settings.strata)
    return execution.score_results(results, **asked, reach_radius_m=settings.reach_radius_m, strata=settings.strata)


@lane.table(ExecSummary, SUMMARY_CHECKS, when=lambda settings: settings.results)
def exec_summary(step: Step[ExecSettings], exec_scores: pd.DataFrame) -> Built:
    return replace(execution.summarize(exec_scores), facts=step.facts("exec_scores"))


@lane.table(ExecPairs, when=lambda settings: settings.results)
def exec_pairs(step: Step[ExecSettings], exec_scores: pd.DataFrame) -> Built:
    return execution.compare_cells(exec_scores)
