"""How the audit's section words a share and a count."""

import math


def percent(share: float) -> str:
    """One decimal, or two significant digits for a share so small that it would read as none."""
    digits = max(1, 1 - math.floor(math.log10(100 * share))) if share > 1e-9 else 1
    return f"{100 * share:.{digits}f}%"


def with_interval(share: float, low: float, high: float) -> str:
    interval = f"95% interval {percent(low)} to {percent(high)}" if high > low else "no sampling error"
    return f"{percent(share)} ({interval})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
