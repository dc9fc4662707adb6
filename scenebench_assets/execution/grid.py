"""The paper's main table: cells down, a `strata` column's values across, and their average."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import scipy

from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.errors import some
from scenebench_assets.execution.pairs import judged, stacked_as
from scenebench_assets.execution.schemas import AVERAGE, ExecGrid
from scenebench_assets.execution.trials import Trials, by_track, numbered
from scenebench_assets.execution.verdicts import holds_when_scored
from scenebench_assets.formats.cells import normalized
from scenebench_assets.stats.exact import weighted_sign_flip
from scenebench_assets.stats.proportions import Z_95, average_interval
from scenebench_assets.stats.rankings import letters
from scenebench_assets.stats.seeds import SeedMeans

KNOWN_NAMES = Check("known_names", "warn", "Every name in `order` and `names` is one that the results have.")
_OF_SUMMARY = {"n_planned": "n", "sr_c": "rate"}


def build_grid(
    scores: pd.DataFrame,
    summary: pd.DataFrame,
    pairs: pd.DataFrame,
    stratum_pairs: pd.DataFrame,
    *,
    order: Mapping[str, Sequence[str]] | None = None,
    names: Mapping[str, Mapping[str, str]] | None = None,
    found_order: Mapping[str, Sequence[str]] | None = None,
) -> TableResult:
    """The `exec_grid` table, from the four tables that it is named after. `order` and `names` are as in `[exec]`.

    `found_order` is the fact `order` of `exec_scores`, for what `order` leaves out. Without it that is alphabetical.
    """
    wishes = _by_column(order), _by_column(names)
    named = summary[summary["stratum"].str.contains("=")].rename(columns=_OF_SUMMARY)
    named = named.assign(rate=named["seed_mean"].fillna(named["rate"]))
    named[["by", "value"]] = named["stratum"].str.split("=", n=1, expand=True).reindex(columns=[0, 1])
    within = dict(iter(stratum_pairs.groupby(["track", "stratum"])))
    parts = []
    for track, rows in by_track(scores):
        trials = Trials.of(rows)
        for by, own in named[named["track"] == track].groupby("by", sort=False):
            columns = [_marked(cells, within.get((track, label))) for label, cells in own.groupby("stratum")]
            averages = _averages(trials, own)
            if not averages.empty:
                found = _average_pairs(averages, pairs[pairs["track"] == track])
                columns.append(_marked(averages, found).assign(track=track, by=by, value=None))
            parts.append(_arranged(pd.concat(columns), normalized(by), *wishes, _by_column(found_order)))
    known = {"cell": set(scores["cell"])} | {normalized(by): set(own) for by, own in named.groupby("by")["value"]}
    unknown = [f"{key} {name!r}" for given in wishes for key in given for name in given[key] if name not in known[key]]
    problem = f"the results have no {some(dict.fromkeys(unknown))}"
    return TableResult(stacked_as(ExecGrid, parts), [KNOWN_NAMES.failed(problem) if unknown else KNOWN_NAMES.passed()])


def _by_column(given: Mapping[str, Any] | None) -> dict[str, Any]:
    return {normalized(column): value for column, value in (given or {}).items()}


def _averages(trials: Trials, columns: pd.DataFrame) -> pd.DataFrame:
    """For the cells that have every value."""
    strata, values = trials.by_stratum(), np.zeros(len(trials.cell), int)
    labels = columns["stratum"].unique()
    for number, label in enumerate(labels):
        values[strata[label]] = number
    totals, counts = (trials.seed_sums(each, values) for each in (trials.success, np.ones(len(values))))
    rows, n_seeds = [], columns.groupby("cell")["n_seeds"].max()
    unranked = set(columns.loc[columns["unranked"].notna(), "cell"])
    for cell, own in trials.by_cell(np.arange(len(values))).items():
        if not (sizes := counts[cell].sum(axis=1)).all():
            continue
        means = SeedMeans(totals[[cell]], counts[[cell]], np.full((1, len(labels)), 1 / len(labels)))
        if seeded := means.n_seeds[0] > 1:
            low, high = means.rate_intervals()[0]
        else:
            low, high = average_interval(trials.success[own], values[own], numbered(trials.cluster[own]))
        rate = min(1.0, round(float(means.value[0]), 15))
        rows.append(
            {
                "cell": trials.cells[cell],
                "n": len(own),
                "n_success": int(trials.success[own].sum()),
                "rate": rate,
                "ci_low": min(low, rate),
                "ci_high": max(high, rate),
                "n_seeds": n_seeds[trials.cells[cell]],
                "seed_sd": means.spread[0] if seeded else np.nan,
                "even": sizes.min() == sizes.max(),
                "same_mix": trials.cells[cell] not in unranked,
                "df": means.n_seeds[0] - 1 if seeded else np.inf,
                "clusters": trials.cluster[own],
                "won": trials.success[own] / sizes[values[own]],
                "granted": (trials.success | ~trials.scored)[own] / sizes[values[own]],
                "unscored": 1 - (np.bincount(values[own], trials.scored[own]) / sizes).mean(),
            }
        )
    return pd.DataFrame(rows).astype({"n_seeds": "Int64"}) if rows else pd.DataFrame()


def _average_pairs(averages: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame | None:
    """With columns of one size, the average is the overall rate and has its test.

    Otherwise cells that ran the same queries have a sign-flip test, and others' intervals are squared and added.
    """
    if averages["even"].all() or len(averages) < 2:
        return pairs
    ranked = averages.sort_values("rate", ascending=False, kind="stable")
    first, second = np.array(list(itertools.combinations(range(len(ranked)), 2))).T
    a, b = (ranked.iloc[side].reset_index(drop=True) for side in (first, second))
    errors = [
        (side[bound] - side["rate"]) / np.where(np.isinf(side["df"]), Z_95, scipy.special.stdtrit(side["df"], 0.975))
        for side, bound in ((a, "ci_low"), (b, "ci_high"))
    ]
    # B's errors and missing results are granted to it, so that they make no gap.
    gap = (a["rate"] - b["rate"] - b["unscored"]).clip(lower=0)
    p_value = 2 * scipy.special.stdtr(np.minimum(a["df"], b["df"]).clip(upper=1e9), -gap / np.hypot(*errors))
    matched = pairs[(pairs["n_common"] > 0) & (pairs["n_left_out"] == 0)]
    leads = {
        (a, b) if gap > 0 else (b, a): p for a, b, gap, p in pairs[["cell_a", "cell_b", "gap", "p_value"]].to_numpy()
    }
    paired = {frozenset(cells) for cells in matched[["cell_a", "cell_b"]].to_numpy()}
    for at, (one, other) in enumerate(zip(a.itertuples(), b.itertuples(), strict=True)):
        if frozenset((one.cell, other.cell)) in paired and np.array_equal(one.clusters, other.clusters) and gap[at]:
            p_value[at] = weighted_sign_flip(np.bincount(one.clusters, one.won - other.granted))
        if not (one.same_mix and other.same_mix):
            # Their columns hold different tasks, so the lead must also show on what both ran.
            p_value[at] = max(p_value[at], leads.get((one.cell, other.cell), 1))
    found = judged(pd.DataFrame({"cell_a": a["cell"], "cell_b": b["cell"], "n_a": 1, "gap": gap, "p_value": p_value}))
    return found.assign(p_holm_scored=found["p_holm"], gap_scored=gap)


def _marked(column: pd.DataFrame, pairs: pd.DataFrame | None) -> pd.DataFrame:
    """With `letters`, and `best` for the cells that the highest is not shown to beat."""
    column = column.sort_values("rate", ascending=False, kind="stable")
    cells, beats = pd.Index(column["cell"]), np.zeros((len(column), len(column)), bool)
    if pairs is not None and pairs["significant"].any():
        real = pairs[holds_when_scored(pairs)]
        a, b = cells.get_indexer(real["cell_a"]), cells.get_indexer(real["cell_b"])
        both, ahead = (a >= 0) & (b >= 0), real["gap"].to_numpy() > 0
        beats[np.where(ahead, a, b)[both], np.where(ahead, b, a)[both]] = True
    highest = np.isclose(column["rate"], column["rate"].iloc[0], rtol=0, atol=1e-12)
    return column.assign(letters=letters(beats | beats.T), best=highest | ~beats[highest].all(axis=0))


def _arranged(
    grid: pd.DataFrame, by: str, order: Mapping[str, Any], names: Mapping[str, Any], found_order: Mapping[str, Any]
) -> pd.DataFrame:
    """Row by row. The average, whose `value` is still blank, comes last."""
    grid = grid.reset_index(drop=True)
    places = {}
    for column, key in (("cell", "cell"), ("value", by)):
        rest = pd.Series([*found_order.get(key, ()), *sorted(grid[column].dropna().unique())])
        if (numbers := pd.to_numeric(rest, errors="coerce")).notna().all():
            rest = rest[numbers.sort_values().index]
        listed = dict.fromkeys([*order.get(key, ()), *rest])
        places[column] = grid[column].map({name: place for place, name in enumerate(listed)}).astype(float)
        grid[f"{column}_name"] = grid[column].map(names.get(key, {})).astype("str").fillna(grid[column])
    # A difficulty may be called "average" too.
    value = grid["value"].mask(grid["value"] == AVERAGE, f"{AVERAGE} (value)").fillna(AVERAGE)
    grid = grid.assign(value=value, value_name=grid["value_name"].fillna("Average"))
    grid["value_order"] = places["value"].fillna(np.inf).rank(method="dense").astype(int)
    return grid.loc[pd.DataFrame(places).sort_values(["cell", "value"]).index]
