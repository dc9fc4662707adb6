"""From cells under a file's own headers to typed columns under our names."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.core.settings import Renames
from scenebench_assets.formats.cells import Fail, Field, convert, normalized, texts
from scenebench_assets.formats.rows import Rows, readable
from scenebench_assets.formats.text import ESCAPE, undecoded_error

type Constants = Mapping[str, Any]
"""The columns that a path gives: a text for all rows, or one for each."""


def their_names(renames: Renames) -> dict[str, list[str]]:
    """A `columns` section with every name `normalized`, and a list for each of ours."""
    return {
        normalized(ours): [*map(normalized, [theirs] if isinstance(theirs, str) else theirs)]
        for ours, theirs in renames.items()
    }


def stacked(frames: Sequence[pd.DataFrame], fields: Sequence[Field]) -> pd.DataFrame:
    """Typed frames as one, which has the fields' columns even where there is no frame."""
    return pd.concat([typed(pd.DataFrame(), fields), *frames], ignore_index=True)


def typed(
    raw: pd.DataFrame,
    fields: Sequence[Field],
    renames: Renames | None = None,
    origin: Path | str = "the frame",
    *,
    also: Collection[str] | None = (),
    named: Constants | None = None,
) -> pd.DataFrame:
    """Each field as a typed column, all blank where an optional one is absent; then the other columns as text,
    under `normalized` names; then `_file` and `_row`, the latter from the index of `raw` where that is a row number.

    `also` names the other columns that will be used, or is None if any may be. A byte that could not be decoded is an
    error in a used column, and is escaped in the rest, so that a note never has a file refused for its encoding.
    """
    if not (raw.index.is_unique and pd.api.types.is_integer_dtype(raw.index)):
        raw = raw.reset_index(drop=True)
    if "_file" in raw and "_row" in raw:
        # Typed before: errors go on naming the file that a row first came from.
        again = typed_rows(Rows(raw.drop(columns=["_file", "_row"])), fields, renames or {}, origin, also)
        return again.assign(_file=raw["_file"], _row=raw["_row"]).reset_index(drop=True)
    return typed_rows(Rows(raw), fields, renames or {}, origin, also, named).reset_index(drop=True)


def typed_rows(
    rows: Rows,
    fields: Sequence[Field],
    renames: Renames,
    origin: Path | str,
    also: Collection[str] | None,
    named: Constants | None = None,
) -> pd.DataFrame:
    """As `typed`, but the index stays."""

    def fail(row: Any, problem: str) -> InputError:
        return InputError(problem, origin, int(row))

    raw = _readable(rows, fields, renames, origin, also)
    given = _by_name(raw, origin)
    for name, value in (named or {}).items():
        cells = pd.Series(value, raw.index, "str")
        if name in given:
            _require_agreement(name, texts(given[name]), texts(cells), fail)
        given[name] = cells
    given |= _renamed(given, [wanted.name for wanted in fields], renames, origin)
    # Absent text columns share their memory.
    columns, blank = {}, pd.Series(None, raw.index, "str")
    for wanted in fields:
        if wanted.name not in given and wanted.required and not raw.empty:
            found = some(map(repr, raw.columns), 12)
            hint = "Rename it, or name yours in the lane's `columns` section"
            raise InputError(f"there is no column `{wanted.name}`. It has {found}. {hint}", origin)
        values = cells = given.pop(wanted.name, blank)
        if cells is not blank or wanted.kind not in ("text", "name"):
            values = convert(cells, wanted, fail, decimal_comma=rows.decimal_comma)
        columns[wanted.name] = values
        if wanted.required and not wanted.blanks and values.isna().any():
            raise fail(values.isna().idxmax(), f"{wanted.name} is blank")
    columns |= {name: texts(cells) for name, cells in given.items()}
    return (
        pd.DataFrame(columns, index=raw.index)
        .assign(_file=str(origin), _row=raw.index.astype("int64"))
        .astype({"_file": "str"})
    )


def _readable(
    rows: Rows, fields: Sequence[Field], renames: Renames, origin: Path | str, also: Collection[str] | None
) -> pd.DataFrame:
    mapping, present = their_names(renames), set(map(normalized, rows.frame.columns))
    used, sought = set(), set()
    for name in {*(wanted.name for wanted in fields), *map(normalized, also or ())}:
        parts = mapping.get(name) or [name]
        if present.issuperset(parts):
            used.update(parts)
        elif name in present:
            used.add(name)
        else:
            sought.update({name, *parts} - present)
    for header in filter(ESCAPE.search, map(str, rows.frame.columns)):
        # The column would count as absent, and an optional one would be left blank without a word.
        if normalized(ESCAPE.sub("", header)) in sought or not all(map(str.isascii, sought)):
            raise undecoded_error(
                f"the column name {header}", origin, rows.header_row or min(rows.frame.index, default=1)
            )
    return readable(rows.frame, lambda header: also is None or normalized(header) in used, origin)


def _by_name(raw: pd.DataFrame, origin: Path | str) -> dict[str, pd.Series]:
    given: dict[str, pd.Series] = {}
    for header, cells in raw.items():
        name = normalized(header)
        if name in given:
            # JSON rows may each spell a key their own way. Two values in one row are a real conflict.
            ours, theirs = texts(given[name]), texts(cells)
            if (clash := ours.notna() & theirs.notna() & (ours != theirs)).any():
                raise InputError(f"two columns are both `{name}`, and differ", origin, int(clash.idxmax()))
            cells = given[name].where(ours.notna(), cells)
        given[name] = cells
    return given


def _require_agreement(name: str, own: pd.Series, of_path: pd.Series, fail: Fail) -> None:
    # The folder `seed01` holds the seed 1.
    plain = [cells.str.replace(r"^0+(\d+)$", r"\1", regex=True) for cells in (own, of_path)]
    if (clash := own.notna() & (plain[0] != plain[1])).any():
        row = clash.idxmax()
        problem = f"{name} is {own[row]!r} here, but {of_path[row]!r} in the path"
        raise fail(row, f"{problem}. If they are different things, give {{{name}}} another name")


def _renamed(
    given: dict[str, pd.Series], wanted: Collection[str], renames: Renames, origin: Path | str
) -> dict[str, pd.Series]:
    """One mapping serves all of a lane's inputs, so it applies only to those that have its columns.

    A slip in it would then leave an optional column blank without a word, so a near miss is an error.
    """
    mapping, renamed = their_names(renames), {}
    absent = set(wanted) - set(given)
    spare = set(given).difference(wanted, *mapping.values())
    for ours, parts in mapping.items():
        if parts and all(part in given for part in parts):
            first, *rest = (given[part] for part in parts)
            renamed[ours] = texts(first).str.cat([texts(part) for part in rest], sep="/") if rest else first
            if ours not in wanted:
                _refuse_slips([ours], absent - set(mapping), origin)
        elif ours in absent:
            _refuse_slips((part for part in parts if part not in given), spare, origin)
    return renamed


def _refuse_slips(names: Iterable[str], meant: Collection[str], origin: Path | str) -> None:
    for name in names:
        # `level_1` is no slip for `level_2`.
        alike = [other for other in meant if re.findall(r"\d+", other) == re.findall(r"\d+", name)]
        if close := difflib.get_close_matches(name, alike, n=1, cutoff=0.87):
            raise InputError(f"the lane's `columns` section names `{name}`. Did you mean `{close[0]}`?", origin)
