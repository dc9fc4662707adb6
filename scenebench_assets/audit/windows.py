"""Rebuilding each sampled window from its source."""

import bisect
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.audit.channels import ENOUGH_FRAMES, Layout, layout_of
from scenebench_assets.audit.faults import Finding, as_columns, without_path
from scenebench_assets.audit.remembering import scan_files
from scenebench_assets.audit.schemas import WINDOW_KEY, AuditWindows
from scenebench_assets.audit.settings import LEVELS, AuditSettings
from scenebench_assets.audit.trainer import NUMERIC, Fed, as_numbers, differences, what_is_fed
from scenebench_assets.core.checks import Built, Check
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.work import Work
from scenebench_assets.formats.lerobot import read_info
from scenebench_assets.formats.lerobot_rows import episode_rows, read_columns, vectors

COMPARED = Check("trainer_values_compared", "warn", "The trainer's table holds values to compare, besides its keys.")

_CURVE_POINTS, _CURVE_CHANNELS = 9, 4
_WINDOWS_WORTH_PROCESSES = 5000


@dataclass(frozen=True)
class _DataFile:
    path: str
    layout: Layout
    horizon: int
    tolerance: float
    windows: list[tuple[int, int, list[dict[str, np.ndarray]]]]
    """Episode, start, and the numbers from each place that feeds the trainer."""


def rebuild_windows(
    sample: pd.DataFrame, episodes: pd.DataFrame, settings: AuditSettings, root: Path = Path(), work: Work | None = None
) -> Built:
    """`audit_windows`, from `audit_sample` and `audit_episodes`. Each Parquet file is read once."""
    work = work or Work()
    fed = what_is_fed(settings, sample, root, work)
    infos = {name: read_info(source.path) for name, source in settings.sources.items()}
    layouts = {name: layout_of(info, settings.sources[name]) for name, info in infos.items()}
    drawn = episodes.merge(sample[WINDOW_KEY[:2]].drop_duplicates())
    listed: dict[Any, Any] = {(row.source, row.episode_index): row for row in drawn.itertuples()}
    keys = list(sample[WINDOW_KEY].itertuples(index=False, name=None))
    files = defaultdict(list)
    for key in keys:
        if (episode := listed.get(key[:2])) and episode.is_readable and not _outside(key[2], episode, settings.horizon):
            files[key[0], episode.data].append(key)
    jobs = [
        _DataFile(
            str(root / data),
            layouts[source],
            settings.horizon,
            settings.state_tolerance,
            [(key[1], key[2], [_numbers(given) for given in fed.get(key, [])]) for key in inside],
        )
        for (source, data), inside in files.items()
    ]
    heavy = len(keys) > _WINDOWS_WORTH_PROCESSES
    results = scan_files(_rebuild, jobs, work, "audit_windows", "Rebuilding windows", processes=heavy)
    rebuilt = {
        key: result if "error" in result else result["windows"][at]
        for inside, result in zip(files.values(), results, strict=True)
        for at, key in enumerate(inside)
    }
    cameras = {name: info.named("video", "image") for name, info in infos.items()}
    rows = [
        _row(window, listed.get(key[:2]), rebuilt.get(key), fed.get(key, []), cameras[key[0]], settings)
        for window, key in zip(sample[["window_id", *WINDOW_KEY]].to_dict("records"), keys, strict=True)
    ]
    frame = pd.DataFrame(rows, columns=list(AuditWindows.to_schema().columns))
    frame = frame.astype({"l1_ticks_left": "Int64", "length": "Int64"})
    compared: dict[str, set[str]] = defaultdict(set)
    for given in (given for each in fed.values() for given in each):
        compared[given.origin] |= given.values.keys() - {"error"}
    outcome = COMPARED.passed()
    if settings.windows and not compared["windows table"]:
        outcome = COMPARED.failed("it has no column such as state, l1 or video_time_s. Name yours in [audit.columns]")
    facts = {"compared": {origin: sorted(names) for origin, names in compared.items() if names}}
    # What a loader returns depends on files that only it knows of.
    return Built(frame, [outcome], facts, reusable=not settings.loader and all("error" not in r for r in results))


def _numbers(fed: Fed) -> dict[str, np.ndarray]:
    return {name: as_numbers(fed.values[name]) for name in NUMERIC if name in fed.values}


def _outside(start: int, episode: Any, horizon: int) -> str | None:
    if episode is None:
        return "the source has no such episode"
    if not 0 <= start < episode.length - horizon:
        return f"it needs frames {start} to {start + horizon}, and the episode has 0 to {episode.length - 1}"
    return None


def _row(
    window: dict[Any, Any],
    episode: Any,
    rebuilt: dict[str, Any] | None,
    fed: list[Fed],
    cameras: list[str],
    settings: AuditSettings,
) -> dict[str, Any]:
    start, findings = window["start_frame"], []
    row = window | {"is_rebuilt": False, "state_moves": False, "state_names": [], "state_curve": []}
    if problem := _outside(start, episode, settings.horizon):
        findings.append(Finding("window_bounds", problem, fed[0].path if fed else ""))
    elif rebuilt and "error" in rebuilt:
        findings.append(Finding("unreadable_file", rebuilt["error"], episode.data))
    elif rebuilt:
        row |= rebuilt["shown"] | {"is_rebuilt": True, "length": episode.length, "fps": episode.fps, "camera": None}
        for level in LEVELS:
            texts, starts = getattr(episode, f"{level}_texts"), getattr(episode, f"{level}_starts")
            row[level] = texts[bisect.bisect(starts, start) - 1] or None
        row["l1_ticks_left"] = next(at for at in (*episode.l1_starts, episode.length) if at > start) - start - 1
        if episode.cameras:
            time_s = episode.video_starts_s[0] + start / episode.fps
            row |= {"camera": episode.cameras[0], "video": episode.videos[0], "video_time_s": time_s}
        timestamp = np.nan if rebuilt["timestamp"] is None else rebuilt["timestamp"]
        for given, unequal in zip(fed, rebuilt["unequal"], strict=True):
            if "error" in given.values:
                findings.append(Finding("loader_error", given.values["error"]))
            findings += [Finding(check, f"{given.origin}: {detail}", given.path) for check, detail in unequal]
            findings += differences(given, row, episode, timestamp, cameras, settings)
    return row | as_columns(findings)


def _rebuild(job: _DataFile) -> dict[str, Any]:
    parts = {"state": job.layout.state, "action": job.layout.action, "timestamp": ["timestamp"], "index": ["index"]}
    needed = {"state", "timestamp", *(name for *_, fed in job.windows for numbers in fed for name in numbers)}
    parts = {name: columns for name, columns in parts.items() if name in needed}
    wanted = {"episode_index", *(column for columns in parts.values() for column in columns)}
    try:
        table = read_columns(Path(job.path), wanted.__contains__)
        arrays = {name: vectors(table, columns) for name, columns in parts.items()}
        positions = episode_rows(table, job.windows[0][0])
    except InputError as error:
        return {"error": without_path(error, Path(job.path))}
    names = job.layout.channel_names(arrays["state"].shape[1])
    results: list[dict[str, Any] | None] = []
    for episode, start, fed in job.windows:
        own = {name: values[positions.get(episode, slice(0, 0))] for name, values in arrays.items()}
        # An episode with fewer rows than its metadata says has its finding already.
        if start + job.horizon >= len(own["state"]):
            results.append(None)
            continue
        with np.errstate(all="ignore"):
            unequal = [
                [*filter(None, (_compare(*pair, own, start, names, job) for pair in each.items()))] for each in fed
            ]
            shown = _motion(own["state"], start, job.horizon, names)
        timestamp = float(own["timestamp"][start, 0]) if own["timestamp"].size else None
        results.append({"shown": shown, "timestamp": timestamp, "unequal": unequal})
    return {"windows": results}


def _motion(state: np.ndarray, start: int, horizon: int, names: list[str]) -> dict[str, Any]:
    channels = np.array(state.T, float, order="C")
    channels[~np.isfinite(channels)] = 0
    window = channels[:, start : start + horizon + 1]
    covered, whole = np.ptp(window, axis=1), np.ptp(channels, axis=1)
    # Sensor noise also covers its own range, but does so in every step, and that range is tiny.
    steady = covered > min(6, 0.75 * horizon) * np.abs(np.diff(window)).mean(axis=1)
    moving = steady & (covered > 0.1 * whole) & (whole > 0.02 * whole.max(initial=0))
    most = np.sort(np.argsort(-covered, kind="stable")[:_CURVE_CHANNELS])
    curve = window[most][:, (np.arange(_CURVE_POINTS) * horizon / (_CURVE_POINTS - 1)).round().astype(int)]
    return {
        "state_moves": len(state) >= ENOUGH_FRAMES and bool(moving.sum() >= (2 if len(names) > 2 else 1)),
        "state_names": [names[channel] for channel in most],
        "state_curve": [float(f"{value:.5g}") for value in curve.ravel().tolist()],
    }


def _compare(
    name: str, theirs: np.ndarray, episode: dict[str, np.ndarray], start: int, names: list[str], job: _DataFile
) -> tuple[str, str] | None:
    """`theirs` holds one or more rows, from the current frame on, or from the next for `future_state`."""
    values, first = episode[name.removeprefix("future_")], start + name.startswith("future_")
    width, most = values.shape[1], start + job.horizon + 1 - first
    check = {"timestamp": "camera_mismatch", "index": "episode_mismatch"}.get(name, "state_mismatch")
    if not width or theirs.size % width or not 0 < theirs.size // width <= most:
        return check, f"{name} has {theirs.size} numbers, and the source gives up to {most} rows of {width}"
    theirs = theirs.reshape(-1, width)
    rtol, atol = {"timestamp": (2e-7, 1e-4), "index": (0, 0)}.get(name, (job.tolerance, job.tolerance))

    def equal(at: int) -> np.ndarray:
        return np.isclose(theirs, values[at : at + len(theirs)], rtol, atol, equal_nan=True)

    if (same := equal(first)).all():
        return None
    tick, channel = np.argwhere(~same)[0]
    place = f"{names[channel]} of " if "state" in name else f"channel {channel} of " if width > 1 else ""
    detail = f"{place}{name} is {theirs[tick, channel]:.8g} at frame {first + tick}, "
    detail += f"and the source has {values[first + tick, channel]:.8g}"
    near = [at for at in (first - 1, first + 1) if 0 <= at <= len(values) - len(theirs) and equal(at).all()]
    return check, detail + (f". It matches the source from frame {near[0]}: one frame off" if near else "")
