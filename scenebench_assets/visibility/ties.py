"""Queries on which raters are tied are on neither side. The ways they could fall that move a result furthest."""

from collections.abc import Iterator

import numpy as np


def furthest(
    values: np.ndarray, tied: np.ndarray, side: np.ndarray, other: np.ndarray | None = None
) -> Iterator[np.ndarray]:
    """The tied queries whose joining `side` gives it the lowest mean, and then the highest.

    `values` is models × queries with NaN for none, and the others are masks over queries. With `other`, the remaining
    ties join that side, and it is the difference of the two means that is lowest and highest.
    """
    if not tied.any():
        return
    totals, counts = np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0)
    places = np.flatnonzero(tied & (counts > 0))
    if not counts[side].any() or (other is not None and not counts[other].any()):
        return
    rising = places[np.argsort(totals[places] / counts[places], kind="stable")]
    for order, pick in ((rising, np.argmin), (rising[::-1], np.argmax)):
        total, count = (np.cumulative_sum(sums[order], include_initial=True) for sums in (totals, counts))
        result = (totals[side].sum() + total) / (counts[side].sum() + count)
        if other is not None:
            result -= (totals[other].sum() + total[-1] - total) / (counts[other].sum() + count[-1] - count)
        yield np.isin(np.arange(len(tied)), order[: pick(result)])
