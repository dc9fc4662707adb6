"""One pass over a Parquet file, which checks the rows of every episode in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow

from scenebench_assets.audit.channels import Layout, summarize
from scenebench_assets.audit.content.profile import Rows, profiles
from scenebench_assets.audit.faults import OWN_CAUSE, without_path
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.formats.hdf5_rows import hdf5_file
from scenebench_assets.formats.lerobot_rows import episode_rows, is_list, numbers, read_columns, vectors
from scenebench_assets.formats.lerobot_text import TextColumns

_COUNTERS = ("timestamp", "frame_index", "index")
_DAY_S = 86_400
_LARGEST = np.float64(1e19)
"""A larger state or action counts as infinite, as its square is in float32."""
_MOST_WAITING = 50_000
"""Rows that are held to be profiled with those of the next files."""

type _Waiting = list[tuple[dict[str, Any], Rows]]


def tolerance_s(time_s: float) -> float:
    """LeRobot's 1e-4 s, plus what float32 timestamps and writing 30000/1001 as 29.97 lose by that time."""
    return 1e-4 + 1.2e-6 * abs(time_s)


class Listed(NamedTuple):
    """What the metadata says of an episode."""

    episode: int
    length: int
    from_index: int | None
    to_index: int | None


@dataclass(frozen=True)
class DataFile:
    path: str
    episodes: list[tuple[int, int, int | None, int | None]]
    fps: float
    layout: Layout
    floats: list[str]
    """Every column that must be finite."""
    texts: list[str]
    required: list[str]
    declared: dict[str, int | None]
    """Each column that the source declares, with its width if it is a vector or a number."""
    integers: list[str]
    """Those that it declares as whole numbers."""
    is_lerobot: bool
    is_cast: bool
    """Whether LeRobot casts the file to them, as it does from v3.0 on."""
    bounds: list[list[float]] | None
    """As `profiles` takes them."""


def scan_rows(jobs: Sequence[DataFile]) -> list[dict[str, Any]]:
    """For each of some files of one source, what `_scan_file` gives, with each episode's `profile`."""
    bounds = None if jobs[0].bounds is None else np.array(jobs[0].bounds, np.float32)
    results: list[dict[str, Any]] = []
    waiting: _Waiting = []
    for job in jobs:
        results.append(_scan_file(job, waiting))
        if len(results) == len(jobs) or sum(len(state) for _, (state, _) in waiting) > _MOST_WAITING:
            measured = profiles([rows for _, rows in waiting], job.fps, bounds)
            for (episode, _), profile in zip(waiting, measured, strict=True):
                episode["profile"] = profile
            waiting.clear()
    return results


def _scan_file(job: DataFile, waiting: _Waiting) -> dict[str, Any]:
    """`episodes`, with an entry for each that the job lists; or `error` and its `check` if the file gives none."""
    path, wanted = Path(job.path), {*_COUNTERS, "episode_index", *job.floats, *job.texts}
    stored: set[str] = set()

    def is_wanted(name: str) -> bool:
        stored.add(name)
        return name in wanted

    try:
        with np.errstate(all="ignore"):
            return {"episodes": _episodes(job, read_columns(path, is_wanted), stored, waiting)}
    except InputError as error:
        is_there = (hdf5_file(path) or path).exists()
        return {"error": without_path(error, path), "check": "unreadable_file" if is_there else "missing_file"}


def _episodes(job: DataFile, table: pyarrow.Table, stored: set[str], waiting: _Waiting) -> list[dict[str, Any]]:
    present = set(table.schema.names)
    absent = [name for name in job.required if name not in present]
    arrays = {name: numbers(table, name) for name in dict.fromkeys([*job.floats, *_COUNTERS]) if name in present}
    limits = dict.fromkeys(arrays, np.inf) | dict.fromkeys([*job.layout.state, *job.layout.action], _LARGEST)
    broken = {
        name: ~(np.abs(values) < limits[name]).all(axis=1)
        for name, values in arrays.items()
        if not -limits[name] < float(values.min(initial=0)) <= float(values.max(initial=0)) < limits[name]
    }
    state, action = (
        arrays[names[0]] if len(names) == 1 and names[0] in arrays else vectors(table, names)
        for names in (job.layout.state, job.layout.action)
    )
    texts, positions = TextColumns(table, job.texts), episode_rows(table, job.episodes[0][0])
    of_file: list[tuple[str, ...]] = [("missing_column", f"the file lacks {some(absent)}", *absent)] if absent else []
    of_file += _contradictions(job, table, stored, arrays)
    others = sorted(set(positions).difference(listed[0] for listed in job.episodes))
    results: list[dict[str, Any]] = []
    for listed in map(Listed._make, job.episodes):
        rows = positions.get(listed.episode, slice(0, 0))
        if not (n := len(state[rows])):
            holds = f"episodes {some(positions)}" if table.num_rows else "no rows"
            problem = ("wrong_file" if table.num_rows else "row_count", f"this file holds {holds}")
            results.append({"findings": [problem] if listed.length else []})
            continue
        counters = {name: arrays[name][rows, 0] for name in _COUNTERS if name in arrays and arrays[name].size}
        findings = [*of_file, *_counting(listed, n, counters)]
        for name, bad in broken.items():
            if len(frames := np.flatnonzero(bad[rows])):
                findings.append(("non_finite", f"`{name}` is not finite in {len(frames):,} rows, from {frames[0]}"))
        times = counters["timestamp"].astype(float) if "timestamp" in counters else np.arange(n) / job.fps
        first_s, fps = 0.0, job.fps
        if problem_in_time := _timing(times, job.fps):
            findings.append(("timestamps", problem_in_time, *_timing_causes(times, job.fps)))
        elif n > 1 and times[-1] > times[0]:
            first_s, fps = float(times[0]), float((n - 1) / (times[-1] - times[0]))
        summary = summarize(state[rows], action[rows], job.layout.is_paired)
        runs = texts.runs(rows, times)
        results.append({"findings": findings, "first_s": first_s, "fps": fps, "channels": summary, "runs": runs})
        results[-1] |= {
            "first_row": rows.start if isinstance(rows, slice) else int(rows[-1]),
            "file_rows": table.num_rows,
        }
        waiting.append((results[-1], (state[rows], action[rows])))
    if others:
        results[0]["others"] = others
    return results


def _contradictions(
    job: DataFile, table: pyarrow.Table, stored: set[str], arrays: dict[str, np.ndarray]
) -> list[tuple[str, str]]:
    """Where the file and the declared features differ."""
    if not table.num_rows:
        return []
    refused = "LeRobot's loader refuses such a file"
    for name, values in arrays.items():
        if (declared := job.declared.get(name)) not in (None, width := values.shape[1]):
            usual = f"is declared with {declared}. {refused}" if job.is_lerobot else f"{declared} in most episodes"
            return [("declared_features", f"`{name}` has {width} values, and {usual}")]
        if job.is_cast and name in job.integers and values.dtype.kind == "f" and (values % 1 > 0).any():
            return [("declared_features", f"`{name}` has fractions, and is declared as whole numbers. {refused}")]
    if not job.is_lerobot:
        return []
    if absent := [f"`{name}`" for name in job.declared if name not in stored and name not in job.required]:
        return [
            ("declared_features", f"the file lacks {some(absent)}, which is declared. LeRobot cannot batch its rows")
        ]
    if not job.is_cast:
        return []
    if extra := [f"`{name}`" for name in sorted(stored.difference(job.declared))]:
        problem = f"the file has {some(extra)}, which is not declared"
    elif wrapped := [name for name in arrays if job.declared[name] == 1 and is_list(table[name].type)]:
        problem = f"`{wrapped[0]}` holds lists of one value, and shape [1] declares a number"
    else:
        return []
    return [("loader_specific", f"{problem}. {refused}, and one that reads columns by name does not")]


def _counting(listed: Listed, n: int, counters: dict[str, np.ndarray]) -> list[tuple[str, str]]:
    if n != listed.length:
        return [("row_count", f"the episode has {n:,} rows, and its metadata says {listed.length:,}")]
    if listed.from_index is not None and listed.to_index not in (None, listed.from_index + n):
        return [("row_index", f"the metadata gives rows {listed.from_index} to {listed.to_index} for {n:,} frames")]
    for name, first in (("frame_index", 0), ("index", listed.from_index)):
        if (values := counters.get(name)) is not None:
            expected = np.arange(n) + (values[0] if first is None else first)
            if (wrong := values != expected).any():
                at = wrong.argmax()
                return [("row_index", f"`{name}` is {values[at]:.0f} in row {at}, and should be {expected[at]:.0f}")]
    return []


def _timing(times: np.ndarray, fps: float) -> str | None:
    if times[0] > _DAY_S:
        return f"timestamps start at {times[0]:,.0f} s: they are clock times, far past the end of any video"
    steps = np.diff(times)
    if len(wrong := np.flatnonzero(np.abs(steps - 1 / fps) > tolerance_s(times[-1]))):
        return (
            f"{len(wrong):,} of {len(steps):,} steps are not 1/{fps:g} s: {steps[wrong[0]]:.4f} s after frame "
            f"{wrong[0]}. The rows span {times[-1] - times[0]:.3f} s, and as many frames {len(steps) / fps:.3f} s"
        )
    return None


def _timing_causes(times: np.ndarray, fps: float) -> list[str]:
    """A recorder's clock, rate or jitter may be wrong in a whole source. Lost or repeated frames are an episode's."""
    steps, causes = np.diff(times), []
    usual = np.median(steps) if len(steps) else 1 / fps
    if times[0] > _DAY_S:
        causes.append("clock times")
    elif np.mean(np.abs(steps - 1 / fps) > tolerance_s(times[-1])) > 0.5:
        causes.append(f"{usual * fps:.1f} frames a step")
    if usual > 0 and (np.abs(steps / usual - 1) > 0.75).any():
        causes.append(OWN_CAUSE)
    return causes
