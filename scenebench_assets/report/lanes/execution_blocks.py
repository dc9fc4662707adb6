"""The tables and the figure of `[exec]`, for one track at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import pandas as pd

from scenebench_assets.report.content import Block, Column, FigureBlock, TableBlock

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CITABLE_N = 30
_CELL = Column("cell", "Cell", "name")
_N = Column("n_planned", "n", "count")


def _rate(key: str, header: str, prefix: str, too_small: str | None = "too_small") -> Column:
    return Column(key, header, "percent", 1, (f"{prefix}ci_low", f"{prefix}ci_high"), too_small)


_SUCCESS = _rate("sr_c", "Success", "")
_RULES = [
    _rate("sr_c_strict", "Strict rule", "strict_"),
    Column("delta", "Gain", "points", 1, ("delta_ci_low", "delta_ci_high")),
]
_SCORED = [Column("n_scored", "Scored", "count"), _rate("sr_c_scored", "Success when scored", "scored_", None)]


@dataclass(frozen=True)
class Track:
    """One track's rows of each table."""

    name: str
    label: str
    """Empty for the first track. It sets the names and titles of any other apart."""
    summary: pd.DataFrame
    pairs: pd.DataFrame
    flips: pd.DataFrame
    facts: dict[str, Any]

    @property
    def overall(self) -> pd.DataFrame:
        return self.summary[self.summary["stratum"] == "all"]

    @property
    def by_answer(self) -> bool:
        """Results that give only each episode's success cannot tell the two rules apart."""
        return self.name in self.facts["tracks_by_answer"]

    def total(self, column: str) -> int:
        return int(self.overall[column].sum())

    def titled(self, title: str) -> str:
        return f"{title} ({self.label})" if self.label else title

    def named(self, name: str) -> str:
        return f"{name}_{self.label}" if self.label else name

    def table(
        self, name: str, title: str, caption: str, frame: pd.DataFrame, columns: Sequence[Column], **options: Any
    ) -> TableBlock:
        counts = ", ".join(f"{self.total(f'n_{kind}'):,} {kind}" for kind in ("planned", "scored", "error", "missing"))
        notes = [
            f"Track: {self.name}. Rule: {self.facts['rule'] if self.by_answer else 'success as each episode gave it'}.",
            f"Queries over all cells: {counts}. Denominator: {self.facts['denominator']}.",
            f"Excluded: {self.facts['queries_not_run']:,} queries that no cell ran.",
            *(f"Lost: {loss}" for loss in self.facts["lost"]),
        ]
        source = options.pop("source", "exec_summary")
        return TableBlock(self.named(name), self.titled(title), caption, frame, columns, source, notes, **options)


def blocks(track: Track) -> list[Block]:
    summary = track.summary.assign(
        too_small=track.summary["n_planned"] < _CITABLE_N,
        few_reached=track.summary["n_pick_reached"] < _CITABLE_N,
        few_claimed=track.summary["n_claimed"] < _CITABLE_N,
    )
    overall, strata = summary[summary["stratum"] == "all"], summary[summary["stratum"] != "all"]
    clustered = ", clustered by episode" * bool((overall["n_episodes"] < overall["n_planned"]).any())
    intervals = f"Brackets are 95% Wilson intervals{clustered}."
    rates = [_N, _SUCCESS, *(_RULES if track.by_answer else _SCORED)]
    meaning = "Errors and missing results count as failures. " + (
        "A query succeeds when every answer is lifted, or reached where it cannot be lifted. The strict rule asks for "
        "every answer to be lifted unless the query itself asks only to reach. Gain is their difference, in points."
        if track.by_answer
        else "Success when scored leaves them out."
    )
    ranks = [Column("rank", "Rank", "count"), *[Column("rank_strict", "Strict rank", "count")] * track.by_answer]
    # Results that give only each episode's success fall on the default track, though nothing was replayed.
    where = f" on the {track.name} track" * (track.by_answer or track.name != "replay")
    caption = f"Success by cell{where}. {meaning} {intervals}"
    columns = [_CELL, *rates, *ranks * (len(overall) > 1)]
    found: list[Block] = [
        track.table("exec_summary", "Success by cell", caption, overall, columns, headline=not track.label)
    ]
    if len(overall) > 1:
        found.append(_ranking(track, overall))
    if not strata.empty:
        caption = f"Success by stratum{where}. {meaning} {intervals}"
        columns = [Column("stratum", "Stratum"), *[_CELL] * (len(overall) > 1), *rates]
        found.append(
            track.table("exec_strata", "Success by stratum", caption, strata, columns, headline=len(overall) == 1)
        )
    found.append(_accounting(track, overall, intervals))
    if track.total("n_pick_reached") or track.total("n_claimed"):
        found.append(_diagnostics(track, overall, intervals))
    if not track.pairs.empty:
        found.append(_gaps(track))
    if not track.flips.empty:
        found.append(_flipped(track))
    return found


def _accounting(track: Track, overall: pd.DataFrame, intervals: str) -> TableBlock:
    caption = f"Every planned query is scored, an error or missing. An abstention is a scored failure. {intervals}"
    counts = {"n_planned": "Planned", "n_error": "Errors", "n_missing": "Missing", "n_success": "Successes"}
    counts |= {"n_abstained": "Abstained"} if track.total("n_abstained") else {}
    columns = [_CELL, *(Column(key, header, "count") for key, header in counts.items()), *_SCORED]
    return track.table("exec_denominators", "Both denominators", caption, overall, columns)


def _diagnostics(track: Track, overall: pd.DataFrame, intervals: str) -> TableBlock:
    lifts = [
        Column("n_pick_reached", "Reached", "count"),
        _rate("lift_given_reached", "Then lifted", "lift_", "few_reached"),
    ]
    claims = [
        Column("n_claimed", "Claimed done", "count"),
        _rate("false_claim_rate", "Falsely", "false_claim_", "few_claimed"),
    ]
    lifting, claiming = bool(track.total("n_pick_reached")), bool(track.total("n_claimed"))
    caption = (
        "Of the answers to lift that the robot reached, the share that it lifted. " * lifting
        + "Of the queries that the policy claimed to have finished, the share that failed. " * claiming
        + intervals
    )
    title = " and ".join(["lifting"] * lifting + ["false claims"] * claiming).capitalize()
    return track.table("exec_diagnostics", title, caption, overall, [_CELL, *lifts * lifting, *claims * claiming])


def _gaps(track: Track) -> TableBlock:
    caption = (
        "Each pair of cells on their common queries. The gap is in points, with a paired 95% interval. p is McNemar's "
        f"exact test, Holm-corrected over {len(track.pairs):,} pairs; the last column leaves out errors and missing "
        "results."
    )
    columns = [
        Column("cell_a", "A", "name"),
        Column("cell_b", "B", "name"),
        Column("n_common", "n", "count"),
        Column("n_only_a", "Only A", "count"),
        Column("n_only_b", "Only B", "count"),
        Column("gap", "Gap", "points", 1, ("gap_ci_low", "gap_ci_high")),
        Column("p_holm", "p", "p"),
        Column("p_holm_scored", "p when scored", "p"),
    ]
    return track.table("exec_pairs", "Which gaps are real", caption, track.pairs, columns, source="exec_pairs")


def _flipped(track: Track) -> TableBlock:
    flips = track.flips.groupby(["query_id", "flip_reason"])["cell"].agg(n_cells="size", cells=", ".join).reset_index()
    columns = [
        Column("query_id", "Query"),
        Column("flip_reason", "Why"),
        Column("n_cells", "Cells", "count"),
        Column("cells", "Which"),
    ]
    caption = "Queries that fail under the strict rule and succeed under the per-answer rule."
    return track.table("exec_flips", "Flipped queries", caption, flips, columns, source="exec_scores", paper=False)


def _ranking(track: Track, overall: pd.DataFrame) -> FigureBlock:
    strict = ["sr_c_strict", "strict_ci_low", "strict_ci_high"] * track.by_answer
    caption = (
        "Success by cell, with 95% intervals. Intervals that overlap can hide a real gap, which the paired test finds."
    )
    frame = overall[["cell", "n_planned", "sr_c", "ci_low", "ci_high", *strict]]
    size_in = (6.0, min(1.1 + 0.3 * len(frame), 30.0))
    return FigureBlock(track.named("exec_ranking"), track.titled("Ranking"), caption, frame, _draw_ranking, size_in)


def _draw_ranking(axes: Axes, frame: pd.DataFrame) -> None:
    rules = {"per-answer rule": ("sr_c", "", "o", "C0"), "strict rule": ("sr_c_strict", "strict_", "s", "#8a8a8a")}
    rules = {label: rule for label, rule in rules.items() if rule[0] in frame}
    for place, (label, (rate, prefix, marker, colour)) in enumerate(rules.items()):
        rows = [row + 0.3 * (place - (len(rules) - 1) / 2) for row in range(len(frame))]
        axes.hlines(rows, 100 * frame[f"{prefix}ci_low"], 100 * frame[f"{prefix}ci_high"], color=colour)
        axes.plot(100 * frame[rate], rows, marker, color=colour, label=label, clip_on=False)
    axes.set_yticks(range(len(frame)), [f"{cell} (n = {n:,})" for cell, n in frame[["cell", "n_planned"]].to_numpy()])
    axes.set(xlim=(0, 100), ylim=(len(frame) - 0.4, -0.6), xlabel="Queries that succeeded (%)")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    if len(rules) > 1:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
