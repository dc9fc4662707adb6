"""The tables and the figure of `[exec]`, for one track at a time."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scenebench_assets.execution.report import grids, measures
from scenebench_assets.execution.report.track import Track, tests_in
from scenebench_assets.report.content import Block, Column, FigureBlock, TableBlock
from scenebench_assets.stats.gaps import ALPHA

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_CITABLE_N = 30
_PAPER_ROWS = 200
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


def blocks(track: Track) -> list[Block]:
    summary = track.summary.assign(
        too_small=track.summary["n_planned"] < _CITABLE_N,
        few_reached=track.summary["n_pick_reached"] < _CITABLE_N,
        few_claimed=track.summary["n_claimed"] < _CITABLE_N,
    )
    overall, strata = summary[summary["stratum"] == "all"], summary[summary["stratum"] != "all"]
    intervals, where = track.intervals, track.where
    seeds = [Column("n_seeds", "Seeds", "count")] if track.has_seeds else []
    rates = [*seeds, _N, _SUCCESS, *(_RULES if track.by_answer else _SCORED)]
    meaning = "Errors and missing results count as failures. " + (
        "A query succeeds when every answer is lifted, or reached where it cannot be lifted. The strict rule asks for "
        "every answer to be lifted unless the query itself asks only to reach. Gain is their difference, in points."
        if track.by_answer
        else "Success when scored leaves them out."
    )
    caption = " ".join([f"Success by cell{where}.", meaning, intervals, *track.caveats])
    columns = [_CELL, *rates]
    if len(overall) > 1:
        caption += " Ranks order the observed rates, whether or not their gaps are real."
        columns.append(Column("rank", "Rank", "count"))
        if track.by_answer:
            columns.append(Column("rank_strict", "Strict rank", "count"))
    found: list[Block] = [
        *grids.blocks(track),
        track.table("exec_summary", "Success by cell", caption, overall, columns, headline=not track.label),
        *measures.blocks(track),
    ]
    if len(overall) > 1:
        found.append(_ranking(track, overall))
    if not strata.empty:
        caption = f"Success by stratum{where}. {meaning} {intervals}"
        columns = [Column("stratum", "Stratum"), *rates]
        if len(overall) > 1:
            columns.insert(1, _CELL)
        found.append(track.table("exec_strata", "Success by stratum", caption, strata, columns))
    found.append(_accounting(track, overall, intervals))
    if track.total("n_pick_reached") or track.total("n_claimed"):
        found.append(_diagnostics(track, overall, intervals))
    if not track.pairs.empty:
        found += [_gaps(track, track.pairs), _going_on(track)]
    if not track.stratum_pairs.empty:
        found.append(_gaps(track, track.stratum_pairs.sort_values("significant", ascending=False, kind="stable")))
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
    topics, sentences, columns = [], [], [_CELL]
    if track.total("n_pick_reached"):
        topics.append("lifting")
        sentences.append("Of the answers to lift that the robot reached, the share that it lifted.")
        columns.append(Column("n_pick_reached", "Reached", "count"))
        columns.append(_rate("lift_given_reached", "Then lifted", "lift_", "few_reached"))
    if track.total("n_claimed"):
        topics.append("false claims")
        sentences.append("Of the queries that the policy claimed to have finished, the share that failed.")
        columns.append(Column("n_claimed", "Claimed done", "count"))
        columns.append(_rate("false_claim_rate", "Falsely", "false_claim_", "few_claimed"))
    title = " and ".join(topics).capitalize()
    return track.table("exec_diagnostics", title, " ".join([*sentences, intervals]), overall, columns)


def _gaps(track: Track, pairs: pd.DataFrame) -> TableBlock:
    # A name, or the word "undecided", would make the table wider than a page.
    letters = pd.Series(np.where(pairs["gap"] > 0, "A", "B"), pairs.index)
    pairs = pairs.assign(verdict=letters.where(pairs["significant"]))
    paired, within = pairs["n_common"] > 0, "stratum" in pairs
    family = "all pairs and values of a strata column" if within else f"the number of pairs ({len(pairs):,})"
    caption = (
        f"The gap is A less B, in points, with a 95% interval that leaves out zero where the plain p is below {ALPHA}. "
        f"p is from {tests_in(pairs)}. Holm's p is corrected for {family}, and Scored "
        f"repeats it without errors and missing results. Real names the better cell where Holm's p is below {ALPHA}; "
        "a dash there is undecided."
    )
    if paired.any():
        caption += " Paired cells are compared on the queries that both were planned on."
    if not paired.all():
        caption += " Unpaired cells are compared within the strata that both ran."
    counts = {"n_common": "n"} if paired.all() else {"n_a": "n of A", "n_b": "n of B"}
    if pairs["n_left_out"].any():
        counts["n_left_out"] = "Left out"
        caption += " Left out counts the trials of either cell that the comparison does not use."
    only = []
    if paired.any() and not within:
        caption += " Only counts the queries that one of the two got right."
        only = [Column("n_only_a", "A", "count", group="Only"), Column("n_only_b", "B", "count", group="Only")]
        pairs[["n_only_a", "n_only_b"]] = pairs[["n_only_a", "n_only_b"]].astype("Int64").where(paired)
    columns = [
        Column("cell_a", "A", "name"),
        Column("cell_b", "B", "name"),
        *(Column(key, header, "count") for key, header in counts.items()),
        *only,
        Column("gap", "Gap", "points", 1, ("gap_ci_low", "gap_ci_high")),
        Column("p_value", "Plain", "p", group="p"),
        Column("p_holm", "Holm", "p", group="p"),
        Column("p_holm_scored", "Scored", "p", group="p"),
        Column("verdict", "Real"),
    ]
    if pairs["test"].nunique() > 1:
        columns.append(Column("test", "Test"))
    if not within:
        return track.table("exec_pairs", "Which gaps are real", caption, pairs, columns, source="exec_pairs")
    name, columns = "exec_stratum_pairs", [Column("stratum", "Stratum"), *columns]
    paper = len(pairs) <= _PAPER_ROWS
    return track.table(name, "Gaps within each stratum", caption, pairs, columns, source=name, paper=paper)


def _going_on(track: Track) -> TableBlock:
    caption = (
        "If you chose when to stop by looking at the results, go by the anytime p, which stays valid then. It is of "
        "one pair, with no correction for others. For an undecided pair, Trials is how many a cell, in all, would "
        "find a gap of this size four times in five."
    )
    columns = [
        Column("cell_a", "A", "name"),
        Column("cell_b", "B", "name"),
        Column("gap", "Gap", "points", 1),
        Column("p_anytime", "Anytime p", "p"),
        Column("n_needed", "Trials", "count", group="Needed"),
        *([Column("seeds_needed", "Seeds", "count", group="Needed")] if track.has_seeds else []),
    ]
    return track.table("exec_stopping", "Stop, or run more", caption, track.pairs, columns, source="exec_pairs")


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
    strict = ["sr_c_strict", "strict_ci_low", "strict_ci_high"] if track.by_answer else []
    caption = "Success by cell, with 95% intervals. Intervals that overlap can hide a real gap, which the test finds."
    caption = " ".join([caption, *track.caveats])
    frame = overall[["cell", "n_planned", "sr_c", "ci_low", "ci_high", *strict]].assign(ranked=overall["rank"].notna())
    size_in = (6.0, min(1.1 + 0.3 * len(frame), 30.0))
    return FigureBlock(track.named("exec_ranking"), track.titled("Ranking"), caption, frame, _draw_ranking, size_in)


def _draw_ranking(axes: Axes, frame: pd.DataFrame) -> None:
    rules = {"per-answer rule": ("sr_c", "", "o", "C0"), "strict rule": ("sr_c_strict", "strict_", "s", "#8a8a8a")}
    rules = {label: rule for label, rule in rules.items() if rule[0] in frame}
    for place, (label, (rate, prefix, marker, colour)) in enumerate(rules.items()):
        rows = [row + 0.3 * (place - (len(rules) - 1) / 2) for row in range(len(frame))]
        axes.hlines(rows, 100 * frame[f"{prefix}ci_low"], 100 * frame[f"{prefix}ci_high"], color=colour)
        axes.plot(100 * frame[rate], rows, marker, color=colour, label=label, clip_on=False)
    labels = [
        f"{cell} (n = {n:,})" if ranked else f"{cell} (n = {n:,}, not ranked)"
        for cell, n, ranked in frame[["cell", "n_planned", "ranked"]].to_numpy()
    ]
    axes.set_yticks(range(len(frame)), labels)
    axes.set(xlim=(0, 100), ylim=(len(frame) - 0.4, -0.6), xlabel="Queries that succeeded (%)")
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    if len(rules) > 1:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, borderaxespad=0)
