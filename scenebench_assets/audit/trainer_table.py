"""The trainer's own table of windows, which may have tens of millions of rows."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from scenebench_assets.audit.schemas import WINDOW_KEY
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.audit.trainer_names import Names
from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.file_scans import scan_files
from scenebench_assets.core.settings import Renames
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats import parquet
from scenebench_assets.formats.cells import normalized
from scenebench_assets.formats.tables import Field, files_of, read_files, row_error, their_names, typed

_KEYS = [Field("source", required=True), *(Field(name, "integer", True) for name in WINDOW_KEY[1:])]
_HALF = 1 << 31
_NO_COLUMN = re.compile(r"_file|_row|(unnamed|index_level)_\d+|")
"""The reader's own, and the row numbers that pandas saves."""
_BYTES_AT_ONCE = 1 << 25


def pack(episodes: np.ndarray, starts: np.ndarray | int) -> np.ndarray:
    """An episode and a frame as one integer, which sorts as the pair does."""
    return (episodes << 32) + starts + _HALF


def unpack(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return keys >> 32, (keys & 0xFFFFFFFF) - _HALF


def listed_windows(
    pattern: Path, renames: Renames, encoding: str | None = None
) -> tuple[dict[str, np.ndarray], dict[str, int]]:
    """Each source's distinct windows, packed, and how many rows repeat an earlier one where any do."""
    parts = defaultdict(list)
    for path, named in files_of(pattern).items():
        for rows, _ in _batches(path, named, [], renames, encoding):
            keys = _packed(rows)
            for source, at in rows.groupby("source").indices.items():
                parts[str(source)].append(keys[at])
    listed, repeats = {}, {}
    for source in sorted(parts):
        keys = np.sort(np.concatenate(parts.pop(source)))
        listed[source] = keys[np.concatenate([[True], keys[1:] != keys[:-1]])]
        if len(keys) > len(listed[source]):
            repeats[source] = len(keys) - len(listed[source])
    return listed, repeats


@dataclass(frozen=True)
class _Lookup:
    path: str
    named: dict[str, str]
    names: Names
    source_columns: list[str]
    renames: Renames
    encoding: str | None
    wanted: dict[str, np.ndarray]


def stored_rows(
    pattern: Path, settings: AuditSettings, source_columns: Collection[str], sample: pd.DataFrame, work: WorkContext
) -> Iterator[tuple[Path, dict[str, str | None], dict[str, Any]]]:
    """For each row that lists a sampled window: its file, the `meanings` of the file's columns, and its cells by our
    names. Blank cells are left out."""
    wanted = {str(source): _packed(rows) for source, rows in sample.groupby("source")}
    files, how = files_of(pattern), (Names.of(settings), sorted(source_columns), settings.columns, settings.encoding)
    jobs = [_Lookup(str(path), named, *how, wanted) for path, named in files.items()]
    found = scan_files(_look_up, jobs, work, "audit_stored", "Reading the trainer's table", batch=1)
    return ((path, each["meanings"], row) for path, each in zip(files, found, strict=True) for row in each["rows"])


def _look_up(job: _Lookup) -> dict[str, Any]:
    path, mapping = Path(job.path), their_names(job.renames)
    # A key may be joined from several columns.
    key_parts = {part for name in WINDOW_KEY for part in mapping.get(name, ())}
    headers = [name for name in _headers(path, job.named, job.renames, job.encoding) if name not in key_parts]
    meanings = job.names.meanings(dict.fromkeys([*WINDOW_KEY, *headers]), job.source_columns)
    compared = {ours: name for name, ours in meanings.items() if ours and ours not in WINDOW_KEY}
    # The reader applies the user's mapping itself, and refuses a slip in it for a field that it is asked for.
    unmet = [ours for ours in mapping if ours in job.names.kinds and ours not in compared]
    fields = [Field(ours, job.names.kind_of(ours)) for ours in (*compared, *unmet)]
    renames = job.renames | {ours: name for ours, name in compared.items() if ours != name}
    found = []
    for rows, in_full in _batches(path, job.named, fields, renames, job.encoding):
        keys = _packed(rows)
        hits = [
            at[np.isin(keys[at], job.wanted[source])]
            for source, at in rows.groupby("source").indices.items()
            if source in job.wanted
        ]
        if sum(map(len, hits)):
            cells = in_full(np.sort(np.concatenate(hits)))[[*WINDOW_KEY, *(field.name for field in fields)]]
            records = cells.astype(object).where(cells.notna(), None).to_dict("records")
            found += [{name: cell for name, cell in row.items() if cell is not None} for row in records]
    return {"rows": found, "meanings": {name: ours for name, ours in meanings.items() if name not in WINDOW_KEY}}


def _headers(path: Path, named: dict[str, str], renames: Renames, encoding: str | None) -> list[str]:
    if path.suffix.lower() in parquet.SUFFIXES:
        with parquet.open_parquet(path, limits.LISTED_WINDOWS) as file:
            names = list(map(normalized, file.schema_arrow.names))
    else:
        names = [name for name in read_files({path: named}, _KEYS, renames, encoding=encoding) if name not in named]
    return [name for name in names if not _NO_COLUMN.fullmatch(name)]


def _packed(rows: pd.DataFrame) -> np.ndarray:
    episodes, starts = (rows[name].to_numpy(np.int64) for name in WINDOW_KEY[1:])
    if (outside := (np.abs(episodes) >= _HALF) | (np.abs(starts) >= _HALF)).any():
        raise row_error(rows.iloc[outside.argmax()], f"episode_index and start_frame must be below {_HALF:,}")
    return pack(episodes, starts)


def _batches(
    path: Path, named: dict[str, str], fields: Sequence[Field], renames: Renames, encoding: str | None
) -> Iterator[tuple[pd.DataFrame, Callable[[np.ndarray], pd.DataFrame]]]:
    """Each batch's keys, and a function that gives chosen rows in full. Other rows' vectors never reach Python."""
    if path.suffix.lower() not in parquet.SUFFIXES:
        rows = read_files({path: named}, [*_KEYS, *fields], renames, encoding=encoding)
        yield rows, rows.take
        return

    def as_fields(batch: pyarrow.RecordBatch, wanted: list[Field], at: Any) -> pd.DataFrame:
        return typed(parquet.as_frame(batch).set_axis(first + at), wanted, renames, path, named=named)

    with parquet.open_parquet(path, limits.LISTED_WINDOWS) as file:
        names = file.schema_arrow.names
        keys, columns = (_theirs(names, wanted, renames) for wanted in (_KEYS, [*_KEYS, *fields]))
        if len(keys) + len(_theirs(list(named), _KEYS, renames)) < len(_KEYS):
            # Read all, so that the error for the absent key lists the columns that there are.
            keys = columns = names
        # A row may hold one number or a whole trajectory.
        size = parquet.unpacked_bytes(path, file, 0, columns) if file.num_row_groups else 0
        row_bytes = size // max(1, file.metadata.row_group(0).num_rows) if size else 0
        if row_bytes > limits.TENSOR_BYTES:
            raise InputError(f"a window's row is limited to {limits.TENSOR_BYTES:,} bytes unpacked", path)
        first = 1
        for batch in file.iter_batches(1 + _BYTES_AT_ONCE // (1 + row_bytes), columns=columns, use_threads=False):
            rows = as_fields(batch.select(keys), _KEYS, pd.RangeIndex(len(batch)))
            yield rows, lambda at, batch=batch: as_fields(batch.take(at), [*_KEYS, *fields], at)  # type: ignore[misc]
            first += len(batch)


def _theirs(names: list[str], fields: Sequence[Field], renames: Renames) -> list[str]:
    mapping = their_names(renames)
    wanted = {name for field in fields for name in (field.name, *mapping.get(field.name, ()))}
    return [name for name in names if normalized(name) in wanted]
