"""Which cells ran a mix of queries too unlike the others' for their rates to be ranked together."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from scenebench_assets.execution.trials import Trials, numbered

TOLERANCE = 0.01

type Cells = dict[int, np.ndarray]
"""The row numbers of each cell."""


def unranked(trials: Trials, rows: np.ndarray, paired: bool) -> dict[int, str]:
    """Why each cell that cannot be ranked on these rows cannot."""
    if trials.seed[rows].any():
        trials, rows = _once_a_query(trials, rows)
    cells = trials.by_cell(rows)
    if len(cells) == 1:
        return {}
    by_tasks = dict(_by_strata(trials, trials.tasks, cells, paired, "tasks"))
    if trials.strata.size:
        return by_tasks | dict(_by_strata(trials, trials.strata, cells, paired, "strata"))
    groups = list(_sharing_queries(trials, cells)) if paired else []
    found = dict(reason for reference, group in groups for reason in _by_queries(trials, reference, group))
    if len(groups) == 1:
        return found
    return by_tasks | found


def _once_a_query(trials: Trials, rows: np.ndarray) -> tuple[Trials, np.ndarray]:
    """With a query's mean outcome over seeds in place of its trials, as more seeds are not another mix."""
    query = numbered(trials.query[rows] * len(trials.label_sets) + trials.labels[rows])
    _, first, same = np.unique(query * len(trials.cells) + trials.cell[rows], return_index=True, return_inverse=True)
    kept = {name: getattr(trials, name)[rows[first]] for name in ("cell", "query", "cluster", "strata", "tasks")}
    means = {
        name: np.bincount(same, getattr(trials, name)[rows]) / np.bincount(same)
        for name in ("success", "success_strict")
    }
    arrays: dict[str, Any] = kept | means
    return replace(trials, **arrays), np.arange(len(first))


def _reference(mixes: dict[int, bytes], coverage: dict[int, int], cells: Cells) -> int:
    """The largest cell with the commonest mix among those that cover most."""
    most = max(coverage.values())
    widest = [cell for cell in mixes if coverage[cell] == most]
    common = Counter(mixes[cell] for cell in widest)
    return max(widest, key=lambda cell: (common[mixes[cell]], len(cells[cell])))


def _by_strata(trials: Trials, strata: np.ndarray, cells: Cells, paired: bool, kind: str) -> Iterator[tuple[int, str]]:
    size = strata.max() + 1
    counts = {cell: _totals(strata[rows], size) for cell, rows in cells.items()}
    mixes = {cell: (counts[cell] / len(rows)).tobytes() for cell, rows in cells.items()}
    reference = _reference(mixes, {cell: int(np.count_nonzero(count)) for cell, count in counts.items()}, cells)
    wanted = counts[reference]
    for cell, rows in cells.items():
        if mixes[cell] == mixes[reference]:
            continue
        if _lost_one_episode(trials, cells[reference], rows, wanted - counts[cell], paired):
            continue
        if lacking := np.count_nonzero((wanted > 0) & (counts[cell] == 0)):
            yield cell, f"lacks {lacking:,} of the {np.count_nonzero(wanted):,} {kind}"
            continue
        weights = (wanted / np.maximum(counts[cell], 1))[np.arange(len(wanted)), strata[rows]]
        outcomes = np.stack([trials.success[rows], trials.success_strict[rows]])
        moves = outcomes @ weights / len(cells[reference]) - outcomes.mean(axis=1, keepdims=True)
        if (move := np.abs(moves).max()) > TOLERANCE + 1e-12:
            yield cell, f"ran another mix of {kind}, which moves its rate by {100 * move:.1f} points"


def _totals(strata: np.ndarray, size: int) -> np.ndarray:
    """The queries in each stratum, with a row for each `strata` column."""
    return np.stack([np.bincount(column, minlength=size) for column in strata.T])


def _sharing_queries(trials: Trials, cells: Cells) -> Iterator[tuple[np.ndarray, Cells]]:
    """A reference cell's rows and the cells that share a query with it; then the same among the cells left over."""
    queries = {cell: frozenset(trials.query[rows].tolist()) for cell, rows in cells.items()}
    mixes = {cell: np.sort(trials.query[rows]).tobytes() for cell, rows in cells.items()}
    while mixes:
        reference = _reference(mixes, {cell: len(cells[cell]) for cell in mixes}, cells)
        group = {cell: cells[cell] for cell in mixes if not queries[cell].isdisjoint(queries[reference])}
        mixes = {cell: mix for cell, mix in mixes.items() if cell not in group}
        yield cells[reference], group


def _by_queries(trials: Trials, reference: np.ndarray, cells: Cells) -> Iterator[tuple[int, str]]:
    for cell, rows in cells.items():
        common = rows[np.isin(trials.query[rows], trials.query[reference])]
        lacking = len(reference) - len(common)
        if not lacking or _one_episode_apart(trials, reference, rows):
            continue
        # Nothing says how it would do on the queries that it lacks, so both extremes are tried.
        moves = [
            (won[common].sum() + extra) / len(reference) - won[rows].mean()
            for won in (trials.success, trials.success_strict)
            for extra in (0, lacking)
        ]
        if np.abs(moves).max() > TOLERANCE + 1e-12:
            yield cell, f"lacks {lacking:,} of the {len(reference):,} queries"


def _lost_one_episode(trials: Trials, reference: np.ndarray, rows: np.ndarray, short: np.ndarray, paired: bool) -> bool:
    """`short` is how many fewer queries the cell has than the reference, in each stratum."""
    episode = 1.0
    if paired and np.isin(trials.query[rows], trials.query[reference]).any():
        if _one_episode_apart(trials, reference, rows):
            return True
    else:
        episode = float(np.median(np.unique(trials.cluster[reference], return_counts=True)[1]))
    fewer, more = (np.maximum(0, sign * short).sum(axis=1).max() for sign in (1, -1))
    return bool(max(fewer, more) <= episode and 2 * fewer < len(reference))


def _one_episode_apart(trials: Trials, one: np.ndarray, other: np.ndarray) -> bool:
    """Whether what each cell alone ran lies in one episode, and is the lesser part of what it ran."""
    for rows, others in ((one, other), (other, one)):
        alone = rows[~np.isin(trials.query[rows], trials.query[others])]
        if len(np.unique(trials.cluster[alone])) > 1 or 2 * len(alone) >= len(rows):
            return False
    return True
