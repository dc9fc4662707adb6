"""Every episode of every source, checked against its own files and beside the other episodes."""

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.audit.channels import Layout, channel_findings, layout_of
from scenebench_assets.audit.content.episode_rows import add_content, check_stats
from scenebench_assets.audit.faults import Finding, as_columns, is_settled, without_path
from scenebench_assets.audit.loader_traps import for_version, is_lerobot, is_v3, loader_findings
from scenebench_assets.audit.row_checks import DataFile, scan_rows, tolerance_s
from scenebench_assets.audit.schemas import AuditEpisodes
from scenebench_assets.audit.settings import LEVELS, AuditSettings, SourceSettings
from scenebench_assets.audit.source_wide import take_source_wide
from scenebench_assets.audit.sources import read_source, revision_of
from scenebench_assets.audit.stored_stats import Stored, read_stored
from scenebench_assets.audit.video_checks import VideoFile, scan_video
from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.core.file_scans import scan_files
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.lerobot import Dataset, Episode
from scenebench_assets.formats.lerobot_text import TEXT_COLUMNS, Level, levels_of

_NULLABLE = {"shown_check": "str", "shown_channel": "Int64", "shown_frame": "Int64", "duplicate_of": "Int64"}


@dataclass
class _Source:
    """A source while it is being scanned."""

    settings: SourceSettings
    dataset: Dataset
    layout: Layout
    folder: str
    """Relative to the project."""
    stored: Stored
    rows: dict[int, dict[str, Any]] = field(default_factory=dict)
    clips: dict[str, dict[int, dict[str, Any]]] = field(default_factory=dict)

    def relative(self, path: str) -> str:
        return os.path.normpath(f"{self.folder}/{path}")


def scan_sources(settings: AuditSettings, root: Path = Path(), work: WorkContext | None = None) -> TableResult:
    """`audit_episodes`. Its facts hold what `summarize_sources` needs to know about each source as a whole."""
    work = work or WorkContext()
    sources = {name: _open(settings.sources[name], root) for name in sorted(settings.sources)}
    frames = sum(episode.length for source in sources.values() for episode in source.dataset.episodes)
    files = sum(len({episode.data for episode in source.dataset.episodes}) for source in sources.values())
    # Of all sources together, so that many small ones are worth processes too.
    gil_s = max(files / 750, frames / 1_200_000)
    rows: list[dict[str, Any]] = []
    facts: dict[str, dict[str, Any]] = {}
    for name in list(sources):
        # One source's scans are held at a time, as they take far more memory than its rows of the table.
        _scan(name, source := sources.pop(name), work, gil_s)
        own, findings = _examined(source, root, work)
        rows += [{"source": name} | row for row in own]
        info = source.dataset.info
        facts[name] = {"version": info.codebase_version, "fps": None if info.damage else info.fps}
        facts[name] |= {"revision": revision_of(source.settings)} | as_columns(findings)
    settled = is_settled(check for row in (*rows, *facts.values()) for check in row["checks"])
    frame = pd.DataFrame(rows, columns=list(AuditEpisodes.to_schema().columns)).astype(_NULLABLE)
    return TableResult(frame, facts={"sources": facts}, reusable=settled)


def summarize_sources(sample: pd.DataFrame, episodes: pd.DataFrame, facts: dict[str, Any]) -> TableResult:
    """`audit_sources`, from `audit_sample`, and `audit_episodes` with its facts."""
    rows = []
    for name, known in facts["sources"].items():
        drawn, own = sample[sample["source"] == name], episodes[episodes["source"] == name]
        by_episode = drawn["episode_index"].value_counts()
        counts = {
            "n_episodes": len(own),
            "n_frames": own["length"].sum(),
            "n_windows": drawn["n_source_windows"].to_numpy().max(initial=0),
            "n_sampled": len(drawn),
            "n_episodes_sampled": len(by_episode),
            "most_from_one_episode": by_episode.to_numpy().max(initial=0),
        }
        levels = sorted({level for listed in own["own_levels"] for level in listed})
        rows.append({"source": name, "own_levels": levels} | known | counts)
    return TableResult(pd.DataFrame(rows))


def _open(settings: SourceSettings, root: Path) -> _Source:
    dataset = read_source(settings)
    cameras = dataset.info.named("video", "image")
    if settings.camera and settings.camera not in cameras and dataset.episodes:
        raise InputError(f"there is no camera `{settings.camera}`. It has: {some(cameras, 20)}", settings.path)
    layout = layout_of(dataset.info, settings)
    stored = read_stored(dataset, layout) if is_lerobot(dataset) else Stored()
    return _Source(settings, dataset, layout, os.path.relpath(dataset.root, root), stored)


def _scan(name: str, source: _Source, work: WorkContext, gil_s: float) -> None:
    for plan, scan, is_batched, part, kind in (
        (_data_files, scan_rows, True, "episodes", "rows"),
        (_videos, scan_video, False, "clips", "videos"),
    ):
        planned = list(plan(source))
        jobs = [job for job, _, _ in planned]
        busy_s = max(gil_s, len(jobs) / 750)
        results = scan_files(
            scan, jobs, work, f"audit_{kind}", f"Checking {kind}", scope=[name], gil_s=busy_s, is_batched=is_batched
        )
        for (_, episodes, into), result in zip(planned, results, strict=True):
            for at, episode in enumerate(episodes):
                into[episode.index] = result if "error" in result else result[part][at]


def _data_files(source: _Source) -> Iterator[tuple[Any, list[Episode], dict[int, Any]]]:
    info, layout = source.dataset.info, source.layout
    chosen = [column for level in LEVELS if (column := getattr(source.settings, level)) not in (None, "action_config")]
    texts = sorted({*TEXT_COLUMNS, *(column.split(":")[0] for column in chosen)})
    measured = [name for name in info.named("float") if len(info.features[name].shape) <= 1]
    floats = list(dict.fromkeys([*layout.state, *layout.action, *measured]))
    declared = [name for name in ("timestamp", *texts) if name in info.features]
    required = list(dict.fromkeys([*layout.state, *layout.action, *declared, *(name.split(":")[0] for name in chosen)]))
    widths = {
        name: feature.shape[0] if len(feature.shape) == 1 else None
        for name, feature in info.features.items()
        if feature.dtype != "video"
    }
    expected = (
        widths,
        info.named("int", "uint"),
        is_lerobot(source.dataset),
        is_v3(source.dataset),
        source.stored.bounds,
    )
    files = defaultdict(list)
    for episode in source.dataset.episodes:
        files[episode.data].append(episode)
    for path, episodes in files.items():
        listed = [(episode.index, episode.length, episode.from_index, episode.to_index) for episode in episodes]
        job = DataFile(f"{source.dataset.root}/{path}", listed, info.fps, layout, floats, texts, required, *expected)
        yield job, episodes, source.rows


def _videos(source: _Source) -> Iterator[tuple[Any, list[Episode], dict[int, Any]]]:
    for camera in source.dataset.info.named("video"):
        files = defaultdict(list)
        for episode in source.dataset.episodes:
            files[episode.videos[camera].path].append(episode)
        for path, episodes in files.items():
            clips = []
            for episode in episodes:
                rows, video = source.rows[episode.index], episode.videos[camera]
                timing = (rows.get("first_s", 0.0), rows.get("fps", source.dataset.info.fps))
                clips.append((episode.index, episode.length, video.from_s, video.to_s, *timing))
            yield VideoFile(f"{source.dataset.root}/{path}", clips), episodes, source.clips.setdefault(camera, {})


def _examined(source: _Source, root: Path, work: WorkContext) -> tuple[list[dict[str, Any]], list[Finding]]:
    """The rows of a scanned source's episodes, and the findings about it as a whole."""
    absent = _absent_cameras(source)
    rows = {row["episode_index"]: row for row in _episode_rows(source, absent)}
    findings = list(_source_findings(source, absent))
    within = [
        *source.stored.findings,
        *(loader_findings(source.dataset, source.rows) if is_lerobot(source.dataset) else ()),
    ]
    in_content, peers = add_content(rows, source.rows, source.layout, source.dataset.info.fps, root, work)
    shared = list(take_source_wide([row for row in rows.values() if row["is_readable"]]))
    within += [*in_content, *check_stats(rows, source.rows, peers, source.stored)]
    findings += [*(found._replace(path=found.path and source.relative(found.path)) for found in within), *shared]
    return [row | as_columns(row.pop("findings")) for row in rows.values()], findings


def _absent_cameras(source: _Source) -> list[str]:
    return [
        camera
        for camera, clips in source.clips.items()
        if all(clip.get("check") == "missing_file" for clip in clips.values())
    ]


def _source_findings(source: _Source, absent: list[str]) -> Iterator[Finding]:
    dataset, info_file = source.dataset, source.relative("meta/info.json")
    for path, error in dataset.damaged:
        yield Finding("metadata_file", without_path(error, path), source.relative(str(path.relative_to(dataset.root))))
    for camera in absent:
        detail = f"the camera `{camera}` is declared, but no episode has a video of it"
        yield Finding("missing_camera", detail, source.relative(dataset.episodes[0].videos[camera].path))
    totals = {
        "total_episodes": len(dataset.episodes),
        "total_frames": sum(episode.length for episode in dataset.episodes),
        "total_tasks": len(dataset.tasks),
    }
    for name, counted in totals.items() if not dataset.damaged else ():
        if (declared := getattr(dataset.info, name)) not in (None, counted):
            check = "task_total" if name == "total_tasks" else "metadata_totals"
            yield Finding(check, f"{name} is {declared:,}, and the metadata lists {counted:,}", info_file)


def _episode_rows(source: _Source, absent: list[str]) -> Iterator[dict[str, Any]]:
    """Each with its `findings` so far."""
    dataset, settings = source.dataset, source.settings
    chosen = {level: getattr(settings, level) for level in LEVELS}
    scans = [source.rows[episode.index] for episode in dataset.episodes]
    depth_maps = {name for name, feature in dataset.info.features.items() if feature.is_depth or "depth" in name}
    cameras = sorted(
        (camera for camera in dataset.info.named("video", "image") if camera not in absent),
        key=lambda name: (name != settings.camera, name in depth_maps, "wrist" in name or "hand" in name),
    )
    in_channels = channel_findings(scans, source.layout, settings.ee16)
    for episode, of_channels in zip(dataset.episodes, in_channels, strict=True):
        rows, data = source.rows[episode.index], source.relative(episode.data)
        levels = levels_of(dataset, episode, rows.get("runs", {}), chosen)
        found: list[tuple[str, ...]] = [(rows["check"], rows["error"])] if "error" in rows else list(rows["findings"])
        found += [(finding.check, finding.detail, *finding.causes) for finding in of_channels]
        found += _text_findings(dataset, episode, levels) if "runs" in rows else ()
        findings = [Finding(check, detail, data, tuple(causes)) for check, detail, *causes in found]
        views = [view for camera in cameras if (view := _view(source, episode, camera, findings))]
        findings = [for_version(dataset, finding) for finding in findings]
        names = ("cameras", "videos", "video_starts_s", "video_offsets_s")
        yield {
            "episode_index": episode.index,
            "length": episode.length,
            "data": data,
            "is_readable": "runs" in rows,
            "fps": rows.get("fps", dataset.info.fps),
            **{name: [view[at] for view in views] for at, name in enumerate(names)},
            "own_levels": [name for name in LEVELS if levels[name].column or name == "l3"],
            **{f"{name}_{part}": getattr(levels[name], part) for name in LEVELS for part in ("texts", "starts")},
            "findings": findings,
        }


def _view(
    source: _Source, episode: Episode, camera: str, findings: list[Finding]
) -> tuple[str, str, float, float] | None:
    """A camera's file and times, or None if it does not open. Adds what is wrong with it to `findings`."""
    if camera not in episode.videos:
        return camera, source.relative(episode.data), 0.0, 0.0
    clip, video = source.clips[camera][episode.index], episode.videos[camera]
    path = source.relative(video.path)
    check, detail = (clip["check"], clip["error"]) if "error" in clip else clip["problem"] or (None, "")
    # A wrong `length` is one fault, however many files disagree with it.
    explained = check in ("frame_count", "extra_frames") and any(found.check == "row_count" for found in findings)
    if check and not explained:
        findings.append(Finding(check, f"{camera}: {detail}", path))
    first_s = source.rows[episode.index].get("first_s", 0.0)
    is_late = "error" not in clip and not check and video.from_s + first_s - clip["start_s"] > tolerance_s(first_s)
    if is_late and all(found.check != "late_timestamps" for found in findings):
        detail = (
            f"timestamps start at {first_s:.4g} s, and `{camera}` has no frames before the first row. LeRobot fetches "
            f"frames by timestamp, and so that much too late"
        )
        findings.append(Finding("late_timestamps", detail, source.relative(episode.data)))
    return None if "error" in clip else (camera, path, clip["start_s"], video.from_s)


def _text_findings(dataset: Dataset, episode: Episode, levels: dict[str, Level]) -> Iterator[tuple[str, str]]:
    for name, level in levels.items():
        ends = [*level.starts[1:], episode.length]
        blank = [
            (start, end, text)
            for start, end, text in zip(level.starts, ends, level.texts, strict=True)
            if start < end and not any(map(str.isalnum, text))
        ]
        if level.unknown:
            if not dataset.damaged:
                yield "unknown_task", f"`{level.column}` holds {some(sorted(set(level.unknown)))}, which has no text"
        elif blank and name == "l3":
            yield "empty_instruction", f"the goal is {blank[0][2]!r} from frame {blank[0][0]}"
        elif level.clashes:
            yield "span_overlap", f"{name} (`{level.column}`): {level.clashes[0]}"
        elif blank and level.column:
            spans = some(f"{start} to {end - 1}" for start, end, _ in blank)
            yield "span_gap", f"{name} (`{level.column}`) has no text for frames {spans}"
        elif level.column == "task_index" and episode.tasks and (odd := set(level.texts) - set(episode.tasks)):
            yield "task_mismatch", f"the rows say {min(odd)!r}, and the episode list {some(map(repr, episode.tasks))}"
