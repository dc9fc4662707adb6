"""A video's frame times against the episodes that point into it. Nothing is decoded."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from scenebench_assets.audit.faults import without_path
from scenebench_assets.audit.row_checks import tolerance_s
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.frames import Video, open_frames


class Clip(NamedTuple):
    """An episode's claim on a video."""

    episode: int
    length: int
    from_s: float
    to_s: float | None
    first_s: float
    """Its first row's timestamp."""
    fps: float


@dataclass(frozen=True)
class VideoFile:
    path: str
    clips: list[tuple[Any, ...]]


def scan_video(job: VideoFile) -> dict[str, Any]:
    """`clips`, with each one's `start_s` and `problem`; or `error` and its `check` if the file does not open."""
    path = Path(job.path)
    if not path.exists():
        return {"error": "this file is missing", "check": "missing_file"}
    try:
        with open_frames(path, probe=False) as video:
            return {"clips": _check(video, list(map(Clip._make, job.clips)))}
    except InputError as error:
        return {"error": without_path(error, path), "check": "unreadable_file"}


def _check(video: Video, clips: list[Clip]) -> list[dict[str, Any]]:
    in_time = sorted(clips, key=lambda clip: clip.from_s)
    places = _places(video, clips, in_time)
    results, before = {}, None
    for clip in in_time:
        frames = len(video.times) if clip.to_s is None else np.rint((clip.to_s - clip.from_s) * clip.fps)
        # Where timestamps start after 0 and the video has no frames to spare, its first frame is the first row's.
        spares = frames > clip.length and not places
        lead_s = clip.first_s if spares or not clip.first_s else max(0.0, video.times[0] - clip.from_s)
        start_s = float(clip.from_s + lead_s)
        problem = _placing(clip, start_s, places.get(clip.episode), before) or _timing(video, clip, start_s, before)
        problem = problem or _spare_frames(video, clip, start_s, alone=len(clips) == 1)
        results[clip.episode] = {"start_s": start_s if np.isfinite(start_s) else 0.0, "problem": problem}
        if not problem or problem[0] != "video_time":
            before = clip
    return [results[clip.episode] for clip in clips]


def _places(video: Video, *orders: list[Clip]) -> dict[int, float]:
    """Where each episode must start, which is known if the video has exactly the frames of them all."""
    if len(video.times) != sum(clip.length for clip in orders[0]):
        return {}

    def starts(order: list[Clip]) -> dict[int, float]:
        firsts = np.cumsum([0, *(clip.length for clip in order)]).clip(max=len(video.times) - 1)
        return {clip.episode: float(video.times[first]) for clip, first in zip(order, firsts, strict=False)}

    # A merge may have stored the episodes in another order than that of their indexes.
    return min(
        map(starts, orders), key=lambda at: sum(abs(at[clip.episode] - clip.from_s) > 1e-3 for clip in orders[0])
    )


def _end_s(clip: Clip | None) -> float:
    return 0.0 if clip is None else clip.from_s + clip.length / clip.fps if clip.to_s is None else clip.to_s


def _placing(clip: Clip, start_s: float, place_s: float | None, before: Clip | None) -> tuple[str, str] | None:
    if not np.isfinite(start_s):
        return "video_time", f"from_timestamp is {clip.from_s}"
    if place_s is not None and abs(start_s - place_s) > 1e-4 and clip.length:
        return "video_time", f"from_timestamp is {clip.from_s:.4f} s, but its frames begin at {place_s:.4f} s"
    if place_s is None and before and clip.from_s < _end_s(before) - 0.5 / clip.fps:
        return "video_time", (
            f"from_timestamp is {clip.from_s:.4f} s, inside episode {before.episode}, which runs to "
            f"{_end_s(before):.4f} s. One of the two has the wrong time or the wrong file"
        )
    return None


def _timing(video: Video, clip: Clip, start_s: float, before: Clip | None) -> tuple[str, str] | None:
    if not clip.length:
        return None
    end_s = min(video.times[-1] + 1 / clip.fps, np.inf if clip.to_s is None else clip.to_s)
    room = int(max(0, np.rint((end_s - start_s) * clip.fps)))
    if room < clip.length and abs(clip.from_s - _end_s(before)) > 0.5 / clip.fps and end_s != clip.to_s:
        return "video_time", f"from_timestamp is {clip.from_s:.4f} s, and the video ends too soon, at {end_s:.4f} s"
    wanted = start_s + np.arange(min(room, clip.length)) / clip.fps
    misses = np.abs(video.times[video.nearest(wanted)] - wanted)
    if (wrong := misses > tolerance_s(clip.length / clip.fps)).any():
        at = wrong.argmax()
        return "video_time", f"row {at} is at {wanted[at]:.4f} s, and the nearest frame is {misses[at]:.4f} s from it"
    if room < clip.length:
        return "frame_count", f"the video has {room:,} frames for {clip.length:,} rows"
    return None


def _spare_frames(video: Video, clip: Clip, start_s: float, alone: bool) -> tuple[str, str] | None:
    end_s = clip.to_s if clip.to_s is not None else video.times[-1] + 0.6 / clip.fps if alone else start_s
    if (spare := np.rint((end_s - start_s) * clip.fps) - clip.length) > 0:
        return "extra_frames", f"the video has {spare:,.0f} frames more than the {clip.length:,} rows"
    return None
