"""One track's scores as arrays: the units, strata and pairing that rates, ranks and comparisons all go by."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
import pandas as pd

from scenebench_assets.core.errors import InputError
from scenebench_assets.stats.seeds import SeedMeans


def by_track(scores: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    if scores.empty:
        raise InputError("there are no scores. The `outcomes` of `score_results` say which check withheld them")
    for track in scores["track"].unique():
        own = scores["track"] == track
        yield track, scores if own.all() else scores[own]


def numbered(ids: np.ndarray) -> np.ndarray:
    """Counting from 0, without gaps."""
    return pd.factorize(ids)[0]


def split(ids: np.ndarray) -> dict[int, np.ndarray]:
    """The places of each id, in the ids' order."""
    order = np.argsort(ids, kind="stable")
    found, starts = np.unique(ids[order], return_index=True)
    return dict(zip(found.tolist(), np.split(order, starts)[1:], strict=True))


@dataclass(frozen=True)
class Trials:
    """Each array has an entry for each trial. Ids are numbered from 0."""

    cells: pd.Index
    """Their names, from the highest rate to the lowest."""
    label_sets: list[list[str]]
    """Each list of strata that some trial counts in."""
    row: np.ndarray
    """The trial's place in the track's scores."""
    cell: np.ndarray
    seed: np.ndarray
    """Within its cell."""
    query: np.ndarray
    cluster: np.ndarray
    """Its episode, or else itself."""
    labels: np.ndarray
    """Its place in `label_sets`."""
    strata: np.ndarray
    """A column for each `strata` column."""
    tasks: np.ndarray
    """One column. It is all zeros unless every cell names its tasks."""
    success: np.ndarray
    success_strict: np.ndarray
    scored: np.ndarray

    @classmethod
    def of(cls, scores: pd.DataFrame) -> Self:
        cell, cells = pd.factorize(scores["cell"], sort=True)
        sets: dict[tuple[str, ...], int] = {}
        labels = np.array([sets.setdefault(tuple(each), len(sets)) for each in scores["strata"]])
        named = pd.DataFrame([[label for label in each if "=" in label] for each in sets])
        strata = np.reshape([pd.factorize(column)[0] for _, column in named.items()], (named.shape[1], len(sets))).T
        query, episode = pd.factorize(scores["query_id"])[0], pd.factorize(scores["episode_id"])[0]
        tasks = pd.factorize(scores["task"])[0] + 1
        seed = pd.Series(pd.factorize(scores["training_seed"])[0]).groupby(cell).rank(method="dense").to_numpy(int) - 1
        outcomes = (scores["success"], scores["success_strict"], scores["status"] == "scored")
        everything = np.arange(len(scores))
        return cls(
            cells,
            [list(each) for each in sets],
            everything,
            cell,
            seed,
            query,
            np.where(episode < 0, query, -1 - episode),
            labels,
            strata[labels],
            tasks[:, None] * np.bincount(cell, tasks).all(),
            *(column.to_numpy(bool) for column in outcomes),
        ).part(everything)

    def part(self, rows: np.ndarray) -> Self:
        """These trials alone, numbered afresh."""
        arrays = {each.name: getattr(self, each.name)[rows] for each in fields(self)[2:]}
        present, cell = np.unique(arrays["cell"], return_inverse=True)
        rates, names = np.bincount(cell, arrays["success"]) / np.bincount(cell), self.cells[present]
        order = np.lexsort((np.argsort(names.argsort()), -rates))
        arrays |= {name: numbered(arrays[name]) for name in ("query", "cluster")}
        return replace(self, **arrays | {"cells": names[order], "cell": np.argsort(order)[cell]})

    def by_stratum(self) -> dict[str, np.ndarray]:
        """The trials of `all`, of `floor` and of each value of each `strata` column."""
        found = defaultdict(list)
        for labels, rows in split(self.labels).items():
            for label in self.label_sets[labels]:
                found[label].append(rows)
        return {label: np.sort(np.concatenate(parts)) for label, parts in found.items()}

    def by_cell(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        """These trials, split by cell and in the cells' order."""
        return {cell: rows[places] for cell, places in split(self.cell[rows]).items()}

    def blocks(self) -> np.ndarray:
        """A number for each combination of the `strata` columns' values and task. Unpaired trials meet within one."""
        found = np.zeros(len(self.cell), int)
        for column in np.hstack([self.strata, self.tasks]).T:
            found = numbered(found * (column.max() + 1) + column)
        return found

    def seed_sums(self, values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
        """Cells × blocks × seeds."""
        shape = len(self.cells), blocks.max() + 1, self.seed.max() + 1
        places = np.ravel_multi_index((self.cell, blocks, self.seed), shape)
        return np.bincount(places, values, np.prod(shape)).reshape(shape)


def over_seeds(totals: np.ndarray, counts: np.ndarray) -> SeedMeans:
    """Of one stratum, from samples × seeds."""
    return SeedMeans(totals[:, None], counts[:, None], np.ones((len(totals), 1)))
