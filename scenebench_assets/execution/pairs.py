"""Which gaps between cells are real: over a whole track, and within each stratum."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.schema import Table
from scenebench_assets.execution.comparing import comparisons
from scenebench_assets.execution.schemas import ExecPairs, ExecStratumPairs
from scenebench_assets.execution.trials import Trials, by_track
from scenebench_assets.execution.verdicts import is_real
from scenebench_assets.stats.gaps import ALPHA
from scenebench_assets.stats.proportions import holm

ALL_COMPARED = Check("all_trials_compared", "warn", "Every two cells are compared, and on all of their trials.")
PAIR_CHECKS = (ALL_COMPARED,)


def compare_cells(scores: pd.DataFrame, *, paired: bool = True) -> TableResult:
    """The `exec_pairs` table, from `exec_scores`. With `paired=False`, equal query ids are not the same trial."""
    tracks = (_family({"all": Trials.of(rows)}, paired).assign(track=track) for track, rows in by_track(scores))
    pairs = stacked_as(ExecPairs, tracks)
    return TableResult(pairs[pairs["n_a"] > 0].reset_index(drop=True), [_all_compared(pairs)], {"alpha": ALPHA})


def compare_within_strata(scores: pd.DataFrame, *, paired: bool = True) -> TableResult:
    """The `exec_stratum_pairs` table, from `exec_scores`. Holm's correction is over all of one `strata` column."""
    families = []
    for track, rows in by_track(scores):
        trials = Trials.of(rows)
        columns: dict[str, dict[str, Trials]] = defaultdict(dict)
        for label, members in sorted(trials.by_stratum().items()):
            if "=" in label:
                columns[label.partition("=")[0]][label] = trials.part(members)
        families += [_family(strata, paired).assign(track=track) for strata in columns.values()]
    pairs = stacked_as(ExecStratumPairs, families)
    return TableResult(pairs[pairs["n_a"] > 0].reset_index(drop=True), facts={"alpha": ALPHA})


def stacked_as(model: type[Table], frames: Iterable[pd.DataFrame]) -> pd.DataFrame:
    columns, filled = list(model.to_schema().columns), [frame for frame in frames if len(frame)]
    return pd.concat(filled, ignore_index=True)[columns] if filled else pd.DataFrame(columns=columns)


def _family(strata: dict[str, Trials], paired: bool) -> pd.DataFrame:
    """The pairs that one correction covers."""
    if not (count := sum(math.comb(len(trials.cells), 2) for trials in strata.values())):
        return pd.DataFrame()
    parts = [comparisons(trials, paired, ALPHA / count) for trials in strata.values()]
    pairs = pd.concat(parts, ignore_index=True).assign(stratum=np.repeat(list(strata), [*map(len, parts)]))
    pairs = judged(pairs.astype({"stratum": "str"}).astype(dict.fromkeys(pairs.filter(regex="^n_(?!needed)"), int)))
    tested = pairs["n_a"] > 0
    pairs["p_holm_scored"] = pd.Series(holm(pairs.loc[tested, "p_scored"].to_numpy()), pairs.index[tested])
    for name in ("n_needed", "seeds_needed"):
        pairs[name] = pairs[name].where(~pairs["significant"] & (pairs[name] < 2**53)).astype("Int64")
    return pairs


def judged(pairs: pd.DataFrame) -> pd.DataFrame:
    """With `p_holm`, `significant` and `better`, from the `p_value` and `gap` of those pairs that have trials."""
    tested = pairs[pairs["n_a"] > 0]
    p_holm = pd.Series(holm(tested["p_value"].to_numpy(float)), tested.index).reindex(pairs.index)
    significant = is_real(p_holm)
    better = pairs["cell_a"].where(pairs["gap"] > 0, pairs["cell_b"]).where(significant)
    return pairs.assign(p_holm=p_holm, significant=significant, better=better)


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
