"""Scoring every query that a cell was planned on."""

import json
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from scenebench_assets.core import limits
from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.execution.inputs import (
    PREDICTION_FIELDS,
    answers_of,
    checked_queries,
    implied_queries,
    is_set,
    refuse,
)
from scenebench_assets.execution.matching import NO_NAN_DISTANCE, TRIAL, match_rows
from scenebench_assets.execution.meanings import (
    ENOUGH_EPISODES,
    crashes,
    enough_episodes,
    restarted_episodes,
    with_episodes,
    without_queries,
)
from scenebench_assets.execution.plans import PLAN_CHECKS, prediction_outcomes, with_plan_ids
from scenebench_assets.execution.results import RESULT_FIELDS, Results
from scenebench_assets.execution.rule import satisfied
from scenebench_assets.formats.cells import alike_names, as_name, normalized, texts
from scenebench_assets.formats.tables import stacked, typed

HAS_RESULTS = Check("has_results", "block", "The results path holds at least one result.")
NO_MISSING = Check("no_missing_results", "warn", "Every planned query has a result.")
NO_ERRORS = Check("no_errors", "warn", "No run ended in an error.")
NO_LOST_SHARDS = Check("no_lost_shards", "warn", "No result file is empty, or says that shards or episodes are absent.")
DISTINCT_NAMES = Check("distinct_names", "warn", "No two cells, or values of a stratum, differ only in case.")
LIFTS_REPORTED = Check("lifts_reported", "warn", "A cell that reached answers to lift says whether it lifted any.")
SCORE_CHECKS = (
    HAS_RESULTS,
    *PLAN_CHECKS,
    NO_NAN_DISTANCE,
    NO_MISSING,
    NO_ERRORS,
    NO_LOST_SHARDS,
    DISTINCT_NAMES,
    LIFTS_REPORTED,
    ENOUGH_EPISODES,
)


def score_results(
    results: Results | pd.DataFrame,
    queries: pd.DataFrame | None = None,
    predictions: pd.DataFrame | None = None,
    *,
    reach_radius_m: float | None = None,
    strata: Sequence[str] = (),
    paired: bool = True,
) -> TableResult:
    """The `exec_scores` table. It is empty where a blocking check fails: `outcomes` says which, with the rows.

    With `paired=False`, a query id means nothing across cells, so no cell is planned on another's queries.
    """
    results = results if isinstance(results, Results) else Results(results)
    rows = typed(results.rows, RESULT_FIELDS, origin="results")
    if rows.empty:
        advice = "there are no results. Until the plans have been run, leave `results` out of [exec]"
        return TableResult(pd.DataFrame(), [HAS_RESULTS.failed(advice)])
    errors = crashes(rows)
    measurements = int((is_set(rows["error"]) & errors.isna()).sum())
    counters = None
    if not results.episodes_mapped:
        rows = with_episodes(rows)
        counters = restarted_episodes(rows)
    rows = rows.assign(error=errors, episode_id=rows["episode_id"] if counters is None else counters)
    if rows[["success", "reached", "distance_m", "position", "lifted", "error"]].isna().all(axis=None):
        advice = "no row has `success`, `reached`, `distance_m`, `position` or `lifted`. Name yours in [exec.columns]"
        return TableResult(pd.DataFrame(), [HAS_RESULTS.failed(advice)])
    predictions = stacked([], PREDICTION_FIELDS) if predictions is None else with_plan_ids(predictions)
    shared_denominator, reaching = queries is not None and paired, False
    if queries is None:
        rows, reaching = without_queries(rows)
        ids = pd.concat([predictions["query_id"], rows["query_id"]])
        queries = implied_queries(ids, "reached_only" if reaching else "lifted")
        foreign = rows["answer_id"].notna() & ~rows["answer_id"].isin(queries["query_id"])
        refuse(rows[foreign], "this row is about one answer, so [exec] needs `queries` to know what was asked")
    else:
        queries = with_episodes(checked_queries(queries))
    if failed := [outcome for outcome in prediction_outcomes(predictions, queries) if not outcome.passed]:
        return TableResult(pd.DataFrame(), failed)
    answers = answers_of(queries)
    # The user's other columns stay behind, where their names cannot collide with working ones.
    ours = rows[[*(field.name for field in RESULT_FIELDS), "_file", "_row"]].assign(_source=rows.index)
    matched, outcomes = match_rows(ours, answers, predictions, reach_radius_m)
    if not all(outcome.passed for outcome in outcomes):
        return TableResult(pd.DataFrame(), outcomes)
    scores = _judged(_planned(matched, predictions, shared_denominator), matched, answers)
    tasks = ["task"] if "task" in queries or "task" in rows else []
    described = {
        name: _described(scores, name, queries, rows, matched, paired) for name in ("episode_id", *tasks, *strata)
    }
    scores = scores.assign(episode_id=described["episode_id"], task=described.get("task")).astype({"task": "str"})
    floor = scores["query_id"].isin(answers.loc[answers["floor"], "query_id"].unique())
    labels = [(f"{name}=" + described[name].fillna("(blank)")).tolist() for name in dict.fromkeys(strata)]
    scores["strata"] = [
        ["all", "floor", *rest] if low else ["all", *rest] for low, *rest in zip(floor.tolist(), *labels, strict=True)
    ]
    facts = {
        "rule": "every pick answer lifted and every navigate_only answer reached",
        "reach_radius_m": reach_radius_m,
        "denominator": "every query that any cell of the track ran" if shared_denominator else "each cell's own rows",
        "tracks_by_answer": sorted(matched.loc[matched["measured"], "track"].unique()),
        "queries_not_run": len(queries) - scores["query_id"].nunique(),
        "lost": list(results.lost),
        "pooled": results.pooled,
        "success_is_reaching": reaching,
        "errors_that_are_measurements": measurements,
        "episodes_restart": counters is not None and bool(queries["episode_id"].isna().all()),
    }
    names = [scores["cell"], *(described[name] for name in strata)]
    warnings = [*_warnings(scores, results.lost), _distinct_names(names), _lifts_reported(scores, matched)]
    warnings.append(ENOUGH_EPISODES.passed() if results.episodes_mapped else enough_episodes(scores))
    return TableResult(scores, [HAS_RESULTS.passed(), *outcomes, *warnings], facts)


def _planned(rows: pd.DataFrame, predictions: pd.DataFrame, shared_denominator: bool) -> pd.DataFrame:
    predicted = predictions[["cell", "query_id", "plan_id"]].assign(track="replay")
    trials = pd.concat([rows[TRIAL], predicted[TRIAL]]).drop_duplicates()
    n_cells, n_queries = trials["cell"].nunique(), trials["query_id"].nunique()
    if n_cells > limits.COMPARED_CELLS or (shared_denominator and n_cells * n_queries > limits.TABLE_ROWS):
        limit = f"[exec] is limited to {limits.COMPARED_CELLS:,} cells and {limits.TABLE_ROWS:,} scores"
        raise InputError(f"{limit}, and has {n_cells:,} cells on {n_queries:,} queries. Is `cell` the right column?")
    if shared_denominator:
        trials = trials[["track", "cell"]].drop_duplicates().merge(trials[["track", "query_id"]].drop_duplicates())
    trials = trials.merge(predicted, "left", TRIAL, indicator="_predicted", validate="one_to_one")
    trials["abstained"] = (trials.pop("_predicted") == "both") & trials["plan_id"].isna()
    return trials.sort_values(TRIAL, ascending=[False, True, True], ignore_index=True)


def _judged(trials: pd.DataFrame, rows: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    keys = trials[TRIAL].assign(trial=trials.index)
    rows = rows.merge(keys, on=TRIAL, validate="many_to_one")
    said = rows.groupby("trial").agg(
        measured=("measured", "any"),
        verdict=("success", "first"),
        error=("error", "first"),
        claim=("claimed_done", "max"),
    )
    said = said.astype({"measured": "boolean"}).reindex(trials.index)
    measured, verdict, claim = (said[name].fillna(False).astype(bool) for name in ("measured", "verdict", "claim"))
    # Among results by answer, a claim that stands alone is a run in which nothing was reached.
    known = measured | said["verdict"].notna() | (said["claim"].notna() & rows["success"].isna().all())
    status = np.select([trials["abstained"], said["error"].notna(), known], ["scored", "error", "scored"], "missing")
    ran = (status == "scored") & ~trials["abstained"]

    each = keys.merge(answers[["query_id", "answer_id", "why", "navigate_only", "navigate_only_strict"]], on="query_id")
    each = each.merge(rows[["trial", "answer_id", "reached", "lifted"]].dropna(), "left", ["trial", "answer_id"])
    reached, lifted = (each[name].eq(True) & ran.to_numpy()[each["trial"]] for name in ("reached", "lifted"))
    per_answer = pd.DataFrame(
        {
            "unmet": ~satisfied(each["navigate_only"], reached, lifted),
            "unmet_strict": ~satisfied(each["navigate_only_strict"], reached, lifted),
            "unreached": ~reached,
            "n_pick_reached": reached & ~each["navigate_only"],
            "n_pick_lifted": lifted & ~each["navigate_only"],
        }
    )
    counts = per_answer.groupby(each["trial"]).sum()
    success, strict = (ran & counts[name].eq(0).where(measured, verdict) for name in ("unmet", "unmet_strict"))
    waived = each[per_answer["unmet_strict"] & (success & ~strict).to_numpy()[each["trial"]]]
    reasons = waived["answer_id"] + " " + waived["why"] + " and was reached but not lifted"
    return trials.assign(
        status=status,
        success=success,
        success_strict=strict,
        answer_scoring=trials["query_id"].map(_answer_scoring(answers)),
        reached_gt=counts["unreached"].eq(0).astype("boolean").where((ran & measured) | trials["abstained"]),
        flip_reason=reasons.groupby(waived["trial"]).agg("; ".join).astype("str"),
        claimed_done=claim,
        error=said["error"].where(status == "error"),
        n_pick_reached=counts["n_pick_reached"],
        n_pick_lifted=counts["n_pick_lifted"],
    )


def _answer_scoring(answers: pd.DataFrame) -> dict[str, str]:
    scoring: dict[str, dict[str, str]] = defaultdict(dict)
    for query_id, answer_id, navigate_only in answers[["query_id", "answer_id", "navigate_only"]].to_numpy():
        scoring[query_id][answer_id] = "navigate_only" if navigate_only else "pick"
    return {query_id: json.dumps(by_answer, ensure_ascii=False) for query_id, by_answer in scoring.items()}


def _described(
    trials: pd.DataFrame, column: str, queries: pd.DataFrame, rows: pd.DataFrame, matched: pd.DataFrame, paired: bool
) -> pd.Series:
    """A column for each trial: from the queries, or else from its results, or else, if paired, from another cell's."""
    name = normalized(column)
    if name in queries and (name not in rows or queries[name].notna().any()):
        return trials["query_id"].map(_names(queries[name]).set_axis(queries["query_id"])).astype("str")
    if name not in rows:
        found = some(sorted({*queries, *rows} - {"_file", "_row"}), 30)
        raise InputError(f"[exec] strata: neither queries nor results have a column `{column}`. They have {found}")
    values = matched[TRIAL].assign(value=_names(rows[name]).array[matched["_source"].to_numpy()]).dropna()
    own = trials[TRIAL].merge(values.drop_duplicates(TRIAL), "left", TRIAL)["value"]
    if not paired:
        return own
    agreed = values.drop_duplicates(["query_id", "value"]).drop_duplicates("query_id", keep=False)
    return own.fillna(trials["query_id"].map(agreed.set_index("query_id")["value"]).astype("str"))


def _names(cells: pd.Series) -> pd.Series:
    text = texts(cells)
    return text.map({value: as_name(value) for value in text.dropna().unique()}).astype("str")


def _distinct_names(columns: Sequence[pd.Series]) -> CheckResult:
    alike = [" and ".join(group) for names in columns for group in alike_names(names.dropna().unique())]
    if not alike:
        return DISTINCT_NAMES.passed()
    return DISTINCT_NAMES.failed(f"these names differ only in case, and are counted apart: {'; '.join(alike[:5])}")


def _lifts_reported(scores: pd.DataFrame, matched: pd.DataFrame) -> CheckResult:
    reached = scores.groupby(["track", "cell"])["n_pick_reached"].sum()
    told = matched.groupby(["track", "cell"])["lift_given"].any().reindex(reached.index, fill_value=False)
    problem = "cells that reached answers to lift and never give `lifted`, so that each of those fails"
    return LIFTS_REPORTED.none_of(reached[(reached > 0) & ~told].reset_index(), problem)


def _warnings(scores: pd.DataFrame, lost: Sequence[str]) -> list[CheckResult]:
    outcomes = [NO_LOST_SHARDS.failed(some(lost, 10)) if lost else NO_LOST_SHARDS.passed()]
    for check, status, wording in (
        (NO_MISSING, "missing", "have no result"),
        (NO_ERRORS, "error", "ended in an error"),
    ):
        rows = scores.loc[scores["status"] == status, [*TRIAL, "plan_id", "error"]]
        cells = some(f"{cell} ({count:,})" for cell, count in rows["cell"].value_counts().items())
        message = f"{len(rows):,} of {len(scores):,} planned queries {wording}, and count as failures in sr_c: {cells}"
        outcomes.append(check.passed() if rows.empty else check.failed(message, rows))
    return outcomes
