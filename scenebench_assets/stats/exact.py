"""Exact two-sided tests between two rates, from the whole distribution of a count under no difference.

SciPy's `fisher_exact` has no strata and its `permutation_test` samples, and either takes a millisecond a pair.
"""

from collections.abc import Iterable
from functools import lru_cache, reduce

import numpy as np
import scipy


def sign_flip(nets: np.ndarray) -> float:
    """The p-value of paired clusters, given each one's wins less its losses.

    Every way of swapping the two sides within whole clusters is counted. On clusters of one this is McNemar's test.
    """
    counts = np.bincount(np.abs(nets)).tolist()
    chances = _of_sum(_coin_flips(count, step) for step, count in enumerate(counts) if step and count)
    smaller_side = (len(chances) - 1 - abs(int(nets.sum()))) // 2
    return min(1.0, 2 * float(chances[: smaller_side + 1].sum()))


def stratified_fisher(strata: Iterable[tuple[int, int, int, int]]) -> float:
    """The p-value of unpaired trials, given each stratum's successes and trials of A, then of B.

    This is the exact form of the Cochran–Mantel–Haenszel test, and Fisher's on one stratum: the chance of a total for
    A that is no likelier than the one seen, with each stratum's successes fixed.
    """
    parts, seen = [], 0
    for wins_a, n_a, wins_b, n_b in strata:
        if n_a and n_b:
            fewest, part = _hypergeometric(n_a, n_b, wins_a + wins_b)
            parts.append(part)
            seen += wins_a - fewest
    chances = _of_sum(parts)
    if not 0 <= seen < len(chances):
        return 0.0
    # Totals that are equally likely may differ by rounding.
    return min(1.0, float(chances[chances <= chances[seen] * (1 + 1e-7)].sum()))


def _of_sum(distributions: Iterable[np.ndarray]) -> np.ndarray:
    return reduce(np.convolve, distributions, np.ones(1))


@lru_cache(4096)
def _coin_flips(count: int, step: int) -> np.ndarray:
    """The chance of each total of `count` fair coins that are worth `step` or nothing."""
    chances = np.zeros(count * step + 1)
    chances[::step] = scipy.special.softmax(_log_choose(count, np.arange(count + 1)))
    return chances


@lru_cache(4096)
def _hypergeometric(n_a: int, n_b: int, wins: int) -> tuple[int, np.ndarray]:
    """The fewest of `wins` that A has any chance of holding, and the chance of each number from there on."""
    held = np.arange(max(0, wins - n_b), min(wins, n_a) + 1)
    chances = scipy.special.softmax(_log_choose(n_a, held) + _log_choose(n_b, wins - held))
    # In a large table most chances round to zero, and would only slow the convolution.
    return int(held[chances > 0][0]), chances[chances > 0]


def _log_choose(n: int, k: np.ndarray) -> np.ndarray:
    """Up to a term that does not depend on `k`."""
    return -scipy.special.gammaln(k + 1) - scipy.special.gammaln(n - k + 1)


def weighted_sign_flip(nets: np.ndarray) -> float:
    """`sign_flip` for nets that are no whole numbers, by the normal approximation with a continuity correction."""
    sizes = np.abs(nets[np.abs(nets) > 1e-12])
    if not len(sizes):
        return 1.0
    return float(2 * scipy.special.ndtr(-max(0, abs(nets.sum()) - sizes.mean()) / np.linalg.norm(sizes)))
