"""The sampled windows of one Parquet file: their motion, and the trainer's numbers against the file's."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scenebench_assets.audit.channels import Layout
from scenebench_assets.audit.faults import without_path
from scenebench_assets.audit.motion import Motion, first_frame, stretches
from scenebench_assets.audit.row_offsets import Offsets, described, usual_first, votes
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.lerobot_rows import episode_rows, read_columns, vectors

PAD = "_is_pad"
_FURTHEST_SHIFT = 64


class Window(NamedTuple):
    episode: int
    start: int
    length: int
    fps: float
    fed: list[tuple[str, dict[str, np.ndarray]]]
    """Each place that feeds the trainer, and its numbers by name, flat."""


@dataclass(frozen=True)
class WindowsFile:
    path: str
    layout: Layout
    columns: dict[str, list[str]]
    """The file's columns behind each name."""
    horizon: int
    tolerance: float
    windows: list[tuple[Any, ...]]
    offsets: dict[str, dict[str, tuple[Any, ...]]]
    """The `Offsets` of each place and name that has other rows than the usual ones."""

    def tolerance_of(self, name: str) -> tuple[float, float]:
        """Relative and absolute."""
        if name.endswith("index"):
            return 0, 0
        return (2e-7, 1e-4) if name == "timestamp" else (self.tolerance, self.tolerance)


def _read(job: WindowsFile) -> Iterator[tuple[Window, dict[str, np.ndarray]]]:
    """Each window, with its episode's values by name."""
    windows = list(map(Window._make, job.windows))
    needed = {"state", "timestamp", *(name for window in windows for _, numbers in window.fed for name in numbers)}
    parts = {name: columns for name, columns in job.columns.items() if name in needed}
    wanted = {"episode_index", *(column for columns in parts.values() for column in columns)}
    table = read_columns(Path(job.path), wanted.__contains__)
    arrays = {name: vectors(table, columns) for name, columns in parts.items()}
    positions = episode_rows(table, windows[0].episode)
    for window in windows:
        yield window, {name: values[positions.get(window.episode, slice(0, 0))] for name, values in arrays.items()}


def _as_rows(theirs: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    width = values.shape[1]
    return theirs.reshape(-1, width) if width and theirs.size and not theirs.size % width else None


def tally_offsets(job: WindowsFile) -> dict[str, Any]:
    """`tallies`: the place, the name and the summed `votes`, for each number of rows that a value has."""
    tallies: dict[tuple[str, str, int], np.ndarray] = {}
    try:
        for window, own in _read(job):
            for origin, numbers in window.fed:
                for name in numbers.keys() & own.keys():
                    rows = _as_rows(numbers[name], own[name])
                    if rows is not None and len(own[name]):
                        cast = votes(rows, own[name], window.start, job.tolerance_of(name))
                        tallies[origin, name, len(rows)] = cast + tallies.get((origin, name, len(rows)), 0)
    except InputError as error:
        return {"error": without_path(error, Path(job.path))}
    return {"tallies": [[origin, name, tally.tolist()] for (origin, name, _), tally in sorted(tallies.items())]}


def rebuild(job: WindowsFile) -> dict[str, Any]:
    """`windows`, or an `error` if the file does not open."""
    results: list[dict[str, Any] | None] = []
    motions: dict[int, Motion] = {}
    try:
        for window, own in _read(job):
            # An episode with fewer rows than its metadata says has its finding already.
            if len(own["state"]) < min(window.start + job.horizon + 1, window.length):
                results.append(None)
                continue
            with np.errstate(all="ignore"):
                if window.episode not in motions:
                    motions = {window.episode: Motion(own["state"])}
                results.append(_rebuilt(window, own, motions[window.episode], job))
    except InputError as error:
        return {"error": without_path(error, Path(job.path))}
    return {"windows": results}


def _rebuilt(window: Window, own: dict[str, np.ndarray], motion: Motion, job: WindowsFile) -> dict[str, Any]:
    unequal, most_rows = [], 0
    for origin, numbers in window.fed:
        found = []
        for name in filter(own.__contains__, numbers):
            offsets = job.offsets.get(origin, {}).get(name)
            learnt = Offsets(*offsets) if offsets else None
            if detail := _difference(name, numbers, own[name], window.start, learnt, job):
                found.append((_check_of(name), detail))
            most_rows = max(most_rows, numbers[name].size // max(own[name].shape[1], 1))
        unequal.append(found)
    return {
        "curve": motion.curve(window.start, job.horizon, job.layout.channel_names(own["state"].shape[1])),
        "motion": [
            (ticks, motion.amount(first_frame(window.start, ticks, window.length), ticks))
            for ticks in stretches(job.horizon, window.length, window.fps)
        ],
        "reach": motion.reach,
        "timestamp": float(own["timestamp"][window.start, 0]) if own["timestamp"].size else None,
        "unequal": unequal,
        "most_rows": most_rows,
    }


def _check_of(name: str) -> str:
    if name.endswith("task_index"):
        return "text_mismatch"
    if name.endswith("index"):
        return "episode_mismatch"
    return "camera_mismatch" if name == "timestamp" else "state_mismatch"


def _frames(name: str, n_rows: int, start: int, length: int, offsets: Offsets | None) -> np.ndarray:
    """The frame that each row should be of, which for padding lies outside the episode."""
    frames = start + np.array(offsets.expected if offsets else [usual_first(name)])
    if len(frames) == n_rows:
        return frames
    # A loader that does not pad gives fewer rows at an episode's ends.
    inside = frames[(frames >= 0) & (frames < length)]
    if len(inside) == n_rows:
        return inside
    return frames[0] + np.arange(n_rows)


def _difference(
    name: str, numbers: dict[str, np.ndarray], values: np.ndarray, start: int, offsets: Offsets | None, job: WindowsFile
) -> str | None:
    """Outside the episode, rows must repeat its nearest one, unless they are marked as padding."""
    width = values.shape[1]
    if (theirs := _as_rows(numbers[name], values)) is None:
        return f"{name} has {numbers[name].size} numbers, and the source gives rows of {width}"
    frames = _frames(name, len(theirs), start, len(values), offsets)
    marked = numbers[name + PAD] != 0 if name + PAD in numbers else np.zeros(len(theirs), bool)
    if len(marked) != len(theirs):
        return f"{name}{PAD} has {len(marked)} flags for {len(theirs)} rows"

    def equal(shift: int) -> np.ndarray:
        ours = values.take(frames + shift, axis=0, mode="clip")
        return np.isclose(theirs, ours, *job.tolerance_of(name), equal_nan=True) | marked[:, None]

    outside = (frames < 0) | (frames >= len(values))
    if (same := equal(0)).all():
        if name + PAD not in numbers or (marked == outside).all():
            return None
        row = (marked != outside).argmax()
        where = "outside" if outside[row] else "inside"
        return f"{name}{PAD} is {bool(marked[row])} at frame {frames[row]}, which is {where} the episode"
    row, channel = np.argwhere(~same)[0]
    place = f"channel {channel} of " if width > 1 else ""
    if name in ("state", "future_state"):
        place = f"{job.layout.channel_names(width)[channel]} of "
    ours = values[np.clip(frames[row], 0, len(values) - 1), channel]
    detail = f"{place}{name} is {theirs[row, channel]:.8g} at frame {frames[row]}, and the source has {ours:.8g}"
    if outside[row]:
        detail += " in its nearest row, which padding repeats"
    shifts = np.arange(-_FURTHEST_SHIFT, _FURTHEST_SHIFT + 1)
    nearby = values.take(frames[row] + shifts, axis=0, mode="clip")
    likely = shifts[np.isclose(theirs[row], nearby, *job.tolerance_of(name)).all(axis=1)].tolist()
    if shift := next((shift for shift in sorted(likely, key=abs) if equal(shift).all()), 0):
        off = "one frame" if abs(shift) == 1 else f"{abs(shift)} frames"
        detail += f". It matches the source from frame {frames[0] + shift}: {off} off"
    if offsets and offsets.found != offsets.expected:
        detail += f". If rows at offsets {described(offsets.found)} are meant, say so in [audit.row_offsets]"
    return detail
