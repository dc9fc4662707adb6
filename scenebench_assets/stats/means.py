"""95% intervals for means of values that come in clusters, such as the queries of one episode."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Estimate:
    """A value with its standard error and degrees of freedom, both NaN where there are too few clusters."""

    value: float
    error: float = math.nan
    df: float = math.nan

    @property
    def margin(self) -> float:
        """Half the width of the 95% interval."""
        return float(scipy.special.stdtrit(self.df, 0.975) * self.error)

    @property
    def p(self) -> float:
        """Two-sided, against zero. It is under 0.05 exactly where the interval leaves zero out."""
        return p_value(self.value, self.margin, self.df + 1)


def sum_of_means(totals: np.ndarray, counts: np.ndarray, weights: np.ndarray) -> Estimate:
    """A weighted sum of means whose values share clusters. `totals` and `counts` are means × clusters.

    The error is the jackknife's over clusters (CR3), with Bell and McCaffrey's degrees of freedom. For one mean over
    clusters of one size, that is Student's interval of the cluster means. The usual sandwich (CR1) is too, but runs
    far too narrow where a few clusters hold most of a mean's values.
    """
    sizes, n_clusters = counts.sum(axis=1, keepdims=True), np.count_nonzero(counts, axis=1, keepdims=True)
    if not len(weights) or not sizes.all():
        return Estimate(math.nan)
    means = totals.sum(axis=1, keepdims=True) / sizes
    value = float(weights @ means[:, 0])
    if n_clusters.min() < 2:
        return Estimate(value)
    shares = counts / sizes
    scales = weights[:, None] * np.sqrt(1 - 1 / n_clusters) / (1 - shares)
    shifts = (scales * (totals - counts * means) / sizes).sum(axis=0)
    # Satterthwaite's tr(C)² / tr(C²), where C = diag(own) - common' common is the shifts' covariance if all values
    # are independent. It is never formed, as there may be many clusters.
    own, common = (np.square(scales) * shares / sizes).sum(axis=0), scales * shares / np.sqrt(sizes)
    overlap = np.square(common).sum(axis=0)
    df = (own - overlap).sum() ** 2 / ((own * (own - 2 * overlap)).sum() + np.square(common @ common.T).sum())
    return Estimate(value, math.sqrt(np.square(shifts).sum()), float(df))


def mean_interval(values: ArrayLike, clusters: ArrayLike | None = None) -> tuple[float, float, float]:
    """The mean and its bounds, by `sum_of_means`. Without `clusters` this is Student's interval.

    The bounds are NaN on fewer than two clusters, and are not clipped to any range. A NaN value spreads to the
    result: the caller decides what to leave out, and counts it.
    """
    numbers = np.asarray(values, dtype=float)
    if not len(numbers):
        return math.nan, math.nan, math.nan
    mean = float(numbers.mean())
    if clusters is None:
        margin = cluster_margin((numbers - mean) / len(numbers))
    else:
        codes = pd.factorize(np.asarray(clusters), use_na_sentinel=False)[0]
        margin = sum_of_means(np.bincount(codes, numbers - mean)[None], np.bincount(codes)[None], np.ones(1)).margin
    return mean, mean - margin, mean + margin


def cluster_margin(influence: np.ndarray) -> float:
    """Half the width of an estimate's interval, given each cluster's share of the estimate's error.

    This is the CR1 sandwich variance, with a t quantile on one less than the number of clusters. It is
    for clusters of equal weight.
    """
    count = len(influence)
    if count < 2:
        return math.nan
    return float(scipy.special.stdtrit(count - 1, 0.975) * math.sqrt(np.square(influence).sum() * count / (count - 1)))


def p_value(estimate: float, margin: float, n_clusters: float) -> float:
    """The two-sided test against zero that goes with `cluster_margin`. NaN where the margin is."""
    if math.isnan(margin):
        return math.nan
    # Constant values have no spread, so rounding error alone would pass for a certain difference.
    if abs(estimate) < 1e-12:
        return 1.0
    statistic = abs(estimate) * scipy.special.stdtrit(n_clusters - 1, 0.975) / margin if margin else math.inf
    return float(2 * scipy.special.stdtr(n_clusters - 1, -statistic))
