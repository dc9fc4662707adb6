"""How the audit's section words a share and a count."""

import math
from collections import Counter
from collections.abc import Iterable

from scenebench_assets.core.errors import some


def percent(share: float) -> str:
    """One decimal, or two significant digits for a share so small that it would read as none."""
    digits = max(1, 1 - math.floor(math.log10(100 * share))) if share > 1e-9 else 1
    return f"{100 * share:.{digits}f}%"


def with_interval(share: float, low: float, high: float) -> str:
    interval = f"95% interval {percent(low)} to {percent(high)}" if high > low else "no sampling error"
    return f"{percent(share)} ({interval})"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def in_words(checks: Iterable[str]) -> str:
    """The commonest kinds among some findings: `other units (2), missing file (1)`."""
    return some((f"{check.replace('_', ' ')} ({n:,})" for check, n in Counter(checks).most_common()), 4)
