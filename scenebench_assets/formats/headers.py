"""Which rows of a CSV file or a sheet are headers, and which sheet is the table.

Only a title, a closing total or a sheet about something else is left out. What could be rows is read or refused.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.formats.cells import FALSE, TRUE, as_text, normalized
from scenebench_assets.formats.workbook import NumberedRows

HEADER_WITHIN = 50
_SAMPLE_ROWS = 1000
_KINDS = {
    "bit": re.compile(r"[01]([.,]0+)?"),
    "number": re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?"),
    # One letter may as well name a column, as `n` and `y` do.
    "yes or no": re.compile("|".join(word for word in (*TRUE, *FALSE) if len(word) > 1)),
    "nested": re.compile(r"(?s)[\[{].*[\]}]"),
}
_VALUES = {"bit", "number", "yes or no"}
_TOTALS = {
    "total",
    "totals",
    "grand_total",
    "sum",
    "average",
    "mean",
    "overall",
    "합계",
    "평균",
    "合计",
    "合計",
    "平均",
}


@dataclass(frozen=True)
class Expected:
    """The `normalized` names that a table's header may hold, and those of them that it cannot do without."""

    names: Collection[str] = ()
    required: Collection[str] = ()

    def among(self, cells: Sequence[Any]) -> list[str]:
        return [name for name in _names(cells) if name in self.names]


@dataclass(frozen=True)
class Section:
    """A header and the rows under it. Files joined with `cat` have several, which need not have the same columns."""

    header_row: int
    header: list[Any]
    body: NumberedRows


class Likeness:
    """Tells whether a row that stands elsewhere could be one of a table's rows."""

    def __init__(self, body: NumberedRows) -> None:
        sample = [cells for _, cells in body[:_SAMPLE_ROWS]]
        self._shapes = {_shape(cells) for cells in sample}
        self._values = {pair for cells in sample for pair in _placed(cells)}

    def fits(self, cells: Sequence[Any]) -> bool:
        """It has a row's kinds of cell in the same places, and a number, a yes or no, or a text that recurs."""
        shape = _shape(cells)
        return shape in self._shapes and not (_VALUES.isdisjoint(shape) and self._values.isdisjoint(_placed(cells)))


def header_position(rows: NumberedRows, expected: Expected) -> int:
    """The row with most of the expected names. Without any, the first that spans the table and holds no value."""
    top = [cells for _, cells in rows[:HEADER_WITHIN]]
    counts = [len(expected.among(cells)) for cells in top]
    for at in sorted(range(len(top)), key=lambda at: -counts[at]):
        if counts[at] and not _is_under_a_header(top, at, expected):
            return at
    shapes = [_shape(cells) for cells in top]
    width = Counter(map(len, reversed(shapes))).most_common(1)[0][0]
    return next((at for at, shape in enumerate(shapes) if len(shape) >= width and _VALUES.isdisjoint(shape)), 0)


def sections(rows: NumberedRows, expected: Expected, path: Path) -> list[Section]:
    """The rows, none of them blank, cut at each header. Those above the first must be a title."""
    if not rows:
        return []
    header = rows[header_position(rows, expected)][1]
    # Most rows are told from a header without a look at each cell.
    spellings = {*expected.names, *filter(as_text, header)}
    title: NumberedRows = []
    found: list[Section] = []
    for row, cells in rows:
        if cells is header or (not spellings.isdisjoint(cells) and _heads_alike(cells, header, expected)):
            if title and found and found[-1].body and len(_placed(found[-1].body[-1][1])) == 1:
                _drop_second_title(found[-1].body, title, path)
            if not found or cells != found[-1].header:
                found.append(Section(row, cells, []))
        else:
            (found[-1].body if found else title).append((row, cells))
    for section in found:
        while section.body and _ends_in_a_total(section.body):
            section.body.pop()
    if title:
        _require_title(title, found[0], path)
    if expected.names and not expected.among(header) and not any(section.body for section in found):
        problem = f"there are no rows, or no header: this row names none of {some(sorted(expected.names), 12)}"
        raise InputError(problem, path, found[0].header_row)
    return found


def table_sheet(sheets: Mapping[str, NumberedRows], expected: Expected, path: Path) -> NumberedRows:
    """The rows of the sheet whose header fits best. Sheets are never pooled, as each may be another run's."""
    tables = {}
    for name, rows in sheets.items():
        if rows:
            at = header_position(rows, expected)
            tables[name] = Section(*rows[at], rows[at + 1 :])
    if not tables:
        return []
    best = max(tables, key=lambda name: (len(expected.among(tables[name].header)), len(tables[name].body)))
    rivals = [name for name in tables if name == best or _rivals(sheets[name], tables[name], tables[best], expected)]
    if len(rivals) > 1:
        raise InputError(f"the sheets {' and '.join(rivals)} could each be the table. Save one sheet a file", path)
    return sheets[best]


def _rivals(rows: NumberedRows, other: Section, best: Section, expected: Expected) -> bool:
    """Whether another sheet has the table's columns, give or take some, or rows like its rows under any header."""
    ours, theirs = set(_names(best.header)), set(_names(other.header))
    as_good = len(expected.among(other.header)) == len(expected.among(best.header)) > 0
    alike = len(ours & theirs) >= min(2, len(ours), len(theirs)) and (ours - theirs).isdisjoint(expected.required)
    if other.body and (as_good or alike):
        return True
    likeness, sample = Likeness(best.body), rows[-_SAMPLE_ROWS:]
    return 2 * sum(likeness.fits(cells) for _, cells in sample) >= len(sample)


def _is_under_a_header(top: list[list[Any]], at: int, expected: Expected) -> bool:
    """Whether a row is data that happens to hold a column's name, such as the result `success`."""
    cells, shape = top[at], _shape(top[at])
    if all(len(_shape(above)) < len(shape) for above in top[:at]):
        return False
    if len(expected.among(cells)) >= min(2, len(_names(cells))):
        return not _VALUES.isdisjoint(shape) and 2 * len(expected.among(cells)) <= len(shape)
    others = (other for other in top[1:] if not _heads_alike(other, cells, expected))
    recurs = any(not _placed(cells).isdisjoint(_placed(other)) for other in others)
    return recurs or not _VALUES.isdisjoint(shape)


def _heads_alike(cells: Sequence[Any], header: Sequence[Any], expected: Expected) -> bool:
    """Whether a row is this header again, perhaps in another order or with columns added or left out."""
    ours, theirs = set(_names(header)), set(_names(cells))
    if ours <= theirs:
        return True
    if len(ours & theirs) < 2 or not _VALUES.isdisjoint(_shape(cells)):
        return False
    return theirs <= {*ours, *expected.names} or not theirs.isdisjoint(expected.among(header)[:1])


def _ends_in_a_total(body: NumberedRows) -> bool:
    """Whether the last row is one such as `Total,,15`. A strategy named `mean` has rows like the others, and stays."""

    def is_named(cells: Sequence[Any]) -> bool:
        return not _TOTALS.isdisjoint(_names(cells)[:1])

    last = body[-1][1]
    if not is_named(last):
        return False
    others = [cells for _, cells in body[-_SAMPLE_ROWS:-1]]
    if any(_names(cells)[0] == _names(last)[0] for cells in others if is_named(cells)):
        return False
    shapes = {_shape(cells) for cells in others if not is_named(cells)}
    return bool(shapes) and _shape(last) not in shapes


def _drop_second_title(body: NumberedRows, title: NumberedRows, path: Path) -> None:
    """Under the first one's title a table is more of the same. Under another, it is about something else."""
    row, cells = body.pop()
    if _names(cells) != _names(title[-1][1]):
        remedy = "Put what tells the tables apart in a column, or save one a file"
        raise InputError(f"another table begins here, under its own title. {remedy}", path, row)


def _require_title(title: NumberedRows, first: Section, path: Path) -> None:
    likeness = Likeness(first.body)
    shapes = Counter(_shape(cells) for _, cells in title)
    for row, cells in title:
        shape = _shape(cells)
        if likeness.fits(cells) or (shapes[shape] >= 3 and not _VALUES.isdisjoint(shape)):
            problem = f"this row looks like data, but the header is below it, in row {first.header_row}"
            raise InputError(f"{problem}. Give it a header with the same names, or delete it", path, row)


def _names(cells: Sequence[Any]) -> list[str]:
    return [name for name in dict.fromkeys(map(normalized, cells)) if name]


def _placed(cells: Sequence[Any]) -> set[tuple[int, str]]:
    return {(place, text) for place, cell in enumerate(cells) if cell != "" and (text := as_text(cell))}


def _shape(cells: Sequence[Any]) -> tuple[str, ...]:
    """The kind of each cell, up to the last that is filled."""
    kinds = {place: _kind(text.lower()) for place, text in _placed(cells)}
    return tuple(kinds.get(place, "blank") for place in range(max(kinds, default=-1) + 1))


def _kind(text: str) -> str:
    return next((kind for kind, pattern in _KINDS.items() if pattern.fullmatch(text)), "text")
