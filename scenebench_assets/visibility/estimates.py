"""The lane's arithmetic: means of model means, paired differences, and their intervals."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.stats.means import cluster_margin, p_value
from scenebench_assets.stats.proportions import holm
from scenebench_assets.visibility.scores import ModelGroups, groups_of

MIN_N = 30
"""Fewer queries than this are too few to cite."""


@dataclass(frozen=True)
class _Mean:
    """The plain mean of the models' means, each over the queries that the model has a value for."""

    value: float
    n: int
    per_model: np.ndarray
    """How many values each model has."""
    influence: np.ndarray
    """Each episode's share of the error. With no value missing, it is that of the mean of per-query means."""
    present: np.ndarray
    """Which episodes have a value."""

    @classmethod
    def of(cls, values: np.ndarray, episodes: np.ndarray, n_episodes: int) -> _Mean:
        """`values` is models × queries, with NaN where there is none."""
        given = ~np.isnan(values)
        per_model, scored = given.sum(axis=1), given.any(axis=0)
        values, counts = values[per_model > 0], per_model[per_model > 0, None]
        means = np.nansum(values, axis=1, keepdims=True) / counts
        errors = np.nansum((values - means) / (counts * len(counts)), axis=0)
        return cls(
            float(means.mean()) if len(means) else math.nan,
            int(scored.sum()),
            per_model,
            np.bincount(episodes, errors, n_episodes),
            np.bincount(episodes[scored], minlength=n_episodes) > 0,
        )

    def bounds(self, lowest: float = -math.inf, highest: float = math.inf) -> np.ndarray:
        margin = cluster_margin(self.influence[self.present])
        return np.clip([self.value - margin, self.value + margin], lowest, highest)

    @property
    def too_small(self) -> bool:
        return self.n < MIN_N or bool(self.per_model[self.per_model > 0].min() < MIN_N)


def _gap(seen: _Mean, unseen: _Mean) -> dict[str, Any]:
    gap, margin, n = unseen.value - seen.value, math.nan, seen.n + unseen.n
    # An episode with queries on both sides is one cluster, so the two intervals cannot just be added.
    influence = (unseen.influence - seen.influence)[seen.present | unseen.present]
    if min(seen.present.sum(), unseen.present.sum()) > 1:
        margin = cluster_margin(influence) * math.sqrt((n - 1) / (n - 2))
    return {
        "n_seen": seen.n,
        "n_unseen": unseen.n,
        "delta_seen": seen.value,
        "delta_unseen": unseen.value,
        "gap": gap,
        "ci_low": gap - margin,
        "ci_high": gap + margin,
        "p": p_value(gap, margin, len(influence)),
        "too_small": seen.too_small or unseen.too_small,
    }


class Study:
    """All scores as one strategies × models × queries array. A subset of queries is a mask over `queries`."""

    def __init__(self, pixels: pd.DataFrame, scores: pd.DataFrame, baseline: str, groups: ModelGroups | None) -> None:
        self.queries = pixels
        self.models = sorted(scores["model"].unique())
        self.groups = groups_of(self.models, groups)
        self.strategies = sorted(scores["strategy"].unique(), key=lambda name: (name != baseline, name))
        if self.strategies[0] != baseline:
            raise InputError(f"the baseline {baseline} has no scores. The strategies are {some(self.strategies, 12)}")
        axes = {"strategy": self.strategies, "model": self.models, "query_id": pixels["query_id"]}
        places = tuple(pd.Index(names).get_indexer(scores[column]) for column, names in axes.items())
        if (places[2] < 0).any():
            raise InputError("some scores are for unknown queries. Pass them through `visibility_scores` first")
        self._loc = np.full([len(names) for names in axes.values()], np.nan)
        self._loc[places] = scores["loc"]
        self._episodes, names = pd.factorize(pixels["episode_id"])
        self._n_episodes = len(names)

    def sides(self, labels: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The seen queries and the unseen ones. A query without a label is neither."""
        ids, seen = self.queries["query_id"], labels["seen"].astype(bool)
        return ids.isin(labels["query_id"][seen]).to_numpy(), ids.isin(labels["query_id"][~seen]).to_numpy()

    def cells(self, sides: dict[bool, np.ndarray], groups: ModelGroups | None = None) -> pd.DataFrame:
        """`loc` and `delta` for each group, strategy and side."""
        rows = []
        for names, loc, delta in self._runs(groups or self.groups):
            for seen, chosen in sides.items():
                own, paired = self._mean(loc, chosen), self._mean(delta, chosen)
                row: dict[str, Any] = {"seen": seen, "n": own.n, "loc": own.value, "delta": paired.value}
                row["delta_ci_low"], row["delta_ci_high"] = paired.bounds()
                row["loc_ci_low"], row["loc_ci_high"] = own.bounds(0, 1)
                row["n_paired"], row["n_models"] = paired.n, np.count_nonzero(own.per_model)
                row["n_missing"] = int(len(loc) * chosen.sum() - own.per_model.sum())
                rows.append(names | row | {"too_small": own.too_small or paired.too_small})
        return pd.DataFrame(rows)

    def gaps(self, seen: np.ndarray, unseen: np.ndarray) -> pd.DataFrame:
        """How much more each strategy gains over the baseline on unseen queries than on seen ones.

        With no score missing, this is the slope of per-query differences on `unseen`, with OLS's clustered interval.
        """
        table = pd.DataFrame(
            names | _gap(self._mean(delta, seen), self._mean(delta, unseen))
            for names, _, delta in self._runs(self.groups)
            if names["strategy"] != self.strategies[0]
        )
        if table.empty:
            return table
        tested = table.pop("p").dropna().groupby(table["model_group"])
        return table.assign(p_holm=tested.transform(lambda p: holm(p.to_numpy())))

    def _runs(self, groups: ModelGroups) -> Iterator[tuple[dict[str, Any], np.ndarray, np.ndarray]]:
        for group, members in groups.items():
            loc = self._loc[:, [self.models.index(model) for model in members]]
            for strategy, own in zip(self.strategies, loc, strict=True):
                yield {"model_group": group, "strategy": strategy}, own, own - loc[0]

    def _mean(self, values: np.ndarray, chosen: np.ndarray) -> _Mean:
        return _Mean.of(values[:, chosen], self._episodes[chosen], self._n_episodes)
