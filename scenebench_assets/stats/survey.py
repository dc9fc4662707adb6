"""Shares of a finite population, from a stratified sample drawn without replacement."""

import math
from dataclasses import dataclass

import numpy as np

from scenebench_assets.stats.proportions import wilson


@dataclass(frozen=True)
class Share:
    """An estimate and its 95% interval."""

    value: float
    low: float
    high: float


def stratified_variance(values: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> float:
    """The variance of a weighted mean, finite-population corrected. `strata` are whole numbers from 0.

    With weights N_h/n_h, w(w - 1) holds the correction, and this is Cochran's formula. A stratum of one has no spread
    of its own, so it is centred on the overall mean.
    """
    size = np.bincount(strata)[strata]
    means = np.bincount(strata, weights * values)[strata] / np.bincount(strata, weights)[strata]
    residuals = values - np.where(size > 1, means, np.average(values, weights=weights))
    spread = size / np.maximum(size - 1, 1) * residuals**2
    return float(np.sum(weights * np.maximum(weights - 1, 0) * spread) / weights.sum() ** 2)


def unseen_bound(weights: np.ndarray, alpha: float = 0.05) -> float:
    """The largest share of the population that a sample could miss altogether with a chance of `alpha`.

    It holds wherever the missed units lie, even all in the most thinly sampled stratum, as 3/n does not.
    """
    population, fraction = float(weights.sum()), 1 / float(weights.max())
    if fraction >= 1:
        return 0.0
    as_share = 1 - alpha ** (1 / (fraction * population))
    as_units = min(math.floor(math.log(alpha) / math.log1p(-fraction)), population - len(weights))
    return min(as_share, as_units / population)


def stratified_share(hits: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> Share:
    """Wilson's interval at the effective sample size, p(1 - p)/variance.

    A stratum without a hit adds nothing to the variance, yet may hold hits that the sample missed. So this departs
    from the usual form: each side is at least as wide as `unseen_bound` allows for. A census has no width.
    """
    value = min(float(np.sum(weights * hits) / weights.sum()), 1.0)
    variance = stratified_variance(hits.astype(float), weights, strata)
    effective = value * (1 - value) / variance if variance > 0 else 0
    low, high = wilson(value * effective, effective) if effective else (value, value)
    unseen = unseen_bound(weights, 0.025)
    return Share(value, max(0.0, min(low, value - unseen * value)), min(1.0, max(high, value + unseen * (1 - value))))
