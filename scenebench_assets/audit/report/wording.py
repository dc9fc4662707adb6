"""How the audit's section words a share and a count."""

import math
from collections import Counter
from collections.abc import Iterable

from scenebench_assets.core.errors import some

_WORDS = {
    "action_copies_state": "action copied from the state",
    "bgr_video": "video in BGR",
    "channel_order": "channels out of order",
    "non_finite": "values that are not finite",
    "other_units": "values in other units",
    "span_gap": "frames without a sub-task",
    "wrong_video": "another episode's video",
}
"""For the checks whose names do not read as words."""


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
    """The commonest kinds among some findings: `video in BGR (2), missing file (1)`."""
    return some(
        (f"{_WORDS.get(check, check.replace('_', ' '))} ({n:,})" for check, n in Counter(checks).most_common()), 4
    )
