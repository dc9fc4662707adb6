"""The cells of an xlsx workbook, which is a zip archive and may be far larger than its file."""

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


def read_sheets(path: Path) -> dict[str, NumberedRows]:
    """The rows of each sheet that has any. A formula gives the value that was saved with it."""
    try:
        _refuse_by_archive(path)
        return _sheets(path)
    except _DAMAGE as error:
        raise InputError(f"this workbook is damaged, cut short or locked by a password: {error}", path) from error


def _refuse_by_archive(path: Path) -> None:
    """Takes seconds where parsing up to the limit would take minutes."""
    with zipfile.ZipFile(path) as archive:
        _require_within(path, sum(member.file_size for member in archive.infolist()), 0)
        cells = 0
        for name in archive.namelist():
            with archive.open(name) as member:
                cells += sum(block.count(b"</c>") for block in iter(partial(member.read, 1 << 22), b""))
        _require_within(path, 0, cells)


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


def _require_within(path: Path, size: int, cells: int) -> None:
    if size > limits.TEXT_TABLE_BYTES:
        raise InputError(f"workbooks are limited to {limits.TEXT_TABLE_BYTES:,} bytes unpacked", path)
    if cells > limits.SPREADSHEET_CELLS:
        raise InputError(f"workbooks are limited to {limits.SPREADSHEET_CELLS:,} cells", path)
