"""Intervals and tests for rates."""

import math
from statistics import NormalDist

import numpy as np
import scipy  # Loads `special`, a quarter of a second, on first use.
from numpy.typing import ArrayLike

Z_95 = NormalDist().inv_cdf(0.975)


def wilson(successes: float, n: float) -> tuple[float, float]:
    """Wilson's 95% score interval, of real or effective counts. Both bounds are NaN at n = 0."""
    if not n:
        return math.nan, math.nan
    rate = successes / n
    centre = (rate + Z_95**2 / (2 * n)) / (1 + Z_95**2 / n)
    half = Z_95 * math.sqrt(rate * (1 - rate) / n + Z_95**2 / (4 * n**2)) / (1 + Z_95**2 / n)
    # Rounding would otherwise leave a rate of exactly 0 or 1 outside its own interval.
    return 0.0 if rate == 0 else float(centre - half), 1.0 if rate == 1 else float(centre + half)


def clustered_wilson(successes: ArrayLike, sizes: ArrayLike) -> tuple[float, float]:
    """Wilson's interval for a pooled rate, from each cluster's successes and size.

    n is replaced by Korn and Graubard's effective size: that of the cluster-robust variance, shrunk by (z / t)² for
    few clusters. It is kept between n and the size that fully correlated clusters would have, which is also taken
    where the data cannot show a correlation: one cluster, no success or no failure. Clusters of one give `wilson`.
    """
    hits, counts = np.asarray(successes, float), np.asarray(sizes, float)
    n, clusters = counts.sum(), np.count_nonzero(counts)
    if clusters == n:
        return wilson(hits.sum(), n)
    rate = hits.sum() / n
    effective = n**2 / (counts**2).sum()
    if clusters > 1 and 0 < rate < 1:
        squares = ((hits - rate * counts)[counts > 0] / n) ** 2
        variance = squares.sum() * clusters / (clusters - 1)
        # Satterthwaite's degrees of freedom: near a rate of 0 or 1, a few clusters supply the whole variance.
        freedom = (
            min(clusters - 1, 2 * clusters * squares.mean() ** 2 / squares.var()) if squares.var() else clusters - 1
        )
        independent = rate * (1 - rate) / max(variance, rate * (1 - rate) / n)
        effective = max(effective, independent * (Z_95 / scipy.special.stdtrit(freedom, 0.975)) ** 2)
    return wilson(rate * effective, effective)


def mcnemar(only_a: np.ndarray, only_b: np.ndarray) -> np.ndarray:
    """McNemar's exact two-sided p, from the counts of pairs in which only one side succeeded."""
    return np.minimum(1.0, 2 * scipy.special.bdtr(np.minimum(only_a, only_b), only_a + only_b, 0.5))


def holm(p_values: np.ndarray) -> np.ndarray:
    """Holm's step-down adjustment, as in statsmodels, whose import would take longer than scoring a benchmark."""
    order = np.argsort(p_values)
    stepped = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return np.minimum(stepped, 1.0)[np.argsort(order)]


def effective_n(rate: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The number of independent trials whose Wilson interval would reach as far as this one does."""
    bound = np.where(rate > 0.5, low, high).clip(0.01 * rate, 0.99 + 0.01 * rate)
    return Z_95**2 * bound * (1 - bound) / (rate - bound) ** 2


def average_interval(won: np.ndarray, columns: np.ndarray, clusters: np.ndarray) -> tuple[float, float]:
    """Of the mean of several columns' rates, from each trial's outcome, column and cluster. Ids count from 0.

    This is `clustered_wilson` at Kish's effective size. Where the columns differ in size, a small one may hold most of
    the doubt, so it is extended to the columns' own intervals, squared and added (Zou and Donner's MOVER).
    """
    sizes = np.bincount(columns)
    rates, kish = np.bincount(columns, won) / sizes, len(sizes) ** 2 / (1 / sizes).sum()
    weights = (kish / len(sizes) / sizes)[columns]
    if (sizes == sizes[0]).all():
        return clustered_wilson(np.bincount(clusters, won), np.bincount(clusters))
    if clusters.max() + 1 == len(won):
        low, high = wilson(rates.mean() * kish, kish)
    else:
        low, high = clustered_wilson(np.bincount(clusters, weights * won), np.bincount(clusters, weights))
    parts = [columns == column for column in range(len(sizes))]
    own = [clustered_wilson(np.bincount(clusters[part], won[part]), np.bincount(clusters[part])) for part in parts]
    below, above = np.sqrt(((np.array(own) - rates[:, None]) ** 2).sum(axis=0)) / len(sizes)
    return float(min(low, rates.mean() - below)), float(max(high, rates.mean() + above))
