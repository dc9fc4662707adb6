"""The one reader behind every table input."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import expand, nameable
from scenebench_assets.core.settings import Renames
from scenebench_assets.formats.cells import Field
from scenebench_assets.formats.columns import stacked, their_names, typed, typed_rows
from scenebench_assets.formats.headers import Expected
from scenebench_assets.formats.path_columns import Named, named_files, unmatched_part
from scenebench_assets.formats.rows import TEXT_SUFFIXES, Rows, binary_rows, text_rows
from scenebench_assets.formats.text import read_text

__all__ = ["Field", "files_of", "read_files", "read_table", "row_error", "stacked", "their_names", "typed"]
_ROWS_AT_ONCE = 50_000


class FileRows(NamedTuple):
    path: Path
    rows: Rows
    named: dict[str, str]
    """The columns that its path gives."""


def files_of(pattern: Path) -> Named:
    """The files that a setting names, of which there must be one at least, with the columns that their paths give."""
    if files := named_files(pattern, map(nameable, expand(pattern))):
        return files
    raise InputError(f"no file matches this path: {unmatched_part(pattern)}", pattern)


def read_table(
    pattern: Path,
    fields: Sequence[Field],
    renames: Renames | None = None,
    also: Collection[str] | None = (),
    *,
    encoding: str | None = None,
) -> pd.DataFrame:
    """Every file that a path or glob names, as one frame. See `typed` for its columns. `{name}` in the path is one.

    `encoding` is the code page of those text files that are not UTF-8.
    """
    return read_files(files_of(pattern), fields, renames, also, encoding=encoding)


def read_files(
    files: Named,
    fields: Sequence[Field],
    renames: Renames | None = None,
    also: Collection[str] | None = (),
    *,
    encoding: str | None = None,
) -> pd.DataFrame:
    """As `read_table`, from files that have been found already."""
    expected = expected_names(fields, renames or {})
    parts = (
        FileRows(path, rows, named)
        for path, named in files.items()
        for rows in file_rows(nameable(path), expected, encoding)
    )
    return typed_files(parts, fields, renames or {}, also)


def expected_names(fields: Sequence[Field], renames: Renames) -> Expected:
    mapping = their_names(renames)
    required = [wanted.name for wanted in fields if wanted.required]
    return Expected(
        {wanted.name for wanted in fields}.union(*mapping.values()),
        set(required).union(*(mapping.get(name, ()) for name in required)),
    )


def file_rows(path: Path, expected: Expected, encoding: str | None) -> Iterable[Rows]:
    if path.suffix.lower() in TEXT_SUFFIXES:
        return text_rows(read_text(path, encoding), path, expected)
    return binary_rows(path, expected)


def typed_files(
    parts: Iterable[FileRows], fields: Sequence[Field], renames: Renames, also: Collection[str] | None
) -> pd.DataFrame:
    """The parts as one typed frame, in their order.

    Typing takes as long for five rows as for five thousand, so parts with the same columns are typed together.
    """

    def together(alike: list[FileRows]) -> list[pd.DataFrame]:
        first, sizes = alike[0], [len(part.rows.frame) for part in alike]
        if len(alike) == 1:
            return [typed_rows(first.rows, fields, renames, first.path, also, first.named)]
        raw = pd.concat([part.rows.frame for part in alike])
        named = {name: np.repeat([part.named[name] for part in alike], sizes) for name in first.named}
        try:
            frame = typed_rows(Rows(raw.reset_index(drop=True), None), fields, renames, "", also, named)
        except InputError:
            # Alone, a file is refused with its own name and row, or settles its own decimal mark.
            return [*together(alike[: len(alike) // 2]), *together(alike[len(alike) // 2 :])]
        files = pd.array([str(part.path) for part in alike], "str").repeat(sizes)
        return [frame.assign(_file=files, _row=raw.index.to_numpy("int64"))]

    frames = []
    for batch in _batches(parts):
        layouts = defaultdict(list)
        for at, (_, rows, named) in enumerate(batch):
            layouts[*rows.frame.columns.tolist(), *rows.frame.dtypes.tolist(), rows.decimal_comma, *named].append(at)
        places = [at for members in layouts.values() for at in members]
        order = np.repeat(places, [len(batch[at].rows.frame) for at in places]).argsort(kind="stable")
        found = [frame for members in layouts.values() for frame in together([batch[at] for at in members])]
        frames.append(pd.concat(found).take(order) if len(layouts) > 1 else pd.concat(found))
    return stacked(frames, fields)


def _batches(parts: Iterable[FileRows]) -> Iterator[list[FileRows]]:
    batch, size = [], 0
    for part in parts:
        batch.append(part)
        size += len(part.rows.frame)
        if size >= _ROWS_AT_ONCE:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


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
