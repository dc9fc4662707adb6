"""Watching every file that is not in the cache, after saying how long that will take."""

import os
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from scenebench_assets.audit.video.clips import read_clips
from scenebench_assets.audit.video.watching import CameraFile, watch, watch_file
from scenebench_assets.core.cache import Cache
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.work import WorkContext

_TRIED_FRAMES = 100


def watch_all(sources: Sequence[Sequence[CameraFile]], cache: Cache, work: WorkContext) -> dict[tuple[Path, str], str]:
    """Returns what is wrong with each file and camera that does not open."""
    cameras = defaultdict(list)
    for number, files in enumerate(sources):
        for file in files:
            if not all(cache.get(file.key(clip)) for clip in file.clips):
                cameras[number, file.camera].append(file)
    if not (files := [file for own in cameras.values() for file in own]):
        return {}
    seconds = sum(_seconds_a_frame(own[len(own) // 2]) * _frames(own) for own in cameras.values())
    workers = 1 if work.compute.scheduler else min(len(files), work.compute.workers or os.process_cpu_count() or 1)
    videos, cores = _counted(len(files), "video"), _counted(workers, "core")
    work.progress.say(
        f"Decoding {videos} ({_frames(files):,} frames) takes about {_duration(seconds / workers)} on {cores}. "
        "`video_content = false` leaves it out"
    )
    errors = work.map(partial(watch_file, cache=cache), files, "Decoding videos", gil_s=seconds / 2)
    return {(file.path, file.camera): error for file, error in zip(files, errors, strict=True) if error}


def _frames(files: Sequence[CameraFile]) -> int:
    return sum(clip.length for file in files for clip in file.clips)


def _seconds_a_frame(file: CameraFile) -> float:
    """By the first frames of a file, less the time that opening it takes."""
    clip = file.clips[0]._replace(length=min(file.clips[0].length, _TRIED_FRAMES))
    seconds = 0.0
    with suppress(InputError):
        for frames in read_clips(file.path, file.camera, [clip]):
            start = time.thread_time()
            watch(frames, clip)
            seconds = time.thread_time() - start
    return seconds / clip.length


def _counted(n: int, noun: str) -> str:
    return f"1 {noun}" if n == 1 else f"{n:,} {noun}s"


def _duration(seconds: float) -> str:
    if seconds < 100:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"
