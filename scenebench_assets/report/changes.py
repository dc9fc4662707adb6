"""What differs between two versions of a table: cells that moved, and signs, significance and rankings that flipped."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from scenebench_assets.report.cells import BLANK, cell, formatted, full_header, is_numeric
from scenebench_assets.report.content import Column

type RowValues = dict[str, Any]
_ALPHA = 0.05
_DIFFERENCES = ("signed", "points")


@dataclass(frozen=True)
class Move:
    """A cell that reads differently, or whose meaning flipped."""

    row: str
    column: str
    before: str
    after: str
    change: str = ""
    flip: str = ""


def compare(columns: Sequence[Column], before: list[RowValues], after: list[RowValues]) -> list[Move]:
    """Rows are told apart by the fewest leading columns that do so in both versions."""
    for width in range(1, len(columns) + 1):
        keys, measures = columns[:width], columns[width:]
        old, new = ({tuple(_label(row, key) for key in keys): row for row in rows} for rows in (before, after))
        if (len(old), len(new)) == (len(before), len(after)):
            break
    moves = []
    for key in new | old:
        if key in old and key in new:
            moves += [move for column in measures if (move := _move(", ".join(key), column, old[key], new[key]))]
        else:
            moves.append(
                Move(", ".join(key), "the whole row", *(_whole(rows.get(key), measures) for rows in (old, new)))
            )
    return [*_rankings(keys, measures, old, new), *moves]


def _whole(row: RowValues | None, columns: Sequence[Column]) -> str:
    if row is None:
        return BLANK
    return "; ".join(f"{column.header} {cell(defaultdict(lambda: None, row), column)}" for column in columns)


def _label(row: RowValues, key: Column) -> str:
    value = formatted(row.get(key.key), key)
    return f"{key.header} = {value}" if is_numeric(key) or value in ("yes", "no") else value


def _move(row: str, column: Column, old: RowValues, new: RowValues) -> Move | None:
    # A column may be new, as human-corrected rates are once there are labels.
    old = dict.fromkeys(new) | old
    before, after = str(cell(old, column)), str(cell(new, column))
    if not is_numeric(column) or None in (old[column.key], new[column.key]):
        return Move(row, full_header(column), before, after) if before != after else None
    flips = ["sign"] if column.kind in _DIFFERENCES and old[column.key] * new[column.key] < 0 else []
    if (significant := _is_significant(new, column)) != _is_significant(old, column):
        flips.append("now significant" if significant else "no longer significant")
    if before == after and not flips:
        return None
    points = column.kind in ("percent", "points")
    step = Column("", "", "points" if points else "signed", 0 if column.kind == "count" else column.digits)
    change = formatted(new[column.key] - old[column.key], step) + (" points" if points else "")
    return Move(row, full_header(column), before, after, change, ", ".join(flips))


def _is_significant(row: RowValues, column: Column) -> bool:
    if column.kind == "p":
        return bool(row[column.key] < _ALPHA)
    bounds = [row[key] for key in column.interval or ()] if column.kind in _DIFFERENCES else []
    return bool(bounds) and None not in bounds and bounds[0] * bounds[1] > 0


def _rankings(
    keys: Sequence[Column],
    measures: Sequence[Column],
    old: dict[tuple[str, ...], RowValues],
    new: dict[tuple[str, ...], RowValues],
) -> Iterator[Move]:
    """Names are ranked among the rows that share their other keys. Only those that passed another are listed."""
    place = next((place for place, key in enumerate(keys) if key.kind == "name"), None)
    if place is None:
        return
    groups = defaultdict(list)
    for key in new:
        if key in old:
            groups[key[:place] + key[place + 1 :]].append(key)
    for group, members in groups.items():
        told = set()
        for column in (column for column in measures if column.kind in ("number", "percent", *_DIFFERENCES)):
            scores = {key[place]: (old[key].get(column.key), new[key][column.key]) for key in members}
            scores = {name: pair for name, pair in scores.items() if None not in pair}
            swapped = {
                name for pair in itertools.combinations(scores, 2) if _swapped(*map(scores.get, pair)) for name in pair
            }
            before, after = (_order({name: scores[name][side] for name in sorted(swapped)}) for side in (0, 1))
            if swapped and (before, after) not in told:
                told.add((before, after))
                yield Move(", ".join(group) or "all rows", full_header(column), before, after, flip="ranking")


def _swapped(one: Any, other: Any) -> bool:
    # Rounded, because two means that are equal may differ in their last bit.
    return round(one[0] - other[0], 12) * round(one[1] - other[1], 12) < 0


def _order(scores: dict[str, Any]) -> str:
    ranked = sorted(scores, key=lambda name: -scores[name])
    return " > ".join(" = ".join(tied) for _, tied in itertools.groupby(ranked, scores.get))
