"""vla-evaluation-harness results: one JSON document a benchmark, merged or by shard, old or current."""

import shlex
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.json_text import as_model

# The harness groups episodes by a task's name, and numbers them within each of the scenes that share it.
_SCENE_KEYS = ("task_id", "task_type", "case_name")  # LIBERO's, and RoboCerebra's two


class _Episode(BaseModel, extra="allow"):
    episode_id: int | str
    success: Any = None
    metrics: dict[str, Any] = {}
    failure_reason: str | None = None

    def context(self, keys: Sequence[str]) -> str:
        return "/".join(str(value) for key in keys if (value := getattr(self, key, None)) is not None)


class _Task(BaseModel):
    task: str
    episodes: list[_Episode]


class _Shard(BaseModel):
    id: int
    total: int


class _Merge(BaseModel):
    num_shards: int | None = None
    shards_missing: list[int] = []


class _Config(BaseModel):
    episodes_per_task: int = 0
    max_steps: int | None = None


class _Unfinished(BaseModel):
    item: int
    task_idx: int


class Suite(BaseModel):
    """The parts of a results document that scoring needs."""

    benchmark: str
    tasks: list[_Task]
    config: _Config = Field(default_factory=_Config)
    merge_info: _Merge = Field(default_factory=_Merge)
    shard: _Shard | None = None
    partial: bool = False
    queue_unfinished: list[_Unfinished] = []


def is_results_file(path: Path) -> bool:
    """What `vla-eval export` writes. The JSON Lines files below it hold steps, not results."""
    return path.name.endswith("_aggregate.json")


def refuse_recording(path: Path) -> None:
    """Which of a database's rows count, after retries and skips, is for the harness's own release to say."""
    if path.suffix.lower() == ".sqlite":
        command = shlex.join(["vla-eval", "export", path.name])
        remedy = f"If it is vla-evaluation-harness's, run `{command}` in its folder, and name the *_aggregate.json"
        raise InputError(f"a SQLite file is not read. {remedy}", path)


def is_suite(record: Any) -> bool:
    return isinstance(record, dict) and "benchmark" in record and "tasks" in record


def parse_suite(record: Any, path: Path) -> Suite:
    return as_model(Suite, record, "a vla-evaluation-harness result", path)


def episodes(suite: Suite, path: Path) -> list[dict[str, Any]]:
    """One untyped row an episode: `query_id`, `benchmark`, `task`, `episode`, `success`, `error` and its other keys."""
    rows = []
    for task in suite.tasks:
        shared = len({episode.context(_SCENE_KEYS) for episode in task.episodes}) > 1
        for episode in task.episodes:
            # Old ids are `<task>_ep3` and current ones 3. One spelling lets the two be compared in pairs.
            number = str(episode.episode_id).removeprefix(f"{task.task}_ep")
            name = f"{task.task} #{episode.context(_SCENE_KEYS)}" if shared else task.task
            # RoboTwin lists one task many times, each with its seed and an episode 0.
            if episode.context(["suite"]) == "robotwin":
                number = episode.context(["seed", "episode_id"])
            ours = {
                "query_id": f"{suite.benchmark}/{name}/{number}",
                "benchmark": suite.benchmark,
                "task": name,
                "episode": number,
                "success": episode.metrics.get("success", episode.success),
                "error": episode.failure_reason,
            }
            rows.append({"max_steps": suite.config.max_steps} | (episode.model_extra or {}) | episode.metrics | ours)
    ran = [row for row in rows if not row["error"]]
    if ran and all(row["success"] is None for row in ran):
        raise InputError(f"the episodes of {suite.benchmark} have no `success` metric", path)
    return rows + _unfinished(suite, rows)


def _unfinished(suite: Suite, finished: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row with no outcome for each. The queue lists task after task, and only a finished episode names its task."""
    names = {row.get("task_idx"): row["task"] for row in finished}
    shared = {"benchmark": suite.benchmark, "suite": finished[0].get("suite") if finished else None}
    recorded, rows = {row["query_id"] for row in finished}, []
    for entry in suite.queue_unfinished:
        name = names.get(entry.task_idx, f"task {entry.task_idx}")
        number = entry.item - entry.task_idx * suite.config.episodes_per_task
        if (query_id := f"{suite.benchmark}/{name}/{number}") not in recorded:
            rows.append(shared | {"query_id": query_id, "task": name, "episode": number})
    return rows


def losses(suites: Sequence[Suite]) -> list[str]:
    """What the files of one run of one benchmark say is absent from them, with counts."""
    found = []
    for suite in suites:
        if missing := suite.merge_info.shards_missing:
            found.append(f"{len(missing)} of {suite.merge_info.num_shards or 'its'} shards missing")
    if shards := [suite.shard for suite in suites if suite.shard]:
        total = max(shard.total for shard in shards)
        if (absent := total - len({shard.id for shard in shards})) > 0:
            found.append(f"{absent} of {total} shards missing")
    tasks = [task for suite in suites for task in suite.tasks]
    counts = Counter((task.task, episode.context(_SCENE_KEYS)) for task in tasks for episode in task.episodes)
    planned = max(suite.config.episodes_per_task for suite in suites)
    if unfinished := sum(len(suite.queue_unfinished) for suite in suites):
        found.append(f"{unfinished:,} of {unfinished + counts.total():,} episodes never finished")
    elif short := sum(max(0, planned - count) for count in counts.values()):
        found.append(f"{short:,} fewer episodes than episodes_per_task = {planned} calls for")
    if not found and any(suite.partial for suite in suites):
        found.append("the run stopped early")
    return found
