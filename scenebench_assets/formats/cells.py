"""Turning cells as people type them into typed columns."""

import ast
import datetime
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal

import numpy as np
import pandas as pd

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.json_text import parse_json

TRUE = ("true", "yes", "y", "t", "1", "wahr", "vrai", "verdadero", "ja", "oui", "是", "예", "네")
FALSE = ("false", "no", "n", "f", "0", "falsch", "faux", "falso", "nein", "non", "否", "아니오", "아니요")
_ABSENT = ("na", "n/a", "#n/a", "null", "none", "<na>")
_UNITS = ("%", "s", "sec", "ms", "min", "m", "cm", "mm", "deg", "°")
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_INVISIBLE = re.compile(
    r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1b\x7f\xad\u034f\u061c\u180e\u200b\u200e\u200f\u202a-\u202e\u2060-\u206f\u3164\ufeff]"
    # Joiners and variation selectors do show in Persian, Indic scripts and emoji, but not after a Latin letter.
    r"|(?<![^\x00-\x7f])[\u200c\u200d\ufe00-\ufe0f]+"
)
_NESTED = (list, dict, tuple, np.ndarray)
_LONGEST_REPR = 1 << 20

type Fail = Callable[[Any, str], InputError]
"""Makes the error for the row with a given index."""


class WrittenNaN(float):
    """A NaN that a JSON file spells out, as opposed to the NaN that pandas puts for a blank."""


@dataclass(frozen=True)
class Field:
    """A column that a reader wants. A blank cell is always missing, never false or zero."""

    name: str
    kind: Literal["text", "name", "number", "integer", "boolean", "choice", "json", "numbers", "integers"] = "text"
    """A `name` is a text that groups rows, such as a policy's: spaces and marks that nobody can see do not tell two
    apart. `numbers` is a `number` where a cell holds one, and `json` where it holds a list or an object. `integers`
    is the same, but doubts the mark in `1.048` as `integer` does."""
    required: bool = False
    """The column must be there, with a value in every row."""
    blanks: bool = False
    """Lets a required column have blank cells."""
    choices: Sequence[str] = ()
    synonyms: Mapping[str, str | bool] = field(default_factory=dict)
    """Other spellings of choices, or of true and false, as `normalized` writes them."""
    unit: bool = False
    """Lets a `number` end in a unit, such as `%` or `s`, if the whole column has one and the same."""


def normalized(name: object) -> str:
    """`Query ID`, `queryId` and `query-id` are all `query_id`."""
    return _normalized(str(name))


@lru_cache(4096)
def _normalized(name: str) -> str:
    text = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", unicodedata.normalize("NFKC", name))
    return re.sub(r"[\W_]+", "_", text.casefold()).strip("_")


def as_text(cell: Any) -> str | None:
    """An id from any format: `007` stays `007`, and a spreadsheet's 7.0 is `7`. None for a blank."""
    if isinstance(cell, str):
        # An apostrophe before a formula sign is how exported files keep spreadsheets from running the cell.
        text = unicodedata.normalize("NFC", cell.strip())
        return (text[1:] if text[:2] in ("'=", "'+", "'-", "'@") else text) or None
    if isinstance(cell, _NESTED):
        return json.dumps(cell, ensure_ascii=False, default=_plain)
    if type(cell) is float and cell % 1 > 0:
        return str(cell)
    if cell is None or pd.isna(cell):
        return None
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    if isinstance(cell, float | np.floating) and float(cell).is_integer():
        return str(int(cell))
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        return cell.date().isoformat()
    return cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else str(cell)


def as_name(text: str) -> str | None:
    """With one plain space for any run of spaces, without zero-width marks or colour codes. None if that is all."""
    return unicodedata.normalize("NFC", " ".join(_INVISIBLE.sub("", text).split())) or None


def alike_names(names: Iterable[str]) -> list[list[str]]:
    """The groups of names that differ only in case or width, such as `Ours` and `ours`."""
    groups: dict[str, list[str]] = {}
    for name in sorted(set(names)):
        groups.setdefault(unicodedata.normalize("NFKC", name).casefold(), []).append(name)
    return [group for group in groups.values() if len(group) > 1]


def texts(cells: pd.Series) -> pd.Series:
    # Values of mixed types must not be grouped: True would pass for 1.
    if cells.dtype == object and pd.api.types.infer_dtype(cells) not in (
        "string",
        "integer",
        "floating",
        "boolean",
        "empty",
    ):
        return pd.Series([as_text(cell) for cell in cells], index=cells.index, dtype="str")
    return _by_value(cells, as_text).astype("str")


def as_names(cells: pd.Series) -> pd.Series:
    return _by_value(texts(cells), as_name).astype("str")


def convert(cells: pd.Series, wanted: Field, fail: Fail, *, decimal_comma: bool | None = False) -> pd.Series:
    """`str`, `float64`, `Int64`, `boolean`, or Python objects for `json` and the plurals."""
    if wanted.kind in ("numbers", "integers"):
        values = convert(cells, Field(wanted.name, "json"), fail)
        nested = values.map(lambda value: isinstance(value, _NESTED)).astype(bool)
        return values.where(nested, _numbers(cells[~nested], wanted, fail, decimal_comma))
    if wanted.kind == "json":
        return pd.Series([_json(cell, wanted, index, fail) for index, cell in cells.items()], cells.index, object)
    if wanted.kind in ("number", "integer"):
        return _numbers(cells, wanted, fail, decimal_comma)
    if wanted.kind == "name":
        return as_names(cells)
    text = texts(cells)
    if wanted.kind == "text":
        return text
    values, unknown = understood(text, wanted)
    allowed = ", ".join(wanted.choices or ("true", "false"))
    _refuse(unknown, text, fail, f"{wanted.name} is {{!r}}, which is not one of: {allowed}")
    return values.astype("boolean" if wanted.kind == "boolean" else "str")


def understood(text: pd.Series, wanted: Field) -> tuple[pd.Series, pd.Series]:
    """For a `boolean` or a `choice`: what each text means, and whether it is a word that means nothing here."""
    if wanted.kind == "boolean":
        meanings: dict[str, Any] = dict.fromkeys(TRUE, True) | dict.fromkeys(FALSE, False)
    else:
        meanings = {normalized(choice): choice for choice in wanted.choices}
    meanings = {word.replace("_", ""): meaning for word, meaning in (meanings | dict(wanted.synonyms)).items()}
    values = _by_value(text, lambda cell: meanings.get(_word(cell)))
    return values, values.isna() & text.notna() & ~text.str.lower().isin(_ABSENT)


def _word(cell: str) -> str:
    # Signs count in a number: -1 is not 1.
    if _NUMBER.fullmatch(cell):
        return re.sub(r"[.,]0+$", "", cell)
    # A tick is all mark, and may come with the selector that makes it an emoji.
    return normalized(cell).replace("_", "") or cell.removesuffix("\ufe0f")


def _by_value(cells: pd.Series, function: Callable[[Any], Any]) -> pd.Series:
    codes, distinct = pd.factorize(cells)
    return pd.Series(np.array([*map(function, distinct), None], dtype=object)[codes], index=cells.index, dtype=object)


def _refuse(bad: pd.Series, shown: pd.Series, fail: Fail, problem: str) -> None:
    if bad.any():
        index = bad.idxmax()
        raise fail(index, problem.replace("{!r}", repr(str(shown[index])[:80])))


def _numbers(cells: pd.Series, wanted: Field, fail: Fail, decimal_comma: bool | None) -> pd.Series:
    name = wanted.name
    if pd.api.types.is_numeric_dtype(cells):
        values = cells.astype("float64")
    else:
        if cells.dtype == object and not wanted.blanks:
            nan = cells.map(lambda cell: isinstance(cell, WrittenNaN)).astype(bool)
            _refuse(nan, cells, fail, f"{name} is NaN. Leave it blank or null where there is no value")
        text = texts(cells).str.lower().str.replace("−", "-").replace({"true": "1", "false": "0"})
        text = text.mask(text.isin([*_ABSENT, "nan"] if wanted.blanks else _ABSENT))
        if wanted.unit and len(units := text.dropna().str.replace(r"^.*[\d.,]\s*", "", regex=True).unique()) == 1:
            text = text.str.removesuffix(units[0] if units[0] in _UNITS else "").str.strip()
        given = text.dropna()
        problem = f"{name} is {{!r}}, which is not a finite number"
        if wanted.unit:
            problem += ". Give plain numbers, in one unit over all rows and files: 65 for 1:05"
        _refuse(~given.str.fullmatch(_NUMBER.pattern), given, fail, problem)
        _refuse(_ambiguous(given, wanted, decimal_comma), given, fail, f"{name} is {{!r}}, where the mark could "
                "be a decimal one or separate thousands. Save the numbers without thousands separators, "
                "and with a decimal point")  # fmt: skip
        values = text.str.replace(",", ".").astype("float64")
    _refuse(np.isinf(values), values, fail, f"{name} is {{!r}}, which is not a finite number")
    if wanted.kind != "integer":
        return values
    broken = values.notna() & ((values % 1 != 0) | (values.abs() > 2**53))
    _refuse(broken, values, fail, f"{name} is {{!r}}, which is not a whole number")
    return values.astype("Int64")


def _ambiguous(given: pd.Series, wanted: Field, decimal_comma: bool | None) -> pd.Series:
    """`1,234` is a decimal only where the file or the column's other cells show that its commas are."""
    grouped, comma = given.str.fullmatch(_GROUPED.pattern), given.str.contains(",")
    if decimal_comma is None:
        return grouped & (comma.any() or wanted.kind in ("integer", "integers"))
    if wanted.kind in ("integer", "integers"):
        return grouped & (comma | decimal_comma)
    return grouped & (~comma & comma.any() if decimal_comma or (comma & ~grouped).any() else comma)


def _json(cell: Any, wanted: Field, index: Any, fail: Fail) -> Any:
    if isinstance(cell, _NESTED):
        return _plain(cell) if isinstance(cell, np.ndarray | dict) else cell
    text = as_text(cell)
    if not text or text[0] not in "[{":
        return None if text == "null" else text
    try:
        return parse_json(_from_repr(text) if "'" in text or "(" in text else text, wanted.name)
    except InputError as error:
        raise fail(index, str(error)) from error


def _from_repr(text: str) -> str:
    """pandas saves a list or a dict as Python prints it. NumPy prints `['a' 'b']`, which Python would read as `ab`."""
    with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        if len(text) <= _LONGEST_REPR and repr(value := ast.literal_eval(text)) == text:
            return json.dumps(value)
    return text


def _plain(value: Any) -> Any:
    """As JSON can hold it. Parquet gives arrays at any depth, and has decimals, dates and bytes."""
    if value is None or type(value) in (str, int, float, bool):
        return value
    if isinstance(value, dict):
        return {key: _plain(part) for key, part in value.items()}
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
        return value.tolist()
    return [*map(_plain, value)] if isinstance(value, _NESTED) else as_text(value)
