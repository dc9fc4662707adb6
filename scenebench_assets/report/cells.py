"""A table's cells as text, so that LaTeX, Markdown, HTML and the terminal all show the same digits."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from scenebench_assets.report.content import Column, TableBlock

BLANK = "–"
TOO_SMALL = "†"
TOO_SMALL_NOTE = f"{TOO_SMALL} Too few cases to cite."


@dataclass(frozen=True)
class Cell:
    value: str
    interval: str = ""
    too_small: bool = False
    bold: bool = False
    letters: str = ""

    def __str__(self) -> str:
        return " ".join(filter(None, [self.value + (TOO_SMALL if self.too_small else ""), self.letters, self.interval]))


def is_numeric(column: Column) -> bool:
    return column.kind not in ("text", "name")


def formatted(value: Any, column: Column) -> str:
    if pd.api.types.is_list_like(value):
        return ", ".join(map(str, value))
    if pd.isna(value):
        return BLANK
    if not is_numeric(column):
        return ("yes" if value else "no") if pd.api.types.is_bool(value) else str(value)
    if column.kind == "count":
        return f"{round(value):,}".replace("-", "−")
    if column.kind == "p" and value < 10**-column.digits:
        return f"<{10**-column.digits:.{column.digits}f}"
    scaled = value * 100 if column.kind in ("percent", "points") else value
    sign = "+" if column.kind in ("signed", "points") and value != 0 else ""
    # A value that rounds to zero keeps its sign: on an interval's bound, it says whether zero is inside.
    return f"{scaled + 0.0:{sign}.{column.digits}f}".replace("-", "−")


def cell(row: dict[Any, Any], column: Column) -> Cell:
    value = formatted(row[column.key], column)
    if value == BLANK:
        return Cell(value)
    bounds = [formatted(row[key], column) for key in column.interval or ()]
    interval = f"[{', '.join(bounds)}]" if set(bounds) - {BLANK} else ""
    too_small, spread, bold, letters = (
        row[key] if key and pd.notna(row[key]) else None
        for key in (column.too_small, column.spread, column.bold, column.letters)
    )
    return Cell(
        f"{value}%" if column.kind == "percent" else value,
        interval if spread is None else f"± {formatted(spread, column)}",
        bool(too_small),
        bool(bold),
        letters or "",
    )


def cells(block: TableBlock, limit: int | None = None) -> list[list[Cell]]:
    rows = block.frame[value_keys(block)].iloc[:limit].astype(object)
    return [[cell(row, column) for column in block.columns] for row in _dicts(rows)]


def _dicts(frame: pd.DataFrame) -> list[dict[Any, Any]]:
    """`to_dict` looks up each column by itself, and a grid may have thousands."""
    keys = frame.columns.tolist()
    return [dict(zip(keys, row, strict=True)) for row in frame.to_numpy().tolist()]


def widest_intervals(rows: list[list[Cell]]) -> list[str]:
    """Each column's widest. The others are padded to it, so that the values before them line up."""
    return [max((cell.interval for cell in column), key=len) for column in zip(*rows, strict=True)]


def caption(block: TableBlock) -> str:
    """The block's caption, which explains the dagger wherever a cell has one."""
    marks = [column.too_small for column in block.columns if column.too_small]
    unexplained = block.frame[marks].any(axis=None) and TOO_SMALL not in block.caption
    return f"{block.caption} {TOO_SMALL_NOTE}" if unexplained else block.caption


def spans(block: TableBlock) -> list[tuple[str, int]]:
    """Each spanning header with the number of columns under it. Empty for a table that has none."""
    groups = [column.group for column in block.columns]
    return [(group, len(list(run))) for group, run in itertools.groupby(groups)] if any(groups) else []


def naming(block: TableBlock) -> list[Column]:
    """The leading columns, which say what a row is about."""
    return list(itertools.takewhile(lambda column: not is_numeric(column), block.columns)) or [block.columns[0]]


def panels(block: TableBlock) -> list[TableBlock]:
    keys = naming(block)
    rest = list(block.columns[len(keys) :])
    width = math.ceil(len(rest) / block.panels)
    return [replace(block, columns=keys + rest[at * width :][:width], panels=1) for at in range(block.panels)]


def full_header(column: Column) -> str:
    """For formats that have one header row."""
    return f"{column.group}: {column.header}" if column.group else column.header


def value_keys(block: TableBlock) -> list[str]:
    keys = (
        key
        for each in block.columns
        for key in (
            each.key,
            *(each.interval or ()),
            each.too_small,
            each.spread,
            each.bold,
            each.letters,
            *each.unshown,
        )
    )
    return list(dict.fromkeys(filter(None, keys)))


def records(block: TableBlock) -> list[dict[Any, Any]]:
    """The unrounded values behind the cells, with their bounds and marks. None stands for a blank."""
    frame = block.frame[value_keys(block)].astype(object)
    return _dicts(frame.where(frame.notna(), None))
