"""Scoring every query that a cell was planned on."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from scenebench_assets.core import limits
from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.execution.counts import RATES_FIT
from scenebench_assets.execution.describing import BLANK, Sources, strata_labels
from scenebench_assets.execution.inputs import (
    PREDICTION_FIELDS,
    answers_of,
    checked_queries,
    implied_answers,
    is_among,
    refuse,
)
from scenebench_assets.execution.matching import NO_NAN_DISTANCE, RUN, TRIAL, match_rows
from scenebench_assets.execution.meanings import ENOUGH_EPISODES, enough_episodes, with_episodes, without_queries
from scenebench_assets.execution.plans import NO_DUPLICATES, PLAN_CHECKS, prediction_outcomes, with_plan_ids
from scenebench_assets.execution.preparing import HAS_RESULTS, prepared
from scenebench_assets.execution.results import COUNT_FIELDS, RESULT_FIELDS, Results, read_results
from scenebench_assets.execution.rule import satisfied
from scenebench_assets.execution.settings import ExecSettings, RateUnit
from scenebench_assets.execution.sheets import Wide
from scenebench_assets.execution.suspects import SUSPECT_CHECKS
from scenebench_assets.formats.cells import alike_names
from scenebench_assets.formats.path_columns import Named
from scenebench_assets.formats.tables import stacked, typed

NO_MISSING = Check("no_missing_results", "warn", "Every planned query has a result.")
NO_ERRORS = Check("no_errors", "warn", "No run ended in an error.")
NO_LOST_SHARDS = Check("no_lost_shards", "warn", "No result file is empty, or says that shards or episodes are absent.")
DISTINCT_NAMES = Check("distinct_names", "warn", "No two cells, tracks or values of a stratum, differ only in case.")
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
    RATES_FIT,
    *SUSPECT_CHECKS,
)
_JUDGED_BY = ("answer_id", "measured", "success", "error", "claimed_done", "reached", "lifted",
              "lift_given", "from_counts", "_source")  # fmt: skip
SCORING = ("results", "metrics", "values", "wide", "across", "n_trials", "rate_unit", "reach_radius_m", "paired")


def scored(settings: ExecSettings, files: Named | None, root: Path, **asked: pd.DataFrame | None) -> TableResult:
    """`score_results` of the files that `results` names, or of these, under the settings in `SCORING`."""
    assert settings.results
    results = read_results(
        settings.results,
        settings.columns,
        settings.strata,
        settings.encoding,
        metrics=settings.metrics,
        values={str(name): words for name, words in settings.values.items()},
        wide=Wide.of(settings.wide, settings.across),
        has_n_trials=settings.n_trials is not None,
        files=files,
    )
    return score_results(
        results,
        asked.get("queries"),
        asked.get("predictions"),
        reach_radius_m=settings.reach_radius_m,
        strata=settings.strata,
        paired=settings.paired,
        metrics=settings.metrics,
        n_trials=settings.n_trials,
        rate_unit=settings.rate_unit,
        root=root,
    )


def score_results(
    results: Results | pd.DataFrame,
    queries: pd.DataFrame | None = None,
    predictions: pd.DataFrame | None = None,
    *,
    reach_radius_m: float | None = None,
    strata: Sequence[str] = (),
    paired: bool = True,
    metrics: Sequence[str] = (),
    n_trials: int | None = None,
    rate_unit: RateUnit | None = None,
    root: Path = Path(),
) -> TableResult:
    """The `exec_scores` table. It is empty where a blocking check fails: `outcomes` says which, with the rows.

    The options are the settings of `[exec]`. With `paired=False`, a query id means nothing across cells, so no cell is
    planned on another's queries. Videos are named from `root`.
    """
    results = (
        results
        if isinstance(results, Results)
        else Results(typed(results, [*RESULT_FIELDS, *COUNT_FIELDS], origin="results"))
    )
    stands_alone = queries is None and predictions is None
    given = prepared(results, stands_alone, strata, metrics, n_trials, rate_unit)
    if (rows := given.frame).empty:
        return given
    predictions = stacked([], PREDICTION_FIELDS) if predictions is None else with_plan_ids(predictions)
    shared_denominator, reaching = queries is not None and paired, False
    if queries is None:
        rows, reaching = without_queries(rows)
        ids = pd.concat([predictions["query_id"], rows["query_id"]])
        answers = implied_answers(ids, "reached_only" if reaching else "lifted")
        queries = answers[["query_id"]].assign(episode_id=None)
        foreign = rows[rows["answer_id"].notna() & ~is_among(rows["answer_id"], queries["query_id"])]
        refuse(foreign, "this row is about one answer, so [exec] needs `queries` to know what was asked")
    else:
        queries = with_episodes(checked_queries(queries))
        answers = answers_of(queries)
    if failed := [outcome for outcome in prediction_outcomes(predictions, queries) if not outcome.passed]:
        return TableResult(pd.DataFrame(), failed)
    # The user's other columns stay behind, where their names cannot collide with working ones.
    ours = [*(field.name for field in RESULT_FIELDS if field.name != "episode_id"), "_file", "_row", "from_counts"]
    matched, outcomes = match_rows(rows[ours].assign(_source=rows.index), answers, predictions, reach_radius_m)
    if not all(outcome.passed for outcome in outcomes):
        return TableResult(pd.DataFrame(), [_advised(outcome, results, stands_alone) for outcome in outcomes])
    trials = _planned(matched, predictions, shared_denominator)
    matched = matched.drop(columns=matched.columns.difference([*TRIAL, *_JUDGED_BY]))
    matched = matched.merge(trials[TRIAL].assign(trial=trials.index), on=TRIAL, validate="many_to_one")
    scores = _judged(trials, matched, answers)
    sources = Sources(scores, queries, rows, matched, paired)
    columns = {name: sources.column(name).fillna(BLANK) for name in strata}
    scores = scores.assign(
        training_seed=scores["training_seed"].mask(scores["training_seed"] == ""),
        episode_id=sources.column("episode_id"),
        task=sources.column("task") if "task" in queries or "task" in rows else pd.Series(None, scores.index, "str"),
        strata=strata_labels(scores["query_id"].isin(answers.loc[answers["floor"], "query_id"].unique()), columns),
        metrics=sources.metrics(metrics),
        video=sources.videos(root),
    )
    facts = given.facts | {
        "rule": "every pick answer lifted and every navigate_only answer reached",
        "reach_radius_m": reach_radius_m,
        "denominator": "every query that any cell of the track ran" if shared_denominator else "each cell's own rows",
        "tracks_by_answer": sorted(matched.loc[matched["measured"], "track"].unique()),
        "queries_not_run": len(queries) - scores["query_id"].nunique(),
        "success_is_reaching": reaching,
        "episodes_restart": given.facts["episodes_restart"] and bool(queries["episode_id"].isna().all()),
        # Results by plan come in no order of the user's.
        "order": {
            name: sources.order(own) for name, own in ({"cell": scores["cell"]} | columns).items() if stands_alone
        },
    }
    names = [scores["cell"], scores["track"], *columns.values()]
    warnings = [*_warnings(scores, results.lost), _distinct_names(names), _lifts_reported(scores, matched)]
    warnings.append(ENOUGH_EPISODES.passed() if results.episodes_mapped else enough_episodes(scores))
    return TableResult(scores, [*outcomes, *warnings, *given.outcomes], facts)


def _advised(outcome: CheckResult, results: Results, stands_alone: bool) -> CheckResult:
    if outcome.passed or outcome.check != NO_DUPLICATES or not stands_alone:
        return outcome
    advice = 'If ids start again in each task or run, join them under [exec.columns]: `query_id = ["task", "query_id"]`'
    if results.path_others:
        advice = (
            f"If ids start again in each {' or '.join(results.path_others)}, list that in `strata`, or join it under "
            f'[exec.columns]: `query_id = ["{results.path_others[0]}", "query_id"]`. Call a training run\'s seed '
            "{training_seed}"
        )
    return replace(outcome, message=f"{outcome.message}. {advice}")


def _planned(rows: pd.DataFrame, predictions: pd.DataFrame, shared_denominator: bool) -> pd.DataFrame:
    predicted = predictions[["cell", "query_id", "plan_id"]].assign(track="replay")
    predicted = predicted.merge(rows[RUN].drop_duplicates(), "left", ["track", "cell"]).fillna({"training_seed": ""})
    trials = pd.concat([rows[TRIAL], predicted[TRIAL]]).drop_duplicates()
    n_cells, n_queries = trials["cell"].nunique(), trials["query_id"].nunique()
    if n_cells > limits.COMPARED_CELLS or (shared_denominator and n_cells * n_queries > limits.TABLE_ROWS):
        limit = f"[exec] is limited to {limits.COMPARED_CELLS:,} cells and {limits.TABLE_ROWS:,} scores"
        raise InputError(f"{limit}, and has {n_cells:,} cells on {n_queries:,} queries. Is `cell` the right column?")
    if shared_denominator:
        trials = trials[RUN].drop_duplicates().merge(trials[["track", "query_id"]].drop_duplicates())
    trials = trials.merge(predicted, "left", TRIAL, indicator="_predicted", validate="one_to_one")
    trials["abstained"] = (trials.pop("_predicted") == "both") & trials["plan_id"].isna()
    return trials.sort_values(TRIAL, ascending=[False, True, True, True], ignore_index=True)


def _judged(trials: pd.DataFrame, rows: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    keys = trials[["query_id"]].assign(trial=trials.index)
    said = rows.groupby("trial").agg(
        measured=("measured", "any"),
        verdict=("success", "first"),
        error=("error", "first"),
        claim=("claimed_done", "max"),
        from_counts=("from_counts", "any"),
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
        answer_results=_answer_results(each.assign(reached=reached, lifted=lifted), ran & measured),
        reached_gt=counts["unreached"].eq(0).astype("boolean").where((ran & measured) | trials["abstained"]),
        flip_reason=reasons.groupby(waived["trial"]).agg("; ".join).astype("str"),
        claimed_done=claim,
        from_counts=said["from_counts"].eq(True),
        error=said["error"].where(status == "error"),
        n_pick_reached=counts["n_pick_reached"],
        n_pick_lifted=counts["n_pick_lifted"],
    )


def _answer_scoring(answers: pd.DataFrame) -> pd.Series:
    """A JSON object for each query."""
    ids = pd.Series(map(json.JSONEncoder(ensure_ascii=False).encode, answers["answer_id"].tolist()), answers.index)
    entries = (ids + answers["navigate_only"].map({True: ': "navigate_only"', False: ': "pick"'})).astype("str")
    entries = entries.set_axis(pd.Index(answers["query_id"]))
    return "{" + (entries if entries.index.is_unique else entries.groupby(level=0).agg(", ".join)) + "}"


def _answer_results(answers: pd.DataFrame, is_told: pd.Series) -> pd.Series:
    told = answers[is_told.to_numpy()[answers["trial"]]]
    words = np.select([told["lifted"], told["reached"]], ["lifted", "reached"], "not reached").tolist()
    results: dict[int, dict[str, str]] = defaultdict(dict)
    for trial, answer_id, word in zip(told["trial"].tolist(), told["answer_id"].tolist(), words, strict=True):
        results[trial][answer_id] = word
    return pd.Series({trial: orjson.dumps(own).decode() for trial, own in results.items()}, is_told.index, "str")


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
        rows = scores.loc[
            scores["status"] == status, ["track", "cell", "query_id", "training_seed", "plan_id", "error"]
        ]
        cells = some(f"{cell} ({count:,})" for cell, count in rows["cell"].value_counts().items())
        message = f"{len(rows):,} of {len(scores):,} planned queries {wording}, and count as failures in sr_c: {cells}"
        outcomes.append(check.passed() if rows.empty else check.failed(message, rows))
    return outcomes
