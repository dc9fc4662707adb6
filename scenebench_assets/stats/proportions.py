"""Intervals and tests for rates."""

import math

from scipy.special import ndtri

_Z = float(ndtri(0.975))


def wilson(successes: int, n: int) -> tuple[float, float]:
    """Wilson's 95% score interval. Both bounds are NaN at n = 0."""
    return _score_interval(successes / n, n) if n else (math.nan, math.nan)


def _score_interval(rate: float, n: float) -> tuple[float, float]:
    centre = (rate + _Z**2 / (2 * n)) / (1 + _Z**2 / n)
    half = _Z * math.sqrt(rate * (1 - rate) / n + _Z**2 / (4 * n**2)) / (1 + _Z**2 / n)
    # Rounding would otherwise leave a rate of exactly 0 or 1 outside its own interval.
    return (0.0 if rate == 0 else float(centre - half), 1.0 if rate == 1 else float(centre + half))
