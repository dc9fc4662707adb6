"""Rows of a table of counts that only sum up its other rows, and would count their trials twice."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scenebench_assets.execution.cell_names import SEED_COLUMNS, TASK_COLUMNS
from scenebench_assets.formats.cells import normalized

_SURE = r"(grand_)?totals?|overall|avg|sum|std|stdev|sd|sem|stderr|합계|合计|合計"
_LIKELY = r"(.+_)?(totals?|overall|all|avg|average|mean|sum|평균|平均)(_.+)?"


def _labels(rows: pd.DataFrame, strata: Sequence[str]) -> pd.DataFrame:
    names = dict.fromkeys(["query_id", "training_seed", *SEED_COLUMNS, *TASK_COLUMNS, *strata])
    return rows.filter(names).dropna(axis=1, how="all").map(normalized, na_action="ignore").astype("str")


def named_as_totals(rows: pd.DataFrame, strata: Sequence[str]) -> pd.Series:
    """By a word that names no task. Such a row may hold a spread, so this comes before its numbers are read."""
    found = pd.Series(False, rows.index)
    for name, words in _labels(rows, strata).items():
        sure = words.str.fullmatch(f"{_SURE}|{_LIKELY}" if "seed" in str(name) else _SURE)
        found |= sure & ~sure.all()
    return found


def adding_up(counts: pd.DataFrame, strata: Sequence[str]) -> pd.Series:
    """`Average` may be a difficulty, and a blank a merged cell. Each is a total only where its rate always says so."""
    labels = _labels(counts, strata)
    doubtful = labels.apply(lambda words: words.str.fullmatch(_LIKELY) | words.isna()).astype(bool)
    plain = ~doubtful.any(axis=1)
    keys = pd.concat([counts[["track", "cell"]].fillna(""), labels], axis=1)
    rates = counts["n_success"].astype(float) / counts["n_trials"].astype(float)
    fits = pd.Series(False, counts.index)
    for index in counts.index[~plain & plain.any()]:
        shared = keys.columns.difference(doubtful.columns[doubtful.loc[index]])
        if (parts := plain & (keys[shared] == keys.loc[index, shared]).all(axis=1)).sum() > 1:
            means = [rates[parts].mean(), np.average(rates[parts], weights=counts.loc[parts, "n_trials"].astype(float))]
            slack = 0.005 + 0.5 / counts.loc[index, "n_trials"]
            fits[index] = np.abs(np.subtract(means, rates[index])).min() <= slack
    words = labels.fillna("").where(doubtful, "-").agg("/".join, axis=1) if len(labels.columns) else plain
    return fits.groupby(words).transform("all")
