"""Agreement between two raters beyond chance."""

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
