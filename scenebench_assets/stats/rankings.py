"""Whether two sets of rates rank policies alike, and the letters that show which policies are not told apart."""

import math
import string

import numpy as np
import scipy

from scenebench_assets.stats.proportions import Z_95

_DRAWS = 2000
# MMRV jumps where two rates cross, so the parts of an interval need this level for the whole to cover 95%.
_LEVEL = 0.01
_COMPARISONS_AT_ONCE = 4_000_000


def mmrv(real: np.ndarray, sim: np.ndarray) -> np.ndarray:
    """SIMPLER's mean maximum rank violation (Li et al., 2024), along the last axis.

    For each policy, the largest real gap to one that the simulator orders differently. A tie on one side only is such
    a difference, for the better of the two.
    """
    gaps = real[..., :, None] - real[..., None, :]
    violated = (sim[..., :, None] > sim[..., None, :]) != (gaps > 0)
    return (np.abs(gaps) * violated).max(axis=-1).mean(axis=-1)


def pearson(real: np.ndarray, sim: np.ndarray) -> np.ndarray:
    """Along the last axis. NaN where either side's rates are all equal."""
    x, y = (rates - rates.mean(axis=-1, keepdims=True) for rates in (real, sim))
    scale = np.sqrt((x**2).sum(axis=-1) * (y**2).sum(axis=-1))
    return ((x * y).sum(axis=-1) / np.where(scale > 1e-12, scale, np.nan)).clip(-1, 1)


def agreement(real: np.ndarray, n_real: np.ndarray, sim: np.ndarray, n_sim: np.ndarray) -> dict[str, list[float]]:
    """`mmrv` and `pearson`, each with its 95% bounds, from the rates and their effective numbers of trials.

    The interval is that of draws of each rate from its Jeffreys posterior. Noise makes any two rankings look less alike
    than they are, so it is extended to the value at the best-agreeing rates that a χ² test accepts. Pearson's also
    takes in Fisher's interval, for the choice of policies.
    """
    rates, n = np.array([real, sim]), np.array([n_real, n_sim])
    wins, losses = rates * n + 0.5, (1 - rates) * n + 0.5
    draws = np.random.default_rng(0).beta(wins, losses, (_DRAWS, *rates.shape))
    parts = np.array_split(draws, math.ceil(_DRAWS * len(real) ** 2 / _COMPARISONS_AT_ONCE))
    variances = wins * losses / (n + 1) ** 2 / n
    line = _nearest_line(rates, variances)
    found = {}
    for statistic, least, agreeing in ((mmrv, 0, _in_one_order(rates, variances, line[0])), (pearson, -1, line)):
        value = float(statistic(real, sim))
        drawn = np.concatenate([statistic(part[:, 0], part[:, 1]) for part in parts])
        distance, allowed = ((agreeing - rates) ** 2 / variances).sum(), scipy.special.chdtri(len(real), _LEVEL)
        kindest = statistic(*(rates + (agreeing - rates) * math.sqrt(allowed / max(distance, allowed))))
        bounds = [value, *np.quantile(drawn, [_LEVEL / 2, 1 - _LEVEL / 2]), np.nan_to_num(kindest, nan=1)]
        bounds += _fisher(value, len(real)) if statistic is pearson else []
        found[statistic.__name__] = [value, *np.clip([np.min(bounds), np.max(bounds)], least, 1).tolist()]
    return found


def _nearest_line(rates: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """The rates on a rising line that are nearest to these, by Deming's regression."""
    slopes = np.geomspace(0.05, 20, 61)[:, None]
    weights, offsets = 1 / (variances[1] + slopes**2 * variances[0]), rates[1] - slopes * rates[0]
    residuals = offsets - np.average(offsets, axis=1, weights=weights, keepdims=True)
    best = (weights * residuals**2).sum(axis=1).argmin()
    return rates + np.array([slopes[best], [-1]]) * variances * weights[best] * residuals[best]


def _in_one_order(rates: np.ndarray, variances: np.ndarray, by: np.ndarray) -> np.ndarray:
    """The nearest rates that both rise with `by`, and strictly, as a tie on one side is a violation."""
    order, found = np.argsort(by), np.empty_like(rates)
    for side in range(2):
        rising = scipy.optimize.isotonic_regression(rates[side, order], weights=1 / variances[side, order]).x
        found[side, order] = rising + 1e-12 * np.arange(len(order))
    return found


def _fisher(r: float, n: int) -> list[float]:
    if n < 4:
        return [-1, 1]
    return np.tanh(np.arctanh(np.clip(r, -0.999999, 0.999999)) + np.array([-Z_95, Z_95]) / math.sqrt(n - 3)).tolist()


def letters(apart: np.ndarray) -> list[str] | None:
    """A compact letter display (Piepho, 2004): two share a letter exactly where the matrix does not tell them `apart`.

    Earlier rows get earlier letters. None where it would take more than the alphabet has in both cases.
    """
    uncovered, found = ~apart, [""] * len(apart)
    for letter in string.ascii_letters:
        if not uncovered.any():
            break
        group, allowed = [], np.ones(len(apart), bool)
        first = int(uncovered.any(axis=1).argmax())
        for member in dict.fromkeys([first, *np.flatnonzero(uncovered[first]).tolist(), *range(len(apart))]):
            if allowed[member]:
                group.append(member)
                found[member] += letter
                allowed &= ~apart[member]
        uncovered[np.ix_(group, group)] = False
    return None if uncovered.any() else found
