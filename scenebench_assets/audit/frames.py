"""The frames of many windows, with each video or Parquet file opened once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from scenebench_assets.audit.faults import without_path
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.frames import open_frames
from scenebench_assets.formats.images import holds_images, open_images


class WindowFrames(NamedTuple):
    window_id: str
    ticks: list[int]
    """The offsets asked for, held inside the episode: before its start, the first frame repeats."""
    value: Any
    """An RGB frame for each tick, or what `then` made of them. None where there is an error."""
    error: str | None = None


@dataclass(frozen=True)
class _File:
    """A camera's file, and a row in each array for each window in it."""

    path: Path
    camera: str
    window_ids: list[str]
    episodes: list[int]
    ticks: np.ndarray
    rows: np.ndarray
    times_s: np.ndarray


def window_frames(
    windows: pd.DataFrame,
    offsets: Sequence[int],
    root: Path = Path(),
    work: WorkContext | None = None,
    *,
    longest_side: int | None = None,
    then: Callable[[list[np.ndarray]], Any] = list,
    label: str = "Reading frames",
) -> Iterator[WindowFrames]:
    """One result for each row of `audit_windows`, file by file: the frames at `offsets` ticks from its current one.

    `root` is the folder of `scenebench.toml`. `then` runs in the worker and must pickle. A file's results are held
    until it is done, so have `then` make something small, such as JPEGs or an embedding.
    """
    shown = windows["is_rebuilt"] & windows["video"].notna()
    for window_id, is_rebuilt in windows.loc[~shown, ["window_id", "is_rebuilt"]].itertuples(index=False):
        yield WindowFrames(window_id, [], None, "no camera's file opens" if is_rebuilt else "it could not be rebuilt")
    windows = windows[shown]
    start, length = (windows[name].to_numpy("int64")[:, None] for name in ("start_frame", "length"))
    rows = np.clip(start + np.asarray(offsets), 0, length - 1)
    ticks = rows - start
    times = windows["video_time_s"].to_numpy(float)[:, None] + ticks / windows["fps"].to_numpy(float)[:, None]
    ids, episodes = windows["window_id"].to_numpy(), windows["episode_index"].to_numpy()
    files = [
        _File(root / video, camera, ids[at].tolist(), episodes[at].tolist(), ticks[at], rows[at], times[at])
        for (video, camera), at in windows.groupby(["video", "camera"]).indices.items()
    ]
    read = partial(_read, longest_side=longest_side, then=then)
    for results in (work or WorkContext()).map(read, files, label, gil_s=rows.size / 5000):
        yield from results


def _read(file: _File, longest_side: int | None, then: Callable[[list[np.ndarray]], Any]) -> list[WindowFrames]:
    results: dict[int, tuple[Any, str | None]] = {}
    problem = None
    try:
        for at, frames in (_images if holds_images(file.path) else _decoded)(file, longest_side):
            results[at] = (None, frames) if isinstance(frames, str) else (then(frames), None)
    except InputError as error:
        problem = without_path(error, file.path)
    return [
        WindowFrames(window_id, file.ticks[at].tolist(), *results.get(at, (None, problem)))
        for at, window_id in enumerate(file.window_ids)
    ]


def _decoded(file: _File, longest_side: int | None) -> Iterator[tuple[int, list[np.ndarray] | str]]:
    with open_frames(file.path) as video:
        indexes = video.showing(file.times_s)
        inside = (indexes >= 0).all(axis=1)
        for at in np.flatnonzero(~inside).tolist():
            yield at, f"it needs a frame at {file.times_s[at].max():.3f} s, and the last is at {video.times[-1]:.3f} s"
        held: dict[int, np.ndarray | None] = {}
        stream = video.attempts(indexes[inside].ravel(), longest_side)
        for at in sorted(np.flatnonzero(inside).tolist(), key=lambda at: indexes[at].min()):
            needed = indexes[at].tolist()
            first, last = min(needed), max(needed)
            held = {index: frame for index, frame in held.items() if index >= first}
            while last not in held:
                held.update([next(stream)])
            frames = [frame for index in needed if (frame := held[index]) is not None]
            yield at, frames if len(frames) == len(needed) else "this video is damaged: a frame does not decode"


def _images(file: _File, longest_side: int | None) -> Iterator[tuple[int, list[np.ndarray] | str]]:
    images = open_images(file.path, file.camera, file.episodes[0])
    for at, episode in enumerate(file.episodes):
        try:
            yield at, [images.frame(episode, number, longest_side) for number in file.rows[at]]
        except InputError as error:
            yield at, without_path(error, file.path)
