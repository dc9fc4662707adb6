"""A file's bytes as text. Nothing is guessed, and a byte that cannot be decoded is an error only where it is used."""

import codecs
import json
import re
from pathlib import Path
from typing import Any

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.layout import FILE_NAME

# UTF-32's mark begins with UTF-16's.
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
UNDECODED = re.compile("[\udc80-\udcff]")
"""How `read_text` keeps a byte that it cannot decode. No table can hold one, so it is refused or `escaped`."""
ESCAPE = re.compile(r"\\x[89a-f][0-9a-f]")
"""The same byte, once `escaped`."""


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text: UTF-8, or what its byte-order mark says. `encoding` is the code page of a file that is neither."""
    try:
        if path.stat().st_size > limits.TEXT_TABLE_BYTES:
            raise InputError(f"text files are limited to {limits.TEXT_TABLE_BYTES:,} bytes. Save it as Parquet", path)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    marked = next((name for mark, name in _MARKS.items() if data.startswith(mark)), None)
    try:
        return data.decode(marked or "utf-8")
    except UnicodeDecodeError:
        codec = marked or encoding or "utf-8"
    try:
        return data.decode(codec, "surrogateescape")
    except UnicodeDecodeError as error:
        row = data[: error.start].decode(codec, "replace").count("\n") + 1
        raise InputError(f"this {codec} text is damaged or cut short", path, row) from error


def has_undecoded(value: Any) -> bool:
    """Whether a text, or any text within lists and dicts, holds a byte that `read_text` could not decode."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, skipkeys=True, default=id)
    return not text.isascii() and bool(UNDECODED.search(text))


def escaped(text: str) -> str:
    r"""With each undecoded byte spelled out, as in `\xb1`."""
    return UNDECODED.sub(lambda byte: f"\\x{ord(byte[0]) & 0xFF:x}", text)


def undecoded_error(what: str, path: Path | str, row: int | None) -> InputError:
    """For text that is used, in a file that the `encoding` setting applies to."""
    remedy = f'Save the file as UTF-8, or name its code page at the top of {FILE_NAME}, as in `encoding = "cp949"`'
    return InputError(f"{what} is not UTF-8, nor in a code page that `encoding` names. {remedy}", path, row)


def require_utf_8(value: Any, what: str, path: Path, row: int | None = None) -> None:
    """For the metadata that a dataset's own tools wrote, and can only read as UTF-8."""
    if has_undecoded(value):
        raise InputError(f"{what} is not UTF-8. Save the file as UTF-8: `encoding` is for tables only", path, row)
