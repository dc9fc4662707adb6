"""The one reader behind every table input."""

import difflib
import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.core.paths import expand, nameable
from scenebench_assets.core.settings import Renames
from scenebench_assets.formats.cells import Field, convert, normalized, texts
from scenebench_assets.formats.headers import Expected
from scenebench_assets.formats.rows import TEXT_SUFFIXES, Rows, binary_rows, readable, text_rows
from scenebench_assets.formats.text import ESCAPE, read_text, undecoded_error

__all__ = ["Field", "files_of", "read_small_files", "read_table", "row_error", "stacked", "their_names", "typed"]


def files_of(pattern: Path) -> list[Path]:
    """The files that a setting names, of which there must be one at least."""
    if files := expand(pattern):
        return [*map(nameable, files)]
    raise InputError("no file matches this path", pattern)


def read_table(
    pattern: Path,
    fields: Sequence[Field],
    renames: Renames | None = None,
    also: Collection[str] | None = (),
    *,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Every file that a path or glob names, as one frame. See `typed` for its columns.

    `encoding` is the code page of those text files that are not UTF-8.
    """
    frames = [frame for path in files_of(pattern) for frame in _read_file(path, fields, renames or {}, also, encoding)]
    return stacked(frames, fields)


def read_small_files(
    paths: Iterable[Path], fields: Sequence[Field], renames: Renames | None = None, *, encoding: str | None = None
) -> pd.DataFrame:
    """As `read_table`, but neighbours with the same columns are typed together, which is most of a small file's time.

    Not for a `number`, whose decimal mark is told by the other cells of its own file.
    """

    def layout(part: tuple[Path, Rows]) -> object:
        return list(part[1].frame.dtypes.items()), part[1].decimal_comma

    def together(parts: list[tuple[Path, Rows]]) -> pd.DataFrame:
        raw = pd.concat([rows.frame for _, rows in parts], keys=[str(path) for path, _ in parts])
        try:
            frame = _typed(Rows(raw.reset_index(drop=True), parts[0][1].decimal_comma), fields, renames or {}, "", ())
        except InputError:
            # Alone, the file at fault is refused with its own name and row.
            return stacked([_typed(rows, fields, renames or {}, path, ()) for path, rows in parts], fields)
        files, numbers = (raw.index.get_level_values(level) for level in (0, 1))
        return frame.assign(_file=files.astype("str"), _row=numbers.astype("int64"))

    parts = [(path, rows) for path in paths for rows in _file_rows(nameable(path), fields, renames or {}, encoding)]
    return stacked([together(list(alike)) for _, alike in itertools.groupby(parts, layout)], fields)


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
        again = _typed(Rows(raw.drop(columns=["_file", "_row"])), fields, renames or {}, origin, also)
        return again.assign(_file=raw["_file"], _row=raw["_row"]).reset_index(drop=True)
    return _typed(Rows(raw), fields, renames or {}, origin, also).reset_index(drop=True)


def row_error(row: Any, problem: str) -> InputError:
    """An error that names the file and row which a row of a typed frame came from."""
    return InputError(problem, row["_file"], int(row["_row"]))


def refuse_repeats(rows: pd.DataFrame, keys: list[str]) -> None:
    """Raise for the first row of a typed frame that has the keys of an earlier one."""
    if (repeated := rows.duplicated(keys)).any():
        second = rows[repeated].iloc[0]
        first = rows[(rows[keys] == second[keys]).all(axis=1)].iloc[0]
        named = ", ".join(f"{key} {second[key]}" for key in keys)
        raise row_error(second, f"{named} is also in {first['_file']}, row {first['_row']}")


def _read_file(
    path: Path, fields: Sequence[Field], renames: Renames, also: Collection[str] | None, encoding: str | None
) -> list[pd.DataFrame]:
    return [_typed(rows, fields, renames, path, also) for rows in _file_rows(path, fields, renames, encoding)]


def _file_rows(path: Path, fields: Sequence[Field], renames: Renames, encoding: str | None) -> Iterable[Rows]:
    mapping = their_names(renames)
    required = [wanted.name for wanted in fields if wanted.required]
    expected = Expected(
        {wanted.name for wanted in fields}.union(*mapping.values()),
        set(required).union(*(mapping.get(name, ()) for name in required)),
    )
    is_text = path.suffix.lower() in TEXT_SUFFIXES
    return text_rows(read_text(path, encoding), path, expected) if is_text else binary_rows(path, expected)


def _typed(
    rows: Rows, fields: Sequence[Field], renames: Renames, origin: Path | str, also: Collection[str] | None
) -> pd.DataFrame:
    def fail(row: Any, problem: str) -> InputError:
        return InputError(problem, origin, int(row))

    raw = _readable(rows, fields, renames, origin, also)
    given = _by_name(raw, origin)
    given |= _renamed(given, [wanted.name for wanted in fields], renames, origin)
    columns = {}
    for wanted in fields:
        if wanted.name not in given and wanted.required and not raw.empty:
            found = some(map(repr, raw.columns), 12)
            hint = "Rename it, or name yours in the lane's `columns` section"
            raise InputError(f"there is no column `{wanted.name}`. It has {found}. {hint}", origin)
        cells = given.pop(wanted.name, pd.Series(None, raw.index, "str"))
        columns[wanted.name] = values = convert(cells, wanted, fail, decimal_comma=rows.decimal_comma)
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
