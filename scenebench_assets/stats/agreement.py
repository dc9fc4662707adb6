"""Agreement between raters beyond chance."""

import itertools
import math

import numpy as np

_DRAWS = 4000


def cohens_kappa(confusion: np.ndarray) -> tuple[float, float, float]:
    """Cohen's kappa of a square table of counts, and its 95% interval. NaN where both raters gave one same answer.

    The usual large-sample interval has no width when raters always agree, which on a few labels they often do. This
    one holds the middle 95% of kappa over Dirichlet resamples of the table, with one case added to the cells that
    agree and one to those that do not. Cases are taken as independent.
    """
    used = (confusion.sum(axis=0) + confusion.sum(axis=1)) > 0
    counts, size = confusion[np.ix_(used, used)].astype(float), int(used.sum())
    if size < 2:
        return math.nan, math.nan, math.nan
    added = np.where(np.eye(size, dtype=bool), 1 / size, 1 / (size * (size - 1)))
    resampled = np.random.default_rng(0).dirichlet((counts + added).ravel(), _DRAWS).reshape(-1, size, size)
    kappa = float(_kappa(counts / counts.sum()))
    low, high = np.quantile(_kappa(resampled), [0.025, 0.975])
    return kappa, min(float(low), kappa), max(float(high), kappa)


def _kappa(shares: np.ndarray) -> np.ndarray:
    observed = np.trace(shares, axis1=-2, axis2=-1)
    chance = (shares.sum(axis=-1) * shares.sum(axis=-2)).sum(axis=-1)
    return (observed - chance) / (1 - chance)


def krippendorffs_alpha(counts: np.ndarray) -> tuple[float, float, float]:
    """Krippendorff's alpha for categories, and its 95% interval. NaN where every answer is the same.

    `counts` has a row for each case with two answers or more, and a column for each category. The interval is made
    as kappa's is, with one added case on which all agree and one on which they are split evenly. So it speaks of
    other cases with these raters.
    """
    counts = counts[:, counts.sum(axis=0) > 0]
    if (size := counts.shape[1]) < 2:
        return math.nan, math.nan, math.nan
    patterns, times = np.unique(counts, axis=0, return_counts=True)
    alpha = float(_alpha(times, patterns))
    agreed = np.eye(size) * counts.sum(axis=1).mean()
    split = [(one + other) / 2 for one, other in itertools.combinations(agreed, 2)]
    weights = np.concatenate([times, np.full(size, 1 / size), np.full(len(split), 1 / len(split))])
    resampled = np.random.default_rng(0).dirichlet(weights, _DRAWS) * weights.sum()
    low, high = np.quantile(_alpha(resampled, np.vstack([patterns, agreed, split])), [0.025, 0.975])
    return alpha, min(float(low), alpha), max(float(high), alpha)


def _alpha(times: np.ndarray, patterns: np.ndarray) -> np.ndarray:
    """Of cases with each row of `patterns` as their counts, `times` over."""
    sizes = patterns.sum(axis=1)
    observed = times @ ((sizes**2 - (patterns**2).sum(axis=1)) / (sizes - 1))
    totals = times @ patterns
    total = totals.sum(axis=-1)
    return 1 - observed * (total - 1) / (total**2 - (totals**2).sum(axis=-1))
