"""The gap between two rates, with a test and an interval that cannot disagree. Arrays hold many pairs at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy

from scenebench_assets.stats.exact import sign_flip, stratified_fisher
from scenebench_assets.stats.proportions import Z_95, mcnemar

ALPHA = 0.05
TESTS = {
    "mcnemar": "McNemar's exact test",
    "sign_flip": "an exact sign-flip test over episodes",
    "fisher": "Fisher's exact test",
    "stratified_exact": "the exact Cochran–Mantel–Haenszel test",
    "clustered_score": "a score test clustered by episode",
    "welch_seeds": "Welch's t-test over training seeds",
}
_HALVINGS = 24


class Clustering(NamedTuple):
    """Sums over values, and over the totals and sizes of their clusters, that say how alike a cluster's values are."""

    n: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    total_squares: np.ndarray
    totals_by_sizes: np.ndarray
    size_squares: np.ndarray

    @staticmethod
    def terms(totals: np.ndarray, sizes: np.ndarray, squares: np.ndarray) -> list[np.ndarray]:
        """What each cluster adds to each sum, given the total of its values, their number and their squares' total."""
        return [sizes, totals, squares, totals**2, totals * sizes, sizes**2]

    @property
    def clustered(self) -> np.ndarray:
        return self.size_squares > self.n

    def spreads(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The squared distances from a supposed mean, summed over clusters and over single values.

        Their ratio is the design effect. Measuring from the supposed mean, and not the observed one, keeps a few
        clusters that happen to agree from passing for many.
        """
        return (
            self.total_squares - 2 * mean * self.totals_by_sizes + mean**2 * self.size_squares,
            self.squares - 2 * mean * self.total + mean**2 * self.n,
        )


@dataclass(frozen=True)
class Gap:
    """A's rate less B's, and its two-sided test against zero."""

    estimate: np.ndarray
    p_value: np.ndarray
    test: np.ndarray
    variance: Callable[[np.ndarray], np.ndarray]
    """Of the estimate, were the true gap the one given."""

    def interval(self) -> tuple[np.ndarray, np.ndarray]:
        """The 95% score interval. It leaves out zero exactly where `p_value` is below `ALPHA`.

        Its continuity correction is the one at which the score test of no gap gives `p_value`, and never negative.
        Each bound is then sought only on the side of zero that the test allows.
        """
        z = -scipy.special.ndtri(self.p_value / 2)
        correction = np.maximum(0, np.abs(self.estimate) - z * np.sqrt(self.variance(np.zeros_like(self.estimate))))
        side = np.array([[-1.0], [1.0]])
        faces_zero = side * self.estimate < 0
        stops_short = faces_zero & (self.p_value < ALPHA)
        inside = np.where(faces_zero & ~stops_short, 0, self.estimate)
        outside = np.where(stops_short, 0, side)
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            accepted = np.abs(middle - self.estimate) - correction <= Z_95 * np.sqrt(self.variance(middle))
            inside, outside = np.where(accepted, middle, inside), np.where(accepted, outside, middle)
        low, high = np.where(stops_short, inside, outside)
        return low, high


def paired_gap(differences: np.ndarray, counted: np.ndarray, clusters: np.ndarray) -> Gap:
    """From A's success less B's, with a row a pair and a column a trial. `counted` marks the trials that both have.

    `clusters` names each trial's unit, such as its episode. The variance is Tango's, times the design effect.
    """
    order = np.argsort(clusters, kind="stable")
    starts = np.unique(clusters[order], return_index=True)[1]
    differences = differences * counted
    nets, sizes, squares = (
        np.add.reduceat(values[:, order], starts, axis=1, dtype=int)
        for values in (differences, counted, differences != 0)
    )
    only_a, only_b = (differences > 0).sum(axis=1), (differences < 0).sum(axis=1)
    clustering = Clustering(*(term.sum(axis=1) for term in Clustering.terms(nets, sizes, squares)))
    n, clustered = clustering.n, clustering.clustered
    p_value = mcnemar(only_a, only_b)
    p_value[clustered] = [sign_flip(row) for row in nets[clustered]]

    def variance(gap: np.ndarray) -> np.ndarray:
        # The likeliest share of trials that only B wins, given the gap, is the root of a quadratic.
        linear = (2 * n - only_a + only_b) * gap - only_a - only_b
        root = np.sqrt(np.maximum(0, linear**2 + 8 * n * only_b * gap * (1 - gap)))
        of_one = np.maximum(0, ratio(root - linear, 2 * n) + gap * (1 - gap))
        return ratio(of_one, n) * np.maximum(1, ratio(*clustering.spreads(gap)))

    return Gap(ratio(only_a - only_b, n), p_value, np.where(clustered, "sign_flip", "mcnemar"), variance)


class Arms(NamedTuple):
    """Samples of unpaired trials, with a row a sample and a column a stratum."""

    wins: np.ndarray
    n: np.ndarray
    clustering: Clustering
    """Of each success less its stratum's rate. A last column holds the clusters that span several strata."""

    @classmethod
    def of(
        cls, won: np.ndarray, arm: np.ndarray, stratum: np.ndarray, cluster: np.ndarray, shape: tuple[int, int]
    ) -> Self:
        """From an entry for each trial. Ids count from 0, and `shape` is the number of arms and of strata."""
        wins, n = np.zeros((2, *shape), int)
        np.add.at(wins, (arm, stratum), won)
        np.add.at(n, (arm, stratum), 1)
        residuals = won - ratio(wins, n)[arm, stratum]
        _, first, unit = np.unique(cluster * shape[0] + arm, return_index=True, return_inverse=True)
        column = np.where(np.bincount(unit, stratum != stratum[first][unit]) > 0, shape[1], stratum[first])
        terms = Clustering.terms(np.bincount(unit, residuals), np.bincount(unit), np.bincount(unit, residuals**2))
        sums = np.zeros((len(terms), shape[0], shape[1] + 1))
        for total, term in zip(sums, terms, strict=True):
            np.add.at(total, (arm[first], column), term)
        return cls(wins, n, Clustering(*sums))

    def part(self, arms: np.ndarray) -> Arms:
        return Arms(self.wins[arms], self.n[arms], Clustering(*(sums[arms] for sums in self.clustering)))

    def design_effect(self, rates: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Of the strata's mean, weighted by `shares`, were these their true rates. At least 1."""
        if not self.clustering.clustered.any():
            return np.ones(1)
        shifts, weights = rates - ratio(self.wins, self.n), ratio(shares, self.n)
        shifts, weights = (
            np.concatenate([values, (shares * values).sum(axis=-1, keepdims=True)], axis=-1)
            for values in (shifts, weights)
        )
        return np.maximum(1, ratio(*((weights**2 * sums).sum(axis=-1) for sums in self.clustering.spreads(shifts))))


def unpaired_gap(a: Arms, b: Arms) -> Gap:
    """The Mantel–Haenszel mean of the gaps within strata. A stratum that either side lacks has no weight.

    An exact test takes trials as independent. Where they are clustered, the score test must agree with it.
    """
    n = a.n + b.n
    weights = ratio(a.n * b.n, n)
    weight = weights.sum(axis=1)
    shares = ratio(weights, weight[:, None])
    # From whole numbers, so that equal rates give exactly zero.
    estimate = ratio(ratio(a.wins * b.n - b.wins * a.n, n).sum(axis=1), weight)
    pooled, part_a = ratio(a.wins + b.wins, n), ratio(a.n, n)
    scale_a, scale_b = (ratio(shares**2 * n, arm.n * (n - 1)) for arm in (a, b))

    def spread(gap: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The variance of independent trials and of these, at the rates nearest the observed that are `gap` apart."""
        gap = gap[..., None]
        true_b = np.clip(pooled - part_a * gap, np.maximum(0, -gap), np.minimum(1, 1 - gap))
        true_a = true_b + gap
        of_a, of_b = (
            np.maximum(0, (scale * true * (1 - true)).sum(axis=-1))
            for scale, true in ((scale_a, true_a), (scale_b, true_b))
        )
        return of_a + of_b, of_a * a.design_effect(true_a, shares) + of_b * b.design_effect(true_b, shares)

    tables = np.stack([a.wins, a.n, b.wins, b.n], axis=-1)
    exact = np.array(
        [stratified_fisher(strata[shared].tolist()) for strata, shared in zip(tables, weights > 0, strict=True)]
    )
    independent, variance = spread(np.zeros_like(estimate))
    # Yates' correction, of half a cluster where the trials of one are all alike.
    distance = np.maximum(0, np.abs(estimate) - ratio(variance, 2 * independent * weight))
    score = 2 * scipy.special.ndtr(-ratio(distance, np.sqrt(variance)))
    clustered = (a.clustering.clustered | b.clustering.clustered).any(axis=1)
    test = np.select([clustered, (weights > 0).sum(axis=1) > 1], ["clustered_score", "stratified_exact"], "fisher")
    return Gap(
        estimate.clip(-1, 1), np.where(clustered, np.maximum(exact, score), exact), test, lambda gap: spread(gap)[1]
    )


def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    """Zero where there is nothing to divide by."""
    return above / np.where(below > 0, below, np.inf)
