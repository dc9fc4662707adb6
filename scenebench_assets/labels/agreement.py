"""How well the machine agrees with people, and people with each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import TableResult
from scenebench_assets.labels.drops import LabelSet, LabelSpec
from scenebench_assets.stats.agreement import cohens_kappa, krippendorffs_alpha
from scenebench_assets.stats.proportions import wilson

PEOPLE, OTHERS = "people", "the others"
_NO_ANSWER = "unsure"


def answers(labels: LabelSet, unused: pd.DataFrame, machine: pd.DataFrame | None, machine_name: str) -> TableResult:
    """Every vote, used or not, and the machine's answer on each case that has a vote.

    `machine` has the columns of a label file, and `unused` those of the votes with a `reason`.
    """
    keys, value = labels.spec.key_names, labels.spec.value.name
    parts = [labels.votes, unused]
    if machine is not None:
        given = labels.votes[keys].drop_duplicates().merge(machine[[*keys, value]].dropna(), on=keys)
        parts.append(given.assign(rater=machine_name, rater_kind="machine"))
    renames = {"reason": "unused", "_row": "row", labels.spec.evidence: "judged"}
    frame = pd.concat(parts, ignore_index=True).rename(columns=renames)
    names = {path: _name(path, labels) for path in frame["_file"].dropna().unique()}
    frame = frame.assign(file=frame["_file"].map(names)).astype(dict.fromkeys(("unused", "file", "judged"), "str"))
    frame = frame.astype(labels.votes.dtypes[[*keys, value]].to_dict() | {"row": "Int64"})
    return TableResult(
        frame.sort_values([*keys, "rater_kind", "rater", "file", "row"]), facts={"labels": labels.digest}
    )


def _name(path: str, labels: LabelSet) -> str:
    whole = Path(path).as_posix()
    return max((name for name in labels.files if whole.endswith(f"/{name}")), key=len, default=path)


@dataclass(frozen=True)
class Comparison:
    """Two raters on the cases that both were given."""

    first: str
    second: str
    pairs: pd.DataFrame
    """Each case's keys, and the answers `first` and `second`. Blank for a tie, an `unsure` or an unjudged case.

    `split` marks where the first side is a tie, and `tied` where that tie could fall to the second's answer.
    """
    choices: list[str]

    @property
    def decided(self) -> pd.DataFrame:
        return self.pairs.dropna(subset=["first", "second"])

    @property
    def disagreements(self) -> pd.DataFrame:
        ours, theirs = self._codes
        ruled_out = self.pairs["split"].to_numpy() & ~self.pairs["tied"].to_numpy()
        rows = self.pairs[ruled_out | ((ours >= 0) & (theirs >= 0) & (ours != theirs))]
        return rows.fillna({"first": "(split)"})

    @cached_property
    def confusion(self) -> pd.DataFrame:
        """Counts, with the first rater's answers down the side."""
        # One more row and column, at place -1, takes the blanks.
        counts = np.zeros((len(self.choices) + 1,) * 2, int)
        np.add.at(counts, self._codes, 1)
        return pd.DataFrame(
            counts[:-1, :-1], pd.Index(self.choices, name="first"), pd.Index(self.choices, name="second")
        )

    @cached_property
    def _codes(self) -> tuple[np.ndarray, np.ndarray]:
        choices = pd.Index(self.choices)
        return choices.get_indexer(self.pairs["first"]), choices.get_indexer(self.pairs["second"])

    def summary(self) -> dict[str, str | float]:
        confusion = self.confusion.to_numpy()
        # Raters split on the hard cases, so leaving those out would flatter the machine.
        n, n_agree = int(confusion.sum() + self.pairs["split"].sum()), int(confusion.trace())
        n_tied = int(self.pairs["tied"].sum())
        counts = {"n": n, "n_undecided": len(self.pairs) - n, "n_agree": n_agree, "n_tied": n_tied}
        share = (n_agree / n if n else float("nan"), wilson(n_agree, n)[0], wilson(n_agree + n_tied, n)[1])
        return {
            "first": self.first,
            "second": self.second,
            **counts,
            **dict(zip(("agreement", "ci_low", "ci_high"), share, strict=True)),
            **dict(zip(("kappa", "kappa_ci_low", "kappa_ci_high"), cohens_kappa(confusion), strict=True)),
        }


@dataclass(frozen=True)
class Overall:
    """Krippendorff's alpha, with its 95% interval, on the cases that two people or more have decided."""

    n_cases: int
    n_raters: int
    alpha: float
    ci_low: float
    ci_high: float


class _Tally:
    """People's votes in use, counted by case and answer."""

    def __init__(self, table: pd.DataFrame, spec: LabelSpec) -> None:
        self.choices = pd.Index(spec.value.choices)
        self.decisive = np.asarray(self.choices != _NO_ANSWER)
        votes = table[table["unused"].isna() & (table["rater_kind"] == "human")]
        self.raters = votes["rater"].to_numpy()
        self.case = votes.groupby(spec.key_names, dropna=False).ngroup().to_numpy()
        self.answer = self.choices.get_indexer(votes[spec.value.name])
        _, firsts = np.unique(self.case, return_index=True)
        self.keys = votes[spec.key_names].iloc[firsts].reset_index(drop=True)
        self.counts = np.zeros((len(firsts), len(self.choices)), int)
        np.add.at(self.counts, (self.case, self.answer), 1)

    def compare(self, first: str, second: str, cases: np.ndarray, counts: np.ndarray, given: np.ndarray) -> Comparison:
        """The majority of each row of `counts` against the answer `given` on that case, where -1 is none."""
        leads = counts == counts.max(axis=1, keepdims=True)
        is_clear, is_given = leads.sum(axis=1) == 1, (given >= 0) & self.decisive[given]
        split = ~is_clear & is_given
        tied = split & (leads[np.arange(len(given)), given] | leads[:, ~self.decisive].any(axis=1))
        words = np.where(self.decisive, self.choices, blank := np.array(None))
        sides = {
            "first": pd.array(np.where(is_clear, words[counts.argmax(axis=1)], blank), "str"),
            "second": pd.array(np.where(is_given, words[given], blank), "str"),
        }
        keys = {name: column.array[cases] for name, column in self.keys.items()}
        pairs = pd.DataFrame(keys | sides | {"split": split, "tied": tied})
        return Comparison(first, second, pairs, list(self.choices[self.decisive]))


def machine_comparisons(table: pd.DataFrame, spec: LabelSpec) -> Iterator[Comparison]:
    """People's majority against the lane's machine, then against each model whose labels were dropped."""
    people = _Tally(table, spec)
    machines = table[table["unused"].isna() & (table["rater_kind"] != "human")]
    for (kind, name), votes in machines.groupby(["rater_kind", "rater"]) if len(people.keys) else ():
        machine = str(name) if kind == "machine" else f"{name or 'an unnamed rater'} (model)"
        given = people.choices.get_indexer(people.keys.merge(votes, "left", spec.key_names)[spec.value.name])
        yield people.compare(PEOPLE, machine, np.arange(len(given)), people.counts, given)


def rater_comparisons(table: pd.DataFrame, spec: LabelSpec) -> list[Comparison]:
    """The majority of the others against each person, on the cases that they share. Two people are one comparison."""
    people = _Tally(table, spec)
    shared = np.flatnonzero(people.counts.sum(axis=1)[people.case] > 1)
    raters = {
        name or "an unnamed rater": own.to_numpy() for name, own in pd.Series(shared).groupby(people.raters[shared])
    }
    others = OTHERS
    if len(raters) == 2:
        del raters[others := next(iter(raters))]
    compared = []
    for name, own in raters.items():
        cases, given = people.case[own], people.answer[own]
        rest = people.counts[cases] - np.eye(len(people.choices), dtype=int)[given]
        compared.append(people.compare(others, name, cases, rest, given))
    return compared


def overall_agreement(table: pd.DataFrame, spec: LabelSpec) -> Overall:
    """Of all people at once. An `unsure` counts as no answer."""
    people = _Tally(table, spec)
    counts = people.counts[:, people.decisive]
    shared = counts.sum(axis=1) > 1
    raters = set(people.raters[shared[people.case] & people.decisive[people.answer]])
    return Overall(int(shared.sum()), len(raters), *krippendorffs_alpha(counts[shared]))
