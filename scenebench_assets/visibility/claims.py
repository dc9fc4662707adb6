"""The lane's two claims, each decided here and nowhere else: that a gain is larger, and that a strategy does best."""

from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.visibility.estimates import ScoreArray

LARGER, SMALLER, UNDECIDED = "larger", "smaller", "undecided"
ALPHA = 0.05
COVERAGE = 0.9
"""A strategy is ranked only if it has this share of each model's scores, and some of each kind of query."""


def with_verdicts(gaps: pd.DataFrame) -> pd.DataFrame:
    """`ScoreArray.gaps`, with whether each gain is larger on unseen queries, smaller, or undecided."""
    if gaps.empty:
        return gaps
    decided = ~gaps["too_small"] & (gaps["p_holm"] < ALPHA)
    return gaps.assign(verdict=np.where(decided, np.where(gaps["gap"] > 0, LARGER, SMALLER), UNDECIDED))


def standing(array: ScoreArray, group: str, chosen: np.ndarray) -> dict[str, Any]:
    """Which strategy does best on the chosen queries, if any does, as JSON values.

    The `leader` has the highest mean of those that are not `unfinished`. It is `best` only if it beats every other
    strategy, the baseline and unfinished ones too, on the queries that both have. As all of these tests must pass,
    they need no correction. `unbeaten` are the others, closest first, with the leader's margin over each.
    """
    coverage = array.coverage(group, chosen)
    ranked = [
        name for name, share in coverage.items() if share >= COVERAGE and not array.lacks_a_kind(group, name, chosen)
    ]
    leader = array.highest(group, ranked, chosen) if ranked else None
    unbeaten = []
    for rival in array.strategies:
        if leader is not None and rival != leader:
            lead = array.lead(group, leader, rival, chosen)
            if lead["too_small"] or not lead["ci_low"] > 0:
                unbeaten.append({"strategy": rival} | {key: None if pd.isna(x) else x for key, x in lead.items()})
    return {
        "leader": leader,
        "best": leader if len(array.strategies) > 1 and not unbeaten else None,
        "unbeaten": sorted(unbeaten, key=lambda lead: (lead["too_small"], lead["gap"] or 0)),
        "unfinished": [name for name in coverage if name not in ranked],
    }
