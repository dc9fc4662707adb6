"""One track's scores as arrays: the units, strata and pairing that ranks and comparisons both go by."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from scenebench_assets.core.errors import InputError


def require_rows(scores: pd.DataFrame) -> None:
    if scores.empty:
        raise InputError("there are no scores. The `outcomes` of `score_results` say which check withheld them")


def clusters(scores: pd.DataFrame) -> np.ndarray:
    """A number for each episode, and one for each query that has none."""
    return pd.factorize(("episode " + scores["episode_id"]).fillna("query " + scores["query_id"]))[0]


@dataclass(frozen=True)
class Trials:
    """Each array has an entry for each row of the track's scores. Ids are numbered from 0."""

    cells: pd.Index
    """Their names, from the highest rate to the lowest."""
    cell: np.ndarray
    query: np.ndarray
    cluster: np.ndarray
    strata: np.ndarray
    """A column for each `strata` column."""
    tasks: np.ndarray
    """One column. It is all zeros unless the cells ran different mixes of tasks."""
    success: np.ndarray
    success_strict: np.ndarray
    scored: np.ndarray

    @classmethod
    def of(cls, scores: pd.DataFrame) -> Self:
        cells = scores.groupby("cell")["success"].mean().sort_values(ascending=False, kind="stable").index
        named = pd.DataFrame([[label for label in labels if "=" in label] for labels in scores["strata"]])
        strata = [pd.factorize(labels)[0] for _, labels in named.items()]
        tasks = pd.factorize(scores["task"], use_na_sentinel=False)[0]
        shares = pd.Series(tasks).groupby(scores["cell"].to_numpy()).value_counts(normalize=True).groupby(level=1)
        same_mix = (shares.size() == len(cells)).all() and np.allclose(shares.min(), shares.max())
        if same_mix or not scores.groupby("cell")["task"].count().all():
            tasks = np.zeros_like(tasks)
        return cls(
            cells,
            cells.get_indexer(pd.Index(scores["cell"])),
            pd.factorize(scores["query_id"])[0],
            clusters(scores),
            np.reshape(strata, (len(strata), len(scores))).T,
            tasks[:, None],
            scores["success"].to_numpy(bool),
            scores["success_strict"].to_numpy(bool),
            (scores["status"] == "scored").to_numpy(bool),
        )

    def by_cell(self, rows: np.ndarray) -> dict[int, np.ndarray]:
        """These row numbers, split by cell and in the cells' order."""
        rows = rows[np.argsort(self.cell[rows], kind="stable")]
        cells, starts = np.unique(self.cell[rows], return_index=True)
        return dict(zip(cells.tolist(), np.split(rows, starts)[1:], strict=True))
