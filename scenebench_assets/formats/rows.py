"""Finding the rows of a table file, whatever it was saved as. Cells stay untyped."""

import csv
import io
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats import parquet
from scenebench_assets.formats.cells import WrittenNaN, as_text
from scenebench_assets.formats.headers import (
    HEADER_WITHIN,
    Expected,
    Likeness,
    Section,
    header_position,
    sections,
    table_sheet,
)
from scenebench_assets.formats.json_text import parse_json
from scenebench_assets.formats.text import escaped, has_undecoded, read_text, undecoded_error
from scenebench_assets.formats.workbook import NumberedRows, UnsavedFormula, read_sheets

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TEXT_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".txt", ".tab")
TABLE_SUFFIXES = (*parquet.SUFFIXES, *_WORKBOOK_SUFFIXES, *TEXT_SUFFIXES)
csv.field_size_limit(limits.TEXT_TABLE_BYTES)


@dataclass(frozen=True)
class Rows:
    """Cells under the file's own headers, indexed by the row number that an editor shows."""

    frame: pd.DataFrame
    decimal_comma: bool | None = False
    """None for the rows of several files, where one file's cells say nothing of another's marks."""
    header_row: int | None = None


def binary_rows(path: Path, expected: Expected) -> Iterator[Rows]:
    """The rows of a Parquet file or a workbook, in batches. `expected` names tell a header from a title above it."""
    suffix = path.suffix.lower()
    if suffix in parquet.SUFFIXES:
        return _parquet(path)
    if suffix in _WORKBOOK_SUFFIXES:
        return _workbook(path, expected)
    raise InputError("this is not a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file", path)


def text_rows(text: str, path: Path, expected: Expected) -> list[Rows]:
    """The rows under each header of a file with one of the `TEXT_SUFFIXES`."""
    if path.suffix.lower() in JSON_SUFFIXES:
        return [Rows(records_frame(_records(text, path), path))]
    return _delimited(text, path, expected)


def json_records(path: Path, encoding: str | None = None) -> dict[int, Any]:
    """The values of a JSON array or of JSON Lines, by row number. Any other JSON document is one value.

    They may hold undecoded bytes, as `read_text` leaves them. `typed` sees to those.
    """
    return _records(read_text(path, encoding), path)


def readable(frame: pd.DataFrame, is_used: Callable[[Any], bool], origin: Path | str) -> pd.DataFrame:
    """Refuses a cell whose value is not known, under a header that is used. Elsewhere it is escaped, or blank."""
    frame = frame.copy(deep=False)
    for place, (header, cells) in enumerate(frame.items()):
        values = cells.tolist() if cells.dtype == object else []
        if UnsavedFormula not in set(map(type, values)) and not has_undecoded(values):
            continue
        if not is_used(header):
            spelled = [None if isinstance(cell, UnsavedFormula) else as_text(cell) for cell in values]
            frame.isetitem(place, pd.Series([text and escaped(text) for text in spelled], frame.index, object))
            continue
        for row, cell in cells.items():
            if isinstance(cell, UnsavedFormula):
                remedy = "Open the workbook in a spreadsheet program, and save it"
                raise InputError(f"{header} is a formula whose value was never saved. {remedy}", origin, row)
            if has_undecoded(cell):
                raise undecoded_error(str(header), origin, row)
    return frame


def _records(text: str, path: Path) -> dict[int, Any]:
    first_two = itertools.islice(re.finditer(r"\S[^\r\n]*", text), 2)
    if all(line[0].startswith("{") for line in first_two):
        lines = enumerate(re.split(r"\r\n?|\n", text), 1)
        return {row: parse_json(line, path, row) for row, line in lines if line.strip()}
    document = parse_json(text, path)
    return dict(enumerate(document if isinstance(document, list) else [document], 1))


def records_frame(records: dict[int, Any], path: Path) -> pd.DataFrame:
    """JSON objects as rows, with None for a key that a row lacks."""
    for row, record in records.items():
        if not isinstance(record, dict):
            raise InputError("each row must be a JSON object", path, row)
    keys = dict.fromkeys(itertools.chain.from_iterable(records.values()))
    _refuse_sprawl(len(records), len(keys), path)
    cells = itertools.chain.from_iterable(map(record.get, keys) for record in records.values())
    return _frame([cell if cell == cell else WrittenNaN(cell) for cell in cells], records, map(escaped, keys))


def _frame(cells: Iterable[Any], numbers: Iterable[int], names: Iterable[str]) -> pd.DataFrame:
    """From the cells row by row. As one block, a small frame is made in a tenth of the time."""
    index, columns = pd.Index(np.fromiter(numbers, "int64")), _header(*names)
    values = np.fromiter(cells, object).reshape(len(index), len(columns))
    return pd.DataFrame(values, index, columns, dtype=object, copy=False)


@lru_cache(64)
def _header(*names: str) -> pd.Index:
    return pd.Index(names, object)


def _refuse_sprawl(rows: int, columns: int, path: Path) -> None:
    """A small file can leave out nearly all of its cells."""
    if rows * columns > limits.TABLE_CELLS:
        size = f"this one has {rows:,} rows and {columns:,} columns"
        raise InputError(f"tables are limited to {limits.TABLE_CELLS:,} cells, and {size}", path)


def _parquet(path: Path) -> Iterator[Rows]:
    with parquet.open_parquet(path, limits.TABLE_ROWS) as file:
        names = set(file.schema_arrow.names)
        sizes = (parquet.unpacked_bytes(path, file, group, names) for group in range(file.num_row_groups))
        parquet.refuse_past_limit(sizes, path)
        row = 1
        for batch in file.iter_batches(1 << 17):
            yield Rows(parquet.as_frame(batch).set_axis(pd.RangeIndex(row, row := row + len(batch))))


def _workbook(path: Path, expected: Expected) -> Iterator[Rows]:
    sheets = {name: _filled(rows) for name, rows in read_sheets(path).items()}
    for section in sections(table_sheet(sheets, expected, path), expected, path):
        yield Rows(_under_header(section, path), header_row=section.header_row)


def _delimited(text: str, path: Path, expected: Expected) -> list[Rows]:
    # Comments above the table hold any marks. Their last line may be the header, as NumPy writes it.
    text = re.sub(r"\A(?:#(?: .*)?\r?\n(?=#))+", lambda comments: "\n" * comments[0].count("\n"), text)
    top = text[: 1 << 18].splitlines()
    marks = [mark for mark in ",;\t|" if mark == "," or mark in text]
    separator = "," if len(marks) == 1 else max(marks, key=lambda mark: _fit(csv.reader(top, delimiter=mark), expected))
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise InputError(f"a quotation mark is misplaced or never closed ({error})", path, reader.line_num) from error
    found = sections(_filled(rows), expected, path)
    if reader.line_num > len(rows):
        for section in found:
            _refuse_quoted_rows(section, separator, path)
    return [Rows(_under_header(section, path), separator == ";", section.header_row) for section in found]


def _fit(split: Iterable[list[str]], expected: Expected) -> tuple[int, int]:
    """How well a separator splits the first rows: the expected names in the header, then the rows of one width."""
    rows = list(itertools.islice(((row, cells) for row, cells in enumerate(split) if any(cells)), HEADER_WITHIN))
    if not rows:
        return 0, 0
    widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
    return len(expected.among(rows[header_position(rows, expected)][1])), max(widths.values(), default=0)


def _refuse_quoted_rows(section: Section, separator: str, path: Path) -> None:
    """Two stray quotation marks, such as ditto marks, make one cell of all the rows between them."""
    likeness = None
    for row, cells in section.body:
        for place, cell in enumerate(cells):
            if ("\n" not in cell and "\r" not in cell) or cell.startswith(("[", "{")):
                continue
            likeness = likeness or Likeness(section.body)
            *whole, last = (line.split(separator) for line in re.split(r"\r\n?|\n", cell)[1:])
            # The last line stops at the closing mark, so the row's own cells stand in for the rest of it.
            closing = [[*last[:place], *cells[place:]]] if len(last) == place + 1 > 1 else []
            if any(len(line) == len(cells) > 1 and likeness.fits(line) for line in whole + closing):
                problem = "the quotation mark here and the next one make one cell of the rows between them"
                raise InputError(f"{problem}. Remove them", path, row - len(whole) - 1)


def _filled(rows: Iterable[tuple[int, list[Any]]]) -> NumberedRows:
    return [(row, cells) for row, cells in rows if any(map(str.strip, map(str, cells)))]


def _under_header(section: Section, path: Path) -> pd.DataFrame:
    header, body = section.header, section.body
    width = max(place for place, cell in enumerate(header, 1) if str(cell).strip())
    _refuse_sprawl(len(body), width, path)
    for row, cells in body:
        if len(cells) > len(header) and any(str(cell).strip() for cell in cells[width:]):
            hint = "Is a separator unquoted, or a header missing?"
            raise InputError(f"this row has {len(cells)} cells, and the header {width}. {hint}", path, row)
    padded = [cells if len(cells) == width else [*cells, *[None] * width][:width] for _, cells in body]
    names = [escaped(as_text(cell) or "") for cell in header[:width]]
    frame = _frame(itertools.chain.from_iterable(padded), (row for row, _ in body), names)
    return frame if all(names) else frame.loc[:, frame.columns != ""]
