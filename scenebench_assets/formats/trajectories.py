"""Segmentation pixel counts in trajectory HDF5 files. Only the rows that a query needs are read."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import orjson
import pydantic_core

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.formats.hdf5 import Array, Group, open_hdf5

PIXELS_PATH = "obs/extra/tracked_obj_pixels"
_NUMBERED = re.compile(r"(?:traj_)?(\d{1,9})", re.ASCII)
_BLOCK_BYTES = 1 << 22
_NOT_COMPUTED = -1


class Lookup(NamedTuple):
    answers: Sequence[str]
    frame: int | None = None
    """The last frame that may be used. Default: the end."""
    trajectory: str | None = None
    """The group to read, or the N of `traj_N`. Default: the root, or the file's only `traj_N`."""


class Sighting(NamedTuple):
    """The last frame, at or before the one asked for, on which a lookup's answers were computed."""

    frame: int
    n_frames: int
    pixels: list[int | None]
    """For each answer. None for one that other rows track, and this row leaves out."""
    cut: bool = False
    """The row was cut at its width, after the last of these counts."""


def read_pixels(path: Path | str, lookups: Sequence[Lookup], camera: str, dataset: str = PIXELS_PATH) -> list[Sighting]:
    with open_hdf5(path) as root:
        names = dict.fromkeys(lookup.trajectory for lookup in lookups)
        sources = {name: _counts_of(root, name, dataset) for name in names}
        return [
            _from_arrays(source, lookup, camera)
            if isinstance(source := sources[lookup.trajectory], Group)
            else _from_rows(source, lookup, camera, path)
            for lookup in lookups
        ]


def scan_pixels(job: tuple[str, Sequence[Lookup]], camera: str, dataset: str) -> list[tuple] | dict[str, str]:
    """A file's sightings, or what is wrong with it. It lives here so that a worker starts without pandas."""
    try:
        return [tuple(sighting) for sighting in read_pixels(*job, camera, dataset)]
    except InputError as error:
        return {"error": str(error)}


def parse_row(row: bytes, width: int | None = None) -> tuple[dict[str, Any], bool]:
    """A NUL-padded JSON object, empty where not computed, and whether it was cut. Raises `ValueError` on all else.

    Of a row that was cut at `width` bytes, the entries that are whole are returned.
    """
    text = row.rstrip(b"\0")
    if not text.strip():
        return {}, False
    try:
        counts, cut = orjson.loads(text), False
    except ValueError:
        if len(text) != width:
            raise
        # A number at the very end may have lost digits.
        whole = text.rstrip(b"0123456789.eE+-").decode(errors="ignore")
        counts, cut = pydantic_core.from_json(whole, allow_partial=True), True
    if not isinstance(counts, dict) and (cut or counts not in (None, [])):
        raise ValueError("it is not a JSON object")
    return counts or {}, cut


def _counts_of(root: Group, trajectory: str | None, dataset: str) -> Group | Array:
    if trajectory is None:
        if found := root.find(dataset):
            return found
        numbered = [name for name in root.names() if name.startswith("traj_") and _NUMBERED.fullmatch(name)]
        if len(numbered) > 1 and root.find(f"{numbered[0]}/{dataset}"):
            listed = some(sorted(numbered, key=lambda name: int(name.removeprefix("traj_"))))
            raise InputError(f"it holds {listed}. Give each query a `trajectory` column that says which", root.path)
        trajectory = numbered[0] if numbered else ""
    number = _NUMBERED.fullmatch(trajectory)
    found = root.find(f"{trajectory}/{dataset}")
    if found is None and number:
        found = root.find(f"traj_{int(number[1])}/{dataset}")
    if found is None:
        place = f"under {trajectory}" if trajectory else "at the root or under a traj_N group"
        raise InputError(f"there is no {dataset} {place} (`pixels_path` sets it). It holds:{root.tree()}", root.path)
    if number and isinstance(mask := root.find("valid_traj_mask"), Array) and len(mask.shape) == 1:
        index = int(number[1])
        if index < mask.shape[0] and not mask.rows(index, index + 1)[0]:
            raise InputError(f"valid_traj_mask marks traj_{index} as unusable. Remove its queries", root.path)
    return found


def _from_rows(rows: Array, lookup: Lookup, camera: str, path: Path | str) -> Sighting:
    for frame, row, cut in _computed_rows(rows, lookup.frame, path):
        pixels = [_count(row, answer, camera, frame, path) for answer in lookup.answers]
        if _NOT_COMPUTED in pixels:
            continue
        absent = [answer for answer, count in zip(lookup.answers, pixels, strict=True) if count is None]
        if absent and cut:
            raise InputError(
                f"frame {frame}'s row is cut short by the dataset's width, and has no count for {some(absent)} in "
                f"camera {camera}. Record the counts in wider rows",
                path,
            )
        _require_tracked(rows, absent, camera, path)
        return Sighting(frame, rows.shape[0], pixels, cut)
    raise _never_computed(lookup, path)


def _computed_rows(rows: Array, last: int | None, path: Path | str) -> Iterator[tuple[int, dict[str, Any], bool]]:
    """Each row that holds anything, from `last` backwards."""
    width: int | None
    if len(rows.shape) == 2 and rows.dtype.kind in "ui" and rows.dtype.itemsize == 1:
        width = rows.shape[1]
    elif len(rows.shape) == 1 and rows.dtype.kind in "SO":
        width = rows.dtype.itemsize if rows.dtype.kind == "S" else None
    else:
        expected = "JSON rows of shape (T, K) uint8, or a group of <answer_id>/<camera> arrays"
        raise InputError(f"the pixel counts have shape {rows.shape} {rows.dtype}. They must be {expected}", path)
    stop, step = rows.shape[0] if last is None else min(last + 1, rows.shape[0]), 5
    while stop > 0:
        start = max(stop - step, 0)
        block = rows.rows(start, stop)
        for offset in np.flatnonzero(block.any(axis=1) if block.ndim == 2 else block != b"")[::-1].tolist():
            try:
                row, cut = parse_row(bytes(block[offset]), width)
            except ValueError as error:
                problem = f"frame {start + offset}'s row of pixel counts is cut short or is not JSON: {error}"
                raise InputError(problem, path) from error
            if row or cut:
                yield start + offset, row, cut
        stop, step = start, min(step * 8, _BLOCK_BYTES // (width or 1024) + 1)


def _count(row: dict[str, Any], answer: str, camera: str, frame: int, path: Path | str) -> int | None:
    for outer, inner in ((answer, camera), (camera, answer)):
        if isinstance(counts := row.get(outer), dict) and inner in counts:
            return _NOT_COMPUTED if counts[inner] is None else _whole(counts[inner], answer, frame, path)
    return None


def _whole(count: Any, answer: str, frame: int, path: Path | str) -> int:
    if type(count) not in (int, float) or count % 1 or count > limits.FRAME_PIXELS:
        raise InputError(f"frame {frame} gives {answer} {str(count)[:40]} pixels, which is not a pixel count", path)
    return max(int(count), _NOT_COMPUTED)


def _require_tracked(rows: Array, answers: Sequence[str], camera: str, path: Path | str) -> None:
    found: dict[str, None] = {}
    for frame, row, _ in _computed_rows(rows, None, path) if answers else ():
        answers = [answer for answer in answers if _count(row, answer, camera, frame, path) in (None, _NOT_COMPUTED)]
        if not answers:
            return
        for outer, counts in row.items():
            found |= dict.fromkeys([f"{outer}/{inner}" for inner in counts] if isinstance(counts, dict) else [outer])
    if answers:
        raise InputError(f"{some(answers)} is never tracked in camera {camera}. The rows hold {some(found, 12)}", path)


def _from_arrays(group: Group, lookup: Lookup, camera: str) -> Sighting:
    series = []
    for answer in lookup.answers:
        array = group.find(f"{answer}/{camera}") or group.find(f"{camera}/{answer}")
        if not isinstance(array, Array):
            raise InputError(f"{answer} is never tracked in camera {camera}. The arrays are:{group.tree()}", group.path)
        if not array.shape or array.shape[1:] not in ((), (1,)) or array.dtype.kind not in "iuf":
            problem = f"{answer}/{camera} has shape {array.shape} {array.dtype}, and must hold one number a frame"
            raise InputError(problem, group.path)
        series.append(array.rows(0, array.shape[0]).ravel())
    if len({len(counts) for counts in series}) > 1:
        raise InputError(f"the arrays of {some(lookup.answers)} differ in length", group.path)
    computed = np.logical_and.reduce([counts >= 0 for counts in series])
    frames = np.flatnonzero(computed if lookup.frame is None else computed[: lookup.frame + 1])
    if not len(frames):
        raise _never_computed(lookup, group.path)
    frame = int(frames[-1])
    pairs = zip(lookup.answers, series, strict=True)
    return Sighting(
        frame, len(computed), [_whole(counts[frame].item(), name, frame, group.path) for name, counts in pairs]
    )


def _never_computed(lookup: Lookup, path: Path | str) -> InputError:
    when = "" if lookup.frame is None else f" at or before frame {lookup.frame}"
    return InputError(f"no frame{when} has pixel counts computed for {some(lookup.answers)}", path)
