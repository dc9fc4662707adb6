"""Writing synthetic datasets in LeRobot's layouts."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet as pq

from scenebench_assets.core import files
from scenebench_assets.formats.video import write_video

EE16_NAMES = [f"{arm}_{name}" for arm in ("left", "right") for name in ("x", "y", "z", "qw", "qx", "qy", "qz", "grip")]

_V2 = {
    "data_path": "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet",
    "video_path": "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4",
}
_V3 = {
    "data_path": "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet",
    "video_path": "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4",
}
_CHUNK = 1000


@dataclass
class Recording:
    """One episode. `columns` has a row a frame, and may replace those that LeRobot adds, such as `timestamp`."""

    task: str
    columns: dict[str, Any]
    frames: dict[str, Sequence[np.ndarray]] = field(default_factory=dict)
    metadata: dict[str, Any] = field(default_factory=dict)
    """Further fields of its entry in the episode list."""

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def write_records(path: Path, records: list[dict[str, Any]]) -> None:
    """As JSON Lines or Parquet, by the suffix."""
    if path.suffix == ".jsonl":
        files.write(path, "".join(json.dumps(record) + "\n" for record in records))
    else:
        _write_table(path, pyarrow.Table.from_pylist(records))


def write_lerobot(
    root: Path,
    version: str,
    recordings: Sequence[Recording],
    fps: float,
    names: Mapping[str, Sequence[str]] | None = None,
    tasks: Sequence[str] = (),
    episodes_a_file: int = 1000,
    encode: Callable[[Path, Iterable[np.ndarray], float], object] = write_video,
) -> None:
    """The task table begins with `tasks`, so that columns can index them. v2 has one episode a file regardless."""
    is_v3 = version >= "v3"
    templates, size = (_V3, episodes_a_file) if is_v3 else (_V2, 1)
    texts = {text: at for at, text in enumerate(dict.fromkeys([*tasks, *(recording.task for recording in recordings)]))}
    entries, row = [], 0
    for number, first in enumerate(range(0, len(recordings), size)):
        group, tables, file_row = recordings[first : first + size], [], row
        place = {"chunk_index": number // _CHUNK, "file_index": number % _CHUNK}
        for episode, recording in enumerate(group, first):
            n = len(recording)
            tables.append(_rows(recording, episode, row, texts[recording.task], fps))
            entry: dict[str, Any] = {"episode_index": episode, "tasks": [recording.task], "length": n}
            if is_v3:
                span = {"from_timestamp": (row - file_row) / fps, "to_timestamp": (row + n - file_row) / fps}
                entry |= {"dataset_from_index": row, "dataset_to_index": row + n}
                entry |= {f"data/{name}": value for name, value in place.items()}
                entry |= {f"videos/{key}/{name}": at for key in recording.frames for name, at in (place | span).items()}
            entries.append(entry | recording.metadata)
            row += n
        place |= {"episode_index": first, "episode_chunk": first // _CHUNK}
        _write_table(root / templates["data_path"].format(**place), pyarrow.concat_tables(tables))
        for camera in group[0].frames:
            path = root / templates["video_path"].format(video_key=camera, **place)
            encode(path, (frame for recording in group for frame in recording.frames[camera]), fps)
    write_records(root / ("meta/episodes/chunk-000/file-000.parquet" if is_v3 else "meta/episodes.jsonl"), entries)
    listed = [{"task_index": at, "task": text} for text, at in texts.items()]
    if is_v3:
        _write_table(root / "meta/tasks.parquet", pyarrow.Table.from_pandas(pd.DataFrame(listed).set_index("task")))
    else:
        write_records(root / "meta/tasks.jsonl", listed)
    write_stats(root, version, recordings)
    info = {"codebase_version": version, "robot_type": "synthetic", "fps": fps, "chunks_size": _CHUNK}
    totals = {"total_episodes": len(recordings), "total_frames": row, "total_tasks": len(texts)}
    features = {"features": _features(recordings[0], fps, names or {})}
    files.write(root / "meta/info.json", json.dumps(info | totals | templates | features, indent=1))


def write_stats(root: Path, version: str, recordings: Sequence[Recording]) -> None:
    """Of the columns of floats: for each episode in v2.1, and otherwise for all."""
    if version == "v2.1":
        lines = [{"episode_index": at, "stats": _stats([recording])} for at, recording in enumerate(recordings)]
        write_records(root / "meta/episodes_stats.jsonl", lines)
    else:
        files.write(root / "meta/stats.json", json.dumps(_stats(recordings)))


def _stats(recordings: Sequence[Recording]) -> dict[str, dict[str, list[float]]]:
    stats = {}
    for name, first in recordings[0].columns.items():
        if isinstance(first, np.ndarray) and first.dtype.kind == "f":
            parts = [np.asarray(each.columns[name], float) for each in recordings if name in each.columns]
            values = np.nan_to_num(np.concatenate(parts), posinf=0, neginf=0).reshape(-1, first[0].size)
            stats[name] = {
                measure: getattr(values, measure)(axis=0).tolist() for measure in ("min", "max", "mean", "std")
            }
            stats[name]["count"] = [len(values)]
    return stats


def _columns(recording: Recording, episode: int, row: int, task: int, fps: float) -> dict[str, Any]:
    frames = np.arange(len(recording))
    counters = {"timestamp": (frames / fps).astype(np.float32), "frame_index": frames, "index": row + frames}
    constants = {"episode_index": np.full_like(frames, episode), "task_index": np.full_like(frames, task)}
    return counters | constants | recording.columns


def _rows(recording: Recording, episode: int, row: int, task: int, fps: float) -> pyarrow.Table:
    columns = _columns(recording, episode, row, task, fps)
    return pyarrow.table({name: as_column(values) for name, values in columns.items()})


def as_column(values: Any) -> Any:
    """An array with a vector a row as Arrow takes it."""
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pyarrow.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return values


def _features(recording: Recording, fps: float, names: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    features = {
        name: {"dtype": values.dtype.name, "shape": values.shape[1:] or [1], "names": names.get(name)}
        for name, values in _columns(recording, 0, 0, 0, fps).items()
        if isinstance(values, np.ndarray)
    }
    texts = {name: "language" if name.startswith("language") else "string" for name in recording.columns}
    features |= {
        name: {"dtype": kind, "shape": [1], "names": None} for name, kind in texts.items() if name not in features
    }
    return features | {key: {"dtype": "video", "shape": frames[0].shape} for key, frames in recording.frames.items()}


def _write_table(path: Path, table: pyarrow.Table) -> None:
    with files.replacing(path) as scratch:
        pq.write_table(table, scratch)
