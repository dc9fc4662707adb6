"""A picture of each query's frame, for the report's cases and its review mode."""

import io
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.paths import file_stem
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.frames import open_frames
from scenebench_assets.labels.evidence import thumbnail
from scenebench_assets.visibility.queries import checked_queries, paths_of

EXTRACTED = Check("frames_extracted", "warn", "Every query that is not hidden has a picture of its frame.")

# A rater must be able to make out an object of 50 pixels.
_LONGEST_SIDE = 1280
_JPEG: dict[str, Any] = {"format": "JPEG", "quality": 90, "subsampling": 0}

type _Wanted = tuple[str, int, int]
"""A query's id, its frame, and how many frames its trajectory has."""


def visibility_frames(
    queries: pd.DataFrame,
    pixels: pd.DataFrame,
    videos: Path | str,
    camera: str,
    folder: Path,
    work: WorkContext | None = None,
) -> TableResult:
    """Write the frame that each query's pixels were counted on into `folder`. A bad video costs only its pictures."""
    work = work or WorkContext()
    shown = checked_queries(queries).query("not hidden")
    shown = shown.assign(_video=paths_of(shown, videos, camera))[["query_id", "_video"]].merge(pixels, on="query_id")
    wanted: dict[str, list[_Wanted]] = {}
    for video, query_id, frame, n_frames in shown[["_video", "query_id", "frame", "n_frames"]].dropna().to_numpy():
        wanted.setdefault(video, []).append((query_id, int(frame), int(n_frames)))
    extract = partial(_extract, folder=folder, cache=work.cache("visibility_frames"))
    rows = chain.from_iterable(work.map(extract, list(wanted.items()), "Extracting query frames"))
    table = pd.DataFrame(list(rows), columns=["query_id", "image", "thumbnail", "problem", "video"])
    failed = table.loc[table["problem"].notna(), ["query_id", "video", "problem"]]
    return TableResult(
        table.drop(columns="video").sort_values("query_id", ignore_index=True),
        [EXTRACTED.none_of(failed, "queries without a picture")],
        files=[folder / name for name in table["image"].dropna()],
        reusable=failed.empty,
    )


def _extract(job: tuple[str, list[_Wanted]], folder: Path, cache: Cache) -> list[tuple[str | None, ...]]:
    """Write one video's pictures. Each query gets its picture's name or the reason that it has none."""
    path, wanted = Path(job[0]), job[1]
    lengths = sorted({n_frames for _, _, n_frames in wanted})
    version = digest(str(path), stamp(path), lengths, _LONGEST_SIDE, _JPEG)
    pictures = {frame: cache.get(digest(version, frame)) for _, frame, _ in wanted}
    problem = "the video ends before this frame"
    try:
        for frame, picture in _encoded(path, [frame for frame, known in pictures.items() if not known], lengths):
            pictures[frame] = picture
            cache.put(digest(version, frame), picture)
    except InputError as error:
        problem = str(error).removeprefix(f"{path}: ")
    return [
        (query_id, write(folder / f"{file_stem(query_id)}.jpg", jpeg).name, thumbnail(jpeg), None, str(path))
        if (jpeg := pictures[frame])
        else (query_id, None, None, problem, str(path))
        for query_id, frame, _ in wanted
    ]


def _encoded(path: Path, frames: list[int], lengths: list[int]) -> Iterator[tuple[int, bytes]]:
    if not frames:
        return
    with open_frames(path) as video:
        count = len(video.times)
        # Recorders often leave out the last state. Any other length means that frame k is not row k.
        if other := [length for length in lengths if abs(length - count) > 1]:
            raise InputError(f"the video has {count:,} frames, and its trajectory {other[0]:,}", path)
        for frame, rgb in video.frames((frame for frame in frames if frame < count), _LONGEST_SIDE):
            Image.fromarray(rgb).save(encoded := io.BytesIO(), **_JPEG)
            yield frame, encoded.getvalue()
