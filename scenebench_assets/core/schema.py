"""The base of every table's pandera model, and what is derived from one."""

import inspect
import typing
from contextlib import suppress

import numpy as np
import pandas as pd
import pandera.pandas as pa
import pyarrow

NAME = {"is_name": True}
"""The `metadata` of a column of the user's own names that is no part of the table's key."""


class Table(pa.DataFrameModel):
    """One model gives a table its asset check, its columns in the UI, its Parquet types and its page in the docs.

    `Config.name` names the table, `Config.unique` its key, and the docstring says what a row is. Columns are
    `str`, `int`, `float`, `bool`, `pd.Int64Dtype`, `pd.BooleanDtype`, or a `list` of the first three.
    """

    class Config:
        strict = True
        # Coercion turns a blank into True and 1.7 into 1.
        coerce = False

    @pa.dataframe_check(error="no infinite number")
    @classmethod
    def finite(cls, frame: pd.DataFrame) -> pd.Series:
        """`ge(0)` lets infinity through."""
        return ~np.isinf(frame.select_dtypes("float").astype(float)).any(axis=1)


def count(description: str) -> typing.Any:
    return pa.Field(ge=0, description=description)


def share(description: str, nullable: bool = False) -> typing.Any:
    return pa.Field(ge=0, le=1, nullable=nullable, description=description)


def table_name(model: type[Table]) -> str:
    return str(model.to_schema().name)


def description(model: type[Table]) -> str:
    return inspect.cleandoc(model.__doc__ or "")


def name_columns(model: type[Table]) -> list[str]:
    """The text columns of its key, and those that are marked with `metadata=NAME`."""
    schema = model.to_schema()
    return [
        name
        for name, column in schema.columns.items()
        if _arrow_type(column) == pyarrow.string()
        and (column.unique or name in (schema.unique or ()) or column.metadata == NAME)
    ]


def _arrow_type(column: pa.Column) -> pyarrow.DataType:
    plain = {"str": pyarrow.string(), "int": pyarrow.int64(), "float": pyarrow.float64(), "bool": pyarrow.bool_()}
    if element := typing.get_args(getattr(column.dtype, "generic_type", None)):
        return pyarrow.list_(plain[element[0].__name__])
    return next(kind for prefix, kind in plain.items() if str(column.dtype).lower().startswith(prefix))


def arrow_schema(model: type[Table]) -> pyarrow.Schema:
    return pyarrow.schema((name, _arrow_type(column)) for name, column in model.to_schema().columns.items())


def validated(model: type[Table], frame: pd.DataFrame) -> pd.DataFrame:
    """The model's columns of `frame`, in its order. Raises pandera's `SchemaErrors` with every failing row.

    A column that holds no value has no type of its own to be wrong, so it is given the model's.
    """
    columns = model.to_schema().columns
    if frame.empty:
        frame = frame.reindex(columns=list(columns))
    frame = frame[[name for name in columns if name in frame]].reset_index(drop=True).infer_objects()
    for name in frame:
        column = columns[name]
        if frame[name].isna().all() and (frame.empty or column.nullable):
            listed = pyarrow.types.is_list(_arrow_type(column))
            dtype = object if listed else "str" if _arrow_type(column) == pyarrow.string() else str(column.dtype)
            frame[name] = pd.Series([None] * len(frame), dtype=dtype)
    # pandera looks at lists one element at a time, which takes longer than building most tables.
    sound = {name: {"dtype": None} for name in frame if _holds_its_lists(frame[name], _arrow_type(columns[name]))}
    return model.to_schema().update_columns(sound).validate(frame, lazy=True)


def _holds_its_lists(cells: pd.Series, kind: pyarrow.DataType) -> bool:
    with suppress(pyarrow.ArrowException):
        if pyarrow.types.is_list(kind):
            lists = pyarrow.array(cells, from_pandas=True)
            return lists.type == kind or (lists.type == pyarrow.list_(pyarrow.null()) and not len(lists.flatten()))
    return False
