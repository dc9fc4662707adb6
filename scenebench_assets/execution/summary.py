"""Rates with their intervals and ranks."""

from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.errors import some
from scenebench_assets.execution.mix import unranked
from scenebench_assets.execution.schemas import ExecSummary
from scenebench_assets.execution.trials import Trials, by_track, numbered, over_seeds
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
    summary = pd.concat(
        [_rates(rows, paired).assign(track=track) for track, rows in by_track(scores)], ignore_index=True
    )
    summary["delta"] = summary["sr_c"] - summary["sr_c_strict"]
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


def _counted(scores: pd.DataFrame) -> dict[str, np.ndarray]:
    claimed = scores["claimed_done"] & (scores["status"] == "scored")
    counted = scores[["n_pick_reached", "n_pick_lifted"]].assign(
        n_planned=True,
        **{f"n_{status}": scores["status"] == status for status in ("scored", "error", "missing")},
        n_success=scores["success"],
        n_strict=scores["success_strict"],
        n_flipped=scores["success"] & ~scores["success_strict"],
        n_claimed=claimed,
        n_false_claims=claimed & ~scores["success"],
        n_abstained=scores["abstained"],
    )
    return {str(name): column.to_numpy() for name, column in counted.items()}


def _rates(scores: pd.DataFrame, paired: bool) -> pd.DataFrame:
    """Of one track."""
    trials, counted = Trials.of(scores), _counted(scores)
    has_seed, found = scores["training_seed"].notna().to_numpy(), []
    for stratum, members in trials.by_stratum().items():
        cells, reasons = trials.by_cell(members), unranked(trials, members, paired)
        rows = [
            {"cell": trials.cells[cell], "stratum": stratum, "unranked": reasons.get(cell)}
            | _over_episodes({name: values[own] for name, values in counted.items()}, numbered(trials.cluster[own]))
            | {"n_seeds": len(set(trials.seed[own].tolist())) if has_seed[own[0]] else None}
            for cell, own in cells.items()
        ]
        if seeded := [(row, own) for row, own in zip(rows, cells.values(), strict=True) if (row["n_seeds"] or 0) > 1]:
            _over_seeds(seeded, trials.seed, counted)
        found += rows
    summary = pd.DataFrame(found).astype({"unranked": "str", "n_seeds": "Int64"})
    rates = {rate: summary[hits] / summary[size] for rate, (hits, size, _) in _RATES.items()}
    return summary.assign(**rates, **{name: summary.get(name, np.nan) for name in ("seed_mean", "seed_sd")})


def _over_episodes(counted: dict[str, np.ndarray], clusters: np.ndarray) -> dict[str, Any]:
    sums = {name: np.bincount(clusters, values) for name, values in counted.items()}
    row: dict[str, Any] = {name: int(each.sum()) for name, each in sums.items()} | {
        "n_episodes": len(sums["n_planned"])
    }
    for hits, size, prefix in _RATES.values():
        row[f"{prefix}ci_low"], row[f"{prefix}ci_high"] = clustered_wilson(sums[hits], sums[size])
    return row


def _over_seeds(
    cells: list[tuple[dict[str, Any], np.ndarray]], seeds: np.ndarray, counted: dict[str, np.ndarray]
) -> None:
    """Replaces the rows' intervals. Each still holds its pooled rate, where the seeds had unequal numbers of trials."""
    width = max(seeds[own].max() for _, own in cells) + 1
    for rate, (hits, size, prefix) in _RATES.items():
        totals, counts = (
            np.array([np.bincount(seeds[own], counted[name][own], width) for _, own in cells]) for name in (hits, size)
        )
        several = np.flatnonzero(np.count_nonzero(counts, axis=1) > 1)
        means = over_seeds(totals[several], counts[several])
        for at, (low, high), mean, spread in zip(
            several, means.rate_intervals(), means.value, means.spread, strict=True
        ):
            row = cells[at][0]
            pooled = row[hits] / row[size]
            row |= {f"{prefix}ci_low": min(low, pooled), f"{prefix}ci_high": max(high, pooled)}
            if rate == "sr_c":
                row |= {"seed_mean": min(1.0, mean), "seed_sd": spread}


def _same_mix(summary: pd.DataFrame) -> CheckResult:
    rows = summary.loc[summary["unranked"].notna(), [*_GROUP, "unranked"]]
    if rows.empty:
        return SAME_MIX.passed()
    reasons = (
        f"{cell} {why}" if stratum == "all" else f"in {stratum}, {cell} {why}"
        for _, stratum, cell, why in rows.drop_duplicates(["track", "cell"]).to_numpy()
    )
    return SAME_MIX.failed(f"not ranked, as the rates are not of the same queries: {some(reasons, 3)}", rows)
