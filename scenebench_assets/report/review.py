"""What people's labels show about the machine's, as findings and tables."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

import pandas as pd

from scenebench_assets.core.errors import some
from scenebench_assets.labels.agreement import (
    Comparison,
    Overall,
    machine_comparisons,
    overall_agreement,
    rater_comparisons,
)
from scenebench_assets.labels.drops import LabelSpec
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.cells import cell
from scenebench_assets.report.content import Column, Review, Section, TableBlock


@dataclass(frozen=True)
class Task:
    """What people are asked in one lane. `prefix` starts the names of its tables."""

    prefix: str
    question: str
    spec: LabelSpec
    meanings: dict[str, str]
    fewest: int = 0
    """How many cases at the start of a fixed order need labels before any counts."""

    @property
    def table(self) -> str:
        return f"{self.prefix}_review"

    @property
    def key_columns(self) -> list[Column]:
        return [Column(name, _words(name)) for name in self.spec.key_names]


_UNFOLDED_ROWS = 16
_SHARE = Column("agreement", "Agreement", "percent", 1, ("ci_low", "ci_high"))
_KAPPA = Column("kappa", "Cohen's κ", "number", 2, ("kappa_ci_low", "kappa_ci_high"))
_ALPHA = Column("alpha", "Krippendorff's α", "number", 2, ("ci_low", "ci_high"))


def with_review(tables: Published, section: Section, task: Task, random: pd.DataFrame | None = None) -> Section:
    """The section with its review task, and with agreement once people have labelled.

    `random` holds the keys of the cases that were drawn at random, in a lane where people also pick some.
    """
    fewest = task.fewest if random is None or random.empty else 0
    review = Review(task.prefix, task.question, task.spec, task.meanings, fewest)
    if task.table not in tables:
        return replace(section, review=review)
    answers = tables[task.table]
    machines, raters = list(machine_comparisons(answers, task.spec)), list(rater_comparisons(answers, task.spec))
    compared = [*machines, *_random_only(random, machines), *raters]
    summary = pd.DataFrame([comparison.summary() for comparison in compared])
    rows, unused = summary.to_dict("records"), answers.dropna(subset="unused")
    voters = answers[answers["unused"].isna() & (answers["rater_kind"] == "human")]
    findings = [_machine_finding(row) for row in rows[: len(rows) - len(raters)]]
    overall = overall_agreement(answers, task.spec)
    findings += [_rater_finding(overall, rows[len(rows) - len(raters) :])] if len(voters) else []
    blocks = [_agreement_table(task, summary)] if compared else []
    blocks += [*_confusion_table(task, machines, "confusion"), *_confusion_table(task, raters, "rater_confusion")]
    blocks += _disagreement_table(task, [*machines, *raters])
    note = f"Label source: {len(voters):,} labels by people (raters: {voters['rater'].nunique():,})"
    blocks = [replace(block, notes=[f"{note}. Excluded: {len(unused):,} that no longer fit"]) for block in blocks]
    if len(unused):
        reasons = some(f"{reason} ({count:,})" for reason, count in unused["unused"].value_counts().items())
        findings.append(f"Labels that no longer fit, and are not used: {reasons}.")
        blocks.append(_unused_table(task, unused))
    numbers = {}
    for row in rows[: bool(machines)]:
        numbers = {"machine agreement": str(cell(row, _SHARE)), "machine kappa": str(cell(row, _KAPPA))}
        numbers["machine agreement n"] = f"{row['n']:,}"
    if overall.n_cases:
        numbers |= {"rater alpha": str(cell(asdict(overall), _ALPHA)), "rater alpha n": f"{overall.n_cases:,}"}
    return replace(section, numbers=numbers | section.numbers, review=replace(review, findings=findings, blocks=blocks))


def _words(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _random_only(random: pd.DataFrame | None, machines: list[Comparison]) -> Iterator[Comparison]:
    """Hand-picked cases, such as suspects, are where the machine is most often wrong, so they are set apart."""
    for comparison in machines:
        if random is not None and 0 < len(pairs := comparison.pairs.merge(random)) < len(comparison.pairs):
            yield replace(comparison, first="people (random set only)", pairs=pairs)


def _agreement(row: dict) -> str:
    kappa = "κ is undefined with one answer throughout" if pd.isna(row["kappa"]) else f"κ = {cell(row, _KAPPA)}"
    rest = ""
    if row["n_tied"]:
        rest += f" Ties that could fall either way: {row['n_tied']:,}."
    if row["n_undecided"]:
        rest += f" Left out as undecided by either side: {row['n_undecided']:,}."
    counted = f"{row['n_agree']:,} of {row['n']:,} cases, {cell(row, _SHARE)}; {kappa}" if row["n"] else "no case"
    return f"on {counted}.{rest}"


def _machine_finding(row: dict) -> str:
    return f"Machine labels from {row['second']} agree with {row['first']} {_agreement(row)}"


def _rater_finding(overall: Overall, rows: list[dict]) -> str:
    if not rows:
        return "No case has labels from two people, so how well people agree is unknown."
    alpha = "undefined" if pd.isna(overall.alpha) else cell(asdict(overall), _ALPHA)
    finding = (
        f"Krippendorff's α is {alpha}, for {overall.n_raters:,} raters on the {overall.n_cases:,} cases that two or "
        "more of them decided."
    )
    # Where the others are tied, half of them agree.
    worst = min(rows, key=lambda row: (row["n_agree"] + row["n_tied"] / 2) / row["n"] if row["n"] else 2)
    if len(rows) == 1:
        return f"{finding} The raters {worst['first']} and {worst['second']} agree {_agreement(worst)}"
    return f"{finding} The least like the others, {worst['second']}, agrees with their majority {_agreement(worst)}"


def _agreement_table(task: Task, summary: pd.DataFrame) -> TableBlock:
    counts = [Column("n_undecided", "Undecided", "count"), Column("n", "Compared", "count")]
    counts += [Column("n_agree", "Agree", "count"), Column("n_tied", "Ties", "count")]
    return TableBlock(
        f"{task.prefix}_agreement",
        "Agreement",
        "Agreement on the cases that both sides answered, with 95% intervals that take cases as independent. "
        "The answer of people, or of the others, is their majority. A tie is no agreement, and the interval holds "
        "whichever way it falls. κ is of the cases with a majority. Unsure answers and cases without a machine label "
        "are undecided.",
        summary,
        [Column("first", "Labels of"), Column("second", "Against"), *counts, _SHARE, _KAPPA],
        task.table,
        headline=len(summary) <= _UNFOLDED_ROWS,
    )


def _confusion_table(task: Task, comparisons: list[Comparison], name: str) -> list[TableBlock]:
    if not comparisons:
        return []
    sides = [(comparison.first, comparison.second) for comparison in comparisons]
    frame = pd.concat([one.confusion for one in comparisons], keys=sides, names=["first", "second", "answer"])
    one, machine = len(comparisons) == 1, name == "confusion"
    first, second = (comparisons[0].first, comparisons[0].second) if one else ("the first", "the second")
    columns = [] if one else [Column("first", "First"), Column("second", "Second")]
    columns.append(Column("answer", f"Answer of {first}"))
    columns += [Column(choice, choice, "count", group=f"Answer of {second}") for choice in comparisons[0].choices]
    title = "Confusion matrix" if machine else "Confusion matrix between raters"
    caption = "Cases by the answers of both sides. Those on the diagonal agree."
    return [
        TableBlock(f"{task.prefix}_{name}", title, caption, frame.reset_index(), columns, task.table, headline=machine)
    ]


def _disagreement_table(task: Task, comparisons: list[Comparison]) -> list[TableBlock]:
    parts = [pair.disagreements for pair in comparisons]
    if not any(len(part) for part in parts):
        return []
    sides = [Column("first_rater", "Labels of"), Column("first", "Answer")]
    sides += [Column("second_rater", "Against"), Column("second", "Answer")]
    caption = "Each case on which two sides differ. Its first cell opens it."
    name, columns = f"{task.prefix}_disagreements", [*task.key_columns, *sides]
    raters = [(pair.first, pair.second) for pair in comparisons]
    frame = pd.concat(parts, keys=raters, names=["first_rater", "second_rater", "place"]).reset_index()
    return [TableBlock(name, "Disagreeing cases", caption, frame, columns, task.table, paper=False)]


def _unused_table(task: Task, unused: pd.DataFrame) -> TableBlock:
    names = [task.spec.value.name, "rater", "file", "row"]
    columns = [*task.key_columns, *(Column(name, _words(name)) for name in names), Column("unused", "Why")]
    caption = "These labels are in no table. Review the cases again, or take the rows out of the file."
    return TableBlock(
        f"{task.prefix}_unused", "Labels that no longer fit", caption, unused, columns, task.table, paper=False
    )
