"""For a study that is still running: how many trials it needs, and p-values that stay valid however often one looks.

Each p is one over a likelihood ratio, mixed over the possible gaps (Robbins, 1970). With no gap that ratio is a
martingale, which by Ville's inequality ever passes 20 in at most one study of 20. Neither needs the order of trials.
"""

import numpy as np
import scipy

from scenebench_assets.stats.gaps import Gap

PRIOR_TRIALS, PRIOR_SEEDS = 5, 1
POWER = 0.8
"""The chance of deciding a gap that the needed number of trials gives."""


def paired_anytime_p(only_a: np.ndarray, only_b: np.ndarray) -> np.ndarray:
    """Exact, from the pairs that one side won, with a uniform prior on the chance that it is A."""
    log_ratio = scipy.special.betaln(only_a + 1, only_b + 1) + (only_a + only_b) * np.log(2)
    return np.exp(-np.maximum(0, log_ratio))


def anytime_p(p_value: np.ndarray, n_units: np.ndarray, prior_units: float) -> np.ndarray:
    """From any test's p, by the normal mixture. It is most sensitive at about eight times `prior_units` a side."""
    z_squared = scipy.special.ndtri(p_value / 2) ** 2
    log_ratio = (z_squared * n_units / (n_units + prior_units) - np.log1p(n_units / prior_units)) / 2
    return np.exp(-np.maximum(0, log_ratio))


def trials_needed(gap: Gap, n: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """The trials a side that find a gap of this size with `POWER`, given `n` now. Infinite for no gap.

    This is Fleiss's formula with its continuity correction, on the variances of the test that was used.
    """
    size = np.abs(gap.estimate)
    none, seen = (np.sqrt(n * gap.variance(true)) for true in (np.zeros_like(size), gap.estimate))
    with np.errstate(divide="ignore", invalid="ignore"):
        plain = ((scipy.special.ndtri(1 - alpha / 2) * none + scipy.special.ndtri(POWER) * seen) / size) ** 2
        corrected = plain / 4 * (1 + np.sqrt(1 + 4 / (plain * size))) ** 2
    return np.where(size > 0, np.ceil(corrected), np.inf)
