"""Rebuilding each sampled window from its source."""

import bisect
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.audit.channels import layout_of
from scenebench_assets.audit.faults import Finding, as_columns
from scenebench_assets.audit.motion import moving_ticks
from scenebench_assets.audit.schemas import WINDOW_KEY, AuditWindows
from scenebench_assets.audit.settings import LEVELS, AuditSettings
from scenebench_assets.audit.sources import info_of
from scenebench_assets.audit.trainer import TrainerInput, as_numbers, differences, what_is_fed
from scenebench_assets.audit.trainer_doubts import compared_names, doubts_about
from scenebench_assets.audit.trainer_names import row_columns
from scenebench_assets.audit.trainer_offsets import Learnt, ambiguities, declared_offsets, learn_offsets, offsets_used
from scenebench_assets.audit.window_rows import PAD, WindowsFile, rebuild
from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.file_scans import scan_files
from scenebench_assets.core.work import WorkContext

COMPARED = Check("trainer_values_compared", "warn", "All that the trainer is fed was compared, or is in `ignore`.")


def rebuild_windows(
    sample: pd.DataFrame,
    episodes: pd.DataFrame,
    settings: AuditSettings,
    root: Path = Path(),
    work: WorkContext | None = None,
) -> TableResult:
    """`audit_windows`, from `audit_sample` and `audit_episodes`. Its fact `doubts` says what was not compared."""
    work = work or WorkContext()
    infos = {name: info_of(source) for name, source in settings.sources.items()}
    layouts = {name: layout_of(info, settings.sources[name]) for name, info in infos.items()}
    columns = {name: row_columns(info, layouts[name]) for name, info in infos.items()}
    declared = declared_offsets(settings, {name for own in columns.values() for name in own})
    fed = what_is_fed(settings, sample, columns, root, work)
    drawn = episodes.merge(sample[WINDOW_KEY[:2]].drop_duplicates())
    listed: dict[Any, Any] = {(row.source, row.episode_index): row for row in drawn.itertuples()}
    keys = list(sample[WINDOW_KEY].itertuples(index=False, name=None))
    files: dict[str, dict[str, list[tuple[Any, ...]]]] = defaultdict(lambda: defaultdict(list))
    for key in keys:
        source, index, start = key
        if (episode := listed.get((source, index))) and episode.is_readable and 0 <= start < episode.length:
            numbers = [(given.origin, _numbers(given, columns[source])) for given in fed.get(key, [])]
            files[source][episode.data].append((index, start, episode.length, episode.fps, numbers))
    jobs = {
        source: [
            WindowsFile(
                str(root / data), layouts[source], columns[source], settings.horizon, settings.state_tolerance, held, {}
            )
            for data, held in own.items()
        ]
        for source, own in files.items()
    }
    offsets = learn_offsets(jobs, declared, settings.horizon, work)
    rebuilt = _rebuild_all(jobs, offsets, len(keys), work)
    cameras = {name: info.named("video", "image") for name, info in infos.items()}
    rows = [
        _row(window, listed.get(key[:2]), rebuilt.get(key), fed.get(key, []), cameras[key[0]], settings)
        for window, key in zip(sample[["window_id", *WINDOW_KEY]].to_dict("records"), keys, strict=True)
    ]
    frame = pd.DataFrame(rows, columns=list(AuditWindows.to_schema().columns))
    frame = frame.astype({"l1_ticks_left": "Int64", "length": "Int64"})
    by_origin = defaultdict(list)
    for key, row in zip(keys, rows, strict=True):
        for given in fed.get(key, []):
            by_origin[given.origin].append((given, row))
    compared = {origin: compared_names(each) for origin, each in by_origin.items()}
    doubts = [doubt for origin, each in by_origin.items() for doubt in doubts_about(origin, each, settings)]
    facts = {
        "compared": {origin: sorted(names) for origin, names in compared.items() if names},
        "doubts": list(dict.fromkeys([*doubts, *ambiguities(offsets)])),
        "row_offsets": sorted(set(offsets_used(offsets))),
    }
    outcome = COMPARED.failed(" ".join(facts["doubts"])) if facts["doubts"] else COMPARED.passed()
    # What a loader returns depends on files that only it knows of.
    reusable = not settings.loader and not any(result and "error" in result for result in rebuilt.values())
    return TableResult(frame, [outcome], facts, reusable=reusable)


def _numbers(fed: TrainerInput, columns: Collection[str]) -> dict[str, np.ndarray]:
    return {name: as_numbers(value) for name, value in fed.values.items() if name.removesuffix(PAD) in columns}


def _rebuild_all(
    jobs: dict[str, list[WindowsFile]], offsets: dict[str, Learnt], n_windows: int, work: WorkContext
) -> dict[tuple[str, int, int], dict[str, Any] | None]:
    """Each window's result from its file, with `moving_ticks`, which takes the whole source to decide."""
    placed = []
    for source, own in jobs.items():
        plain = {origin: {name: (*each,) for name, each in names.items()} for origin, names in offsets[source].items()}
        placed += [(source, replace(job, offsets=plain)) for job in own]
    files = [job for _, job in placed]
    results = scan_files(rebuild, files, work, "audit_window_rows", "Rebuilding windows", gil_s=n_windows / 2500)
    rebuilt: dict[Any, Any] = {
        (source, *window[:2]): result if "error" in result else result["windows"][at]
        for (source, job), result in zip(placed, results, strict=True)
        for at, window in enumerate(job.windows)
    }
    measured = {key: result for key, result in rebuilt.items() if result and "error" not in result}
    reaches = pd.Series([result["reach"] for result in measured.values()], [key[0] for key in measured], float)
    usual = reaches.groupby(level=0).median().to_dict()
    return rebuilt | {
        key: result | {"moving_ticks": moving_ticks(result["motion"], result["reach"] or 0, usual[key[0]])}
        for key, result in measured.items()
    }


def _outside(start: int, episode: Any, horizon: int) -> str | None:
    if episode is None:
        return "the source has no such episode"
    if not 0 <= start < episode.length - horizon:
        return f"it needs frames {start} to {start + horizon}, and the episode has 0 to {episode.length - 1}"
    return None


def _is_padded(rebuilt: dict[str, Any] | None, horizon: int) -> bool:
    """A trainer may list a window that runs past its episode's end, if its rows show that it fills it rightly."""
    return rebuilt is not None and rebuilt.get("most_rows", 0) >= max(horizon, 2) and not any(rebuilt["unequal"])


def _row(
    window: dict[Any, Any],
    episode: Any,
    rebuilt: dict[str, Any] | None,
    fed: list[TrainerInput],
    cameras: list[str],
    settings: AuditSettings,
) -> dict[str, Any]:
    start, findings = window["start_frame"], []
    row = window | {"is_rebuilt": False, "state_moves": False, "moving_ticks": 0, "state_names": [], "state_curve": []}
    problem = _outside(start, episode, settings.horizon)
    if problem and not _is_padded(rebuilt, settings.horizon):
        findings.append(Finding("window_bounds", problem, fed[0].path if fed else ""))
    elif rebuilt and "error" in rebuilt:
        findings.append(Finding("unreadable_file", rebuilt["error"], episode.data))
    elif rebuilt:
        row |= rebuilt["curve"] | {"state_moves": rebuilt["moving_ticks"] > 0, "moving_ticks": rebuilt["moving_ticks"]}
        row |= {"is_rebuilt": True, "length": episode.length, "fps": episode.fps, "camera": None}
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
