"""What the trainer is fed for each sampled window, by its table or loader, and how that differs from the source."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.audit.faults import Finding
from scenebench_assets.audit.rendering import render, text_sha256
from scenebench_assets.audit.schemas import WINDOW_KEY
from scenebench_assets.audit.settings import LEVELS, AuditSettings
from scenebench_assets.audit.trainer_table import stored_rows
from scenebench_assets.core.errors import some
from scenebench_assets.core.user_code import UserFunction
from scenebench_assets.core.work import Work
from scenebench_assets.formats.cells import as_text, normalized
from scenebench_assets.formats.tables import Field, their_names

type Key = tuple[str, int, int]

NUMERIC = ("state", "future_state", "action", "timestamp", "index")
"""Compared with the source's rows, by the worker that reads them."""
_KINDS: dict[str, Any] = {
    **dict.fromkeys((*NUMERIC, "video_time_s"), "numbers"),
    "index": "integers",
    "episode_length": "integer",
    **dict.fromkeys(("data_path", "video_path", "text_sha256"), "json"),
    **dict.fromkeys(LEVELS, "text"),
}
_LEROBOT_NAMES = {"observation_state": "state", "task": "l3", "subtask": "l2", "frame_index": "start_frame"}
_WINDOWS_WORTH_PROCESSES = 500


@dataclass(frozen=True)
class Fed:
    origin: str
    """`windows table` or `loader`."""
    path: str
    values: dict[str, Any]


def what_is_fed(settings: AuditSettings, sample: pd.DataFrame, root: Path, work: Work) -> dict[Key, list[Fed]]:
    fed = defaultdict(list)
    kinds: dict[str, Any] = _KINDS | {f"sha256_{normalized(name)}": "text" for name in settings.text.renderings}
    if settings.windows:
        fields = [Field(name, kind) for name, kind in kinds.items()]
        rows = list(stored_rows(settings.windows, fields, settings.columns, sample, work))
        # A blank text is a fault only where the table stores that level for the source.
        stored = {(row["source"], level) for _, row in rows for level in LEVELS if level in row}
        for path, row in rows:
            blanks = {level: "" for level in LEVELS if (row["source"], level) in stored}
            values = blanks | {name: cell for name, cell in row.items() if name not in WINDOW_KEY}
            key = (row["source"], row["episode_index"], row["start_frame"])
            fed[key].append(Fed("windows table", os.path.relpath(path, root), values))
    if settings.loader:
        settings.loader.load()
        ours = {name: name for name in (*WINDOW_KEY, *kinds)}
        mapping = their_names(settings.columns).items()
        names = _LEROBOT_NAMES | ours | {parts[0]: name for name, parts in mapping if name in ours and len(parts) == 1}
        keys = list(sample[WINDOW_KEY].itertuples(index=False, name=None))
        # A loader need not be safe to call from two threads.
        many = len(keys) > _WINDOWS_WORTH_PROCESSES
        load = partial(_load, settings.loader, names)
        loaded = work.map(load, keys, "Calling the loader", processes=many, most=None if many else 1)
        for key, values in zip(keys, loaded, strict=True):
            fed[key].append(Fed("loader", "", values))
    return fed


def _load(loader: UserFunction, names: Mapping[str, str], key: Key) -> dict[str, Any]:
    try:
        given = loader.load()(*key)
        given = {"state": given} if hasattr(given, "shape") else dict(given)
        known = {names[normalized(name)]: value for name, value in given.items() if normalized(name) in names}
        values = {name: _plain(value) for name, value in known.items() if value is not None}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}".replace(f"{loader.root}{os.sep}", "")[:300]}
    return values or {"error": f"it returned {some(given) or 'nothing'}, and none of {', '.join(NUMERIC + LEVELS)}"}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _plain(part) for name, part in value.items()}
    # Through a list, as NumPy has no bfloat16 and cannot read a tensor on a GPU.
    value = value.tolist() if hasattr(value, "tolist") else value
    return as_numbers(value) if isinstance(value, list | tuple) else value


def as_numbers(value: Any) -> np.ndarray:
    """Flat. What is not numbers gives none, which matches nothing."""
    try:
        return np.asarray(value, float).ravel()
    except TypeError, ValueError:
        return np.empty(0)


def differences(
    fed: Fed, window: Mapping[str, Any], episode: Any, timestamp: float, declared: list[str], settings: AuditSettings
) -> Iterator[Finding]:
    """All but the `NUMERIC` values. `episode` is a row of `audit_episodes`, and `declared` its source's cameras."""
    found = [*_identity(fed.values, window, episode), *_texts(fed.values, window, episode)]
    found += [*_cameras(fed.values, window, episode, timestamp, declared), *_hashes(fed.values, window, settings)]
    return (Finding(check, f"{fed.origin}: {detail}", fed.path) for check, detail in found)


def _is_file(theirs: Any, ours: str) -> bool:
    """Trainers store paths from a root of their own. Three last parts name a data file, and four a video."""
    their_parts, our_parts = (Path(str(path).replace("\\", "/")).parts for path in (theirs, ours))
    shared = min(len(their_parts), len(our_parts), 3 if ours.endswith(".parquet") else 4)
    return their_parts[-shared:] == our_parts[-shared:]


def _identity(values: dict[str, Any], window: Mapping[str, Any], episode: Any) -> Iterator[tuple[str, str]]:
    expected = {name: window[name] for name in WINDOW_KEY} | {"episode_length": episode.length}
    for name, ours in expected.items():
        theirs = values.get(name, ours)
        theirs = theirs[0] if isinstance(theirs, np.ndarray) and theirs.size else theirs
        if as_text(theirs) != str(ours):
            yield "episode_mismatch", f"{name} is {as_text(theirs)}, and should be {ours}"
    if "data_path" in values and not _is_file(values["data_path"], episode.data):
        yield "episode_mismatch", f"data_path ends in {Path(str(values['data_path'])).name}, not in {episode.data}"


def _texts(values: dict[str, Any], window: Mapping[str, Any], episode: Any) -> Iterator[tuple[str, str]]:
    for level in LEVELS:
        theirs, is_own = as_text(values.get(level)), level in episode.own_levels
        if level in values and theirs != as_text(window[level]) and (theirs or is_own):
            note = "" if is_own else f" (it has no {level} of its own, so the level above stands in)"
            yield "text_mismatch", f"{level} is {theirs or ''!r}, and the source's is {window[level] or ''!r}{note}"


def _cameras(
    values: dict[str, Any], window: Mapping[str, Any], episode: Any, timestamp: float, declared: list[str]
) -> Iterator[tuple[str, str]]:
    for name in ("video_path", "video_time_s"):
        given = values.get(name, {})
        for key, theirs in given.items() if isinstance(given, dict) else [(window["camera"], given)]:
            camera = next((camera for camera in declared if key in (camera, camera.rsplit(".")[-1])), None)
            if theirs is None or key is None or (camera and camera not in episode.cameras):
                continue
            if camera is None:
                yield "camera_mismatch", f"{name} names the camera `{key}`, and the source has {some(declared)}"
                continue
            at = episode.cameras.index(camera)
            if name == "video_path":
                if not _is_file(theirs, episode.videos[at]):
                    ending = "/".join(Path(str(theirs)).parts[-3:])
                    yield "camera_mismatch", f"`{camera}` is read from {ending}, not from {episode.videos[at]}"
                continue
            # The two differ only where timestamps start after 0, and either names the right frame.
            rules = (
                episode.video_offsets_s[at] + timestamp,
                episode.video_starts_s[at] + window["start_frame"] / episode.fps,
            )
            time_s = as_numbers(theirs)[:1]
            if not (time_s.size and np.isclose(time_s, rules, rtol=2e-7, atol=1e-4).any()):
                yield "camera_mismatch", f"`{camera}` is read at {theirs} s, and its frame is at {rules[1]:.4f} s"


def _hashes(values: dict[str, Any], window: Mapping[str, Any], settings: AuditSettings) -> Iterator[tuple[str, str]]:
    renderings, given = settings.text.renderings, values.get("text_sha256", {})
    stored = {name: values.get(f"sha256_{normalized(name)}") for name in renderings}
    for name, theirs in (stored | (given if isinstance(given, dict) else {None: given})).items():
        if theirs is None:
            continue
        if name is not None and name not in renderings:
            yield "hash_mismatch", f"there is a hash for `{name}`, which is not among the renderings"
            continue
        templates = renderings.values() if name is None else [renderings[name]]
        texts = [text for template in templates if (text := render(template, window))]
        if texts and str(theirs).lower() not in map(text_sha256, texts):
            meant = "any rendering" if name is None else f"`{name}`, {texts[0]!r}"
            yield "hash_mismatch", f"{str(theirs)[:12]}… is not the SHA-256 of {meant}"
