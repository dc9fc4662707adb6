"""The tables of `[exec]`."""

from typing import Any

import pandas as pd
import pandera.pandas as pa

from scenebench_assets.core.schema import Table, count, share
from scenebench_assets.stats.gaps import TESTS

TRACKS = ("replay", "online")


def _gap(description: str, nullable: bool = False) -> Any:
    return pa.Field(ge=-1, le=1, nullable=nullable, description=description)


class Plans(Table):
    """One run for the simulator: a query, and targets that one or more cells predicted for it."""

    plan_id: str = pa.Field(description="Depends on the query and the targets alone, unless a prediction gave it.")
    query_id: str = pa.Field(description="The query.")
    scoring: str = pa.Field(
        isin=("lifted", "reached_only"), description="`reached_only` where there is no answer to lift."
    )
    cells: list[str] = pa.Field(description="The cells that share this plan.")
    targets: str = pa.Field(description="Where to go, as a JSON list.")
    answers_to_lift: list[str] = pa.Field(description="The `pick` answers.")
    answers_to_reach: list[str] = pa.Field(description="The `navigate_only` answers, which get no pick attempt.")

    class Config:
        name = "plans"
        unique = ["plan_id"]


class _OfTrack(Table):
    track: str = pa.Field(isin=TRACKS, description="`replay` of exported plans, or `online`.")


class _OfCell(_OfTrack):
    cell: str = pa.Field(description="The `strategy@model` or policy.")


class ExecScores(_OfCell):
    """One query that a cell was planned on, scored under both rules."""

    query_id: str = pa.Field(description="The query.")
    episode_id: str = pa.Field(nullable=True, description="Queries that share one are a cluster for intervals.")
    task: str = pa.Field(nullable=True, description="The `task` column of the queries or results, if there is one.")
    plan_id: str = pa.Field(nullable=True, description="The cell's plan for this query, where it has one.")
    status: str = pa.Field(isin=("scored", "error", "missing"), description="An abstention is `scored`.")
    success: bool = pa.Field(description="Every `pick` answer lifted and every `navigate_only` answer reached.")
    success_strict: bool = pa.Field(description="Every answer lifted, unless the query itself asks only to reach.")
    answer_scoring: str = pa.Field(description="`pick` or `navigate_only` for each answer id, as a JSON object.")
    reached_gt: pd.BooleanDtype = pa.Field(
        nullable=True, description="Every true answer was reached. Null where no result says."
    )
    flip_reason: str = pa.Field(nullable=True, description="Why the two rules disagree, where they do.")
    abstained: bool = pa.Field(description="The cell predicted no target.")
    claimed_done: bool = pa.Field(description="The policy said that it had finished.")
    error: str = pa.Field(nullable=True, description="The error that the result gave.")
    n_pick_reached: int = count("`pick` answers that were reached.")
    n_pick_lifted: int = count("`pick` answers that were lifted.")
    strata: list[str] = pa.Field(description="The strata of `exec_summary` that this row counts in.")

    class Config:
        name = "exec_scores"
        unique = ["track", "cell", "query_id"]


class ExecSummary(_OfCell):
    """A cell's rates on one stratum of one track. Intervals are 95% Wilson intervals, clustered by episode."""

    stratum: str = pa.Field(description="`all`, `floor` (queries with an answer on the floor) or `<column>=<value>`.")
    n_planned: int = pa.Field(ge=1, description="Queries in the denominator.")
    n_scored: int = count("Queries with a result, or an abstention.")
    n_error: int = count("Queries whose run ended in an error.")
    n_missing: int = count("Queries with no result.")
    n_success: int = count("Queries that succeeded.")
    sr_c: float = share("n_success / n_planned: errors and missing results count as failures.")
    ci_low: float = share("Lower bound of sr_c.")
    ci_high: float = share("Upper bound of sr_c.")
    sr_c_strict: float = share("sr_c under the older rule, which asks for every answer to be lifted.")
    strict_ci_low: float = share("Lower bound of sr_c_strict.")
    strict_ci_high: float = share("Upper bound of sr_c_strict.")
    n_flipped: int = count("Queries that succeed only under the per-answer rule.")
    delta: float = pa.Field(ge=-1, le=1, description="sr_c − sr_c_strict.")
    delta_ci_low: float = share("Lower bound of delta.")
    delta_ci_high: float = share("Upper bound of delta.")
    sr_c_scored: float = share("n_success / n_scored: errors and missing results are left out.", True)
    scored_ci_low: float = share("Lower bound of sr_c_scored.", True)
    scored_ci_high: float = share("Upper bound of sr_c_scored.", True)
    n_pick_reached: int = count("`pick` answers that were reached, in scored queries.")
    lift_given_reached: float = share("The share of those that were lifted.", True)
    lift_ci_low: float = share("Lower bound of lift_given_reached.", True)
    lift_ci_high: float = share("Upper bound of lift_given_reached.", True)
    n_claimed: int = count("Scored queries that the policy claimed to have finished.")
    false_claim_rate: float = share("The share of those that failed.", True)
    false_claim_ci_low: float = share("Lower bound of false_claim_rate.", True)
    false_claim_ci_high: float = share("Upper bound of false_claim_rate.", True)
    n_abstained: int = count("Queries for which the cell predicted no target.")
    n_episodes: int = pa.Field(ge=1, description="Clusters behind the intervals. A query with no episode is its own.")
    rank: pd.Int64Dtype = pa.Field(
        ge=1, nullable=True, description="By sr_c within the track and stratum. Ties share the best rank."
    )
    rank_strict: pd.Int64Dtype = pa.Field(ge=1, nullable=True, description="The same by sr_c_strict.")
    unranked: str = pa.Field(nullable=True, description="Where the ranks are blank, how the cell's mix differs.")

    class Config:
        name = "exec_summary"
        unique = ["track", "cell", "stratum"]


class ExecPairs(_OfTrack):
    """Two cells of a track, compared on their common queries or, unpaired, on their common strata."""

    cell_a: str = pa.Field(description="The cell with the higher sr_c on all of its own queries.")
    cell_b: str = pa.Field(description="The other cell.")
    n_common: int = count("Queries that both were planned on. 0 for unpaired trials.")
    n_only_a: int = count("Of those, how many only cell_a got right.")
    n_only_b: int = count("Of those, how many only cell_b got right.")
    gap: float = _gap("cell_a's sr_c minus cell_b's, on the trials compared. It is negative where they favour cell_b.")
    gap_ci_low: float = _gap("Lower bound of the gap. The interval leaves out 0 exactly where p_value is below 0.05.")
    gap_ci_high: float = _gap("Upper bound of the gap. Neither is Holm-corrected.")
    p_value: float = share("Of the two-sided test that `test` names.")
    p_holm: float = share("p_value after Holm's correction over all pairs of the track.")
    significant: bool = pa.Field(description="p_holm is below 0.05.")
    n_common_scored: int = count("Of the common queries, those that both cells have scored.")
    p_holm_scored: float = share("p_holm on scored trials, so that no error or missing result counts against a cell.")
    gap_scored: float = _gap("The gap on those.", True)
    better: str = pa.Field(nullable=True, description="The cell that a significant gap favours.")
    test: str = pa.Field(
        isin=tuple(TESTS),
        description="`mcnemar` or `sign_flip` if paired; else `fisher`, `stratified_exact` or `clustered_score`.",
    )
    n_a: int = pa.Field(ge=1, description="Trials of cell_a that were compared.")
    n_b: int = pa.Field(ge=1, description="Trials of cell_b that were compared.")
    n_left_out: int = count("Trials of either cell whose query or, unpaired, whose stratum the other lacks.")

    class Config:
        name = "exec_pairs"
        unique = ["track", "cell_a", "cell_b"]
