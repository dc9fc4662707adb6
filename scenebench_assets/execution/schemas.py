"""The tables of `[exec]`."""

from typing import Any

import pandas as pd
import pandera.pandas as pa

from scenebench_assets.core.schema import NAME, Table, count, share
from scenebench_assets.stats.gaps import TESTS

TRACKS = ("replay", "online")
"""Those that we give a meaning to. A track may have any other name."""
AVERAGE = "average"


def _gap(description: str, nullable: bool = False) -> Any:
    return pa.Field(ge=-1, le=1, nullable=nullable, description=description)


def _n_seeds() -> Any:
    return pa.Field(ge=1, nullable=True, description="Training seeds, where the results name any.")


def _seed_sd() -> Any:
    return pa.Field(ge=0, nullable=True, description="The standard deviation over seeds, with n − 1.")


def _optional(description: str) -> Any:
    return pa.Field(nullable=True, description=description)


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
    track: str = pa.Field(description="As the results name it, such as `real`, `sim` or `online`. Default: `replay`.")


class _OfCell(_OfTrack):
    cell: str = pa.Field(description="The `strategy@model` or policy.")


class ExecScores(_OfCell):
    """One query that a cell was planned on, scored under both rules."""

    training_seed: str = pa.Field(nullable=True, description="The training run of the cell that made this trial.")
    query_id: str = pa.Field(description="The query.")
    episode_id: str = pa.Field(nullable=True, description="Queries that share one are a cluster for intervals.")
    task: str = pa.Field(nullable=True, description="The `task` column of the queries or results, if there is one.")
    plan_id: str = pa.Field(nullable=True, description="The cell's plan for this query, where it has one.")
    status: str = pa.Field(isin=("scored", "error", "missing"), description="An abstention is `scored`.")
    success: bool = pa.Field(description="Every `pick` answer lifted and every `navigate_only` answer reached.")
    success_strict: bool = pa.Field(description="Every answer lifted, unless the query itself asks only to reach.")
    answer_scoring: str = pa.Field(description="`pick` or `navigate_only` for each answer id, as a JSON object.")
    answer_results: str = pa.Field(
        nullable=True, description="`lifted`, `reached` or `not reached` for each answer id, where the results say."
    )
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
    metrics: str = pa.Field(nullable=True, description="The values of the `metrics` columns, as a JSON object.")
    video: str = pa.Field(nullable=True, description="The video that the result names, from the project's folder.")
    from_counts: bool = pa.Field(description="It is one of the trials of a count or a rate, and has no identity.")

    class Config:
        name = "exec_scores"
        unique = ["track", "cell", "training_seed", "query_id"]


class ExecSummary(_OfCell):
    """A cell's rates on one stratum of one track. Intervals are 95%: Wilson's by episode, or over training seeds."""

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
    n_seeds: pd.Int64Dtype = _n_seeds()
    seed_mean: float = share("The mean of the seeds' own sr_c, where there are several.", True)
    seed_sd: float = _seed_sd()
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
    n_common: int = count("Queries that both were planned on. 0 for unpaired trials, and over seeds.")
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
        description="`welch_seeds` over training seeds; `mcnemar` or `sign_flip` if paired; else `fisher`, "
        "`stratified_exact` or `clustered_score`.",
    )
    n_a: int = pa.Field(ge=1, description="Trials of cell_a that were compared.")
    n_b: int = pa.Field(ge=1, description="Trials of cell_b that were compared.")
    n_left_out: int = count("Trials of either cell whose query or, unpaired, whose stratum the other lacks.")
    n_needed: pd.Int64Dtype = pa.Field(
        ge=1,
        nullable=True,
        description="While undecided: the trials a cell, in all, that find a gap of this size 4 times in 5.",
    )
    seeds_needed: pd.Int64Dtype = pa.Field(ge=2, nullable=True, description="Over seeds: how many those trials are of.")
    p_anytime: float = share("Stays valid however often one looked and whenever one stopped. Not Holm-corrected.")

    class Config:
        name = "exec_pairs"
        unique = ["track", "cell_a", "cell_b"]


class ExecStratumPairs(ExecPairs):
    """Two cells within one stratum. Holm's correction is over all pairs and values of its `strata` column."""

    stratum: str = pa.Field(description="`<column>=<value>`. Every other column is of this stratum's trials alone.")

    class Config:
        name = "exec_stratum_pairs"
        unique = ["track", "stratum", "cell_a", "cell_b"]


class ExecGrid(_OfCell):
    """One entry of the paper's main table, in the table's order."""

    by: str = pa.Field(description="The `strata` column whose values run across.")
    value: str = pa.Field(description="One of them, or `average`, in which each counts equally.")
    n: int = pa.Field(ge=1, description="Planned trials, over all seeds.")
    n_success: int = count("Of those, the successes.")
    rate: float = share("n_success / n, the mean over seeds, or for `average` the mean of the values' rates.")
    ci_low: float = share("Lower bound of the rate.")
    ci_high: float = share("Upper bound of the rate.")
    letters: str = _optional("Cells that share one, in one column, are not told apart. Blank past 52 letters.")
    best: bool = pa.Field(description="The column's highest rate, or not told apart from it. It is set in bold.")
    n_seeds: pd.Int64Dtype = _n_seeds()
    seed_sd: float = _seed_sd()
    cell_name: str = pa.Field(metadata=NAME, description="The cell as it is printed.")
    value_name: str = pa.Field(metadata=NAME, description="The value as it is printed.")
    value_order: int = pa.Field(ge=1, description="The place of its column, from the left.")

    class Config:
        name = "exec_grid"
        unique = ["track", "cell", "by", "value"]


class ExecMetrics(_OfCell):
    """The mean of one of the `metrics` columns, for a cell on one stratum."""

    stratum: str = pa.Field(description="As in `exec_summary`.")
    metric: str = pa.Field(description="The column.")
    n: int = count("Trials that have a value.")
    n_missing: int = count("Trials that have none, and are left out.")
    mean: float = _optional("Of the values or, with training seeds, of the seeds' means.")
    ci_low: float = _optional("Lower bound of the mean. Blank where the values show no spread.")
    ci_high: float = _optional("Upper bound of the mean.")

    class Config:
        name = "exec_metrics"
        unique = ["track", "cell", "stratum", "metric"]


class ExecMetricPairs(_OfTrack):
    """Two cells of a track, compared on one metric as they are on success: over seeds, in pairs or within strata."""

    metric: str = pa.Field(description="The column.")
    cell_a: str = pa.Field(description="One cell.")
    cell_b: str = pa.Field(description="The other.")
    n_a: int = pa.Field(ge=1, description="Values of cell_a that were compared.")
    n_b: int = pa.Field(ge=1, description="Values of cell_b that were compared.")
    gap: float = pa.Field(description="cell_a's mean minus cell_b's.")
    gap_ci_low: float = _optional("Lower bound of the gap. Blank where the values show no spread.")
    gap_ci_high: float = _optional("Upper bound of the gap.")
    p_value: float = share("Of the two-sided test that `test` names.")
    p_holm: float = share("p_value after Holm's correction over all pairs of the track, for this metric.")
    significant: bool = pa.Field(description="p_holm is below 0.05.")
    higher: str = _optional(
        "Where the gap is significant, the cell with the higher mean. For a time, that is the slower."
    )
    test: str = pa.Field(
        isin=("paired_t", "welch_t", *TESTS),
        description="`paired_t`, `welch_t` or `welch_seeds`. A metric of 0 or 1 has the tests of `exec_pairs`.",
    )

    class Config:
        name = "exec_metric_pairs"
        unique = ["track", "metric", "cell_a", "cell_b"]


class ExecTrackAgreement(_OfTrack):
    """How well a track ranks the cells as `reference_track` does, on one stratum."""

    stratum: str = pa.Field(description="As in `exec_summary`.")
    n_cells: int = pa.Field(ge=2, description="Cells that have a rank on both tracks.")
    n_left_out: int = count("Other cells of either track.")
    mmrv: float = share("SIMPLER's mean maximum rank violation. 0 is the same order.")
    mmrv_ci_low: float = share("Lower bound of mmrv.")
    mmrv_ci_high: float = share("Upper bound of mmrv.")
    pearson_r: float = _gap("Of the cells' rates on the two tracks. Blank where one track's are all equal.", True)
    pearson_ci_low: float = _gap("Lower bound of pearson_r.", True)
    pearson_ci_high: float = _gap("Upper bound of pearson_r.", True)

    class Config:
        name = "exec_track_agreement"
        unique = ["track", "stratum"]


class ExecGate(_OfTrack):
    """The verdict of `[exec.gate]` on one track."""

    baseline: str = pa.Field(metadata=NAME, description="The cell to hold up to.")
    candidate: str = pa.Field(metadata=NAME, description="The cell that must not be worse.")
    margin: float = share("The largest drop that is accepted.")
    n_baseline: int = count("The baseline's trials that were compared.")
    n_candidate: int = count("The candidate's.")
    n_unmatched: int = count("The baseline's trials whose query or stratum the candidate lacks.")
    gap: float = _gap("The candidate's rate minus the baseline's.", True)
    gap_ci_low: float = _gap(
        "Its lower bound: the least with the baseline's errors, without them and on its mix; less unmatched trials.",
        True,
    )
    gap_ci_high: float = _gap("Its upper bound.", True)
    test: str = pa.Field(isin=tuple(TESTS), nullable=True, description="As in `exec_pairs`.")
    verdict: str = pa.Field(
        isin=("passed", "worse", "undecided"),
        description="`passed` if gap_ci_low is at least −margin, else `worse` if gap_ci_high is below 0.",
    )

    class Config:
        name = "exec_gate"
        unique = ["track"]
