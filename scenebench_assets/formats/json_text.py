"""JSON, within limits."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.text import UNDECODED, has_undecoded, read_text, undecoded_error

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_JSON_STRING = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"')


def read_json(path: Path) -> Any:
    """Its texts may hold undecoded bytes, so pass those that are used to `require_utf_8`."""
    return parse_json(read_text(path), path)


def parse_json(text: str, path: Path | str, row: int | None = None) -> Any:
    """`path` is the text's file, or a cell's name. `row` is its place in the file, where it is one line of many."""
    if text.count("[") + text.count("{") > limits.JSON_DEPTH and _depth(text) > limits.JSON_DEPTH:
        raise InputError(f"JSON may be nested {limits.JSON_DEPTH} deep at most", path, row)
    try:
        value = json.loads(text)
        if _SURROGATE.search(text):
            json.dumps(json.loads(UNDECODED.sub("?", text)), ensure_ascii=False).encode()
        return value
    except UnicodeEncodeError as error:
        raise InputError("a \\u escape here is half of a character", path, row) from error
    except ValueError as error:
        line = getattr(error, "lineno", None) if isinstance(path, Path) else None
        at = getattr(error, "pos", 0)
        if has_undecoded(text[max(0, at - 80) : at + 80]):
            # In Shift JIS, GBK and Big5, the second byte of a letter can be that of a backslash.
            raise undecoded_error("this is not valid JSON, and its text", path, row or line) from error
        raise InputError(f"not valid JSON: {getattr(error, 'msg', error)}", path, row or line) from error


def as_model[Model: BaseModel](model: type[Model], document: Any, what: str, path: Path) -> Model:
    """Another tool's document, or an error that says where it departs from `what` it should be."""
    try:
        return model.model_validate(document)
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"]))
        raise InputError(
            f"this is not {what}: {place}: {problem['msg'].partition(' or instance of ')[0]}", path
        ) from error


def _depth(text: str) -> int:
    marks = np.frombuffer(re.sub(r"[^\[\]{}]+", "", _JSON_STRING.sub("", text)).encode(), np.uint8)
    return int(np.where((marks == ord("[")) | (marks == ord("{")), 1, -1).cumsum().max(initial=0))
