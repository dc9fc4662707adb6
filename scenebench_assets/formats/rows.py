"""Finding the rows of a table file, whatever it was saved as. Cells stay untyped."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats import parquet
from scenebench_assets.formats.cells import WrittenNaN, as_text, normalized
from scenebench_assets.formats.json_text import parse_json
from scenebench_assets.formats.text import read_text
from scenebench_assets.formats.workbook import NumberedRows, read_sheets

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
TEXT_SUFFIXES = (*JSON_SUFFIXES, ".csv", ".tsv", ".txt", ".tab")
TABLE_SUFFIXES = (*parquet.SUFFIXES, *_WORKBOOK_SUFFIXES, *TEXT_SUFFIXES)
_HEADER_WITHIN = 50
csv.field_size_limit(limits.TEXT_TABLE_BYTES)


@dataclass(frozen=True)
class Rows:
    """Cells under the file's own headers, indexed by the row number that an editor shows."""

    frame: pd.DataFrame
    decimal_comma: bool = False


def binary_rows(path: Path, expected: Collection[str]) -> Iterator[Rows]:
    """The rows of a Parquet file or a workbook, in batches. `expected` names tell a header from a title above it."""
    suffix = path.suffix.lower()
    if suffix in parquet.SUFFIXES:
        return _parquet(path)
    if suffix in _WORKBOOK_SUFFIXES:
        return _workbook(path, expected)
    raise InputError("this is not a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file", path)


def text_rows(text: str, path: Path, expected: Collection[str]) -> Rows:
    """The rows of a file with one of the `TEXT_SUFFIXES`, from a reading of its text."""
    if path.suffix.lower() in JSON_SUFFIXES:
        return Rows(records_frame(_records(text, path), path))
    return _delimited(text, path, expected)


def json_records(path: Path, encoding: str | None = None) -> dict[int, Any]:
    """The values of a JSON array or of JSON Lines, by row number. Any other JSON document is one value."""
    return _records(read_text(path, encoding), path)


def _records(text: str, path: Path) -> dict[int, Any]:
    lines = {row: line for row, line in enumerate(re.split(r"\r\n?|\n", text), 1) if line.strip()}
    first_two = [line.strip() for line in itertools.islice(lines.values(), 2)]
    if all(line.startswith("{") for line in first_two):
        return {row: parse_json(line, path, row) for row, line in lines.items()}
    document = parse_json(text, path)
    return dict(enumerate(document if isinstance(document, list) else [document], 1))


def records_frame(records: dict[int, Any], path: Path) -> pd.DataFrame:
    """JSON objects as rows, with None for a key that a row lacks."""
    for row, record in records.items():
        if not isinstance(record, dict):
            raise InputError("each row must be a JSON object", path, row)
    keys = dict.fromkeys(key for record in records.values() for key in record)
    _refuse_sprawl(len(records), len(keys), path)
    columns = {key: [record.get(key) for record in records.values()] for key in keys}
    columns = {key: [cell if cell == cell else WrittenNaN(cell) for cell in cells] for key, cells in columns.items()}
    return pd.DataFrame({key: pd.Series(cells, list(records), object) for key, cells in columns.items()})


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


def _workbook(path: Path, expected: Collection[str]) -> Iterator[Rows]:
    sheets = {name: _filled(rows) for name, rows in read_sheets(path).items()}
    matches = {name: _best_header((cells for _, cells in rows), expected)[0] for name, rows in sheets.items() if rows}
    best = [name for name, count in matches.items() if count == max(matches.values())]
    if len(best) > 1 and matches[best[0]]:
        raise InputError(f"the sheets {' and '.join(best)} could each be the table. Save one sheet a file", path)
    for name in best[:1]:
        yield Rows(_under_header(sheets[name], expected, path))


def _delimited(text: str, path: Path, expected: Collection[str]) -> Rows:
    top = text[: 1 << 18].splitlines()
    separator = max(",;\t|", key=lambda mark: _best_header(csv.reader(top, delimiter=mark), expected)[0])
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = _filled((reader.line_num, cells) for cells in reader)
    except csv.Error as error:
        raise InputError(f"a quotation mark is misplaced or never closed ({error})", path, reader.line_num) from error
    return Rows(_under_header(rows, expected, path), decimal_comma=separator == ";")


def _best_header(rows: Iterable[Sequence[Any]], expected: Collection[str]) -> tuple[int, int]:
    """How many expected names the likeliest header row holds, and its position."""
    counts = [len({normalized(cell) for cell in row} & set(expected)) for row in itertools.islice(rows, _HEADER_WITHIN)]
    return max(counts, default=0), counts.index(max(counts)) if counts else 0


def _filled(rows: Iterable[tuple[int, list[Any]]]) -> NumberedRows:
    return [(row, cells) for row, cells in rows if any(map(str.strip, map(str, cells)))]


def _under_header(rows: NumberedRows, expected: Collection[str], path: Path) -> pd.DataFrame:
    if not rows:
        return pd.DataFrame()
    position = _best_header((cells for _, cells in rows), expected)[1]
    header = rows[position][1]
    # Files joined with `cat` repeat their header.
    body = [(row, cells) for row, cells in rows[position + 1 :] if cells != header]
    width = max(place for place, cell in enumerate(header, 1) if str(cell).strip())
    _refuse_sprawl(len(body), width, path)
    for row, cells in body:
        if len(cells) > len(header) and any(str(cell).strip() for cell in cells[width:]):
            hint = "Is a separator unquoted, or a header missing?"
            raise InputError(f"this row has {len(cells)} cells, and the header {width}. {hint}", path, row)
    frame = pd.DataFrame([cells[:width] for _, cells in body], index=[row for row, _ in body], dtype=object)
    frame = frame.reindex(columns=range(width)).set_axis([as_text(cell) or "" for cell in header[:width]], axis=1)
    return frame.loc[:, frame.columns != ""]
