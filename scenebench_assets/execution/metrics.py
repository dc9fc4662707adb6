"""The means of the `metrics` columns, and the gaps between cells in them."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import orjson
import pandas as pd

from scenebench_assets.core.checks import TableResult
from scenebench_assets.execution.comparing import Design, comparisons
from scenebench_assets.execution.pairs import judged, stacked_as
from scenebench_assets.execution.schemas import ExecMetricPairs, ExecMetrics
from scenebench_assets.execution.trials import Trials, by_track, numbered, over_seeds
from scenebench_assets.stats.gaps import ALPHA
from scenebench_assets.stats.means import mean_interval
from scenebench_assets.stats.proportions import clustered_wilson
from scenebench_assets.stats.seeds import seed_gap
from scenebench_assets.stats.skewed import Skewed, clustered_mean, stratified_difference


def _metrics(scores: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each metric's value for each trial, or NaN."""
    codes, objects = pd.factorize(scores["metrics"].fillna("{}"))
    table = pd.DataFrame(orjson.loads(f"[{','.join(objects)}]"), dtype=float)
    return {str(name): values.to_numpy()[codes] for name, values in table.items()}


def _is_flag(values: np.ndarray) -> bool:
    """A reward of 0 or 1 is a rate, and has a rate's intervals and tests."""
    return bool(np.isin(values[~np.isnan(values)], (0, 1)).all())


def average_metrics(scores: pd.DataFrame) -> TableResult:
    """The `exec_metrics` table, from `exec_scores`."""
    found = []
    for track, rows in by_track(scores):
        trials, metrics = Trials.of(rows), _metrics(rows)
        flags = {name: _is_flag(values) for name, values in metrics.items()}
        for stratum, members in sorted(trials.by_stratum().items(), key=lambda item: ("=" in item[0], item[0])):
            for cell, own in trials.by_cell(members).items():
                for name, values in metrics.items():
                    given = own[~np.isnan(values[own])]
                    mean = _mean(values[given], trials.cluster[given], trials.seed[given], flags[name])
                    found.append([track, trials.cells[cell], stratum, name, len(given), len(own) - len(given), *mean])
    return TableResult(pd.DataFrame(found, columns=list(ExecMetrics.to_schema().columns)))


def _mean(values: np.ndarray, clusters: np.ndarray, seeds: np.ndarray, is_flag: bool) -> tuple[float, float, float]:
    if not len(values):
        return math.nan, math.nan, math.nan
    seeds, clusters = numbered(seeds), numbered(clusters)
    if seeds.max():
        totals, counts = np.bincount(seeds, values), np.bincount(seeds)
        mean, low, high = mean_interval(totals / counts)
        if is_flag:
            return mean, *over_seeds(totals[None], counts[None]).rate_intervals()[0]
        return (mean, math.nan, math.nan) if math.isclose(low, high) else (mean, low, high)
    if is_flag:
        return float(values.mean()), *clustered_wilson(np.bincount(clusters, values), np.bincount(clusters))
    return float(values.mean()), *clustered_mean(values, clusters).interval()


def compare_metrics(scores: pd.DataFrame, *, paired: bool = True) -> TableResult:
    """The `exec_metric_pairs` table, from `exec_scores`. Holm's correction is over the pairs of one metric."""
    families = []
    for track, rows in by_track(scores):
        everything = Trials.of(rows)
        for name, values in _metrics(rows).items():
            trials = everything.part(np.flatnonzero(~np.isnan(values)))
            if len(trials.cells) < 2:
                continue
            if _is_flag(values):
                as_rates = replace(trials, success=values[trials.row] == 1, scored=np.ones_like(trials.scored))
                pairs = comparisons(as_rates, paired, ALPHA).reset_index(drop=True)
            else:
                pairs = pd.DataFrame(_gaps(Design(trials, paired), values[trials.row]))
            pairs = judged(pairs).rename(columns={"better": "higher"})
            families.append(pairs[pairs["n_a"] > 0].assign(track=track, metric=name))
    return TableResult(stacked_as(ExecMetricPairs, families), facts={"alpha": ALPHA})


def _gaps(design: Design, values: np.ndarray) -> Iterator[dict[str, Any]]:
    trials = design.trials

    def row(a: int, b: int, test: str, sizes: tuple[int, int], *figures: float) -> dict[str, Any]:
        names = ("cell_a", "cell_b", "test", "n_a", "n_b", "gap", "gap_ci_low", "gap_ci_high", "p_value")
        return dict(zip(names, (trials.cells[a], trials.cells[b], test, *sizes, *figures), strict=True))

    if "seeds" in design.pairs:
        for (first, second), sides, n in design.seed_sides(design.pairs["seeds"], values, np.ones_like(trials.scored)):
            gap = seed_gap(*sides, of_rates=False)
            bounds = np.where(gap.error > 0, gap.interval(), np.nan)
            for a, b, n_a, n_b, *figures in zip(
                first, second, *n.values(), gap.estimate, *bounds, gap.p_value, strict=True
            ):
                yield row(a, b, "welch_seeds", (n_a, n_b), *figures)
    table, clusters = design.by_query(values), design.by_query(trials.cluster + 1)
    for a, b in zip(*design.pairs.get("paired", ((), ())), strict=True):
        both = (clusters[a] > 0) & (clusters[b] > 0)
        found = clustered_mean(table[a, both] - table[b, both], clusters[a, both])
        yield row(a, b, "paired_t", (both.sum(), both.sum()), *_figures(found, 2.0 ** (1 - len(found.influence))))
    cells = trials.by_cell(np.arange(len(values)))
    for a, b in zip(*design.pairs.get("unpaired", ((), ())), strict=True):
        own = np.concatenate([cells[a], cells[b]])
        own = own[np.isin(design.blocks[own], np.intersect1d(design.blocks[cells[a]], design.blocks[cells[b]]))]
        is_a = trials.cell[own] == a
        if len(own):
            found = stratified_difference(values[own], is_a, design.blocks[own], trials.cluster[own])
            least = 2.0**-found.estimate.df if found.estimate.df > 0 else 1.0
            yield row(a, b, "welch_t", (is_a.sum(), (~is_a).sum()), *_figures(found, least))
        else:
            yield row(a, b, "welch_t", (0, 0), math.nan, math.nan, math.nan, 1)


def _figures(found: Skewed, by_signs: float) -> tuple[float, ...]:
    """Where every unit shows the same gap there is no spread to test by, and the sign test stands in."""
    p_value = found.p_value if found.has_spread else by_signs if abs(found.estimate.value) > 1e-12 else 1.0
    return found.estimate.value, *found.interval(), p_value
