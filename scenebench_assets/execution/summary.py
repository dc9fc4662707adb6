"""Rates with their intervals, and which gaps between cells are real."""

import itertools

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Built, Check
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.schema import Table
from scenebench_assets.execution.schemas import ExecPairs, ExecSummary
from scenebench_assets.stats.means import mean_interval
from scenebench_assets.stats.proportions import clustered_wilson, holm, mcnemar

NEVER_STRICTER = Check("sr_c_at_least_strict", "block", "sr_c is never below sr_c_strict.")
ALL_COUNTED = Check("all_rows_counted", "block", "Planned queries are the scored, the errors and the missing.")
SUMMARY_CHECKS = (NEVER_STRICTER, ALL_COUNTED)
ALPHA = 0.05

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


def summarize(scores: pd.DataFrame) -> Built:
    """The `exec_summary` table, from `exec_scores`."""
    _require_rows(scores)
    claimed = scores["claimed_done"] & (scores["status"] == "scored")
    counted = scores[["track", "cell", "n_pick_reached", "n_pick_lifted"]].assign(
        stratum=scores["strata"],
        cluster=_clusters(scores),
        n_planned=1,
        **{f"n_{status}": scores["status"] == status for status in ("scored", "error", "missing")},
        n_success=scores["success"],
        n_strict=scores["success_strict"],
        n_flipped=scores["success"] & ~scores["success_strict"],
        n_claimed=claimed,
        n_false_claims=claimed & ~scores["success"],
        n_abstained=scores["abstained"],
    )
    clusters = counted.explode("stratum").groupby([*_GROUP, "cluster"]).sum()
    groups = clusters.groupby(_GROUP)
    summary = groups.sum().assign(n_episodes=groups.size()).reset_index()
    starts = summary["n_episodes"].cumsum().to_numpy()[:-1]
    for rate, (hits, size, prefix) in _RATES.items():
        summary[rate] = summary[hits] / summary[size]
        parts = (np.split(clusters[name].to_numpy(), starts) for name in (hits, size))
        summary[[f"{prefix}ci_low", f"{prefix}ci_high"]] = list(map(clustered_wilson, *parts, strict=False))
    summary["delta"] = summary["sr_c"] - summary["sr_c_strict"]
    for rank, rate in (("rank", "sr_c"), ("rank_strict", "sr_c_strict")):
        summary[rank] = summary.groupby(["track", "stratum"])[rate].rank(method="min", ascending=False).astype(int)
    summary["named"] = summary["stratum"].str.contains("=")
    order = ["track", "named", "stratum", "rank", "cell"]
    summary = summary.sort_values(order, ascending=[False, True, True, True, True], ignore_index=True)
    uncounted = summary["n_planned"] != summary[["n_scored", "n_error", "n_missing"]].sum(axis=1)
    outcomes = [
        NEVER_STRICTER.none_of(summary.loc[summary["delta"] < 0, [*_GROUP, "delta"]], "rates below the strict rule's"),
        ALL_COUNTED.none_of(summary.loc[uncounted, [*_GROUP, "n_planned"]], "denominators that do not add up"),
    ]
    return Built(summary[_columns(ExecSummary)], outcomes)


def compare_cells(scores: pd.DataFrame) -> Built:
    """The `exec_pairs` table, from `exec_scores`. Cells with no query in common are not compared."""
    _require_rows(scores)
    tracks = [_pairs(rows).assign(track=track) for track, rows in scores.groupby("track", sort=False)]
    pairs = pd.concat([track for track in tracks if not track.empty] or [pd.DataFrame()], ignore_index=True)
    return Built(pairs.reindex(columns=_columns(ExecPairs)), facts={"alpha": ALPHA})


def _require_rows(scores: pd.DataFrame) -> None:
    if scores.empty:
        raise InputError("there are no scores. The `outcomes` of `score_results` say which check withheld them")


def _columns(model: type[Table]) -> list[str]:
    return list(model.to_schema().columns)


def _clusters(scores: pd.DataFrame) -> np.ndarray:
    """A number for each episode, and one for each query that has none."""
    return pd.factorize(("episode " + scores["episode_id"]).fillna("query " + scores["query_id"]))[0]


def _pairs(scores: pd.DataFrame) -> pd.DataFrame:
    cells = scores.groupby("cell")["success"].mean().sort_values(ascending=False, kind="stable").index
    queries, distinct = pd.factorize(scores["query_id"])
    planned, scored, won = np.zeros((3, len(cells), len(distinct)), bool)
    at = cells.get_indexer(pd.Index(scores["cell"])), queries
    planned[at], scored[at], won[at] = True, scores["status"] == "scored", scores["success"]
    clusters = np.zeros(len(distinct), int)
    clusters[queries] = _clusters(scores)
    rows = []
    for a, b in itertools.combinations(range(len(cells)), 2):
        if not (common := planned[a] & planned[b]).any():
            continue
        difference = won[a].astype(int) - won[b]
        row = {"cell_a": cells[a], "cell_b": cells[b]}
        row["gap"], row["gap_ci_low"], row["gap_ci_high"] = mean_interval(difference[common], clusters[common])
        for suffix, kept in (("", common), ("_scored", scored[a] & scored[b])):
            row[f"n_common{suffix}"] = kept.sum()
            row[f"n_only_a{suffix}"], row[f"n_only_b{suffix}"] = (
                (difference[kept] > 0).sum(),
                (difference[kept] < 0).sum(),
            )
        rows.append(row)
    pairs = pd.DataFrame(rows)
    if pairs.empty:
        return pairs
    for suffix in ("", "_scored"):
        pairs[f"p_value{suffix}"] = mcnemar(
            pairs[f"n_only_a{suffix}"].to_numpy(), pairs[f"n_only_b{suffix}"].to_numpy()
        )
        pairs[f"p_holm{suffix}"] = holm(pairs[f"p_value{suffix}"].to_numpy())
    # Differences that never vary give an interval of no width, which would claim a certainty that is not there.
    bounds = pairs[["gap_ci_low", "gap_ci_high"]].clip(-1, 1).where(pairs["gap_ci_high"] - pairs["gap_ci_low"] > 1e-12)
    return pairs.assign(**bounds, significant=pairs["p_holm"] < ALPHA)
