"""Means and gaps in which the training seed is the unit. Arrays hold many at once."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy

from scenebench_assets.stats.gaps import ratio
from scenebench_assets.stats.proportions import Z_95, wilson

# With fewer seeds on either side, Welch's degrees of freedom call too many gaps.
_WELCH_FROM = 5


@dataclass(frozen=True)
class SeedMeans:
    """The mean over seeds within each stratum, and then over the strata. A seed may lack some."""

    totals: np.ndarray
    """Samples × strata × seeds."""
    counts: np.ndarray
    weights: np.ndarray
    """Samples × strata. Each row adds up to 1, and is 0 for a stratum that the sample lacks."""

    @cached_property
    def _seeds(self) -> np.ndarray:
        return np.count_nonzero(self.counts, axis=-1)

    @cached_property
    def _means(self) -> np.ndarray:
        return ratio(ratio(self.totals, self.counts).sum(axis=-1), self._seeds)

    @cached_property
    def value(self) -> np.ndarray:
        return (self.weights * self._means).sum(axis=-1)

    @cached_property
    def lone(self) -> np.ndarray:
        """The weight of the strata that have one seed, and so show no spread."""
        return (self.weights * (self._seeds == 1)).sum(axis=-1)

    @cached_property
    def n_seeds(self) -> np.ndarray:
        """Their harmonic mean over the strata that have several, and 1 if none has."""
        weights = self.weights * (self._seeds > 1)
        harmonic = ratio(weights.sum(axis=-1), ratio(weights, self._seeds).sum(axis=-1))
        return np.maximum(1, harmonic.round(9))

    @cached_property
    def _seen_variance(self) -> np.ndarray:
        scales = ratio(self.weights, np.sqrt(self._seeds * (self._seeds - 1)))
        shifts = (ratio(self.totals, self.counts) - self._means[..., None]) * (self.counts > 0)
        return ((scales[..., None] * shifts).sum(axis=1) ** 2).sum(axis=-1)

    @cached_property
    def spread(self) -> np.ndarray:
        """The standard deviation of one seed's result."""
        return ratio(np.sqrt(self._seen_variance * self.n_seeds), (1 - self.lone).round(9))

    def variance(self, spread: np.ndarray) -> np.ndarray:
        """Of `value`, where a stratum's only seed varies by `spread`."""
        return self._seen_variance + (self.lone * spread) ** 2

    @cached_property
    def _per_trial(self) -> np.ndarray:
        """What each stratum would add to the variance of `value`, were trials independent and of variance 1."""
        return self.weights**2 * ratio(ratio(np.ones(1), self.counts).sum(axis=-1), self._seeds**2)

    @cached_property
    def chance_variance(self) -> np.ndarray:
        """Of a rate, from the trials alone. One success and one failure are added, so that it is never zero."""
        n = self.counts.sum(axis=-1)
        rates = ratio(self._means * n + self.weights, n + 2 * self.weights)
        return (self._per_trial * rates * (1 - rates)).sum(axis=-1)

    def rate_intervals(self) -> list[tuple[float, float]]:
        """Student's 95% interval over several seeds, extended to Wilson's at the same variance, as rates are skewed."""
        t, variance = scipy.special.stdtrit(self.n_seeds - 1, 0.975), self.variance(self.spread)
        rates = self.value.clip(0, 1)
        per_trial = np.maximum(self._per_trial.sum(axis=-1), ratio(variance, rates * (1 - rates)))
        found = []
        for rate, margin, n in zip(rates, t * np.sqrt(variance), (Z_95 / t) ** 2 / per_trial, strict=True):
            low, high = wilson(rate * n, n)
            found.append((max(0.0, min(low, rate - margin)), min(1.0, max(high, rate + margin))))
        return found


@dataclass(frozen=True)
class SeedGap:
    estimate: np.ndarray
    error: np.ndarray
    df: np.ndarray
    seed_variance: np.ndarray
    """Of the gap between one seed of each."""

    @property
    def p_value(self) -> np.ndarray:
        return 2 * scipy.special.stdtr(self.df, -ratio(np.abs(self.estimate), self.error))

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        margin = scipy.special.stdtrit(self.df, 0.975) * self.error
        return self.estimate - margin, self.estimate + margin


def seed_gap(a: SeedMeans, b: SeedMeans, *, of_rates: bool = True) -> SeedGap:
    """Welch's test, where one side at least has several seeds. A side with one is taken to vary as the other does.

    Below five seeds the degrees of freedom are the smaller side's (Hsu), and never over twice that. Seeds vary less
    near a rate of 0 or 1, so as in a score test a side's variance is scaled up to the common rate. Nor is it ever less
    than its trials alone give.
    """
    sides = ((a, b), (b, a))
    variances = [own.variance(np.where(own.n_seeds > 1, own.spread, other.spread)) for own, other in sides]
    freedoms = [np.maximum(1, np.where(own.n_seeds > 1, own.n_seeds, other.n_seeds) - 1) for own, other in sides]
    if of_rates:
        of_a, of_b = np.maximum(variances, [a.chance_variance, b.chance_variance])
        common = ratio(a.value * of_b + b.value * of_a, of_a + of_b)
        scales = [np.maximum(1, ratio(common * (1 - common), own.value * (1 - own.value))) for own in (a, b)]
        variances = [np.maximum(variances[0] * scales[0], of_a), np.maximum(variances[1] * scales[1], of_b)]
    per_seed = variances[0] * a.n_seeds + variances[1] * b.n_seeds
    total, fewest = variances[0] + variances[1], np.minimum(*freedoms)
    welch = ratio(total**2, variances[0] ** 2 / freedoms[0] + variances[1] ** 2 / freedoms[1])
    df = np.where(np.minimum(a.n_seeds, b.n_seeds) >= _WELCH_FROM, welch.clip(fewest, 2 * fewest), fewest)
    return SeedGap((a.value - b.value).round(12), np.sqrt(total), df, per_seed)


def seeds_needed(gap: SeedGap, alpha: np.ndarray, power: float) -> np.ndarray:
    """The seeds a side at which a gap of this size and spread is found with this chance. Infinite for no gap."""
    with np.errstate(divide="ignore", invalid="ignore"):
        scale = np.where(gap.estimate == 0, np.inf, gap.seed_variance / gap.estimate**2)
    needed = np.ceil(scale * (scipy.special.ndtri(1 - alpha / 2) + scipy.special.ndtri(power)) ** 2).clip(2)
    short = np.isfinite(needed)
    while short.any():
        df = np.where(needed >= _WELCH_FROM, 2, 1) * (needed - 1)
        short &= needed < scale * (scipy.special.stdtrit(df, 1 - alpha / 2) + scipy.special.stdtrit(df, power)) ** 2
        needed = needed + short
        short &= needed < 1e6
    return needed
