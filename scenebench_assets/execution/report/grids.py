"""The paper's main table, and its figure, for each `strata` column."""

import itertools
import math
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from scenebench_assets.core.paths import file_stem
from scenebench_assets.execution.report.track import Track, tests_in
from scenebench_assets.execution.schemas import AVERAGE
from scenebench_assets.report.content import Block, Column, FigureBlock, TableBlock
from scenebench_assets.stats.gaps import ALPHA

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_COLUMNS_A_PANEL, _DOTS, _LABELS, _HEADLINE_COLUMNS = 6, 8, 60, 16
_PARTS = ("ci_low", "ci_high", "n", "n_success", "letters", "best", "n_seeds", "seed_sd")


def blocks(track: Track) -> list[Block]:
    grids = track.grid.groupby("by", sort=False)
    return [block for by, grid in grids for block in (_table(track, str(by), grid), _figure(track, str(by), grid))]


def numbers(track: Track) -> dict[str, str]:
    averages = track.grid.loc[track.grid["value"] == AVERAGE, ["cell", "by", "rate"]]
    return {f"{cell} {by} average": f"{rate:.1%}" for cell, by, rate in averages.to_numpy()}


def _values(grid: pd.DataFrame) -> pd.Series:
    """Each column's printed name, by its value and in order."""
    return grid.sort_values("value_order").drop_duplicates("value").set_index("value")["value_name"]


def _table(track: Track, by: str, grid: pd.DataFrame) -> TableBlock:
    rows, values = grid.drop_duplicates("cell").set_index("cell"), _values(grid)
    keys = {value: value if value == AVERAGE else f"{by}={value}" for value in values.index}
    wide = (
        grid.astype(dict.fromkeys(["rate", *_PARTS], object))
        .pivot(index="cell", columns="value", values=["rate", *_PARTS])
        .reindex(rows.index)
    )
    wide.columns = [keys[value] if part == "rate" else f"{keys[value]} {part}" for part, value in wide.columns]
    seeds = grid.groupby("cell")["n_seeds"].agg(lambda counts: _span(counts.fillna(1))).rename("seeds")
    frame = pd.concat([rows["cell_name"].rename("cell"), seeds[rows.index], wide], axis=1).reset_index(drop=True)
    compared = len(rows) > 1
    columns = [
        Column(
            key,
            values[value],
            "percent",
            1,
            (f"{key} ci_low", f"{key} ci_high"),
            spread=f"{key} seed_sd" if track.has_seeds else None,
            bold=f"{key} best" if compared else None,
            letters=f"{key} letters" if compared else None,
            unshown=(f"{key} n", f"{key} n_success", *([f"{key} n_seeds"] if track.has_seeds else [])),
        )
        for value, key in keys.items()
    ]
    leading = [Column("cell", "Method" if track.has_seeds else "Cell", "name")]
    if track.has_seeds:
        leading.append(Column("seeds", "Seeds"))
    return track.table(
        f"exec_grid_{file_stem(by)}",
        f"Success by {by}",
        _caption(track, by, grid),
        frame,
        [*leading, *columns],
        source="exec_grid",
        headline=len(columns) <= _HEADLINE_COLUMNS,
        panels=math.ceil(len(columns) / _COLUMNS_A_PANEL),
        stacked=True,
    )


def _span(counts: pd.Series) -> str:
    return f"{counts.min():,}" if counts.min() == counts.max() else f"{counts.min():,} to {counts.max():,}"


def _caption(track: Track, by: str, grid: pd.DataFrame) -> str:
    entries = grid[grid["value"] != AVERAGE]
    by_value = entries.groupby("value_name", sort=False)["n"]
    sizes = f"{_span(entries['n'])} trials an entry"
    if entries["n"].nunique() > 1 and (by_value.nunique() == 1).all() and len(by_value) <= _COLUMNS_A_PANEL:
        sizes = " and ".join(f"{n:,} trials for {name}" for name, n in by_value.first().items())
    sentences = [f"Success by {by}{track.where}, from {sizes}."]
    if track.has_seeds:
        sentences.append("Entries are the mean ± standard deviation over training seeds.")
    if grid["seed_sd"].isna().any():
        sentences.append("Brackets are 95% intervals.")
    sentences.append(f"The average counts each {by} equally.")
    if len(entries) < grid["cell"].nunique() * entries["value"].nunique():
        sentences.append(f"A dash is a {by} that was not run, and a row with one has no average.")
    if grid["cell"].nunique() > 1:
        tests = tests_in(track.stratum_pairs) or "no test, as no two ran the same"
        sentences.append(
            "Bold marks the highest rate of a column and all that are not told apart from it. Entries of a column "
            f"that share a letter are not told apart ({tests}; p < {ALPHA}, Holm-corrected over all pairs and columns, "
            "and over the average's pairs by themselves)."
        )
    if track.total("n_error") + track.total("n_missing"):
        sentences.append(
            "Errors and missing results count as failures, but a gap that rests on them tells nothing apart."
        )
    return " ".join([*sentences, *track.caveats])


def _figure(track: Track, by: str, grid: pd.DataFrame) -> FigureBlock:
    frame = grid[["cell", "cell_name", "value", "value_name", "value_order", "rate", "ci_low", "ci_high", "best"]]
    n_cells, n_values = grid["cell"].nunique(), grid["value"].nunique()
    name, title = track.named(f"exec_grid_{file_stem(by)}"), track.titled(f"Success by {by}, at a glance")
    start, marked = f"Success by {by}{track.where}", "the highest rate of its column, or one not told apart from it"
    if n_values <= _DOTS and n_cells <= 2 * _DOTS:
        caption = f"{start}, with 95% intervals. A filled mark is {marked}."
        size_in = (6.0, max(2.8, 0.5 + 0.18 * n_cells))
        return FigureBlock(name, title, " ".join([caption, *track.caveats]), frame, _draw_dots, size_in)
    caption = " ".join([f"{start}. A dot marks {marked}. The table has the intervals.", *track.caveats])
    size_in = (min(4.0 + 0.3 * n_cells, 12.0), 1.6 + 0.16 * min(n_values, _LABELS))
    return FigureBlock(name, title, caption.replace("its column", "its row"), frame, _draw_tiles, size_in)


def _draw_dots(axes: Axes, frame: pd.DataFrame) -> None:
    values, cells = _values(frame), frame.groupby("cell", sort=False)
    handles, names = [], []
    for (place, (_, own)), marker in zip(enumerate(cells), itertools.cycle("osD^v"), strict=False):
        x = values.index.get_indexer(own["value"]) + 0.7 * ((place + 0.5) / len(cells) - 0.5)
        colour = f"C{place}"
        axes.vlines(x, 100 * own["ci_low"], 100 * own["ci_high"], color=colour, linewidth=1.1)
        faces = [colour if best else "white" for best in own["best"]]
        axes.scatter(
            x, 100 * own["rate"], 20, marker=marker, facecolors=faces, edgecolors=colour, zorder=3, clip_on=False
        )
        handles += axes.plot([], [], marker, color=colour)
        names.append(own["cell_name"].iloc[0])
    slanted = values.str.len().max() * len(values) > 50
    axes.set_xticks(
        range(len(values)), _short(values), rotation=30 if slanted else 0, ha="right" if slanted else "center"
    )
    if AVERAGE in values:
        axes.axvline(len(values) - 1.5, color="#bbbbbb", linewidth=0.8)
    floor = 10 * math.floor(10 * frame["ci_low"].min())
    axes.set(xlim=(-0.5, len(values) - 0.5), ylim=(floor, 100), ylabel="Success (%)")
    axes.tick_params(axis="x", length=0)
    axes.grid(axis="y")
    axes.legend(handles, _short(names), loc="upper left", bbox_to_anchor=(1, 1), borderaxespad=0, handletextpad=0)


def _short(names: Iterable[str]) -> list[str]:
    return [name if len(name) <= 40 else f"{name[:19]}…{name[-20:]}" for name in names]


def _draw_tiles(axes: Axes, frame: pd.DataFrame) -> None:
    values, cells = _values(frame), frame.drop_duplicates("cell").set_index("cell")["cell_name"]
    x, y = cells.index.get_indexer(frame["cell"]), values.index.get_indexer(frame["value"])
    rates = np.full((len(values), len(cells)), np.nan)
    rates[y, x] = 100 * frame["rate"]
    tiles = axes.imshow(rates, cmap="Blues", vmin=0, vmax=100, aspect="auto", interpolation="none")
    axes.figure.colorbar(tiles, ax=axes, label="Success (%)", aspect=40)
    best = frame["best"].to_numpy()
    axes.plot(x[best], y[best], "o", color="#e69f00", markersize=min(3, 200 / len(values)))
    for axis, names in ((axes.xaxis, cells), (axes.yaxis, values)):
        # Where not all fit, a few show the order.
        shown = range(len(names) - 1, -1, -1 if len(names) <= _LABELS else -(len(names) // 10))
        axis.set_ticks(shown, _short(names.iloc[shown]))
    axes.tick_params(length=0, labelsize=7)
    axes.tick_params(axis="x", rotation=90)
