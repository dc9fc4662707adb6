"""Comparing every two cells of a track: on equal query ids where they have any, and otherwise as independent trials."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.execution.schemas import ExecPairs
from scenebench_assets.execution.trials import Trials, require_rows
from scenebench_assets.execution.verdicts import is_real
from scenebench_assets.stats.gaps import ALPHA, Arms, Gap, paired_gap, unpaired_gap
from scenebench_assets.stats.proportions import holm

ALL_COMPARED = Check("all_trials_compared", "warn", "Every two cells are compared, and on all of their trials.")
PAIR_CHECKS = (ALL_COMPARED,)
_RAN, _SCORED, _WON = 1, 2, 3
"""How far a cell got on a query. 0 is for one that it was not planned on."""


@dataclass(frozen=True)
class _Compared:
    """One cell against several others."""

    gap: Gap
    counts: dict[str, np.ndarray]


def compare_cells(scores: pd.DataFrame, *, paired: bool = True) -> TableResult:
    """The `exec_pairs` table, from `exec_scores`. With `paired=False`, equal query ids are not the same trial."""
    require_rows(scores)
    tracks = [
        _judged(pd.concat(found, ignore_index=True)).assign(track=track)
        for track, rows in scores.groupby("track", sort=False)
        if (found := list(_pairs(Trials.of(rows), paired)))
    ]
    columns = list(ExecPairs.to_schema().columns)
    pairs = pd.concat(tracks, ignore_index=True)[columns] if tracks else pd.DataFrame(columns=columns)
    return TableResult(pairs[pairs["n_a"] > 0].reset_index(drop=True), [_all_compared(pairs)], {"alpha": ALPHA})


def _pairs(trials: Trials, paired: bool) -> Iterator[pd.DataFrame]:
    """Each cell against all that come after it, a frame for each kind of test."""
    everything = np.arange(len(trials.cell))
    cells, sizes = trials.by_cell(everything), np.bincount(trials.cell)
    states = np.zeros((len(cells), trials.query.max() + 1), np.int8)
    states[trials.cell, trials.query] = _RAN + trials.scored.astype(np.int8) + trials.success
    # Without an error or a missing result, leaving them out changes nothing.
    levels = [_RAN] if trials.scored.all() else [_RAN, _SCORED]
    arms = cache(lambda level: _arms(trials, everything if level == _RAN else everything[trials.scored]))
    for a, rows in cells.items():
        later = np.arange(a + 1, len(cells))
        own, theirs = states[a, trials.query[rows]], states[a + 1 :, trials.query[rows]]
        shares_ids = theirs.any(axis=1) & paired
        for by_id in np.unique(shares_ids):
            b = later[shares_ids == by_id]
            if by_id:
                found = [_paired(own, theirs[shares_ids], trials.cluster[rows], level) for level in levels]
            else:
                found = [_unpaired(arms(level), a, b) for level in levels]
            planned, scored = found[0], found[-1]
            low, high = planned.gap.interval()
            yield pd.DataFrame(
                {
                    "a": a,
                    "b": b,
                    "cell_a": trials.cells[a],
                    "cell_b": trials.cells[b],
                    "test": planned.gap.test,
                    **planned.counts,
                    "n_left_out": sizes[a] + sizes[b] - planned.counts["n_a"] - planned.counts["n_b"],
                    "gap": planned.gap.estimate,
                    "gap_ci_low": low,
                    "gap_ci_high": high,
                    "p_value": planned.gap.p_value,
                    "n_common_scored": scored.counts["n_common"],
                    "gap_scored": np.where(scored.counts["n_a"] > 0, scored.gap.estimate, np.nan),
                    "p_scored": scored.gap.p_value,
                }
            )


def _paired(own: np.ndarray, theirs: np.ndarray, clusters: np.ndarray, least: int) -> _Compared:
    counted = (own >= least) & (theirs >= least)
    differences = ((own == _WON).astype(np.int8) - (theirs == _WON)) * counted
    counts = dict.fromkeys(("n_common", "n_a", "n_b"), counted.sum(axis=1))
    counts |= {"n_only_a": (differences > 0).sum(axis=1), "n_only_b": (differences < 0).sum(axis=1)}
    return _Compared(paired_gap(differences, counted, clusters), counts)


def _arms(trials: Trials, rows: np.ndarray) -> Arms:
    """With a row for each cell, and a column for each combination of the `strata` columns' values and task."""
    stratum = np.unique(np.hstack([trials.strata, trials.tasks]), axis=0, return_inverse=True)[1]
    shape = len(trials.cells), int(stratum.max()) + 1
    return Arms.of(trials.success[rows], trials.cell[rows], stratum[rows], trials.cluster[rows], shape)


def _unpaired(arms: Arms, a: int, b: np.ndarray) -> _Compared:
    strata = np.flatnonzero(arms.n[a])
    ours, theirs = arms.part(np.full_like(b, a), strata), arms.part(b, strata)
    counts = dict.fromkeys(("n_common", "n_only_a", "n_only_b"), np.zeros_like(b))
    counts |= {"n_a": (ours.n * (theirs.n > 0)).sum(axis=1), "n_b": theirs.n.sum(axis=1)}
    return _Compared(unpaired_gap(ours, theirs), counts)


def _judged(pairs: pd.DataFrame) -> pd.DataFrame:
    pairs = pairs.sort_values(["a", "b"], ignore_index=True)
    tested = pairs[pairs["n_a"] > 0]
    for adjusted, plain in (("p_holm", "p_value"), ("p_holm_scored", "p_scored")):
        pairs[adjusted] = pd.Series(holm(tested[plain].to_numpy()), tested.index)
    significant = is_real(pairs["p_holm"])
    better = pairs["cell_a"].where(pairs["gap"] > 0, pairs["cell_b"]).where(significant)
    return pairs.assign(significant=significant, better=better)


def left_out(pair: pd.Series) -> str:
    """Of a row of `exec_pairs`: `30 of 90 trials`."""
    return f"{pair['n_left_out']:,} of {pair['n_left_out'] + pair['n_a'] + pair['n_b']:,} trials"


def _all_compared(pairs: pd.DataFrame) -> CheckResult:
    short = pairs[pairs["n_left_out"] > 0]
    if short.empty:
        return ALL_COMPARED.passed()
    worst = short.nlargest(3, "n_left_out")
    listed = "; ".join(f"{left_out(row)} for {row['cell_a']} and {row['cell_b']}" for _, row in worst.iterrows())
    message = f"{len(short):,} of {len(pairs):,} pairs leave out what only one of the two ran: {listed}"
    if (short["n_common"] > 0).any():
        message += ". If equal ids are not the same trial, set `paired = false`"
    return ALL_COMPARED.failed(message, short[["track", "cell_a", "cell_b", "n_a", "n_b", "n_left_out"]])
