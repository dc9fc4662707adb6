"""What a score carries beside its outcome: its episode, task, strata, metrics and video."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson
import pandas as pd

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.execution.counts import WIDE_VALUE
from scenebench_assets.formats.cells import as_names, normalized

BLANK = "(blank)"


@dataclass(frozen=True)
class Sources:
    """Where a trial's other columns come from."""

    trials: pd.DataFrame
    queries: pd.DataFrame
    rows: pd.DataFrame
    matched: pd.DataFrame
    """For each result that speaks for a trial: that `trial`, and its place in `rows` as `_source`."""
    paired: bool

    def column(self, column: str) -> pd.Series:
        """From the queries, or else from the trial's results, or else, if paired, from another cell's."""
        name, ids = normalized(column), self.trials["query_id"]
        if name in self.queries and (name not in self.rows or self.queries[name].notna().any()):
            return _by_id(ids, as_names(self.queries[name]).set_axis(self.queries["query_id"]))
        own = self._first(as_names(self._given(column, "strata")))
        if not self.paired or own.isna().all() or own.notna().all():
            return own
        agreed = own.set_axis(ids).dropna().reset_index().drop_duplicates().drop_duplicates("query_id", keep=False)
        return own.fillna(_by_id(ids, agreed.set_index("query_id").iloc[:, 0]))

    def metrics(self, names: Sequence[str]) -> pd.Series:
        """A JSON object for each trial that has any. With a row for each answer, a metric is their mean."""
        if not names:
            return pd.Series(None, self.trials.index, "str")
        means = {}
        for name in dict.fromkeys(names):
            values = pd.to_numeric(self._given(name, "metrics"), errors="coerce").astype(float)
            of_rows = pd.Series(values.to_numpy()[self.matched["_source"]])
            means[name] = of_rows.groupby(self.matched["trial"].to_numpy()).mean()
        table = pd.DataFrame(means).dropna(how="all")
        objects = [orjson.dumps(dict(zip(means, row.tolist(), strict=True))).decode() for row in table.to_numpy()]
        return pd.Series(objects, table.index, "str").reindex(self.trials.index)

    def videos(self, root: Path) -> pd.Series:
        """Relative to `root`. A result may name one from its own folder, or from there."""
        name = next((name for name in ("video", "video_path") if name in self.rows), None)
        if name is None:
            return pd.Series(None, self.trials.index, "str")
        named = self.rows[["_file", name]].dropna()
        beside = [os.path.join(os.path.dirname(file), video) for file, video in named.to_numpy()]  # noqa: PTH118, PTH120
        found = [
            os.path.relpath(path if os.path.isfile(path) else root / video, root)  # noqa: PTH113
            for path, video in zip(beside, named[name], strict=True)
        ]
        return self._first(pd.Series(found, named.index, "str").reindex(self.rows.index))

    def order(self, described: pd.Series) -> list[str]:
        """The values of one of the trials' columns, as the results first give them."""
        trials = self.matched["trial"].to_numpy()[np.argsort(self.matched["_source"].to_numpy(), kind="stable")]
        return list(dict.fromkeys([*described.take(trials).unique(), *described.unique()]))

    def _given(self, column: str, setting: str) -> pd.Series:
        name = normalized(column)
        if name not in self.rows or (setting == "metrics" and self.rows[name].isna().all()):
            given = (frame.dropna(axis=1, how="all") for frame in (self.queries, self.rows))
            found = some(sorted(set().union(*given) - {"_file", "_row", "from_counts", WIDE_VALUE}), 30)
            problem = f"neither queries nor results have a column `{column}`. They have {found}"
            raise InputError(f"[exec] {setting}: {problem}")
        return self.rows[name]

    def _first(self, cells: pd.Series) -> pd.Series:
        values = cells.take(self.matched["_source"]).set_axis(self.matched["trial"].to_numpy()).dropna()
        return values[~values.index.duplicated()].reindex(self.trials.index)


def strata_labels(floor: pd.Series, columns: dict[str, pd.Series]) -> np.ndarray:
    """Each trial's list of strata. Trials that are alike share one list, as there may be a million."""
    groups = pd.DataFrame(dict(enumerate([floor, *columns.values()]))).groupby(
        list(range(len(columns) + 1)), sort=False
    )
    lists = (
        ["all", *(["floor"] if low else []), *(f"{name}={value}" for name, value in zip(columns, values, strict=True))]
        for low, *values in groups.head(1).to_numpy()
    )
    return np.fromiter(lists, object)[groups.ngroup()]


def _by_id(ids: pd.Series, values: pd.Series) -> pd.Series:
    return ids.map(values.dropna()).astype("str")
