"""The tables and the figure of the visibility section."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from scenebench_assets.report.content import Column, FigureBlock, TableBlock

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Facts = dict[str, Any]
SIDES = {True: "seen", False: "unseen"}
_STRATEGY = Column("strategy", "Strategy", "name")
_GROUP = Column("model_group", "Models")
_DELTA = ("delta", "delta_ci_low", "delta_ci_high")
_LOC = ("loc", "loc_ci_low", "loc_ci_high")
_BREAKDOWNS = {
    "kind": ("by kind of query", [_GROUP, Column("level", "Kind"), _STRATEGY]),
    "last_event": (
        "by whether the query asks about the last event",
        [_GROUP, Column("level", "Last event"), _STRATEGY],
    ),
    "model": ("for each model", [Column("model_group", "Model"), _STRATEGY]),
}


def label_words(facts: Facts) -> str:
    if facts["label_source"] == "official":
        if facts["n_tied"]:
            return f"official labels (intervals hold whichever side the {facts['n_tied']:,} tied queries are)"
        return "official labels"
    return f"pseudo-labels (seen: at least {facts['threshold_px']:,} px in {facts['camera']})"


def main_table(cells: pd.DataFrame, facts: Facts) -> TableBlock:
    caption = f"Localization score (loc) on seen and unseen queries, by {label_words(facts)}."
    return _table("ablation", "Seen and unseen", caption, cells, facts, headline=True)


def interval_table(cells: pd.DataFrame, facts: Facts) -> TableBlock:
    """The main table again, with the intervals of `loc` that it has no room for."""
    caption = f"The main table with every interval, by {label_words(facts)}."
    return _table("intervals", "Every interval", caption, cells, facts, [_GROUP, _STRATEGY], full=True)


def gain_table(gain: pd.DataFrame, facts: Facts) -> TableBlock:
    caption = (
        f"Does memory help more when the object is out of view? Each strategy's gain in loc over {facts['baseline']} "
        f"on seen and on unseen queries, by {label_words(facts)}, and their difference with a 95% interval clustered "
        "by episode. n counts the queries that both strategies have a score for. The interval and p are for one "
        "strategy at a time. The verdict on the unseen gain rests on p after Holm's correction over the strategies."
    )
    columns = [_GROUP, _STRATEGY]
    for side in SIDES.values():
        columns.append(Column(f"n_{side}", "n", "count", group=side.title()))
        columns.append(Column(f"delta_{side}", "Δ", "signed", too_small="too_small", group=side.title()))
    columns.append(Column("gap", "Unseen − seen", "signed", interval=("ci_low", "ci_high"), too_small="too_small"))
    columns += [Column("p", "p", "p"), Column("p_holm", "Holm p", "p"), Column("verdict", "Verdict")]
    name, title = "visibility_gain", "Is the gain larger on unseen queries?"
    return TableBlock(name, title, caption, gain, columns, name, _notes(None, facts), headline=True)


def breakdown_tables(breakdowns: pd.DataFrame, facts: Facts, largest_change: str) -> list[TableBlock]:
    parts = dict(iter(breakdowns.groupby("breakdown")))
    labels, limit = label_words(facts), facts["sensitivity_px"]
    grey = f"seen queries under {limit:,} px (n = {facts['n_grey']:,})"
    caption = f"The main table without the {grey}, which are left out and not relabelled, by {labels}. {largest_change}"
    block = _table(
        f"ablation_{limit}px", f"Without seen queries under {limit:,} px", caption, parts["sensitivity"], facts
    )
    blocks = [replace(block, notes=[*block.notes, f"Also excluded: {grey}"])]
    for name, (words, keys) in _BREAKDOWNS.items():
        if name in parts:
            caption = f"Localization score (loc) {words}, by {labels}."
            blocks.append(_table(f"by_{name}", words.capitalize(), caption, parts[name], facts, keys))
    if "hidden" in parts:
        caption = "Localization score (loc) on hidden queries, which have no pixels by definition and need no label."
        block = _table("hidden", "Hidden queries", caption, parts["hidden"], facts, sides={False: "hidden"})
        notes = [f"n: {facts['n_hidden']:,} hidden queries, which are in no other table", *_missing(parts["hidden"])]
        blocks.append(replace(block, notes=notes))
    return [replace(block, source="visibility_breakdowns") for block in blocks]


def threshold_figure(thresholds: pd.DataFrame, facts: Facts) -> FigureBlock:
    group, threshold_px = thresholds["model_group"].iloc[0], facts["threshold_px"]
    frame = thresholds[thresholds["model_group"] == group].assign(chosen_px=threshold_px)
    caption = (
        f"How much more each strategy gains over {facts['baseline']} on unseen than on seen queries, as the pixel "
        f"threshold moves (models: {group}). Every point uses pseudo-labels. Bars are 95% intervals clustered by "
        f"episode, hollow points have too few queries to cite, and the dotted line marks {threshold_px:,} px."
    )
    return FigureBlock("visibility_threshold", "The gain against the threshold", caption, frame, _draw_thresholds)


def _draw_thresholds(axes: Axes, frame: pd.DataFrame) -> None:
    strategies = frame.groupby("strategy", sort=False)
    lines = []
    for place, (_, rows) in enumerate(strategies):
        # Side by side, so that the bars do not hide each other.
        x = rows["threshold_px"] * 1.3 ** ((place + 0.5) / len(strategies) - 0.5)
        colour, small = f"C{place}", rows["too_small"]
        lines += axes.plot(x, rows["gap"].mask(small), "o-", color=colour)
        axes.vlines(x[~small], rows["ci_low"][~small], rows["ci_high"][~small], color=colour, linewidth=0.9)
        axes.plot(x[small], rows["gap"][small], "o", color=colour, markerfacecolor="white")
    axes.axhline(0, color="#555555", linewidth=0.8)
    axes.axvline(frame["chosen_px"].iloc[0], color="#555555", linewidth=0.8, linestyle=":")
    axes.set(xscale="log", xlabel="Pixels from which a query is seen", ylabel="Gain on unseen − gain on seen (loc)")
    ticks = np.unique(frame["threshold_px"])
    axes.set_xticks(ticks, [f"{tick // 1000}k" if tick % 1000 == 0 else str(tick) for tick in ticks])
    axes.minorticks_off()
    axes.legend(lines, [name for name, _ in strategies], loc="center left", bbox_to_anchor=(1, 0.5))


def _table(
    name: str,
    title: str,
    caption: str,
    cells: pd.DataFrame,
    facts: Facts,
    keys: Sequence[Column] = (_STRATEGY,),
    *,
    sides: dict[bool, str] = SIDES,
    full: bool = False,
    headline: bool = False,
) -> TableBlock:
    """One row a key, with the sides next to each other. Model groups that are not a key each get a panel.

    `full` adds the intervals of `loc`, and then a page has room for one side at a time.
    """
    caption, notes = f"{caption} {_reading(cells, facts)}", _notes(cells, facts)
    cells = cells.set_index([key.key for key in keys])
    if "model_group" not in cells:
        cells = cells.assign(model_group="")
    cells.loc[cells.index.get_level_values("strategy") == facts["baseline"], list(_DELTA)] = np.nan
    groups = list(cells["model_group"].unique())
    values: dict[str, pd.Series] = {}
    columns = list(keys)
    for group, (seen, side) in itertools.product(groups, sides.items()):
        part = cells[(cells["model_group"] == group) & (cells["seen"] == seen)]
        prefix, span = (f"{group}_{side}_", f"{group}: {side}") if len(groups) > 1 else (f"{side}_", side.title())
        values |= {prefix + key: part[key] for key in ("n", "n_missing", "too_small", *_LOC, *_DELTA)}
        columns.append(Column(prefix + "n", "n", "count", group=span))
        if cells["n_missing"].any():
            columns.append(Column(prefix + "n_missing", "missing", "count", group=span))
        loc, delta = ((prefix + low, prefix + high) for _, low, high in (_LOC, _DELTA))
        columns.append(Column(prefix + "loc", "loc", "number", 3, loc if full else None, prefix + "too_small", span))
        columns.append(Column(prefix + "delta", "Δ", "signed", 3, delta, prefix + "too_small", span))
    frame = pd.DataFrame(values, index=cells.index.unique()).reset_index()
    panels = len(groups) * (len(sides) if full else 1)
    return TableBlock(
        f"visibility_{name}", title, caption, frame, columns, "visibility_ablation", notes, True, headline, panels
    )


def _reading(cells: pd.DataFrame, facts: Facts) -> str:
    reading = (
        f"Δ is the difference from {facts['baseline']} on the same queries. Brackets hold 95% intervals, clustered by "
        "episode."
    )
    if not cells["n_missing"].any():
        return reading
    return (
        f"{reading} “missing” counts absent scores, one for each query and model, which loc and Δ leave out. Rows that "
        "lack scores are over other queries or models, and cannot be ranked against the rest."
    )


def _notes(cells: pd.DataFrame | None, facts: Facts) -> list[str]:
    source, excluded = label_words(facts), f"{facts['n_hidden']:,} hidden"
    if facts["label_source"] == "official":
        excluded += f", {facts['n_unsure']:,} unsure, {facts['n_tied']:,} tied"
    else:
        source += ", from pixels"
    return [
        f"Label source: {source}",
        f"n: {facts['n_seen']:,} seen and {facts['n_unseen']:,} unseen queries",
        f"Excluded: {excluded} queries; {facts['n_unknown_scores']:,} scores of unknown queries",
        *([] if cells is None else _missing(cells)),
    ]


def _missing(cells: pd.DataFrame) -> list[str]:
    short = cells.groupby("strategy", sort=False)["n_missing"].sum()
    listed = ", ".join(f"{strategy} {count:,}" for strategy, count in short[short > 0].items())
    return [f"Missing scores: {listed or 'none'}"]
