"""Opening Parquet tables, which may be a million times larger than their files."""

import itertools
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow
import pyarrow.compute as pc
import pyarrow.parquet as pq

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.damage import damaged

if TYPE_CHECKING:  # A worker that scans rows starts without pandas.
    import pandas as pd

SUFFIXES = (".parquet", ".pq")


@contextmanager
def open_parquet(path: Path, most_rows: int) -> Iterator[pq.ParquetFile]:
    """Any failure to decode inside the block becomes an `InputError`."""
    try:
        with pq.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True) as file:
            if file.metadata.num_rows > most_rows:
                raise InputError(f"tables are limited to {most_rows:,} rows", path)
            yield file
    except FileNotFoundError as error:
        raise InputError("this file is missing", path) from error
    except (OSError, pyarrow.ArrowException, UnicodeDecodeError) as error:
        raise damaged(f"this Parquet file is damaged or cut short: {error}", path) from error


def as_frame(batch: pyarrow.RecordBatch) -> pd.DataFrame:
    """With a named pandas index as a column, and large integers exact beside nulls."""
    frame = batch.to_pandas(ignore_metadata=True, integer_object_nulls=True, maps_as_pydicts="lossy")
    return frame.drop(columns="__index_level_0__", errors="ignore")


def declared_bytes(chunk: pq.ColumnChunkMetaData) -> int:
    """About how much memory a column chunk takes, unless it repeats long texts."""
    return max(8 * chunk.num_values, chunk.total_uncompressed_size)


def refuse_past_limit(sizes: Iterable[int], path: Path) -> None:
    if any(size > limits.PARQUET_BYTES for size in itertools.accumulate(sizes)):
        raise InputError(f"Parquet tables are limited to {limits.PARQUET_BYTES:,} bytes unpacked", path)


def unpacked_bytes(path: Path, file: pq.ParquetFile, group: int, columns: Collection[str]) -> int:
    """About how much memory these columns of a row group take, found without unpacking them."""
    total, chunks = 0, file.metadata.row_group(group)
    for at, names in enumerate(file.reader.column_paths):
        if names[0] in columns:
            chunk = chunks.column(at)
            total += declared_bytes(chunk)
            # Arrow cannot read a chunk as a dictionary if its writer went over to a delta encoding.
            repeats = chunk.has_dictionary_page and not any("DELTA" in name for name in chunk.encodings)
            if chunk.physical_type == "BYTE_ARRAY" and repeats and total <= limits.PARQUET_BYTES:
                with pq.ParquetFile(path, metadata=file.metadata, read_dictionary=[at]) as packed:
                    batches = packed.reader.iter_batches(1 << 20, [group], [at], use_threads=False)
                    total += sum(_text_bytes(batch[0]) for batch in batches)
    return total


def _text_bytes(array: pyarrow.Array) -> int:
    """A text that repeats is stored once, so a file's metadata does not show what it comes to."""
    while pyarrow.types.is_nested(array.type):
        array = array.field(0) if pyarrow.types.is_struct(array.type) else array.values
    if not pyarrow.types.is_dictionary(array.type):
        return array.nbytes
    return pc.sum(pc.binary_length(array.dictionary).take(array.indices), min_count=0).as_py()
