"""`audit_videos`: what the videos of every episode show."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import Any

import pandas as pd
import pandera.pandas as pa

from scenebench_assets.audit.channels import layout_of
from scenebench_assets.audit.faults import FAULTS, Finding, as_columns, is_settled
from scenebench_assets.audit.jpegs import keep_only
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.audit.sources import info_of
from scenebench_assets.audit.video.clips import Clip
from scenebench_assets.audit.video.episodes import Listed, Loaded, Loader, View
from scenebench_assets.audit.video.full_pass import watch_all
from scenebench_assets.audit.video.judging import Judged, judge
from scenebench_assets.audit.video.pictures import Evidence, Plot, Strip, draw
from scenebench_assets.audit.video.verdicts import Flaw, Verdict
from scenebench_assets.audit.video.watching import CameraFile
from scenebench_assets.core.cache import Cache
from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.file_scans import cached_results
from scenebench_assets.core.schema import Table
from scenebench_assets.core.work import WorkContext

_RULES = 1
"""Raise this when the same videos would get other verdicts."""


class AuditVideos(Table):
    """An episode's videos, decoded whole and compared with its rows and with the other episodes of its source."""

    source: str = pa.Field(description="The source's name in `[audit.sources]`.")
    episode_index: int = pa.Field(ge=0, description="The episode's index in its source.")
    is_checked: bool = pa.Field(description="Whether every camera could be judged. If not, no finding means little.")
    checked_cameras: list[str] = pa.Field(description="Those that could.")
    unchecked: list[str] = pa.Field(description="Each camera that could not, and why.")
    image: str = pa.Field(
        nullable=True, description="A JPEG that shows its worst finding, relative to `scenebench.toml`."
    )
    checks: list[str] = pa.Field(description="The check behind each finding. `audit_findings` has them one to a row.")
    paths: list[str] = pa.Field(description="The file that each finding is about.")
    details: list[str] = pa.Field(description="What each finding is.")

    class Config:
        name = "audit_videos"
        unique = ["source", "episode_index"]


@dataclass
class _Source:
    name: str
    columns: list[str]
    fps: float
    episodes: dict[int, Listed] = field(default_factory=dict)
    """Those that have a video to watch."""
    left_out: dict[int, str] = field(default_factory=dict)
    """Why the others have none."""
    files: list[CameraFile] = field(default_factory=list)
    key: str = ""


def check_videos(
    episodes: pd.DataFrame, settings: AuditSettings, folder: Path, root: Path = Path(), work: WorkContext | None = None
) -> TableResult:
    """`audit_videos`, from `audit_episodes`. Earlier pictures in `folder` are deleted.

    Its fact `findings` has those about a whole source, and `cameras` the usual fit and lag of each that has them.
    """
    work, folder = work or WorkContext(), folder.absolute()
    sources = [_plan(str(name), rows, settings, root) for name, rows in episodes.groupby("source")]
    by_key = {source.key: source for source in sources}

    def compute(missing: list[str]) -> Iterator[tuple[str, Any]]:
        with work.scratch("audit_videos") as scratch:
            seen = work.cache("audit_seen") if work.cache_folder else Cache(scratch)
            errors = watch_all([by_key[key].files for key in missing], seen, work)
            for key in missing:
                yield key, _check(by_key[key], errors, seen, folder, root, work)

    def is_drawn(result: dict[str, Any]) -> bool:
        return all((folder / row["image"]).exists() for row in result["rows"] if row["image"])

    results = cached_results(work.cache("audit_video_verdicts"), by_key, compute, is_drawn)
    frame = pd.DataFrame(
        [row for result in results for row in result["rows"]], columns=list(AuditVideos.to_schema().columns)
    )
    files = keep_only(frame["image"].dropna(), folder)
    frame["image"] = f"{os.path.relpath(folder, root)}/" + frame["image"].astype("str")
    facts = {name: [entry for result in results for entry in result[name]] for name in ("findings", "cameras")}
    return TableResult(frame, facts=facts, files=files, reusable=not any("error" in result for result in results))


def _plan(name: str, rows: pd.DataFrame, settings: AuditSettings, root: Path) -> _Source:
    given = settings.sources[name]
    source = _Source(name, layout_of(info_of(given), given).state, float(rows["fps"].median()))
    stamp_of = cache(lambda path: stamp(root / path))
    files: dict[tuple[str, str], CameraFile] = {}
    inputs = []
    row: Any
    for row in rows.sort_values("episode_index").itertuples():
        index, length = int(row.episode_index), int(row.length)
        if reason := _reason_to_skip(row, settings):
            source.left_out[index] = reason
            continue
        views = {}
        for camera, video, start_s in zip(row.cameras, row.videos, row.video_starts_s, strict=True):
            file = files.setdefault((video, camera), CameraFile(root / video, camera, [], f"{video} {stamp_of(video)}"))
            file.clips.append(clip := Clip(index, length, float(row.fps), float(start_s)))
            views[camera] = View(file.path, clip, file.key(clip))
        source.episodes[index] = Listed(index, length, row.l3_texts[0], root / row.data, views, row.cameras[0])
        inputs.append((row.l3_texts[0], row.data, stamp_of(row.data), [view.key for view in views.values()]))
    for file in files.values():
        file.clips.sort(key=lambda clip: clip.start_s)
    source.files = list(files.values())
    source.key = digest(_RULES, name, source.columns, source.left_out, inputs)
    return source


def _reason_to_skip(episode: Any, settings: AuditSettings) -> str | None:
    if not settings.video_content:
        return "`video_content` is false"
    if not len(episode.cameras) or not episode.length:
        return "it has no video that opens"
    if "video_time" in episode.checks:
        return "its rows' times do not match its frames"
    return None


def _check(
    source: _Source, errors: dict[tuple[Path, str], str], seen: Cache, folder: Path, root: Path, work: WorkContext
) -> dict[str, Any]:
    loader = Loader(source.columns, seen)
    judged = judge(list(source.episodes.values()), source.fps, loader, work)
    for index, episode in source.episodes.items():
        for camera, view in episode.views.items():
            if error := errors.get((view.path, camera)):
                judged.verdicts[index][camera] = Verdict([Flaw("unreadable_file", error)])

    def finding(index: int, camera: str, flaw: Flaw) -> Finding:
        return Finding(
            flaw.check, f"{camera}: {flaw.detail}", os.path.relpath(source.episodes[index].views[camera].path, root)
        )

    of_source = [Finding(flaw.check, f"{camera}: {flaw.detail}") for camera, flaw in judged.of_source]
    images = _draw(source, judged, loader, folder, work)
    rows: list[dict[str, Any]] = []
    for index in sorted([*source.episodes, *source.left_out]):
        own = judged.verdicts.get(index, {})
        unchecked = [f"{camera}: {verdict.doubt}" for camera, verdict in own.items() if verdict.doubt]
        unchecked += [source.left_out[index]] if index in source.left_out else []
        rows.append(
            {"source": source.name, "episode_index": index, "is_checked": not unchecked, "unchecked": unchecked}
            | {"checked_cameras": [camera for camera, verdict in own.items() if not verdict.doubt]}
            | {"image": images.get(index)}
            | as_columns(finding(index, camera, flaw) for camera, verdict in own.items() for flaw in verdict.flaws)
        )
    cameras = [
        {"source": source.name, "camera": camera, "fit": round(fitting.fit, 2), "lag_frames": fitting.models[0].lag}
        for camera, fitting in judged.usual.fitting.items()
    ]
    result = {
        "rows": rows,
        "findings": [{"source": source.name} | found._asdict() for found in of_source],
        "cameras": cameras,
    }
    return result if is_settled(check for row in rows for check in row["checks"]) else result | {"error": True}


def _draw(source: _Source, judged: Judged, loader: Loader, folder: Path, work: WorkContext) -> dict[int, str]:
    worst = {
        index: min(flaws, key=lambda each: FAULTS[each[1].check].severity)
        for index, own in judged.verdicts.items()
        if (flaws := [(camera, flaw) for camera, verdict in own.items() for flaw in verdict.flaws])
    }
    evidence = {}
    for episode in loader.load(source.episodes[index] for index in worst):
        index = episode.listed.index
        camera, flaw = worst[index]
        strips = [
            Strip(view.path, camera, view.clip, *(flaw.frames or (0, view.clip.length - 1)))
            for shown in (index, flaw.like)
            if shown is not None and (view := source.episodes[shown].views.get(camera))
        ]
        evidence[index] = Evidence(strips, _plots(episode, camera, flaw, source, judged, loader))
    return dict(
        zip(
            evidence,
            work.map(partial(draw, folder=folder), list(evidence.values()), "Drawing flagged videos"),
            strict=True,
        )
    )


def _plots(episode: Loaded, camera: str, flaw: Flaw, source: _Source, judged: Judged, loader: Loader) -> list[Plot]:
    if not flaw.is_of_motion or episode.state is None:
        return []
    model, flow = judged.usual.fitting[camera].model_for(episode.listed.index), episode.seen[camera].flow
    plots = [Plot.of("its rows", episode.state, flow, model)]
    if flaw.shift:
        plots.append(Plot.of(f"its rows, shifted by {flaw.shift} frames", episode.state, flow, model, flaw.shift))
    for owner, state in loader.states([] if flaw.like is None else [source.episodes[flaw.like]]):
        if state is not None:
            plots.append(Plot.of(f"the rows of episode {owner.index}", state, flow, model))
    return plots
