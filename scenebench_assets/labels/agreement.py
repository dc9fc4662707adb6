"""How well the machine agrees with people, and people with each other."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from scenebench_assets.core.checks import TableResult
from scenebench_assets.labels.drops import LabelSet, LabelSpec
from scenebench_assets.stats.agreement import cohens_kappa
from scenebench_assets.stats.proportions import wilson

PEOPLE = "people"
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
    frame = pd.concat(parts, ignore_index=True).rename(columns={"reason": "unused", "_row": "row"})
    names = {path: _name(path, labels) for path in frame["_file"].dropna().unique()}
    frame = frame.assign(file=frame["_file"].map(names)).astype(dict.fromkeys(("unused", "file"), "str"))
    frame = frame.astype(labels.votes.dtypes[[*keys, value]].to_dict() | {"row": "Int64"})
    return TableResult(
        frame.sort_values([*keys, "rater_kind", "rater", "file", "row"]), facts={"labels": labels.digest}
    )


def _name(path: str, labels: LabelSet) -> str:
    return max((name for name in labels.files if Path(path).as_posix().endswith(f"/{name}")), key=len, default=path)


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
        ruled_out = self.pairs[self.pairs["split"] & ~self.pairs["tied"]].assign(first="(split)")
        return pd.concat([self.decided.query("first != second"), ruled_out]).sort_index()

    @property
    def confusion(self) -> pd.DataFrame:
        """Counts, with the first rater's answers down the side."""
        counts = self.decided.groupby(["first", "second"]).size().unstack(fill_value=0)
        return counts.reindex(index=self.choices, columns=self.choices, fill_value=0)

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


def machine_comparisons(table: pd.DataFrame, spec: LabelSpec) -> Iterator[Comparison]:
    """People's majority against the lane's machine, then against each model whose labels were dropped."""
    used = table[table["unused"].isna()]
    people, leaders = LabelSet(spec, used).decided(), LabelSet(spec, used).leaders()
    for (kind, name), votes in used[used["rater_kind"] != "human"].groupby(["rater_kind", "rater"]):
        machine = name if kind == "machine" else f"{name or 'an unnamed rater'} (model)"
        if len(people):
            yield _with_ties(_compare(PEOPLE, people, str(machine), votes, spec, "left"), leaders, spec)


def _with_ties(comparison: Comparison, leaders: pd.DataFrame, spec: LabelSpec) -> Comparison:
    keys, value, pairs = spec.key_names, spec.value.name, comparison.pairs
    rivals = pairs.dropna(subset="second").reset_index().merge(leaders[leaders.duplicated(keys, keep=False)], on=keys)
    open_to_it = (rivals[value] == rivals["second"]) | (rivals[value] == _NO_ANSWER)
    split, tied = (pairs.index.isin(rows["index"]) for rows in (rivals, rivals[open_to_it]))
    return replace(comparison, pairs=pairs.assign(split=split, tied=tied))


def rater_comparisons(table: pd.DataFrame, spec: LabelSpec) -> Iterator[Comparison]:
    """Each two people who have a case in common."""
    votes = table[table["unused"].isna() & (table["rater_kind"] == "human")]
    raters = [(str(name) or "an unnamed rater", given) for name, given in votes.groupby("rater")]
    for first, second in itertools.combinations(raters, 2):
        if len((comparison := _compare(*first, *second, spec, "inner")).pairs):
            yield comparison


def _compare(
    first: str, ours: pd.DataFrame, second: str, theirs: pd.DataFrame, spec: LabelSpec, how: str
) -> Comparison:
    keys, value = spec.key_names, spec.value.name

    def side(votes: pd.DataFrame, name: str) -> pd.DataFrame:
        return votes[keys].assign(**{name: votes[value].mask(votes[value] == _NO_ANSWER)})

    pairs = side(ours, "first").merge(side(theirs, "second"), on=keys, how=how).assign(split=False, tied=False)
    return Comparison(first, second, pairs, [choice for choice in spec.value.choices if choice != _NO_ANSWER])
