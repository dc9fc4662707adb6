"""Means and gaps of measurements that may be skewed, as times and rewards are."""

import math
from typing import NamedTuple

import numpy as np
import scipy

from scenebench_assets.stats.means import Estimate, sum_of_means

# On a handful of values the transformation has no useful bound.
_MOST_STRETCH = 2


class Skewed(NamedTuple):
    """Student's interval, extended on the skewed side to that of Hall's (1992) transformation."""

    estimate: Estimate
    influence: np.ndarray
    """Each unit's share of the estimate's error."""

    @property
    def _skew(self) -> float:
        return float((self.influence**3).sum() / (self.influence**2).sum() ** 1.5)

    @property
    def has_spread(self) -> bool:
        return bool(self.estimate.error > 1e-9 * abs(self.estimate.value) and self.influence.any())

    def interval(self) -> tuple[float, float]:
        """NaN where the values show no spread."""
        if not self.has_spread:
            return math.nan, math.nan
        t, skew = scipy.special.stdtrit(self.estimate.df, 0.975) * np.array([1, -1]), self._skew
        hall = 3 / skew * (np.cbrt(1 + skew * (t - skew / 6)) - 1) if abs(skew) > 1e-6 else t
        bounds = self.estimate.value - self.estimate.error * np.concatenate([t, hall.clip(*(_MOST_STRETCH * t[::-1]))])
        return float(bounds.min()), float(bounds.max())

    @property
    def p_value(self) -> float:
        """Against zero. It is under 0.05 exactly where the interval leaves zero out."""
        if not self.has_spread:
            return math.nan
        t, skew = self.estimate.value / self.estimate.error, self._skew
        hall = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
        return float(
            2 * scipy.special.stdtr(self.estimate.df, -np.clip(hall * np.sign(t), abs(t) / _MOST_STRETCH, abs(t)))
        )


def clustered_mean(values: np.ndarray, clusters: np.ndarray) -> Skewed:
    codes = np.unique(clusters, return_inverse=True)[1]
    totals, counts = np.bincount(codes, values), np.bincount(codes)
    return Skewed(sum_of_means(totals[None], counts[None], np.ones(1)), totals - counts * values.mean())


def stratified_difference(values: np.ndarray, is_a: np.ndarray, strata: np.ndarray, clusters: np.ndarray) -> Skewed:
    """A's mean less B's within strata that both have, weighted as Mantel and Haenszel do. Ids count from 0.

    Its error is the larger of Welch's (the HC2 sandwich, by cluster) and the pooled one, so that a small sample which
    happens to be constant makes no gap. The degrees of freedom are the smaller side's.
    """
    sizes = np.bincount(strata)[strata]
    side, centred = (each - np.bincount(strata, each)[strata] / sizes for each in (is_a.astype(float), values))
    information = (side**2).sum()
    gap = float((side * centred).sum() / information)
    residuals = centred - gap * side
    unit = np.unique(2 * clusters + is_a, return_inverse=True)[1]
    part = np.unique(unit * (strata.max() + 1) + strata, return_inverse=True)[1]
    leverage = np.bincount(part, 1 / sizes + side**2 / information)[part]
    influence = np.bincount(unit, side * residuals / np.sqrt(np.maximum(1 - leverage, 1e-9))) / information
    left = len(values) - len(np.unique(strata)) - 1
    df = min(left, len(np.unique(unit[is_a])) - 1, len(np.unique(unit[~is_a])) - 1)
    if df < 1:
        return Skewed(Estimate(gap), influence)
    variance = max((influence**2).sum(), (residuals**2).sum() / left / information)
    return Skewed(Estimate(gap, math.sqrt(variance), df), influence)
