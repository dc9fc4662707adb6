"""Decoding a few frames of each sampled window: a picture for the report, and the check for frozen video."""

import io
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageChops

from scenebench_assets.audit.faults import Finding, as_columns, is_settled
from scenebench_assets.audit.frames import window_frames
from scenebench_assets.audit.motion import first_frame
from scenebench_assets.audit.schemas import WINDOW_KEY
from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.file_scans import cached_results
from scenebench_assets.core.files import write
from scenebench_assets.core.own_files import OwnFiles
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
    ticks = _thirds(horizon)
    of_episode = ["cameras", "videos", "video_starts_s", "checks"]
    seen = windows[windows["is_rebuilt"] & windows["video"].notna()].drop(columns="checks")
    seen = seen.merge(episodes[[*WINDOW_KEY[:2], *of_episode]])
    draw = partial(_strip, folder=folder)

    def is_drawn(value: dict[str, Any]) -> bool:
        return "thumbnail" in value and (folder / value["image"]).exists()

    shown = _decode(seen, ticks, draw, root, work, "audit_strips", is_drawn)
    others = seen[seen["state_moves"]].explode(of_episode[:3])
    others = others[others["cameras"] != others["camera"]]
    later_s = others["start_frame"] / others["fps"]
    others = others.assign(
        camera=others["cameras"], video=others["videos"], video_time_s=others["video_starts_s"] + later_s
    )
    glanced = _decode(others, [0, horizon], _stillness, root, work, "audit_other_cameras")

    findings: dict[str, list[Finding]] = {window_id: [] for window_id in windows["window_id"]}
    still = []
    for views, results, check in ((seen, shown, "frozen_video"), (others, glanced, "frozen_other_camera")):
        for view, result in zip(views.to_dict("records"), results, strict=True):
            if "error" in result and not _EXPLAINED_BY & set(view["checks"]):
                found = Finding("unreadable_file", f"{view['camera']}: {result['error']}", view["video"])
                findings[view["window_id"]].append(found)
            elif result.get("is_still") and view["state_moves"]:
                still.append(view | {"check": check})
    for view in _frozen(still, horizon, root, work):
        last = view["start_frame"] + view["moving_ticks"]
        detail = f"{view['camera']} shows one picture from frame {view['start_frame']} to {last} while the state moves"
        findings[view["window_id"]].append(Finding(view["check"], detail, view["video"]))
    ticks_left = dict(zip(seen["window_id"], seen["length"] - 1 - seen["start_frame"], strict=True))
    names = {key: result["image"] for key, result in zip(seen["window_id"], shown, strict=True) if "image" in result}
    thumbnails = {key: result.get("thumbnail") for key, result in zip(seen["window_id"], shown, strict=True)}
    place = os.path.relpath(folder, root)
    rows: list[dict[str, Any]] = [
        {"window_id": key, "image": f"{place}/{names[key]}" if key in names else None}
        | {"ticks": [min(tick, int(ticks_left[key])) for tick in ticks] if key in names else []}
        | as_columns(found)
        | {"thumbnail": thumbnails.get(key)}
        for key, found in findings.items()
    ]
    files = [folder / name for name in sorted(set(names.values()))]
    OwnFiles(folder, _is_strip).replace({}, strays=set(folder.glob("*.jpg")).difference(files))
    return TableResult(
        pd.DataFrame(rows), files=files, reusable=is_settled(check for row in rows for check in row["checks"])
    )


def _thirds(ticks: int) -> list[int]:
    return sorted({round(ticks * third / 3) for third in range(4)})


def _frozen(still: list[dict[Any, Any]], horizon: int, root: Path, work: WorkContext) -> Iterator[dict[Any, Any]]:
    """Of views that are still for their window, those that stay so for all their `moving_ticks`."""
    longer = defaultdict(list)
    for view in still:
        ticks = view["moving_ticks"]
        first = first_frame(view["start_frame"], ticks, view["length"])
        if (first, ticks) == (view["start_frame"], horizon):
            yield view
        else:
            time_s = view["video_time_s"] + (first - view["start_frame"]) / view["fps"]
            longer[ticks].append(view | {"start_frame": first, "video_time_s": time_s})
    for ticks, views in longer.items():
        results = _decode(pd.DataFrame(views), _thirds(ticks), _stillness, root, work, f"audit_still_{ticks}")
        yield from (view for view, result in zip(views, results, strict=True) if result.get("is_still"))


def _decode(
    views: pd.DataFrame,
    ticks: list[int],
    then: Callable[[list[np.ndarray]], Any],
    root: Path,
    work: WorkContext,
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

    return cached_results(work.cache(name), keys, compute, holds)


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


def _name_of(picture: bytes) -> str:
    return f"{digest(picture)[:20]}.jpg"


def _is_strip(path: Path) -> bool:
    """A name that is the digest of the content records who wrote it. A renamed or edited strip is the user's."""
    return path.name == _name_of(path.read_bytes())


def _strip(frames: list[np.ndarray], folder: Path) -> dict[str, Any]:
    if len({frame.shape for frame in frames}) > 1:
        return {"error": "its images differ in size"}
    picture = io.BytesIO()
    Image.fromarray(np.hstack(frames)).save(picture, "JPEG", quality=80)
    name = _name_of(picture.getvalue())
    write(folder / name, picture.getvalue())
    return {"image": name, "thumbnail": thumbnail(picture.getvalue())} | _stillness(frames)
