"""Every two cells of some trials, each pair by the test that its design calls for."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from scenebench_assets.execution.trials import Trials, numbered
from scenebench_assets.execution.verdicts import FEWEST_EPISODES
from scenebench_assets.stats.gaps import Arms, Gap, paired_gap, ratio, unpaired_gap
from scenebench_assets.stats.seeds import SeedGap, SeedMeans, seed_gap, seeds_needed
from scenebench_assets.stats.sequential import (
    POWER,
    PRIOR_SEEDS,
    PRIOR_TRIALS,
    anytime_p,
    paired_anytime_p,
    trials_needed,
)

_VALUES_AT_ONCE = 1 << 19


type Pairs = tuple[np.ndarray, np.ndarray]
"""The first and the second cell of each."""


@dataclass(frozen=True)
class Compared:
    """Some pairs that have one kind of test."""

    pairs: Pairs
    gap: Gap | SeedGap
    counts: dict[str, np.ndarray]
    units: np.ndarray
    """The independent units of a side: trials, episodes or seeds."""

    def columns(self) -> dict[str, np.ndarray]:
        gap, zeros = self.gap, np.zeros_like(self.pairs[0])
        low, high = np.clip(gap.interval(), -1, 1)
        counts = dict.fromkeys(("n_common", "n_only_a", "n_only_b"), zeros) | self.counts
        if isinstance(gap, SeedGap):
            test, anytime = np.full(len(zeros), "welch_seeds"), anytime_p(gap.p_value, self.units, PRIOR_SEEDS)
        else:
            test, anytime = gap.test, anytime_p(gap.p_value, self.units, PRIOR_TRIALS)
            anytime = np.where(test == "mcnemar", paired_anytime_p(counts["n_only_a"], counts["n_only_b"]), anytime)
        return counts | {
            "a": self.pairs[0],
            "b": self.pairs[1],
            "test": test,
            "gap": np.clip(gap.estimate, -1, 1),
            "gap_ci_low": low,
            "gap_ci_high": high,
            "p_value": gap.p_value,
            "p_anytime": np.maximum(anytime, gap.p_value),
        }

    def needed(self, alpha: float) -> dict[str, np.ndarray]:
        """The trials a cell, and where they are the unit the seeds, that decide each gap at this level."""
        n_a, n_b, levels = self.counts["n_a"], self.counts["n_b"], np.full(len(self.units), alpha)
        n = _harmonic(n_a, n_b)
        if isinstance(self.gap, SeedGap):
            seeds = np.maximum(seeds_needed(self.gap, levels, POWER), np.floor(self.units) + 1)
            return {"n_needed": np.ceil((seeds * np.maximum(1, ratio(n, self.units))).round(6)), "seeds_needed": seeds}
        least = np.maximum(np.minimum(n_a, n_b) + 1, np.ceil(FEWEST_EPISODES * ratio(n, self.units)) * (n > self.units))
        return {"n_needed": np.maximum(trials_needed(self.gap, n, levels), least), "seeds_needed": levels * np.nan}


@dataclass(frozen=True)
class Design:
    """Which trials meet which. `counted` leaves some out without changing any pair's kind of test."""

    trials: Trials
    paired: bool

    @cached_property
    def blocks(self) -> np.ndarray:
        return self.trials.blocks()

    @cached_property
    def seeded(self) -> np.ndarray:
        """Whether each cell has several seeds in some block."""
        if not self.trials.seed.any():
            return np.zeros(len(self.trials.cells), bool)
        counts = self.trials.seed_sums(np.ones(len(self.blocks)), self.blocks)
        return (np.count_nonzero(counts, axis=-1) > 1).any(axis=-1)

    @cached_property
    def _shared(self) -> np.ndarray:
        """The trials of cells without seeds whose query another such cell ran too."""
        plain = ~self.seeded[self.trials.cell] & self.paired
        return np.flatnonzero(plain & (np.bincount(self.trials.query, plain)[self.trials.query] > 1))

    def by_query(self, values: np.ndarray) -> np.ndarray:
        """Cells × shared queries, and 0 where a cell lacks one."""
        queries = numbered(self.trials.query[self._shared])
        table = np.zeros((len(self.trials.cells), queries.max(initial=-1) + 1), values.dtype)
        table[self.trials.cell[self._shared], queries] = values[self._shared]
        return table

    @cached_property
    def pairs(self) -> dict[str, Pairs]:
        """Those that are compared over `seeds`, `paired` by their equal query ids, and `unpaired`."""
        a, b = np.triu_indices(len(self.trials.cells), 1)
        ran = self.by_query(np.ones(len(self.blocks), np.float32))
        kinds = np.select([self.seeded[a] | self.seeded[b], (ran @ ran.T)[a, b] > 0], ["seeds", "paired"], "unpaired")
        return {str(kind): (a[kinds == kind], b[kinds == kind]) for kind in np.unique(kinds)}

    def compare(self, counted: np.ndarray) -> Iterator[Compared]:
        methods: dict[str, Callable[[Pairs, np.ndarray], Iterator[Compared]]]
        methods = {"seeds": self._over_seeds, "paired": self._paired, "unpaired": self._unpaired}
        for kind, pairs in self.pairs.items():
            yield from methods[kind](pairs, counted)

    def _paired(self, pairs: Pairs, counted: np.ndarray) -> Iterator[Compared]:
        has, won = self.by_query(counted), self.by_query(self.trials.success.astype(np.int8))
        clusters = self.by_query(self.trials.cluster + 1)
        # A pair goes by its first cell's episodes, which are nearly always those of every other.
        alike = defaultdict(list)
        for cell in np.unique(pairs[0]):
            alike[clusters[cell].tobytes()].append(cell)
        for cells in alike.values():
            queries, chosen = np.flatnonzero(clusters[cells[0]]), np.isin(pairs[0], cells)
            units = clusters[cells[0], queries]
            for a, b in _in_parts((pairs[0][chosen], pairs[1][chosen]), len(queries)):
                both = has[np.ix_(a, queries)] & has[np.ix_(b, queries)]
                differences = (won[np.ix_(a, queries)] - won[np.ix_(b, queries)]) * both
                counts = dict.fromkeys(("n_common", "n_a", "n_b"), both.sum(axis=1))
                counts |= {"n_only_a": (differences > 0).sum(axis=1), "n_only_b": (differences < 0).sum(axis=1)}
                n_units = counts["n_common"] * len(np.unique(units)) / len(units)
                yield Compared((a, b), paired_gap(differences, both, units), counts, n_units)

    def _unpaired(self, pairs: Pairs, counted: np.ndarray) -> Iterator[Compared]:
        trials = self.trials
        shape = len(trials.cells), int(self.blocks.max()) + 1
        ids = trials.cell[counted], self.blocks[counted], trials.cluster[counted]
        arms = Arms.of(trials.success[counted], *ids, shape)
        episodes = np.bincount(np.unique(trials.cluster * shape[0] + trials.cell) % shape[0]) / np.bincount(trials.cell)
        for a, b in _in_parts(pairs, shape[1]):
            counts = _met(arms.n[a], arms.n[b])
            units = _harmonic(counts["n_a"] * episodes[a], counts["n_b"] * episodes[b])
            yield Compared((a, b), unpaired_gap(arms.part(a), arms.part(b)), counts, units)

    def _over_seeds(self, pairs: Pairs, counted: np.ndarray) -> Iterator[Compared]:
        for found, sides, counts in self.seed_sides(pairs, self.trials.success, counted):
            yield Compared(found, seed_gap(*sides), counts, _harmonic(sides[0].n_seeds, sides[1].n_seeds))

    def seed_sides(
        self, pairs: Pairs, values: np.ndarray, counted: np.ndarray
    ) -> Iterator[tuple[Pairs, tuple[SeedMeans, SeedMeans], dict[str, np.ndarray]]]:
        """Each side's mean over the blocks that both ran, which are weighted as Mantel and Haenszel do."""
        totals, sizes = (self.trials.seed_sums(each, self.blocks) for each in (np.where(counted, values, 0), counted))
        n = sizes.sum(axis=-1).astype(int)
        for a, b in _in_parts(pairs, sizes[0].size):
            weights = _harmonic(n[a], n[b])
            weights = ratio(weights, weights.sum(axis=1, keepdims=True))
            sides = SeedMeans(totals[a], sizes[a], weights), SeedMeans(totals[b], sizes[b], weights)
            yield (a, b), sides, _met(n[a], n[b])


def _in_parts(pairs: Pairs, width: int) -> Iterator[Pairs]:
    parts = min(len(pairs[0]), math.ceil(len(pairs[0]) * width / _VALUES_AT_ONCE))
    return zip(np.array_split(pairs[0], parts), np.array_split(pairs[1], parts), strict=True)


def _met(n_a: np.ndarray, n_b: np.ndarray) -> dict[str, np.ndarray]:
    """The trials of each side in blocks that the other ran too."""
    return {"n_a": (n_a * (n_b > 0)).sum(axis=1), "n_b": (n_b * (n_a > 0)).sum(axis=1)}


def _harmonic(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return ratio(2 * a * b, a + b)


def comparisons(trials: Trials, paired: bool, alpha: float) -> pd.DataFrame:
    """A row a pair, before any correction for their number. `alpha` is the level that `n_needed` is for."""
    design, sizes = Design(trials, paired), np.bincount(trials.cell)
    planned = list(design.compare(np.ones_like(trials.scored)))
    # Without an error or a missing result, leaving them out changes nothing.
    without_errors = planned if trials.scored.all() else design.compare(trials.scored)
    parts = [
        found.columns()
        | found.needed(alpha)
        | {
            "n_common_scored": scored.counts.get("n_common", np.zeros_like(found.pairs[0])),
            "gap_scored": np.where(scored.counts["n_a"] > 0, np.clip(scored.gap.estimate, -1, 1), np.nan),
            "p_scored": scored.gap.p_value,
        }
        for found, scored in zip(planned, without_errors, strict=True)
    ]
    if not parts:
        return pd.DataFrame()
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    a, b = columns.pop("a"), columns.pop("b")
    named = {"cell_a": trials.cells[a], "cell_b": trials.cells[b]}
    left_out = sizes[a] + sizes[b] - columns["n_a"] - columns["n_b"]
    return pd.DataFrame(columns | named | {"n_left_out": left_out}).take(np.lexsort((b, a)))
