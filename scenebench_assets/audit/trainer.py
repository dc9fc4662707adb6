"""What the trainer is fed for each sampled window, by its table or loader, and how that differs from the source."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from scenebench_assets.audit.faults import Finding
from scenebench_assets.audit.rendering import render, text_sha256
from scenebench_assets.audit.schemas import WINDOW_KEY
from scenebench_assets.audit.settings import LEVELS, AuditSettings
from scenebench_assets.audit.shortcuts.verbs import words
from scenebench_assets.audit.trainer_names import NUMERIC, Names
from scenebench_assets.audit.trainer_table import stored_rows
from scenebench_assets.audit.window_rows import PAD
from scenebench_assets.core.errors import some
from scenebench_assets.core.user_code import UserFunction
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.cells import as_text, normalized
from scenebench_assets.formats.hdf5_rows import hdf5_file

type Key = tuple[str, int, int]

_DICTS = ("video_path", "video_time_s", "text_sha256")


@dataclass(frozen=True)
class TrainerInput:
    origin: str
    """`windows table` or `loader`."""
    path: str
    values: dict[str, Any]
    """By our names."""
    meanings: dict[str, str | None]
    """Each key as the trainer names it, and our name for it where there is one."""


def what_is_fed(
    settings: AuditSettings, sample: pd.DataFrame, columns: Mapping[str, Collection[str]], root: Path, work: WorkContext
) -> dict[Key, list[TrainerInput]]:
    """`columns` names each source's `row_columns`."""
    fed, names = defaultdict(list), Names.of(settings)
    if settings.windows:
        of_any = {name for own in columns.values() for name in own}
        rows = list(stored_rows(settings.windows, settings, of_any, sample, work))
        # A blank text is a fault only where the table stores that level for the source.
        stored = {(row["source"], level) for *_, row in rows for level in LEVELS if level in row}
        for path, meanings, row in rows:
            blanks = {level: "" for level in LEVELS if (row["source"], level) in stored}
            known = {*names.kinds, *columns[row["source"]]}
            values = blanks | {name: cell for name, cell in row.items() if name.removesuffix(PAD) in known}
            key = (row["source"], row["episode_index"], row["start_frame"])
            fed[key].append(TrainerInput("windows table", os.path.relpath(path, root), values, meanings))
    if settings.loader:
        (loader := settings.loader.anew()).load()
        keys = list(sample[WINDOW_KEY].itertuples(index=False, name=None))
        load = partial(_load, loader, names, columns)
        # A loader need not be safe to call from two threads.
        loaded = work.map(load, keys, "Calling the loader", gil_s=len(keys) / 250, threads=False)
        for key, given in zip(keys, loaded, strict=True):
            fed[key].append(given)
    return fed


def _load(loader: UserFunction, names: Names, columns: Mapping[str, Collection[str]], key: Key) -> TrainerInput:
    try:
        returned = loader.load()(*key)
        given = {"state": returned} if hasattr(returned, "shape") else dict(_flat(dict(returned), names))
        ours = names.meanings(map(normalized, given), columns[key[0]])
        meanings = {name: ours[normalized(name)] for name in given if normalized(name) in ours}
        values = {ours: _plain(given[name]) for name, ours in meanings.items() if ours and given[name] is not None}
    except Exception as error:
        problem = f"{type(error).__name__}: {error}".replace(f"{loader.root}{os.sep}", "")[:300]
        return TrainerInput("loader", "", {"error": problem}, {})
    nothing = f"it returned {some(given) or 'nothing'}, and none of {', '.join(NUMERIC + LEVELS)}"
    return TrainerInput("loader", "", values or {"error": nothing}, meanings)


def _flat(given: Mapping[Any, Any], names: Names, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """`{"observation": {"state": …}}` holds `observation.state`. A dict by camera or rendering stays whole."""
    for key, value in given.items():
        name = f"{prefix}{key}"
        is_whole = names.mapped.get(normalized(name), normalized(name)) in _DICTS
        if isinstance(value, Mapping) and not is_whole:
            yield from _flat(value, names, f"{name}.")
        else:
            yield name, value


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(name): _plain(part) for name, part in value.items()}
    # Through a list, as NumPy has no bfloat16 and cannot read a tensor on a GPU.
    value = value.tolist() if hasattr(value, "tolist") else value
    if not isinstance(value, list | tuple):
        return value
    return value[0] if len(value) == 1 and isinstance(value[0], str | bytes) else as_numbers(value)


def as_numbers(value: Any) -> np.ndarray:
    """Flat. What is not numbers gives none, which matches nothing."""
    try:
        return np.asarray(value, float).ravel()
    except TypeError, ValueError:
        return np.empty(0)


def differences(
    fed: TrainerInput,
    window: Mapping[str, Any],
    episode: Any,
    timestamp: float,
    declared: list[str],
    settings: AuditSettings,
) -> Iterator[Finding]:
    """All but the rows of numbers. `episode` is a row of `audit_episodes`, and `declared` its source's cameras."""
    found = [*_identity(fed.values, window, episode), *_texts(fed.values, window, episode)]
    found += [*_cameras(fed.values, window, episode, timestamp, declared), *_hashes(fed.values, window, settings)]
    if prompt_fit(fed, window, settings) == "other":
        theirs, goal = as_text(fed.values["prompt"]) or "", window["l3"] or ""
        found.append(("text_mismatch", f"the prompt is {theirs!r}, which is no level or rendering of {goal!r}"))
    return (Finding(check, f"{fed.origin}: {detail}", fed.path) for check, detail in found)


def prompt_fit(
    fed: TrainerInput, window: Mapping[str, Any], settings: AuditSettings
) -> Literal["same", "wrapped", "other"] | None:
    """A prompt may be any level or rendering, in any case and punctuation. One with more words is `wrapped`."""
    if "prompt" not in fed.values:
        return None
    texts = [
        *(window[level] for level in LEVELS),
        # DROID joins several wordings of a goal.
        *(window["l3"] or "").split("|"),
        *(render(form, window) for form in settings.text.renderings.values()),
    ]
    theirs, *ours = (f" {' '.join(words(text or ''))} " for text in (as_text(fed.values["prompt"]), *texts))
    ours = [text for text in ours if text.strip()]
    if theirs in ours or not (ours or theirs.strip()):
        return "same"
    return "wrapped" if any(text in theirs for text in ours) else "other"


def _is_file(theirs: Any, ours: str) -> bool:
    """Trainers store paths from a root of their own. Three last parts name a data file, and four a video."""
    paths = (Path(str(path).replace("\\", "/")) for path in (theirs, ours))
    their_parts, our_parts = ((hdf5_file(path) or path).parts for path in paths)
    shared = min(
        len(their_parts), len(our_parts), 1 if hdf5_file(Path(ours)) else 3 if ours.endswith(".parquet") else 4
    )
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
