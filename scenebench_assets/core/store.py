"""Published tables: Parquet files that carry their own provenance."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import pandas as pd
import pyarrow
import pyarrow.parquet as pq
from pydantic import BaseModel, ValidationError

from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import replacing
from scenebench_assets.core.schema import Table, arrow_schema, table_name

_KEY = b"scenebench"


class CheckRecord(BaseModel):
    """One entry of `out/checks.json`."""

    asset: str
    check: str
    severity: Literal["error", "warn"]
    passed: bool
    message: str
    failing_rows: str = ""
    """The first of them, as Markdown."""
    was_run: bool = True

    @property
    def is_failed_error(self) -> bool:
        return self.severity == "error" and not self.passed


def failure_cause(checks: list[CheckRecord]) -> str:
    return "; ".join(record.message for record in checks if record.is_failed_error)


class Recipe(BaseModel):
    """What one build of a table was given. Paths are relative to `scenebench.toml`."""

    code: str
    settings: dict[str, Any]
    """All of its lane's, of which it has read those that it declares."""
    inputs: dict[str, str]
    """The fingerprint of each path or pattern that was read."""
    folder_names: dict[str, str] = {}
    """The name of each folder that rows are named after. A relative path such as `.` does not show it."""
    upstream: dict[str, str]
    """The digest of each table that was read."""


class Provenance(Recipe):
    """What a published table came from, and what came with it."""

    lane: str
    inputs_above: dict[str, str] = {}
    """The fingerprints behind the tables that were read."""
    facts: dict[str, Any]
    files: list[str]
    reusable: bool
    checks: list[CheckRecord] = []
    names: list[str] = []
    """The text columns that tell rows apart."""
    digest: str = ""
    """Of the rows and the facts."""


@dataclass(frozen=True)
class Store:
    """A folder of tables, one file each."""

    folder: Path

    def path(self, name: str) -> Path:
        return self.folder / f"{name}.parquet"

    def names(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("[!.]*.parquet") if not _is_foreign(path))

    def read(self, name: str) -> pd.DataFrame:
        try:
            table = pq.read_table(self.path(name), page_checksum_verification=True, partitioning=None)
        except (OSError, pyarrow.ArrowException) as error:
            raise InputError(f"the table {name} is missing or damaged: materialize it first") from error
        listed = [column.name for column in table.schema if pyarrow.types.is_list(column.type)]
        lists = {name: pd.Series(_lists(table[name]), dtype=object) for name in listed}
        return table.drop_columns(listed).to_pandas().assign(**lists)[table.column_names]

    def distinct(self, name: str, columns: list[str]) -> set[str]:
        """The texts in some columns of a table. A damaged table has none."""
        try:
            table = pq.read_table(self.path(name), columns=columns, partitioning=None)
        except OSError, pyarrow.ArrowException:
            return set()
        return {text for column in table.columns for text in column.unique().drop_null().to_pylist()}

    def remove(self, name: str) -> None:
        if not _is_foreign(self.path(name)):
            self.path(name).unlink(missing_ok=True)

    def provenance(self, name: str) -> Provenance | None:
        """None for a table that was never published, or is damaged."""
        try:
            return Provenance.model_validate_json((pq.read_schema(self.path(name)).metadata or {})[_KEY])
        except OSError, pyarrow.ArrowException, KeyError, ValidationError:
            return None

    def publish(self, model: type[Table], frame: pd.DataFrame, provenance: Provenance) -> Provenance:
        """Replace a table in one rename, so rows and provenance are never of different runs. Hold its lock."""
        table = pyarrow.Table.from_pandas(frame, arrow_schema(model), preserve_index=False)
        rows = io.BytesIO()
        pq.write_table(table.replace_schema_metadata().combine_chunks(), rows)
        provenance = provenance.model_copy(update={"digest": digest(rows.getvalue(), provenance.facts)})
        table = table.replace_schema_metadata({**table.schema.metadata, _KEY: provenance.model_dump_json()})
        path = self.path(table_name(model))
        if _is_foreign(path):
            raise InputError("scenebench did not write this file, and has a table of that name. Move yours", path)
        for abandoned in self.folder.glob(f".{path.name}.*"):
            abandoned.unlink()
        with replacing(path, ".tmp") as scratch:
            pq.write_table(table, scratch, write_page_checksum=True)
        return provenance


def _lists(column: pyarrow.ChunkedArray) -> list[Any]:
    """Equal lists of texts become one object, as a million rows may hold only a few different ones."""
    if column.type != pyarrow.list_(pyarrow.string()):
        return column.to_pylist()
    known: dict[tuple[str, ...], list[str]] = {}
    parts = (column.slice(start, 1 << 15).to_pylist() for start in range(0, len(column), 1 << 15))
    return [texts and known.setdefault(tuple(texts), texts) for part in parts for texts in part]


def _is_foreign(path: Path) -> bool:
    """Whether it is a whole table without our provenance, as opposed to a damaged one of ours."""
    try:
        return _KEY not in (pq.read_schema(path).metadata or {})
    except OSError, pyarrow.ArrowException:
        return False
