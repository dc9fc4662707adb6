"""95% intervals for means of values that come in clusters, such as the queries of one episode."""

import math

import numpy as np
import pandas as pd
import scipy
from numpy.typing import ArrayLike


def mean_interval(values: ArrayLike, clusters: ArrayLike | None = None) -> tuple[float, float, float]:
    """The mean and its bounds, as statsmodels' OLS gives them with `cov_type="cluster"` and `use_t=True`.

    Without `clusters` this is Student's interval. The bounds are NaN on fewer than two clusters, and are not
    clipped to any range. A NaN value spreads to the result: the caller decides what to leave out, and counts it.
    """
    numbers = np.asarray(values, dtype=float)
    if not len(numbers):
        return math.nan, math.nan, math.nan
    mean = float(numbers.mean())
    influence = (numbers - mean) / len(numbers)
    if clusters is not None:
        influence = np.bincount(pd.factorize(np.asarray(clusters), use_na_sentinel=False)[0], influence)
    margin = cluster_margin(influence)
    return mean, mean - margin, mean + margin


def cluster_margin(influence: np.ndarray) -> float:
    """Half the width of an estimate's interval, given each cluster's share of the estimate's error.

    This is the CR1 sandwich variance, with a t quantile on one less than the number of clusters.
    """
    count = len(influence)
    if count < 2:
        return math.nan
    return float(scipy.special.stdtrit(count - 1, 0.975) * math.sqrt(np.square(influence).sum() * count / (count - 1)))


def p_value(estimate: float, margin: float, n_clusters: int) -> float:
    """The two-sided test against zero that goes with `cluster_margin`. NaN where the margin is."""
    if math.isnan(margin):
        return math.nan
    # Constant values have no spread, so rounding error alone would pass for a certain difference.
    if abs(estimate) < 1e-12:
        return 1.0
    statistic = abs(estimate) * scipy.special.stdtrit(n_clusters - 1, 0.975) / margin if margin else math.inf
    return float(2 * scipy.special.stdtr(n_clusters - 1, -statistic))
