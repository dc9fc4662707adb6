"""Queries, their answers and predictions: their columns, and what their nested cells must hold."""

import math
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.settings import Renames
from scenebench_assets.execution.cell_names import cells_from_folders, folder_names
from scenebench_assets.execution.rule import apply_rule
from scenebench_assets.formats.cells import FALSE, convert, normalized
from scenebench_assets.formats.tables import Field, files_of, read_table, row_error, their_names, typed

QUERY_FIELDS = (
    Field("query_id", required=True),
    Field("answers", "json", required=True),
    Field("scoring", "choice", choices=("lifted", "reached_only")),
    Field("pickable", "boolean"),
    Field("episode_id"),
)
_ANSWER_FIELDS = (
    Field("answer_id"),
    Field("on_floor", "boolean"),
    Field("misplaced"),
    Field("scoring", "choice", choices=("pick", "navigate_only")),
    Field("pick_fail"),
    Field("position", "json"),
)
PREDICTION_FIELDS = (
    Field("query_id", required=True),
    Field("cell", "name"),
    Field("targets", "json", required=True, blanks=True),
    Field("plan_id"),
)
_NOTHING = (*FALSE, "0.0", "none", "null", "nan", "na", "n/a", "[]", "{}", "-", "–", "nil", "ok", "no error", "success")


def read_queries(
    pattern: Path, columns: Renames | None = None, strata: Sequence[str] | None = None, encoding: str | None = None
) -> pd.DataFrame:
    """The queries in the files that a path or glob names. `columns` also renames the keys inside an answer.

    `strata` names the other columns that will be used. `encoding` is the code page of files that are not UTF-8.
    """
    queries = read_table(pattern, QUERY_FIELDS, columns, strata, encoding=encoding)
    mapping = their_names(columns or {})
    renames = {mapping[key.name][0]: key.name for key in _ANSWER_FIELDS if len(mapping.get(key.name, ())) == 1}
    ours = cache(lambda key: renames.get(normalized(key), key))

    def renamed(answer: Any) -> Any:
        return {ours(key): value for key, value in answer.items()} if isinstance(answer, dict) else answer

    return queries.assign(answers=[[*map(renamed, listed(answers))] for answers in queries["answers"]])


def read_predictions(pattern: Path, columns: Renames | None = None, encoding: str | None = None) -> pd.DataFrame:
    """The predictions in the files that a path or glob names. Where a file names no cell, its folder does."""
    rows = read_table(pattern, PREDICTION_FIELDS, columns, encoding=encoding)
    return rows.assign(
        cell=rows["cell"].fillna(cells_from_folders(rows, folder_names(pattern, files_of(pattern)), columns))
    )


def refuse(rows: pd.DataFrame, problem: str) -> None:
    """Raise for the first of these rows, if there is one. `problem` may name its columns in braces."""
    if not rows.empty:
        raise row_error(rows.iloc[0], problem.format_map(rows.iloc[0].to_dict()))


def in_files_with(rows: pd.DataFrame, chosen: pd.Series) -> pd.Series:
    """Whether each row's file holds one of the chosen rows."""
    return rows["_file"].isin(rows.loc[chosen, "_file"].unique())


def first_given(rows: pd.DataFrame, names: Sequence[str]) -> str | None:
    """The first of these columns that has any value."""
    return next((name for name in names if name in rows and rows[name].notna().any()), None)


def refuse_blanks(rows: pd.DataFrame, names: Sequence[str]) -> None:
    """In a typed sheet, a blank below a name is most often a merged cell."""
    for name in filter(rows.columns.__contains__, names):
        named = in_files_with(rows, rows[name].notna())
        problem = "is blank here, but not in other rows. Unmerge the cells, and fill it down"
        refuse(rows[named & rows[name].isna()], f"{name} {problem}")


def is_set(cells: pd.Series) -> pd.Series:
    """For a column that holds a flag or a reason, such as `error`: `false`, `0` and `none` are neither."""
    return cells.notna() & ~cells.str.lower().isin(_NOTHING)


def is_among(ids: pd.Series, known: pd.Series) -> pd.Series:
    """`isin` takes seconds where there are many texts to look for."""
    return pd.Series(pd.Index(known.unique()).get_indexer(pd.Index(ids)) >= 0, ids.index)


def listed(cell: Any) -> list[Any]:
    """A list-valued cell, in which one item may stand alone."""
    return list(cell) if isinstance(cell, list | tuple) else [] if cell is None else [cell]


def coordinates(rows: pd.DataFrame) -> pd.DataFrame:
    """The `position` column as `x`, `y` and `z`, NaN where not given."""
    points = {}
    for index, position in rows["position"].dropna().items():
        if isinstance(position, dict):
            position = [position.get("x"), position.get("y"), *listed(position.get("z"))]
        try:
            point = [float(value) for value in listed(position)]
        except TypeError, ValueError, OverflowError:
            point = []
        if len(point) not in (2, 3) or not all(map(math.isfinite, point)):
            refuse(rows.loc[[index]], "position is {position}, which is not two or three finite numbers")
        points[index] = [*point, math.nan][:3]
    return pd.DataFrame(list(points.values()), list(points), ["x", "y", "z"], float).reindex(rows.index)


def checked_queries(queries: pd.DataFrame) -> pd.DataFrame:
    queries = typed(queries, QUERY_FIELDS, origin="queries")
    if queries.empty:
        raise InputError("the queries table has no rows")
    refuse(queries[queries["query_id"].duplicated()], "the query {query_id} is listed twice")
    refuse(queries[queries["answers"].map(listed).map(len) == 0], "the query {query_id} has no answers")
    return queries


def implied_queries(ids: pd.Series, scoring: str = "lifted") -> pd.DataFrame:
    """Without a queries file, each query has one answer, under the query's own id."""
    distinct = ids.dropna().unique()
    queries = pd.DataFrame({"query_id": distinct, "answers": [[name] for name in distinct], "scoring": scoring})
    return typed(queries, QUERY_FIELDS)


def implied_answers(ids: pd.Series, scoring: str) -> pd.DataFrame:
    """The `answers_of` the `implied_queries`. They differ only in their ids, of which there may be a million."""
    distinct = ids.dropna().unique()
    one = answers_of(implied_queries(pd.Series(["any"]), scoring)).drop(columns=["_file", "_row", "position"])
    return one.take([0] * len(distinct)).reset_index(drop=True).assign(query_id=distinct, answer_id=distinct)


def answers_of(queries: pd.DataFrame) -> pd.DataFrame:
    """One row an answer, in the order given, with what the rule asks of it."""
    nested = queries[["query_id", "scoring", "pickable", "_file", "_row"]].assign(answer=queries["answers"].map(listed))
    answers = nested.explode("answer", ignore_index=True).rename(columns={"scoring": "query_scoring"})
    records = [answer if isinstance(answer, dict) else {"answer_id": answer} for answer in answers.pop("answer")]
    names = {key: normalized(key) for key in {key for record in records for key in record}}
    records = [{names[key]: value for key, value in record.items()} for record in records]
    for wanted in _ANSWER_FIELDS:
        cells = pd.Series([record.get(wanted.name) for record in records], dtype=object)
        answers[wanted.name] = convert(cells, wanted, lambda index, problem: row_error(answers.loc[index], problem))
    refuse(answers[answers["answer_id"].isna()], "an answer of {query_id} has no answer_id")
    refuse(answers[answers.duplicated(["query_id", "answer_id"])], "{query_id} lists the answer {answer_id} twice")
    flags = {
        "pickable": answers["pickable"].fillna(True).astype(bool),
        "on_floor": answers["on_floor"].fillna(False).astype(bool),
        "misplaced": answers["misplaced"].map(normalized, na_action="ignore"),
        "pick_fail": is_set(answers["pick_fail"]),
    }
    return apply_rule(answers.assign(**flags).join(coordinates(answers)))
