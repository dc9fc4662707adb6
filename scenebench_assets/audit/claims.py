"""Whether the evidence bears out a claim. The terminal, the report, captions and macros all ask here."""

from collections.abc import Sequence
from typing import Literal

UNDECIDED = "undecided"
CLEAN_BELOW = 0.05
"""A sample without a fault must rule out this share of faults before it is called clean."""
FEWEST_CLUSTERS = 6
"""Of fewer, all would lean one way by chance more than 5% of the time."""


def fault_verdict(
    n_faulty: int, n_checked: int, bound: float, doubts: Sequence[str] = ()
) -> Literal["faulty", "no fault", "undecided"]:
    """`bound` is the share of faults that the sample could have missed, and `doubts` what it did not look at."""
    if n_faulty:
        return "faulty"
    if n_checked and bound <= CLEAN_BELOW and not doubts:
        return "no fault"
    return "undecided"


def share_is_decided(open_share: float, target_width: float) -> bool:
    """A share says little once the windows that could fall either way fill the width wanted of its interval."""
    return open_share < target_width


def gap_is_real(p_holm: float, n_clusters: float) -> bool:
    """Whether a paired difference is more than chance, among all those that were tested with it."""
    return n_clusters >= FEWEST_CLUSTERS and p_holm < 0.05
