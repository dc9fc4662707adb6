"""Decoding a few frames of each sampled window: a picture for the report, and the check for frozen video."""

import io
import os
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageChops

from scenebench_assets.audit.faults import Finding, as_columns, is_settled
from scenebench_assets.audit.frames import window_frames
from scenebench_assets.audit.remembering import remembered
from scenebench_assets.audit.schemas import WINDOW_KEY
from scenebench_assets.core.checks import Built
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.files import keep_only, write
from scenebench_assets.core.work import Work

_SIDE_PX = 192
_EXPLAINED_BY = {"frame_count", "video_time", "timestamps", "row_count"}


def draw_strips(
    windows: pd.DataFrame,
    episodes: pd.DataFrame,
    horizon: int,
    folder: Path,
    root: Path = Path(),
    work: Work | None = None,
) -> Built:
    """`audit_strips`, from `audit_windows` and `audit_episodes`. `folder` ends up holding just these pictures."""
    work, folder = work or Work(), folder.absolute()
    ticks = sorted({round(horizon * third / 3) for third in range(4)})
    of_episode = ["cameras", "videos", "video_starts_s", "checks"]
    seen = windows[windows["is_rebuilt"] & windows["video"].notna()].drop(columns="checks")
    seen = seen.merge(episodes[[*WINDOW_KEY[:2], *of_episode]])
    draw = partial(_strip, folder=folder)
    shown = _decode(seen, ticks, draw, root, work, "audit_strips", lambda value: (folder / value["image"]).exists())
    others = seen[seen["state_moves"]].explode(of_episode[:3])
    others = others[others["cameras"] != others["camera"]]
    later_s = others["start_frame"] / others["fps"]
    others = others.assign(
        camera=others["cameras"], video=others["videos"], video_time_s=others["video_starts_s"] + later_s
    )
    glanced = _decode(others, [0, horizon], _stillness, root, work, "audit_other_cameras")

    findings: dict[str, list[Finding]] = {window_id: [] for window_id in windows["window_id"]}
    for views, results, check in ((seen, shown, "frozen_video"), (others, glanced, "frozen_other_camera")):
        for view, result in zip(views.to_dict("records"), results, strict=True):
            if "error" in result and not _EXPLAINED_BY & set(view["checks"]):
                found = Finding("unreadable_file", f"{view['camera']}: {result['error']}", view["video"])
                findings[view["window_id"]].append(found)
            elif result.get("is_still") and view["state_moves"]:
                detail = f"{view['camera']} shows one picture for {horizon} ticks while the state moves"
                findings[view["window_id"]].append(Finding(check, detail, view["video"]))
    names = {key: result["image"] for key, result in zip(seen["window_id"], shown, strict=True) if "image" in result}
    place = os.path.relpath(folder, root)
    rows: list[dict[str, Any]] = [
        {"window_id": key, "image": f"{place}/{names[key]}" if key in names else None}
        | {"ticks": ticks if key in names else []}
        | as_columns(found)
        for key, found in findings.items()
    ]
    files = [folder / name for name in sorted(set(names.values()))]
    keep_only(folder, files)
    return Built(pd.DataFrame(rows), files=files, reusable=is_settled(check for row in rows for check in row["checks"]))


def _decode(
    views: pd.DataFrame,
    ticks: list[int],
    then: Callable[[list[np.ndarray]], Any],
    root: Path,
    work: Work,
    name: str,
    holds: Callable[[Any], bool] = bool,
) -> list[dict[str, Any]]:
    stamp_of = cache(lambda video: stamp(root / video))
    inputs = views[["video", "camera", "episode_index", "start_frame", "video_time_s", "fps"]]
    keys = [digest(ticks, view, stamp_of(view[0]))[:32] for view in inputs.itertuples(index=False, name=None)]

    def compute(missing: list[str]) -> Iterator[tuple[str, Any]]:
        asked = views.assign(window_id=keys).drop_duplicates("window_id")
        asked = asked[asked["window_id"].isin(missing)]
        for result in window_frames(
            asked, ticks, root, work, longest_side=_SIDE_PX, then=then, label="Decoding windows"
        ):
            yield result.window_id, result.value or {"error": result.error}

    known = remembered(work.cache(name), keys, compute, holds)
    return [known[key] for key in keys]


def is_still(frames: list[np.ndarray]) -> bool:
    """Encoding one picture again changes its fine detail, but hardly its coarse blocks. Motion changes one or both."""
    first, *rest = (Image.fromarray(frame).convert("L") for frame in frames)

    def change(picture: Image.Image, block_px: int) -> np.ndarray:
        return np.asarray(ImageChops.difference(first.reduce(block_px), picture.reduce(block_px)))

    return all(
        change(picture, 2).max() <= 35 and (coarse := change(picture, 8)).max() <= 10 and coarse.mean() <= 2
        for picture in reversed(rest)
    )


def _stillness(frames: list[np.ndarray]) -> dict[str, Any]:
    return {"is_still": is_still(frames)}


def _strip(frames: list[np.ndarray], folder: Path) -> dict[str, Any]:
    if len({frame.shape for frame in frames}) > 1:
        return {"error": "its images differ in size"}
    picture = io.BytesIO()
    Image.fromarray(np.hstack(frames)).save(picture, "JPEG", quality=80)
    name = f"{digest(picture.getvalue())[:20]}.jpg"
    write(folder / name, picture.getvalue())
    return {"image": name} | _stillness(frames)
