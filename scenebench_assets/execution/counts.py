"""Rows that stand for many trials, as a count or a rate, and rows that name no trial."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from scenebench_assets.core import limits
from scenebench_assets.core.checks import Check, CheckResult
from scenebench_assets.execution.cell_names import RUN_SEEDS
from scenebench_assets.execution.inputs import in_files_with, refuse, refuse_blanks
from scenebench_assets.execution.settings import RateUnit
from scenebench_assets.execution.totals import adding_up, named_as_totals
from scenebench_assets.formats.cells import Field, convert
from scenebench_assets.formats.tables import row_error

RATES_FIT = Check("rates_fit_trials", "warn", "Every rate is a whole number of its trials, to its last digit.")
WIDE_VALUE = "wide_value"
"""What a wide sheet gives in place of an outcome. Unlike `success_rate`, it may be a count."""
DASHES = ("-", "–", "—", "--")
OUTCOMES = ["success", "reached", "distance_m", "position", "lifted"]
_STATED = ["n_success", "success_rate", WIDE_VALUE]


@dataclass(frozen=True)
class Counts:
    trials: pd.DataFrame
    """The rows that give one trial's outcome."""
    rows: pd.DataFrame
    """The others, with whole numbers in `n_trials` and `n_success`."""
    fit: CheckResult
    n_blank: int = 0
    """Rows of a table of counts that hold none, or only sum up its other rows."""


def split_counts(rows: pd.DataFrame, n_trials: int | None, unit: RateUnit | None, strata: Sequence[str]) -> Counts:
    """A file of outcomes may carry a running `success_rate`, so there only a row with its own `n_trials` is a count."""
    stated = rows.reindex(columns=_STATED).astype("str")
    stated = stated.mask(stated.isin(DASHES))
    outcome, has_count = rows[OUTCOMES].notna().any(axis=1), stated.notna().any(axis=1)
    of_counts = in_files_with(rows, has_count) & ~in_files_with(rows, outcome)
    counted = of_counts | (has_count & ~outcome & rows["n_trials"].notna())
    if not counted.any():
        return Counts(rows, rows.iloc[:0], RATES_FIT.passed())
    given = rows[counted].assign(**stated[counted].to_dict("series"))
    found, off = _as_counts(given[has_count[counted] & ~named_as_totals(given, strata)], n_trials, unit)
    found = found[~adding_up(found, strata)]
    refuse_blanks(found, strata)
    problem = "rates that no whole number of `n_trials` gives, and that are rounded to the nearest. Is it right?"
    fit = RATES_FIT.none_of(found.loc[off[found.index], ["given", "n_trials", "_file", "_row"]], problem)
    return Counts(rows[~counted], found.drop(columns="given"), fit, len(given) - len(found))


def _as_counts(rows: pd.DataFrame, n_trials: int | None, unit: RateUnit | None) -> tuple[pd.DataFrame, pd.Series]:
    """The rows with whole numbers, and whether each had to be rounded to get there."""

    def numbers(text: pd.Series, name: str, whole: bool = False) -> pd.Series:
        wanted = Field(name, "integer" if whole else "number")
        return convert(text, wanted, lambda index, problem: row_error(rows.loc[index], problem)).astype(float)

    text = rows["n_success"].fillna(rows["success_rate"]).fillna(rows[WIDE_VALUE])
    fraction = text.str.extract(r"^(\d+)\s*/\s*(\d+)$")
    spread = "{given} is a mean with a spread, which no number of trials stands for. Give each seed's own rate"
    refuse(rows.assign(given=text)[text.str.contains(r"±|\+/?-")], f"{spread}, or the mean alone")
    other_n = fraction[1].notna() & rows["n_trials"].notna() & (fraction[1] != rows["n_trials"])
    refuse(rows.assign(given=text)[other_n], "{given} is not of this row's {n_trials} trials")
    n = numbers(fraction[1].fillna(rows["n_trials"]), "n_trials", whole=True).fillna(n_trials or np.nan)
    is_count, is_percent = rows["n_success"].notna() | fraction[0].notna(), text.str.endswith("%")
    digits = fraction[0].fillna(text).str.rstrip("% ")
    value = numbers(digits[is_count], "n_success").combine_first(numbers(digits[~is_count], "success_rate"))
    rows = rows.assign(given=text, n_trials=n.astype("Int64"))[value.notna() & ((n != 0) | (value != 0))]
    value, n, digits, is_count, is_percent = (each[rows.index] for each in (value, n, digits, is_count, is_percent))
    refuse(rows[n.isna()], "{given} is of how many trials? Add a column `n_trials`, or set `n_trials` under [exec]")
    refuse(rows[(value < 0) | (n < 1)], "{given} of {n_trials} trials is not a possible result")
    refuse(rows[n.cumsum() > limits.COUNTED_TRIALS], f"counts are limited to {limits.COUNTED_TRIALS:,} trials in all")

    bare = ~is_count & ~is_percent
    units = pd.Series(unit or _unit(rows[bare], value[bare], n[bare]), rows.index)
    units = units.mask(is_count, "count").mask(is_percent, "percent")
    scale = n / units.map({"share": 1.0, "percent": 100.0}).fillna(n).astype(float)
    wins = value * scale
    refuse(rows[(wins > n + 1e-9) & (units == "count")], "{given} successes are more than its {n_trials} trials")
    refuse(rows[wins > n + 1e-9], "the rate {given} is above 100%")
    refuse(rows[(units == "count") & (wins % 1 != 0)], "{given} is not a whole number of successes")
    also = pd.to_numeric(rows["success_rate"].str.rstrip("% "), errors="coerce").where(rows["n_success"].notna())
    differs = ((also - wins / n).abs() > 0.051) & ((also - 100 * wins / n).abs() > 1)
    refuse(rows[differs], "{given} of {n_trials} is not this row's success_rate, {success_rate}")
    # A rate is rounded or cut at its last digit, and a program's may have been a float32.
    decimals = digits.str.replace(r"^[^.,]*[.,]?", "", regex=True).str.len()
    last_digit = np.minimum(10.0**-decimals, np.where(units == "share", 0.01, 1))
    off = (wins - wins.round()).abs() > np.maximum(0.99 * last_digit * scale, 1e-6 * n)
    return rows.assign(n_success=wins.round().astype("Int64")), off


def _unit(rows: pd.DataFrame, value: pd.Series, n: pd.Series) -> RateUnit:
    """The one reading of a column's bare numbers that makes sense."""
    fractional = (value > 0) & (value < 1)
    if not value.any() or (value.max() <= 1 and fractional.any()):
        return "share"
    readings: list[RateUnit] = ["share", "percent"] if (fractional | ((value == 1) & (n < 67))).any() else ["percent"]
    if value.max() <= 1:
        readings = ["share", "percent"]
    if rows[WIDE_VALUE].notna().any() and ((value % 1 == 0) & (value <= n)).all() and (n != 100).any():
        fits_percent = ((100 * (value * n / 100).round() / n - value).abs() < 1).all()
        readings = [*readings, "count"] if fits_percent or value.max() <= 1 else ["count"]
    if len(readings) > 1:
        words = {"share": "a share of 1", "percent": "a percentage", "count": "a count of successes"}
        doubtful = rows.loc[value[value > 0].idxmin()]
        settings = " or ".join(f'`rate_unit = "{unit}"`' for unit in readings)
        problem = f"{doubtful['given']} could be {' or '.join(words[unit] for unit in readings)}"
        raise row_error(doubtful, f"{problem}. Say which under [exec]: {settings}")
    return readings[0]


def repeated_counts(rows: pd.DataFrame, metrics: Sequence[str]) -> pd.DataFrame:
    """Counts that no column tells apart, as when a task was evaluated twice."""
    keys = rows.columns.difference([*_STATED, *OUTCOMES, *metrics, "n_trials", "_file", "_row"])
    return rows[rows.duplicated(keys, keep=False)].sort_values(list(keys))


def as_trials(counts: Counts, metrics: Sequence[str]) -> pd.DataFrame:
    """All rows, with `n_trials` in place of each count. Its metrics are one value each, which its first trial holds."""
    rows = counts.rows
    if rows.empty:
        return counts.trials.assign(from_counts=False)
    task = rows["task"].fillna(rows["query_id"]) if "task" in rows else rows["query_id"]
    rows = rows.assign(query_id=None, episode_id=None, error=None, **({"task": task} if task.notna().any() else {}))
    trials = rows.take(np.repeat(np.arange(len(rows)), rows["n_trials"].to_numpy(int)))
    place = trials.groupby(level=0).cumcount().to_numpy()
    trials["success"] = pd.array(place < trials["n_success"].to_numpy(int), "boolean")
    for name in metrics:
        trials[name] = trials[name].where(place == 0)
    texts = dict.fromkeys(("query_id", "episode_id", "error"), "str")
    parts = [counts.trials.assign(from_counts=False), trials.astype(texts).assign(from_counts=True)]
    return pd.concat([part.drop(columns=[*_STATED, "n_trials"], errors="ignore") for part in parts], ignore_index=True)


def with_ids(rows: pd.DataFrame, strata: Sequence[str], in_path: Sequence[str]) -> pd.DataFrame:
    """Where a file names no trial, each gets an id that no other cell has, so that nothing is paired."""
    named = rows["query_id"].notna() | rows["plan_id"].notna()
    nameless = rows["from_counts"] | ~in_files_with(rows, named)
    if not nameless.any():
        return rows
    cells = rows.loc[nameless, "cell"]
    refuse_blanks(rows[nameless], ["cell", *strata])
    _refuse_pooled_seeds(rows[nameless], strata, in_path)
    numbers = (cells.groupby(cells).cumcount() + 1).astype("str")
    return rows.assign(query_id=rows["query_id"].mask(nameless, cells + " #" + numbers))


def _refuse_pooled_seeds(rows: pd.DataFrame, strata: Sequence[str], in_path: Sequence[str]) -> None:
    """Pooling training runs makes gaps that are not real, and with no ids nothing else would show it."""
    for name in (name for name in RUN_SEEDS if name in rows and name not in strata and "eval_seed" not in rows):
        whole = rows[(rows["from_counts"] | (name in in_path)) & rows["training_seed"].isna()]
        several = whole.groupby(["track", "cell"], dropna=False)[name].transform("nunique") > 1
        advice = (
            f"{{cell}} has results under several values of `{name}`. If they are training runs, add `training_seed = "
            f'"{name}"` under [exec.columns]. If one checkpoint was evaluated again, add `eval_seed = "{name}"` there'
        )
        refuse(whole[several], advice)
