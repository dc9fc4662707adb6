"""The cells of an xlsx workbook, which is a zip archive and may be far larger than its file."""

import re
import zipfile
import zlib
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError

type NumberedRows = list[tuple[int, list[Any]]]
_DAMAGE = (OSError, EOFError, zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, TypeError, ValueError)
_NO_VALUE = re.compile(rb"(</f>|<f [^<>]*/>)(<v ?/>|<v></v>)?</c>")


class UnsavedFormula(str):
    """A formula that a program wrote and no spreadsheet has computed. It is not a blank: its value is unknown."""


def read_sheets(path: Path) -> dict[str, NumberedRows]:
    """The rows of each sheet that has any. A formula gives the value that was saved with it."""
    try:
        lacks_values = _scan_archive(path)
        sheets = _sheets(path)
        if lacks_values:
            _mark_unsaved(sheets, path)
        return sheets
    except _DAMAGE as error:
        raise InputError(f"this workbook is damaged, cut short or locked by a password: {error}", path) from error


def _scan_archive(path: Path) -> bool:
    """Whether a formula may lack its value. Refuses in seconds where parsing up to a limit would take minutes."""
    with zipfile.ZipFile(path) as archive:
        _require_within(path, sum(member.file_size for member in archive.infolist()), 0)
        cells, lacks_values = 0, False
        for name in archive.namelist():
            with archive.open(name) as member:
                for block in iter(partial(member.read, 1 << 22), b""):
                    cells += block.count(b"</c>")
                    lacks_values = lacks_values or (b"<f" in block and bool(_NO_VALUE.search(block)))
        _require_within(path, 0, cells)
    return lacks_values


def _sheets(path: Path) -> dict[str, NumberedRows]:
    import openpyxl

    sheets: dict[str, NumberedRows] = {}
    size = cells = 0
    with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            # The size that a sheet declares is often wrong, and rows would be cut or padded to it.
            sheet.reset_dimensions()
            for number, row in enumerate(sheet.iter_rows(values_only=True), 1):
                # The archive holds no blank cell, and a repeated text only once.
                cells += len(row) or 1
                size += sum(len(cell) for cell in row if isinstance(cell, str))
                _require_within(path, size, cells)
                if row:
                    sheets.setdefault(sheet.title, []).append((number, ["" if cell is None else cell for cell in row]))
    return sheets


def _mark_unsaved(sheets: dict[str, NumberedRows], path: Path) -> None:
    """openpyxl gives either the formulas or their values."""
    import openpyxl

    with (
        closing(openpyxl.load_workbook(path, read_only=True)) as formulas,
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as values,
    ):
        for name, rows in sheets.items():
            formulas[name].reset_dimensions()
            values[name].reset_dimensions()
            by_number = dict(rows)
            for number, pair in enumerate(zip(formulas[name].rows, values[name].rows, strict=True), 1):
                for place, (formula, saved) in enumerate(zip(*pair, strict=True)):
                    # A formula that came to an empty text is saved with the type of a text.
                    if formula.data_type == "f" and saved.value is None and saved.data_type == "n":
                        by_number[number][place] = UnsavedFormula(formula.value)


def _require_within(path: Path, size: int, cells: int) -> None:
    if size > limits.TEXT_TABLE_BYTES:
        raise InputError(f"workbooks are limited to {limits.TEXT_TABLE_BYTES:,} bytes unpacked", path)
    if cells > limits.SPREADSHEET_CELLS:
        raise InputError(f"workbooks are limited to {limits.SPREADSHEET_CELLS:,} cells", path)
