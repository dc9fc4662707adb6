"""The lane's arithmetic: means of model means, paired differences, and their intervals."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.formats.cells import as_name
from scenebench_assets.stats.means import Estimate, sum_of_means
from scenebench_assets.stats.proportions import holm
from scenebench_assets.visibility.scores import ModelGroups, groups_of
from scenebench_assets.visibility.ties import furthest

MIN_N = 30
"""Fewer queries than this are too few to cite."""
_NO_SPREAD = 1e-12


class _Result(NamedTuple):
    value: float
    low: float
    high: float
    p: float = math.nan
    """Of a value of zero. It is under 0.05 exactly where the interval leaves zero out."""

    def widened(self, others: Sequence[_Result]) -> _Result:
        """With an interval and a p that also hold for the other ways that tied queries could fall."""
        if not others or math.isnan(self.low):
            return self
        values, lows, highs, ps = zip(self, *others, strict=True)
        return _Result(self.value, min(lows), max(highs), 1.0 if min(values) < 0 < max(values) else max(ps))


@dataclass(frozen=True)
class _Mean:
    """The plain mean of the models' means, each over the queries that the model has a value for."""

    n: int
    per_model: np.ndarray
    """How many values each model has."""
    totals: np.ndarray
    """For the models that have any, the sum of their values in each episode."""
    counts: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray, episodes: np.ndarray, n_episodes: int) -> _Mean:
        """`values` is models × queries, with NaN where there is none."""
        given = ~np.isnan(values)
        per_model = given.sum(axis=1)

        def by_episode(rows: np.ndarray) -> np.ndarray:
            sums = [np.bincount(episodes, row, n_episodes) for row in rows[per_model > 0]]
            return np.reshape(sums, (len(sums), n_episodes))

        return cls(int(given.any(axis=0).sum()), per_model, by_episode(np.nan_to_num(values)), by_episode(given))

    @property
    def weights(self) -> np.ndarray:
        return np.ones(len(self.totals)) / len(self.totals)

    @property
    def too_small(self) -> bool:
        return self.n < MIN_N or bool(self.per_model[self.per_model > 0].min() < MIN_N)

    @cached_property
    def estimate(self) -> Estimate:
        return sum_of_means(self.totals, self.counts, self.weights)

    @property
    def n_episodes(self) -> int:
        """Of the model that has fewest."""
        return min(np.count_nonzero(self.counts, axis=1), default=0)

    def as_score(self) -> _Result:
        """Wilson's interval at the sample size that the margin implies, as scores spread less near 0 and 1."""
        mean = float(np.clip(self.estimate.value, 0, 1))
        if self.estimate.error < _NO_SPREAD:
            missed = _missed_share(self.n_episodes)
            return _Result(mean, mean * (1 - missed), mean + (1 - mean) * missed)
        ratio = self.estimate.margin**2 / max(mean * (1 - mean), _NO_SPREAD)
        centre, half = mean + ratio / 2, math.sqrt(ratio * mean * (1 - mean) + ratio**2 / 4)
        low, high = np.clip([(centre - half) / (1 + ratio), (centre + half) / (1 + ratio)], 0, 1).tolist()
        return _Result(mean, low, high)

    def as_difference(self) -> _Result:
        return _difference(self.estimate, self.n_episodes, 1)


def _missed_share(n_episodes: int) -> float:
    """Episodes that all agree leave no spread to go by. Yet this share could be otherwise, by Clopper and Pearson."""
    return 1 - 0.025 ** (1 / n_episodes)


def _difference(estimate: Estimate, n_episodes: int, most: float) -> _Result:
    value, margin, p = float(np.clip(estimate.value, -most, most)), estimate.margin, estimate.p
    if estimate.error < _NO_SPREAD:
        # As if the missed episodes had a difference of 1 the other way. At a value of 1 this is the sign test.
        far = 1 + abs(value)
        margin, p = far * _missed_share(n_episodes), min(1, 2 * far**-n_episodes)
    low, high = np.clip([value - margin, value + margin], -most, most).tolist()
    return _Result(value, low, high, float(p))


def _gap(seen: _Mean, unseen: _Mean) -> _Result:
    if not (seen.n and unseen.n):
        return _Result(math.nan, math.nan, math.nan)
    # An episode with queries on both sides is one cluster, so the two intervals cannot just be added.
    totals, counts = np.vstack([unseen.totals, seen.totals]), np.vstack([unseen.counts, seen.counts])
    estimate = sum_of_means(totals, counts, np.concatenate([unseen.weights, -seen.weights]))
    return _difference(estimate, min(seen.n_episodes, unseen.n_episodes), 2)


class ScoreArray:
    """All scores as one strategies × models × queries array. A subset of queries is a mask over `queries`.

    `tied` names the queries on which raters are tied. They are in no mean, and intervals hold whichever side they are.
    """

    def __init__(
        self,
        pixels: pd.DataFrame,
        scores: pd.DataFrame,
        baseline: str,
        groups: ModelGroups | None,
        tied: Collection[str] = (),
    ) -> None:
        self.queries, self.baseline = pixels, as_name(baseline)
        self._tied = pixels["query_id"].isin(tied).to_numpy()
        self.models = sorted(scores["model"].unique())
        self.groups = groups_of(self.models, groups)
        self.strategies = sorted(scores["strategy"].unique(), key=lambda name: (name != self.baseline, name))
        if self.strategies[0] != self.baseline:
            raise InputError(f"the baseline {baseline} has no scores. The strategies are {some(self.strategies, 12)}")
        axes = {"strategy": self.strategies, "model": self.models, "query_id": pixels["query_id"]}
        places = tuple(pd.Index(names).get_indexer(scores[column]) for column, names in axes.items())
        if (places[2] < 0).any():
            raise InputError("some scores are for unknown queries. Pass them through `visibility_scores` first")
        self._loc = np.full([len(names) for names in axes.values()], np.nan)
        self._loc[places] = scores["loc"]
        self._episodes, names = pd.factorize(pixels["episode" if "episode" in pixels else "episode_id"])
        self._n_episodes = len(names)

    def sides(self, labels: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        """The seen queries and the unseen ones. A query without a label is neither."""
        ids, seen = self.queries["query_id"], labels["seen"].astype(bool)
        return ids.isin(labels["query_id"][seen]).to_numpy(), ids.isin(labels["query_id"][~seen]).to_numpy()

    def cells(
        self, sides: dict[bool, np.ndarray], groups: ModelGroups | None = None, among: np.ndarray | None = None
    ) -> pd.DataFrame:
        """`loc` and `delta` for each group, strategy and side, or for the part of each side that is `among` these."""
        rows, tied = [], self._tied
        if among is not None:
            sides, tied = {seen: chosen & among for seen, chosen in sides.items()}, tied & among
        for names, loc, delta in self._runs(groups or self.groups):
            for seen, chosen in sides.items():
                own, mean = self._with_ties(_Mean.as_score, loc, chosen, tied)
                paired, gain = self._with_ties(_Mean.as_difference, delta, chosen, tied)
                if names["strategy"] == self.baseline and not math.isnan(gain.low):
                    gain = gain._replace(low=0.0, high=0.0)
                row: dict[str, Any] = {"seen": seen, "n": own.n, "loc": mean.value, "delta": gain.value}
                row["delta_ci_low"], row["delta_ci_high"] = gain.low, gain.high
                row["loc_ci_low"], row["loc_ci_high"] = mean.low, mean.high
                row["n_paired"], row["n_models"] = paired.n, np.count_nonzero(own.per_model)
                row["n_missing"] = int(len(loc) * chosen.sum() - own.per_model.sum())
                rows.append(names | row | {"too_small": own.too_small or paired.too_small})
        return pd.DataFrame(rows)

    def gaps(self, seen: np.ndarray, unseen: np.ndarray) -> pd.DataFrame:
        """How much more each strategy gains over the baseline on unseen queries than on seen ones."""
        table = pd.DataFrame(
            names | self._gap_row(delta, seen, unseen)
            for names, _, delta in self._runs(self.groups)
            if names["strategy"] != self.strategies[0]
        )
        if table.empty:
            return table
        tested = table["p"].dropna().groupby(table["model_group"])
        return table.assign(p_holm=tested.transform(lambda p: holm(p.to_numpy())))

    def coverage(self, group: str, chosen: np.ndarray) -> dict[str, float]:
        """Each strategy's share of the chosen queries that any has a score for, under the model where it has least."""
        given = ~np.isnan(self._scores(self.groups[group])[:, :, chosen])
        scored = given.any(axis=0).sum(axis=1)
        shares = given.sum(axis=2)[:, scored > 0] / scored[scored > 0]
        return {name: float(min(row, default=0)) for name, row in zip(self.strategies, shares, strict=True)}

    def lacks_a_kind(self, group: str, strategy: str, chosen: np.ndarray) -> bool:
        """Whether it has no score for a kind of query that another strategy has some for."""
        given = (~np.isnan(self._scores(self.groups[group]))).any(axis=1) & chosen
        kinds = self.queries["kind"]
        return kinds[given[self.strategies.index(strategy)]].nunique() < kinds[given.any(axis=0)].nunique()

    def highest(self, group: str, strategies: Sequence[str], chosen: np.ndarray) -> str:
        """The one of these strategies whose mean is highest, over the scores that all of them have."""
        loc = self._scores(self.groups[group])[[self.strategies.index(name) for name in strategies]]
        shared = np.where(np.isnan(loc).any(axis=0), np.nan, loc)
        return strategies[int(np.argmax([self._mean(own, chosen).estimate.value for own in shared]))]

    def lead(self, group: str, strategy: str, rival: str, chosen: np.ndarray) -> dict[str, Any]:
        """One strategy's `loc` less another's, paired by query and model."""
        ours, theirs = self._scores(self.groups[group])[[self.strategies.index(name) for name in (strategy, rival)]]
        paired, gap = self._with_ties(_Mean.as_difference, ours - theirs, chosen, self._tied)
        return {"gap": gap.value, "ci_low": gap.low, "ci_high": gap.high, "n": paired.n, "too_small": paired.too_small}

    def _with_ties(
        self, result: Callable[[_Mean], _Result], values: np.ndarray, chosen: np.ndarray, tied: np.ndarray
    ) -> tuple[_Mean, _Result]:
        mean = self._mean(values, chosen)
        others = [result(self._mean(values, chosen | joining)) for joining in furthest(values, tied, chosen)]
        return mean, result(mean).widened(others)

    def _gap_row(self, delta: np.ndarray, seen: np.ndarray, unseen: np.ndarray) -> dict[str, Any]:
        on_seen, on_unseen = self._mean(delta, seen), self._mean(delta, unseen)
        others = [
            _gap(self._mean(delta, seen | (self._tied & ~joining)), self._mean(delta, unseen | joining))
            for joining in furthest(delta, self._tied, unseen, seen)
        ]
        # A model that has one side only would make this a gap between models.
        same_models = np.array_equal(on_seen.per_model > 0, on_unseen.per_model > 0)
        return {
            "n_seen": on_seen.n,
            "n_unseen": on_unseen.n,
            "delta_seen": on_seen.estimate.value,
            "delta_unseen": on_unseen.estimate.value,
            **dict(zip(("gap", "ci_low", "ci_high", "p"), _gap(on_seen, on_unseen).widened(others), strict=True)),
            "too_small": on_seen.too_small or on_unseen.too_small or not same_models,
        }

    def _scores(self, members: Sequence[str]) -> np.ndarray:
        return self._loc[:, [self.models.index(model) for model in members]]

    def _runs(self, groups: ModelGroups) -> Iterator[tuple[dict[str, Any], np.ndarray, np.ndarray]]:
        for group, members in groups.items():
            loc = self._scores(members)
            for strategy, own in zip(self.strategies, loc, strict=True):
                yield {"model_group": group, "strategy": strategy}, own, own - loc[0]

    def _mean(self, values: np.ndarray, chosen: np.ndarray) -> _Mean:
        return _Mean.of(values[:, chosen], self._episodes[chosen], self._n_episodes)
