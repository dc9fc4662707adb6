"""Finding the rows of a table file, whatever it was saved as. Cells stay untyped."""

import csv
import io
import itertools
import re
import zipfile
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow
import pyarrow.parquet as pq

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.cells import as_text, normalized
from scenebench_assets.formats.text import parse_json, read_text

_HEADER_WITHIN = 50
csv.field_size_limit(limits.TEXT_TABLE_BYTES)


@dataclass(frozen=True)
class Rows:
    """Cells under the file's own headers, indexed by the row number that an editor shows."""

    frame: pd.DataFrame
    decimal_comma: bool = False


def read_rows(path: Path, expected: Collection[str]) -> Iterator[Rows]:
    """The rows of one file, in one or more batches. `expected` names tell a header from a title above it."""
    suffix = path.suffix.lower()
    if suffix in (".parquet", ".pq"):
        return _parquet(path)
    if suffix in (".xlsx", ".xlsm"):
        return _workbook(path, expected)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return iter([Rows(records_frame(json_records(path), path))])
    if suffix in (".csv", ".tsv", ".txt", ".tab"):
        return iter([_delimited(path, expected)])
    raise InputError("this is not a CSV, TSV, JSON, JSON Lines, Parquet or xlsx file", path)


def json_records(path: Path) -> dict[int, Any]:
    """The values of a JSON array or of JSON Lines, by row number. Any other JSON document is one value."""
    text = read_text(path)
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
    columns = {key: [record.get(key) for record in records.values()] for key in keys}
    return pd.DataFrame({key: pd.Series(cells, list(records), object) for key, cells in columns.items()})


def _parquet(path: Path) -> Iterator[Rows]:
    try:
        with pq.ParquetFile(path) as file:
            if file.metadata.num_rows > limits.TABLE_ROWS:
                raise InputError(f"tables are limited to {limits.TABLE_ROWS:,} rows", path)
            row = 1
            for batch in file.iter_batches(1 << 17):
                frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True)
                frame = frame.drop(columns="__index_level_0__", errors="ignore")
                yield Rows(frame.set_axis(pd.RangeIndex(row, row := row + len(frame))))
    except (OSError, pyarrow.ArrowException) as error:
        raise InputError(f"this Parquet file is damaged or cut short: {error}", path) from error


def _sheets(path: Path) -> dict[str, list[list[Any]]]:
    import openpyxl

    sheets: dict[str, list[list[Any]]] = {}
    cells = 0
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > limits.TEXT_TABLE_BYTES:
            raise InputError(f"workbooks are limited to {limits.TEXT_TABLE_BYTES:,} bytes unzipped", path)
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            # The size that a sheet declares is often wrong, and rows would be cut or padded to it.
            sheet.reset_dimensions()
            for row in sheet.iter_rows(values_only=True):
                if (cells := cells + len(row) + 1) > limits.SPREADSHEET_CELLS:
                    raise InputError(f"workbooks are limited to {limits.SPREADSHEET_CELLS:,} cells", path)
                sheets.setdefault(sheet.title, []).append(["" if cell is None else cell for cell in row])
    return sheets


def _workbook(path: Path, expected: Collection[str]) -> Iterator[Rows]:
    try:
        sheets = _sheets(path)
    except (OSError, zipfile.BadZipFile, zlib.error, KeyError, SyntaxError, ValueError) as error:
        raise InputError(f"this workbook is damaged or cut short: {error}", path) from error
    matches = {name: _best_header(rows, expected)[0] for name, rows in sheets.items() if rows}
    best = [name for name, count in matches.items() if count == max(matches.values())]
    if len(best) > 1 and matches[best[0]]:
        raise InputError(f"the sheets {' and '.join(best)} could each be the table. Save one sheet a file", path)
    for name in best[:1]:
        yield Rows(_under_header(list(enumerate(sheets[name], 1)), expected, path))


def _delimited(path: Path, expected: Collection[str]) -> Rows:
    text = read_text(path)
    top = text[: 1 << 18].splitlines()
    separator = max(",;\t|", key=lambda mark: _best_header(csv.reader(top, delimiter=mark), expected)[0])
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [(reader.line_num, cells) for cells in reader]
    except csv.Error as error:
        raise InputError(f"a quotation mark is misplaced or never closed ({error})", path, reader.line_num) from error
    return Rows(_under_header(rows, expected, path), decimal_comma=separator == ";")


def _best_header(rows: Iterable[Sequence[Any]], expected: Collection[str]) -> tuple[int, int]:
    """How many expected names the likeliest header row holds, and its position."""
    counts = [len({normalized(cell) for cell in row} & set(expected)) for row in itertools.islice(rows, _HEADER_WITHIN)]
    return max(counts, default=0), counts.index(max(counts)) if counts else 0


def _under_header(rows: list[tuple[int, Any]], expected: Collection[str], path: Path) -> pd.DataFrame:
    rows = [(row, cells) for row, cells in rows if any(map(str.strip, map(str, cells)))]
    if not rows:
        return pd.DataFrame()
    position = _best_header((cells for _, cells in rows), expected)[1]
    header = rows[position][1]
    # Files joined with `cat` repeat their header.
    body = [(row, cells) for row, cells in rows[position + 1 :] if cells != header]
    width = max(place for place, cell in enumerate(header, 1) if str(cell).strip())
    for row, cells in body:
        if len(cells) > len(header) and any(str(cell).strip() for cell in cells[width:]):
            hint = "Is a separator unquoted, or a header missing?"
            raise InputError(f"this row has {len(cells)} cells, and the header {width}. {hint}", path, row)
    frame = pd.DataFrame([cells[:width] for _, cells in body], index=[row for row, _ in body], dtype=object)
    frame = frame.reindex(columns=range(width)).set_axis([as_text(cell) or "" for cell in header[:width]], axis=1)
    return frame.loc[:, frame.columns != ""]
