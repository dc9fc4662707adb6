"""A picture of each sampled window, for the report."""

import os
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.audit.faults import Finding, as_columns, is_settled
from scenebench_assets.audit.frames import window_frames
from scenebench_assets.audit.jpegs import keep_only, save_jpeg
from scenebench_assets.audit.schemas import WINDOW_KEY
from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.file_scans import cached_results
from scenebench_assets.core.work import WorkContext
from scenebench_assets.labels.evidence import thumbnail

_SIDE_PX = 192
_EXPLAINED_BY = {"frame_count", "video_time", "timestamps", "row_count"}


def draw_strips(
    windows: pd.DataFrame,
    episodes: pd.DataFrame,
    horizon: int,
    folder: Path,
    root: Path = Path(),
    work: WorkContext | None = None,
) -> TableResult:
    """`audit_strips`, from `audit_windows` and `audit_episodes`. Earlier strips in `folder` are deleted."""
    work, folder = work or WorkContext(), folder.absolute()
    ticks = sorted({round(horizon * third / 3) for third in range(4)})
    seen = windows[windows["is_rebuilt"] & windows["video"].notna()].drop(columns="checks")
    seen = seen.merge(episodes[[*WINDOW_KEY[:2], "checks"]])
    place = os.path.relpath(folder, root)
    rows: dict[str, dict[str, Any]] = {
        key: {"window_id": key, "image": None, "ticks": []} | as_columns([]) | {"thumbnail": None}
        for key in windows["window_id"]
    }
    results = _draw(seen, ticks, folder, root, work)
    for view, result in zip(seen.to_dict("records"), results, strict=True):
        row, ticks_left = rows[view["window_id"]], int(view["length"] - 1 - view["start_frame"])
        if "image" in result:
            row |= {"image": f"{place}/{result['image']}", "thumbnail": result["thumbnail"]}
            row["ticks"] = [min(tick, ticks_left) for tick in ticks]
        elif not _EXPLAINED_BY & set(view["checks"]):
            row |= as_columns([Finding("unreadable_file", f"{view['camera']}: {result['error']}", view["video"])])
    files = keep_only((result["image"] for result in results if "image" in result), folder)
    settled = is_settled(check for row in rows.values() for check in row["checks"])
    return TableResult(pd.DataFrame(rows.values()), files=files, reusable=settled)


def _draw(views: pd.DataFrame, ticks: list[int], folder: Path, root: Path, work: WorkContext) -> list[dict[str, Any]]:
    stamp_of = cache(lambda video: stamp(root / video))
    inputs = views[["video", "camera", "episode_index", "start_frame", "video_time_s", "fps"]]
    keys = [digest(ticks, view, stamp_of(view[0]))[:32] for view in inputs.itertuples(index=False, name=None)]

    def compute(missing: list[str]) -> Iterator[tuple[str, Any]]:
        asked = views.assign(window_id=keys).drop_duplicates("window_id")
        asked = asked[asked["window_id"].isin(missing)]
        draw = partial(_strip, folder=folder)
        for result in window_frames(
            asked, ticks, root, work, longest_side=_SIDE_PX, then=draw, label="Decoding windows"
        ):
            yield result.window_id, result.value or {"error": result.error}

    def is_drawn(value: dict[str, Any]) -> bool:
        return "thumbnail" in value and (folder / value["image"]).exists()

    return cached_results(work.cache("audit_strips"), keys, compute, is_drawn)


def _strip(frames: list[np.ndarray], folder: Path) -> dict[str, Any]:
    if len({frame.shape for frame in frames}) > 1:
        return {"error": "its images differ in size"}
    name, picture = save_jpeg(np.hstack(frames), folder)
    return {"image": name, "thumbnail": thumbnail(picture)}
