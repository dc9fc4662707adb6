"""`scenebench sql`: DuckDB in memory over the Parquet files, so that no other process is locked out."""

import duckdb
import pandas as pd
import pyarrow.dataset

from scenebench_assets.config import Project
from scenebench_assets.core.errors import InputError
from scenebench_assets.graph.status import Freshness
from scenebench_assets.report.formats import inert


def query(project: Project, sql: str) -> tuple[pd.DataFrame, dict[str, str]]:
    """The answer, and why each table behind it that is out of date is. A lane that is off has no tables."""
    freshness = Freshness(project)
    records = {name: freshness.provenance(name) for name in project.store.names()}
    names = [name for name, record in records.items() if record and project.settings(record.lane)]
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as database:
        for name in names:
            database.register(name, pyarrow.dataset.dataset(str(project.store.path(name))))
        try:
            answer = database.execute(sql).df()
        except duckdb.CatalogException as error:
            known = ", ".join(names) or "none yet. `scenebench run` builds them"
            raise InputError(f"{str(error).splitlines()[0]}\nTables: {known}") from error
        except duckdb.Error as error:
            raise InputError(str(error)) from error
    return answer, freshness.stale([name for name in names if name in sql.lower()])


def render(answer: pd.DataFrame, output: str) -> str:
    if output == "json":
        return answer.to_json(orient="records", force_ascii=False, double_precision=15, date_format="iso")
    if output == "csv":
        return answer.astype(object).map(inert).rename(columns=inert).to_csv(index=False).rstrip("\n")
    return answer.to_string(index=False, na_rep="") if len(answer) else f"No rows ({', '.join(answer.columns)})"
