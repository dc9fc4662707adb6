"""Rates with their intervals and ranks."""

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.errors import some
from scenebench_assets.execution.mix import unranked
from scenebench_assets.execution.schemas import ExecSummary
from scenebench_assets.execution.trials import Trials, clusters, require_rows
from scenebench_assets.stats.proportions import clustered_wilson

NEVER_STRICTER = Check("sr_c_at_least_strict", "block", "sr_c is never below sr_c_strict.")
ALL_COUNTED = Check("all_rows_counted", "block", "Planned queries are the scored, the errors and the missing.")
SAME_MIX = Check("same_mix", "warn", "Every cell ran a mix of queries near enough to the others' to be ranked.")
SUMMARY_CHECKS = (NEVER_STRICTER, ALL_COUNTED, SAME_MIX)

_GROUP = ["track", "stratum", "cell"]
_RATES = {
    # The numerator, the denominator, and how the names of the bounds begin.
    "sr_c": ("n_success", "n_planned", ""),
    "sr_c_strict": ("n_strict", "n_planned", "strict_"),
    "delta": ("n_flipped", "n_planned", "delta_"),
    "sr_c_scored": ("n_success", "n_scored", "scored_"),
    "lift_given_reached": ("n_pick_lifted", "n_pick_reached", "lift_"),
    "false_claim_rate": ("n_false_claims", "n_claimed", "false_claim_"),
}


def summarize(scores: pd.DataFrame, *, paired: bool = True) -> TableResult:
    """The `exec_summary` table, from `exec_scores`. With `paired=False`, query ids say nothing of a cell's mix."""
    require_rows(scores)
    claimed = scores["claimed_done"] & (scores["status"] == "scored")
    counted = scores[["track", "cell", "n_pick_reached", "n_pick_lifted"]].assign(
        stratum=scores["strata"],
        cluster=clusters(scores),
        n_planned=1,
        **{f"n_{status}": scores["status"] == status for status in ("scored", "error", "missing")},
        n_success=scores["success"],
        n_strict=scores["success_strict"],
        n_flipped=scores["success"] & ~scores["success_strict"],
        n_claimed=claimed,
        n_false_claims=claimed & ~scores["success"],
        n_abstained=scores["abstained"],
    )
    episodes = counted.explode("stratum").groupby([*_GROUP, "cluster"]).sum()
    groups = episodes.groupby(_GROUP)
    summary = groups.sum().assign(n_episodes=groups.size()).reset_index()
    starts = summary["n_episodes"].cumsum().to_numpy()[:-1]
    for rate, (hits, size, prefix) in _RATES.items():
        summary[rate] = summary[hits] / summary[size]
        parts = (np.split(episodes[name].to_numpy(), starts) for name in (hits, size))
        summary[[f"{prefix}ci_low", f"{prefix}ci_high"]] = list(map(clustered_wilson, *parts, strict=False))
    summary["delta"] = summary["sr_c"] - summary["sr_c_strict"]
    summary = summary.merge(_unranked(scores, paired), "left", _GROUP)
    ranked = summary[summary["unranked"].isna()].groupby(["track", "stratum"])
    for rank, rate in (("rank", "sr_c"), ("rank_strict", "sr_c_strict")):
        summary[rank] = ranked[rate].rank(method="min", ascending=False).astype("Int64")
    summary["named"] = summary["stratum"].str.contains("=")
    order = ["track", "named", "stratum", "rank", "cell"]
    summary = summary.sort_values(order, ascending=[False, True, True, True, True], ignore_index=True)
    uncounted = summary["n_planned"] != summary[["n_scored", "n_error", "n_missing"]].sum(axis=1)
    outcomes = [
        NEVER_STRICTER.none_of(summary.loc[summary["delta"] < 0, [*_GROUP, "delta"]], "rates below the strict rule's"),
        ALL_COUNTED.none_of(summary.loc[uncounted, [*_GROUP, "n_planned"]], "denominators that do not add up"),
        _same_mix(summary),
    ]
    return TableResult(summary[list(ExecSummary.to_schema().columns)], outcomes)


def _unranked(scores: pd.DataFrame, paired: bool) -> pd.DataFrame:
    found = []
    for track, rows in scores.groupby("track"):
        trials = Trials.of(rows)
        labels = rows["strata"].reset_index(drop=True).explode()
        for stratum, members in labels.index.to_series().groupby(labels.to_numpy()):
            reasons = unranked(trials, members.to_numpy(), paired)
            found += [(track, stratum, trials.cells[cell], why) for cell, why in reasons.items()]
    return pd.DataFrame(found, columns=[*_GROUP, "unranked"], dtype="str")


def _same_mix(summary: pd.DataFrame) -> CheckResult:
    rows = summary.loc[summary["unranked"].notna(), [*_GROUP, "unranked"]]
    if rows.empty:
        return SAME_MIX.passed()
    reasons = (
        f"{cell} {why}" if stratum == "all" else f"in {stratum}, {cell} {why}"
        for _, stratum, cell, why in rows.drop_duplicates(["track", "cell"]).to_numpy()
    )
    return SAME_MIX.failed(f"not ranked, as the rates are not of the same queries: {some(reasons, 3)}", rows)
