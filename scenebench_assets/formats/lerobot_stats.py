"""The statistics that a LeRobot dataset stores, and that policies normalize with."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.json_text import read_json
from scenebench_assets.formats.rows import json_records

STATS_FILES = ("meta/stats.json", "meta/episodes_stats.jsonl")
_MOMENTS = ("min", "max", "mean", "std")

type Stats = dict[str, np.ndarray]
"""`min`, `max`, `mean` and `std` of each channel. Also `q01`, `q99` and `count`, where they are stored."""


def read_stats(path: Path, columns: Sequence[str]) -> dict[str, Stats]:
    """Of those columns that the file has. One with a line an episode is merged, as LeRobot merges it."""
    if path.suffix == ".json":
        stored = _mapping(read_json(path), "the file", path)
        return {name: _stats([stored[name]], name, path) for name in columns if name in stored}
    lines = [
        _mapping(_mapping(record, "the line", path, row).get("stats"), "`stats`", path, row)
        for row, record in _lines(path).items()
    ]
    entries = {name: [line[name] for line in lines if name in line] for name in columns}
    return {name: _stats(own, name, path) for name, own in entries.items() if own}


def merged(parts: Stats) -> Stats:
    """The statistics of all rows, from arrays with a row for each episode."""
    weights = parts["count"] / parts["count"].sum()
    mean = (weights * parts["mean"]).sum(axis=0)
    variance = (weights * (parts["std"] ** 2 + (parts["mean"] - mean) ** 2)).sum(axis=0)
    extremes = {"min": parts["min"].min(axis=0), "max": parts["max"].max(axis=0)}
    return extremes | {"mean": mean, "std": np.sqrt(variance), "count": parts["count"].sum(axis=0)}


def _lines(path: Path) -> dict[int, Any]:
    """orjson is much the quicker. It refuses NaN, and the other reader explains what is wrong."""
    try:
        with path.open("rb") as file:
            return {row: orjson.loads(line) for row, line in enumerate(file, 1)}
    except OSError, orjson.JSONDecodeError:
        return json_records(path)


def _mapping(given: Any, what: str, path: Path, row: int | None = None) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise InputError(f"{what} should hold an object with the statistics of each column", path, row)
    return given


def _stats(entries: list[Any], column: str, path: Path) -> Stats:
    first = _mapping(entries[0], f"`{column}`", path)
    optional = ("q01", "q99", "count") if len(entries) == 1 else ()
    parts = {}
    for name in (*_MOMENTS, *(name for name in optional if name in first), *(() if optional else ["count"])):
        try:
            parts[name] = np.array([entry[name] for entry in entries], float).reshape(len(entries), -1)
        except KeyError, TypeError, ValueError, OverflowError:
            raise InputError(f"`{column}` needs `{name}`, as numbers of one width", path) from None
        if not np.isfinite(parts[name]).all():
            raise InputError(f"the `{name}` of `{column}` is not finite", path)
    if len({values.shape for name, values in parts.items() if name != "count"}) > 1:
        raise InputError(f"the statistics of `{column}` have different widths", path)
    if (parts["min"] > parts["max"]).any() or (parts["std"] < 0).any():
        raise InputError(f"`{column}` has a `min` above its `max`, or a negative `std`", path)
    if optional:
        return {name: values[0] for name, values in parts.items()}
    if parts["count"].shape[1] != 1 or parts["count"].sum() <= 0:
        raise InputError(f"the `count` of `{column}` should be each episode's number of frames", path)
    return merged(parts)
