"""RoboLab's episode results: `episode_results.jsonl`, or the older `episode_results.json` with one array."""

from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.tables import Field, read_table

_NAMES = ("episode_results.jsonl", "episode_results.json")
FIELDS = (
    Field("env_name", required=True),
    Field("episode", "integer", required=True),
    Field("success", "boolean", required=True, blanks=True),
    Field("task_name"),
    Field("run", "integer"),
    Field("env_id", "integer"),
    Field("policy"),
    Field("instruction"),
    Field("instruction_type"),
    Field("events", "json"),
)


def results_file(folder: Path) -> Path:
    """The results of an output folder. Like RoboLab, this prefers JSON Lines where both files are there."""
    for name in _NAMES:
        if (folder / name).is_file():
            return folder / name
    raise InputError("this is not a RoboLab output folder: it has no episode_results.jsonl", folder)


def is_results_file(path: Path) -> bool:
    return path.name in _NAMES


def is_episode(record: Any) -> bool:
    return isinstance(record, dict) and "env_name" in record and "episode" in record


def read_episode_results(path: Path, encoding: str | None = None) -> pd.DataFrame:
    """One row an episode, with `FIELDS`, from a results file or its folder.

    `episode` is unique only within an `env_name`, and `success` is missing where the episode never finished.
    """
    return read_table(results_file(path) if path.is_dir() else path, FIELDS, encoding=encoding)
