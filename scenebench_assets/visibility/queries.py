"""The queries file, and the paths that its rows fill in."""

import itertools
import re
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import fill
from scenebench_assets.formats.cells import as_text
from scenebench_assets.formats.tables import Field, refuse_repeats, row_error, typed
from scenebench_assets.formats.text import ESCAPE, undecoded_error

QUERY_FIELDS = (
    Field("query_id", required=True),
    Field("episode_id", required=True),
    Field("answers", "json", required=True, blanks=True),
    Field("hidden", "boolean"),
    Field("kind", "name"),
    Field("is_last_event", "boolean"),
    Field("query_frame", "integer", blanks=True),
    Field("trajectory"),
    Field("question"),
)


def checked_queries(given: pd.DataFrame) -> pd.DataFrame:
    """Typed queries in the order of their ids, so that no result depends on the order of a file's rows."""
    queries = typed(given, QUERY_FIELDS, origin="the queries")
    if queries.empty:
        raise InputError("there are no queries")
    refuse_repeats(queries, ["query_id"])
    queries["hidden"] = queries["hidden"].fillna(False).astype(bool)
    queries["answers"] = queries["answers"].map(_answer_ids)
    for bad, problem in (
        (queries["answers"].map(lambda ids: None in ids), "an answer has no answer_id"),
        (~queries["hidden"] & (queries["answers"].map(len) == 0), "this query has no answers, and is not hidden"),
        (queries["query_frame"].fillna(0) < 0, "query_frame is negative. Leave it blank for the end of the episode"),
    ):
        if bad.any():
            raise row_error(queries[bad].iloc[0], problem)
    return queries.sort_values("query_id", ignore_index=True)


def paths_of(queries: pd.DataFrame, template: Path | str, camera: str) -> list[str]:
    """Each query's file. The template may name `{camera}` and any column of the queries."""
    used = _columns_in(template, queries)
    for name in used:
        if (blank := queries[name].isna()).any():
            raise row_error(queries[blank].iloc[0], f"{name} is blank, and {template} needs it")
        if (garbled := queries[name].astype("str").str.contains(ESCAPE.pattern)).any():
            raise undecoded_error(name, *queries.loc[garbled, ["_file", "_row"]].iloc[0])
    rows = list(zip(*(queries[name].tolist() for name in used), strict=True)) if used else [()] * len(queries)
    paths = {row: str(fill(template, **dict(zip(used, row, strict=True)) | {"camera": camera})) for row in set(rows)}
    return [paths[row] for row in rows]


def episode_columns(queries: pd.DataFrame, template: Path | str) -> list[str]:
    """The columns that name an episode: `episode_id`, and those within which it restarts.

    Those are the ones that lead to another recording under the same id: the user's own that the template names before
    it, as in `{house}/{episode_id}.h5`, and `trajectory`. A file for each query or clip is still of one episode.
    """
    shown = queries[~queries["hidden"]]
    named = itertools.takewhile(lambda name: name != "episode_id", _columns_in(template, queries))
    ours = {field.name for field in QUERY_FIELDS}

    def varies(column: str, within: str) -> bool:
        return bool((shown.groupby(within)[column].nunique() > 1).any())

    outer = [*(name for name in named if name not in ours and varies("episode_id", name)), "trajectory"]
    return [*(name for name in outer if varies(name, "episode_id")), "episode_id"]


def _columns_in(template: Path | str, queries: pd.DataFrame) -> list[str]:
    return [name for name in dict.fromkeys(re.findall(r"\{(\w+)[:}]", str(template))) if name in queries]


def _answer_ids(cell: Any) -> list[str | None]:
    """Answers are ids, or objects with an `answer_id` as in `[exec]`, so that one file can serve both lanes."""
    if not isinstance(cell, list | tuple):
        cell = [] if pd.isna(cell) else [cell]
    return list(dict.fromkeys(as_text(item.get("answer_id") if isinstance(item, dict) else item) for item in cell))
