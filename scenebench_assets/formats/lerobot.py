"""The metadata of a LeRobot dataset (v2.0, v2.1, v3.0): its episodes, and where their rows and videos are."""

import functools
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, ValidationError

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import expand, fill
from scenebench_assets.formats.json_text import parse_json, read_json
from scenebench_assets.formats.lerobot_rows import read_columns
from scenebench_assets.formats.rows import json_records
from scenebench_assets.formats.text import require_utf_8

_NEWEST = (3, 1)  # v3.1 is v3.0 with language columns
_TASK_FILES = ("meta/tasks.parquet", "meta/tasks.jsonl")
_SUBTASK_FILES = ("meta/subtasks.parquet", "meta/subtasks.jsonl", "annotations/subtask_annotations.jsonl")
_DEPTH_FLAGS = AliasChoices(
    AliasPath("info", "is_depth_map"),
    AliasPath("info", "video.is_depth_map"),
    AliasPath("video_info", "video.is_depth_map"),
)


def _flat_names(names: Any) -> list[str]:
    if isinstance(names, dict | list):
        return [name for part in (names.values() if isinstance(names, dict) else names) for name in _flat_names(part)]
    return [] if names is None else [str(names)]


class Feature(BaseModel):
    dtype: str
    shape: list[int | None] = []
    names: Annotated[list[str], BeforeValidator(_flat_names)] = []
    is_depth: bool | None = Field(None, validation_alias=_DEPTH_FLAGS)


class Info(BaseModel):
    """`meta/info.json`."""

    codebase_version: str
    fps: float = Field(gt=0, allow_inf_nan=False)
    features: dict[str, Feature]
    data_path: str
    video_path: str | None = None
    chunks_size: int = Field(1000, gt=0)
    total_episodes: int | None = None
    total_frames: int | None = None
    total_tasks: int | None = None

    _damage: InputError | None = None

    @property
    def damage(self) -> InputError | None:
        return self._damage

    def named(self, *dtypes: str) -> list[str]:
        return [name for name, feature in self.features.items() if feature.dtype.startswith(dtypes)]

    def vector(self, *prefixes: str) -> list[str]:
        """The one column called `observation.state` or `action`, or else the several that it is split over."""
        numeric = [name for name in self.named("float", "int") if len(self.features[name].shape) <= 1]
        whole = [name for name in prefixes if name in numeric]
        return whole[:1] or [name for name in numeric if name.startswith(tuple(f"{start}." for start in prefixes))]


class ActionSpan(BaseModel):
    """An entry of AgiBot's `action_config`. The end is exclusive."""

    start_frame: int
    end_frame: int
    action_text: str | None = None


class _Entry(BaseModel):
    episode_index: int = Field(ge=0, lt=2**31)
    length: int = Field(ge=0, lt=2**31)
    tasks: Annotated[list[str], BeforeValidator(_flat_names)] = []
    dataset_from_index: int | None = None
    dataset_to_index: int | None = None
    action_config: Annotated[
        list[ActionSpan] | None,
        BeforeValidator(lambda given: parse_json(given, "action_config") if isinstance(given, str) else given),
    ] = None


@dataclass(frozen=True, slots=True)
class VideoRef:
    """A frame's time in the file is `from_s` plus its row's `timestamp`."""

    path: str
    from_s: float = 0.0
    to_s: float | None = None


@dataclass(frozen=True, slots=True)
class Episode:
    """Paths are relative to the dataset's folder."""

    index: int
    length: int
    tasks: list[str]
    data: str
    videos: dict[str, VideoRef]
    from_index: int | None
    to_index: int | None
    action_config: list[ActionSpan] | None


@dataclass(frozen=True)
class Dataset:
    root: Path
    info: Info
    episodes: list[Episode]
    """In order of their index."""
    tasks: dict[int, str]
    subtasks: dict[int, str]
    damaged: list[tuple[Path, InputError]]
    """Metadata files that could not be read, in whole or in part. What the others hold is still here."""


def read_info(root: Path) -> Info:
    """Raises `InputError` for a folder of another kind or version. A damaged file gives `damage`, and no features."""
    path = root / "meta" / "info.json"
    if not path.is_file():
        raise InputError("this is not a LeRobot dataset: it has no meta/info.json", root)
    try:
        given = read_json(path)
        if isinstance(given, dict):
            for key in Info.model_fields:
                require_utf_8(given.get(key), f"`{key}`", path)
    except InputError as error:
        return damaged_info(error)
    version = re.fullmatch(r"v?(\d+)\.(\d+)(\.\d+)?", str(isinstance(given, dict) and given.get("codebase_version")))
    if version is None:
        raise InputError("there is no `codebase_version` such as v2.1 or v3.0", path)
    if int(version[1]) < 2:
        raise InputError(f"LeRobot {version[0]} is too old. Convert it to v2.0 or later with LeRobot's script", path)
    if (int(version[1]), int(version[2])) > _NEWEST:
        raise InputError(f"LeRobot {version[0]} is too new for this scenebench, which reads v2.0, v2.1 and v3.0", path)
    try:
        return Info.model_validate(given | {"codebase_version": f"v{version[1]}.{version[2]}"})
    except ValidationError as error:
        return damaged_info(InputError(_explain(error), path))


def damaged_info(error: InputError) -> Info:
    """Stands in for metadata that cannot be read."""
    info = Info.model_construct(codebase_version="unknown", fps=math.nan, features={}, data_path="")
    info._damage = error
    return info


def read_dataset(root: Path) -> Dataset:
    """Reads `meta/` and sub-task tables only. `lerobot_rows` reads an episode's rows, and `frames` its video."""
    info = read_info(root)
    if info.damage:
        return Dataset(root, info, [], {}, {}, [(root / "meta" / "info.json", info.damage)])
    damaged: list[tuple[Path, InputError]] = []
    episodes: dict[int, Episode] = {}
    listed = expand(root / "meta/episodes/*/*.parquet") if info.codebase_version >= "v3" else []
    for path in listed or [root / "meta/episodes.jsonl"]:
        for row, record in _records(path, damaged):
            try:
                episode = _episode(info, record, path, row)
                if episodes.setdefault(episode.index, episode) is not episode:
                    raise InputError(f"episode {episode.index} is listed twice", path, row)
            except InputError as error:
                damaged.append((path, error))
    tasks = _texts([root / name for name in _TASK_FILES], "task", damaged)
    if (root / _TASK_FILES[0]).is_file() and list(tasks) != sorted(tasks):
        problem = "the rows are not in order of `task_index`. LeRobot looks tasks up by row, and so gives wrong ones"
        damaged.append((root / _TASK_FILES[0], InputError(problem, root / _TASK_FILES[0])))
    subtasks = _texts([root / name for name in _SUBTASK_FILES], "subtask", damaged)
    return Dataset(root, info, [episodes[index] for index in sorted(episodes)], tasks, subtasks, damaged)


def metadata_folders(root: Path) -> list[Path]:
    """All that `read_dataset` reads."""
    return [root / "meta", root / "annotations"]


def _explain(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'this entry'}: {first['msg']}"


def _records(path: Path, damaged: list[tuple[Path, InputError]]) -> Iterator[tuple[int, Any]]:
    try:
        if path.suffix == ".jsonl":
            yield from json_records(path).items()
        else:
            yield from enumerate(read_columns(path, lambda name: not name.startswith("stats/")).to_pylist(), 1)
    except InputError as error:
        damaged.append((path, error))


def _texts(candidates: list[Path], name: str, damaged: list[tuple[Path, InputError]]) -> dict[int, str]:
    texts = {}
    for path in [path for path in candidates if path.is_file()][:1]:
        for row, record in _records(path, damaged):
            try:
                column = next(key for key in (name, "__index_level_0__", "task") if key in record)
                index = record[f"{name}_index" if f"{name}_index" in record else "task_index"]
                require_utf_8(record[column], f"`{column}`", path, row)
                texts[int(index)] = str(record[column] or "")
            except InputError as error:
                damaged.append((path, error))
            except StopIteration, KeyError, TypeError, ValueError, OverflowError:
                damaged.append((path, InputError(f"each entry needs `{name}_index` and `{name}`", path, row)))
    return texts


def _episode(info: Info, record: Mapping[str, Any], path: Path, row: int) -> Episode:
    def place(template: str | None, prefix: str, camera: str = "") -> str:
        chunk = record.get(f"{prefix}/chunk_index", entry.episode_index // info.chunks_size)
        # Some writers leave the file numbers out when there is only one file.
        file = record.get(f"{prefix}/file_index", 0)
        own = entry.episode_index if "{episode_index" in (template or "") else 0
        return _path(template or "", own, int(chunk), int(file), camera)

    def video(camera: str) -> VideoRef:
        start, end = (record.get(f"videos/{camera}/{side}_timestamp") for side in ("from", "to"))
        file = place(info.video_path, f"videos/{camera}", camera)
        return VideoRef(file, float(start or 0), None if end is None else float(end))

    if isinstance(record, dict):
        for key in ("tasks", "action_config"):
            require_utf_8(record.get(key), f"`{key}`", path, row)
    try:
        entry = _Entry.model_validate(record)
        data, videos = place(info.data_path, "data"), {camera: video(camera) for camera in info.named("video")}
    except ValidationError as error:
        raise InputError(_explain(error), path, row) from error
    except (InputError, TypeError, ValueError, OverflowError) as error:
        raise InputError(f"this episode cannot be located: {error}", path, row) from error
    first, last = entry.dataset_from_index, entry.dataset_to_index
    return Episode(entry.episode_index, entry.length, entry.tasks, data, videos, first, last, entry.action_config)


@functools.lru_cache(256)
def _path(template: str, episode: int, chunk: int, file: int, camera: str) -> str:
    numbers = {"episode_chunk": chunk, "chunk_index": chunk, "episode_file": file, "file_index": file}
    path = fill(template, episode_index=episode, video_key=camera, **numbers)
    if not template or path.is_absolute() or ".." in path.parts or "{" in str(path):
        raise InputError(f"the path template {template!r} in meta/info.json names no file inside the dataset")
    return str(path)
