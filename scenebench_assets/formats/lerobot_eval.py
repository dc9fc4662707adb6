"""LeRobot's `eval_info.json`: one list of episodes (to 0.3), or lists by task, with or without `per_episode`."""

import re
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.json_text import as_model

DESCRIPTIONS = "task_descriptions.json"
"""It lies beside the results, and holds none."""


type _Episode = dict[str, Any]


class _Metrics(BaseModel):
    successes: list[Any]
    sum_rewards: list[Any] = []
    max_rewards: list[Any] = []
    video_paths: list[str] = []
    per_episode: list[_Episode] = []


class _Task(BaseModel):
    task_group: str
    task_id: int | str
    metrics: _Metrics


class _Info(BaseModel):
    per_task: list[_Task] = []
    per_episode: list[_Episode] = []
    video_paths: list[str] = []


def is_results_file(path: Path) -> bool:
    return path.name == "eval_info.json"


def is_info(record: Any) -> bool:
    keys = set(record) if isinstance(record, dict) else set()
    return keys >= {"per_episode", "aggregated"} or keys >= {"per_task", "overall"} or keys == {"per_task"}


def episodes(record: Any, path: Path) -> list[dict[str, Any]]:
    """One untyped row an episode, whose `query_id` is its position. `suite` and `task` are named after its group."""
    info = as_model(_Info, record, "LeRobot's eval_info", path)
    if not info.per_task:
        return _numbered([_fields(episode) for episode in info.per_episode], info.video_paths, "")
    rows = []
    for task in info.per_task:
        given, name = task.metrics, f"{task.task_group}_{task.task_id}"
        lists = {"success": given.successes, "sum_reward": given.sum_rewards, "max_reward": given.max_rewards}
        if any(len(values) not in (0, len(given.successes)) for values in (*lists.values(), given.per_episode)):
            raise InputError(f"the lists of {name} differ in length, so their episodes cannot be matched", path)
        ours = {"task_group": task.task_group, "task_id": task.task_id, "suite": task.task_group, "task": name}
        found = [
            (_fields(given.per_episode[at]) if given.per_episode else {})
            | {key: values[at] for key, values in lists.items() if values}
            | ours
            for at in range(len(given.successes))
        ]
        rows += _numbered(found, given.video_paths, f"{name}/")
    return rows


def _fields(episode: _Episode) -> dict[str, Any]:
    """With the environment's own `metrics` beside the others."""
    return episode.pop("metrics") | episode if isinstance(episode.get("metrics"), dict) else episode


def _numbered(rows: list[dict[str, Any]], videos: list[str], prefix: str) -> list[dict[str, Any]]:
    """The first episodes have videos, in `videos/` beside the file. Their paths are of the machine that ran them."""
    beside = dict(enumerate(re.sub(r"^.*/(?=videos/)", "", video) for video in videos))
    for at, row in enumerate(rows):
        row["query_id"] = f"{prefix}{at}"
        if at in beside:
            row["video"] = beside[at]
    return rows
