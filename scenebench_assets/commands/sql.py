"""`scenebench sql`: DuckDB in memory over the Parquet files, so that no other process is locked out."""

import re
from decimal import Decimal

import duckdb
import orjson
import pandas as pd
import pyarrow.dataset

from scenebench_assets.core.errors import InputError
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.project import Project
from scenebench_assets.report.formats import inert
from scenebench_assets.report.history import change_tables

_WORD = re.compile(rb"['\"]?(\w+)")


def query(project: Project, sql: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """The answer, and why each table behind it that is out of date is. A lane that is off has no tables."""
    freshness = Freshness(project)
    records = {name: freshness.stored(name) for name in project.store.names()}
    names = [name for name, record in records.items() if record and project.settings(record.lane)]
    files = {name: project.store.path(name) for name in names}
    changes = {path: lane for lane in project.recorded_settings for path in change_tables(project.out, lane)}
    files |= {path.stem: path for path in changes}
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        for name, path in files.items():
            database.register(name, pyarrow.dataset.dataset(str(path)))
        try:
            answer = _frame(database.sql(sql))
        except duckdb.CatalogException as error:
            known = ", ".join(files) or "none yet. `scenebench run` builds them"
            raise InputError(f"{str(error).splitlines()[0]}\nTables: {known}") from error
        except duckdb.Error as error:
            raise InputError(str(error)) from error
    words = _words(sql)
    stale = freshness.stale(sorted(words.intersection(names)))
    for path, lane in changes.items():
        own = (name for name, table in project.tables.items() if table.lane.name == lane)
        if path.stem in words and (causes := freshness.stale([name for name in own if name in names])):
            stale[path.stem] = next(iter(causes.values()))
    return answer, stale


def _words(sql: str) -> set[str]:
    """A query's names and texts. Only binding it would tell a table from a column, and that fails for `COPY`."""
    text = sql.lower().encode()
    starts = (start for start, _ in duckdb.tokenize(sql))
    return {word[1].decode() for start in starts if (word := _WORD.match(text, start))}


def _frame(result: duckdb.DuckDBPyRelation | None) -> pd.DataFrame:
    """Python values, since through `df()` a sum of counts would become a float. A `COPY` has no result."""
    if result is None:
        return pd.DataFrame()
    # Selecting again tells apart columns of one name.
    result = result.select("*")
    return pd.DataFrame(result.fetchall(), columns=result.columns, dtype=object)


def render(answer: pd.DataFrame, output: str) -> str:
    if output == "json":
        return orjson.dumps(answer.to_dict("records"), default=_plain).decode()
    if output == "csv":
        rows = [list(map(inert, row)) for row in answer.to_numpy()]
        return pd.DataFrame(rows, columns=answer.columns.map(inert), dtype=object).to_csv(index=False).rstrip("\n")
    if answer.empty:
        return f"No rows ({', '.join(answer.columns)})".removesuffix(" ()")
    return answer.fillna("").to_string(index=False, float_format="{:.6g}".format)


def _plain(value: object) -> float | str:
    return float(value) if isinstance(value, Decimal) else str(value)
