"""Text and JSON files."""

import json
import re
from pathlib import Path
from typing import Any

import chardet
import numpy as np

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp949", "gb18030", "big5hkscs", "cp932", "cp1252")
_NON_ASCII = re.compile(rb'[\x80-\xff][^,;\t\r\n"]*')
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')


def read_text(path: Path) -> str:
    """A file's text, in any encoding that spreadsheets and editors save in."""
    try:
        if path.stat().st_size > limits.TEXT_TABLE_BYTES:
            raise InputError(f"text files are limited to {limits.TEXT_TABLE_BYTES:,} bytes. Save it as Parquet", path)
        data = path.read_bytes()
        # A table's ids and numbers say nothing of its encoding, and would drown the one name in it that does.
        telling = b"\n".join(dict.fromkeys(_NON_ASCII.findall(data)))
        return data.decode(chardet.detect(telling, include_encodings=_ENCODINGS)["encoding"] or "utf-8")
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    except UnicodeDecodeError as error:
        raise InputError("this is not text in a known encoding. Save it as UTF-8", path) from error


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path)


def parse_json(text: str, path: Path | str, row: int | None = None) -> Any:
    """`path` is the text's file, or a cell's name. `row` is its place in the file, where it is one line of many."""
    if text.count("[") + text.count("{") > limits.JSON_DEPTH and _depth(text) > limits.JSON_DEPTH:
        raise InputError(f"JSON may be nested {limits.JSON_DEPTH} deep at most", path, row)
    try:
        value = json.loads(text)
        if _SURROGATE.search(text):
            json.dumps(value, ensure_ascii=False).encode()
        return value
    except UnicodeEncodeError as error:
        raise InputError("a \\u escape here is half of a character", path, row) from error
    except ValueError as error:
        line = getattr(error, "lineno", None) if isinstance(path, Path) else None
        raise InputError(f"not valid JSON: {getattr(error, 'msg', error)}", path, row or line) from error


def _depth(text: str) -> int:
    marks = np.frombuffer(re.sub(r"[^\[\]{}]+", "", _JSON_STRING.sub("", text)).encode(), np.uint8)
    return int(np.where((marks == ord("[")) | (marks == ord("{")), 1, -1).cumsum().max(initial=0))
