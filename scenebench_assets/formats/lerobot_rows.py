"""The Parquet files of a LeRobot dataset, as arrays."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.compute as pc

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.hdf5_rows import hdf5_file, read_hdf5_columns
from scenebench_assets.formats.parquet import declared_bytes, open_parquet, refuse_past_limit


def read_columns(path: Path, wanted: Callable[[str], bool]) -> pyarrow.Table:
    """The wanted columns that the file has, from one opening. An episode of an HDF5 set is read as such a file."""
    if path.suffix != ".parquet" and hdf5_file(path):
        return read_hdf5_columns(path, wanted)
    with open_parquet(path, limits.TABLE_ROWS) as file:
        # By position, as a name also selects every column that it is a dotted prefix of.
        places = [at for at, names in enumerate(file.reader.column_paths) if wanted(names[0])]
        groups = map(file.metadata.row_group, range(file.num_row_groups))
        refuse_past_limit((declared_bytes(group.column(at)) for group in groups for at in places), path)
        return file.reader.read_all(places, use_threads=False)


def is_list(kind: pyarrow.DataType) -> bool:
    return pyarrow.types.is_list(kind) or pyarrow.types.is_large_list(kind) or pyarrow.types.is_fixed_size_list(kind)


def numbers(table: pyarrow.Table, name: str) -> np.ndarray:
    """A column of numbers or of vectors as rows × width. A null is NaN."""
    values, present = table[name].combine_chunks(), None
    if values.null_count:
        present, values = values.is_valid().to_numpy(zero_copy_only=False), values.drop_null()
    width = 1
    while is_list(values.type):
        shortest, longest = pc.min_max(pc.list_value_length(values)).as_py().values()
        if shortest != longest or values.null_count:
            raise InputError(f"the rows of `{name}` have from {shortest} to {longest} values")
        width, values = width * (longest or 0), values.flatten()
    flat = values.to_numpy(zero_copy_only=False)
    if flat.dtype.kind not in "fiub":
        raise InputError(f"`{name}` holds {values.type}, not numbers")
    if present is None:
        return flat.reshape(table.num_rows, width)
    filled = np.full((table.num_rows, width), np.nan)
    filled[present] = flat.reshape(present.sum(), width)
    return filled


def vectors(table: pyarrow.Table, names: Sequence[str]) -> np.ndarray:
    """Several columns side by side, such as a state that is split over them. Absent ones are left out."""
    parts = [numbers(table, name) for name in names if name in table.schema.names]
    return parts[0] if len(parts) == 1 else np.hstack([np.empty((table.num_rows, 0), np.float32), *parts])


def episode_rows(table: pyarrow.Table, only: int) -> dict[int, slice | np.ndarray]:
    """The rows of each episode in a file. One with no `episode_index` column is all episode `only`."""
    if "episode_index" not in table.schema.names or not table.num_rows:
        return {only: slice(0, table.num_rows)}
    episodes = np.nan_to_num(numbers(table, "episode_index")[:, 0], nan=-1)
    starts = run_starts(episodes)
    rows: dict[int, slice | np.ndarray] = {}
    for start, end in zip(starts.tolist(), [*starts[1:].tolist(), len(episodes)], strict=True):
        index = int(episodes[start])
        if index not in rows:
            rows[index] = slice(start, end)
        elif isinstance(rows[index], slice):
            rows[index] = np.flatnonzero(episodes == index)
    return rows


def run_starts(values: np.ndarray) -> np.ndarray:
    """The rows at which a new value, or a new vector, begins."""
    changed = values[1:] != values[:-1]
    return np.flatnonzero(np.concatenate([[True], changed.any(axis=1) if changed.ndim > 1 else changed]))
