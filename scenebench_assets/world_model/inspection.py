"""One look at a window's real frames, before any model is given them."""

from typing import Any

import numpy as np

from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.errors import InputError
from scenebench_assets.models import cosmos
from scenebench_assets.world_model import footage
from scenebench_assets.world_model.study import Study, TableRow

_CUT_SHARE, _CUT_RATIO, _CUT_CONTEXT = 0.01, 5, 8


def check_frame_size(study: Study, width: int, height: int) -> None:
    settings = study.settings
    boxes = {f"views.{name}": box for name, box in settings.views.items()} | {"view": settings.view or (0, 0, 1, 1)}
    for setting, (x, y, view_width, view_height) in boxes.items():
        if x + view_width > width or y + view_height > height:
            frame = "`real_crop`" if settings.real_crop else "the frame"
            raise InputError(f"`{setting}` reaches outside {frame}, which is {width}×{height}")
    if settings.has_cosmos and (width, height) != cosmos.SIZE:
        raise InputError(f"Cosmos needs the 640×540 composite of three cameras, and these frames are {width}×{height}")


def inspect_window(study: Study, episode: TableRow) -> dict[str, Any]:
    """Decode the window once, for its digest, its size, how much it changes and whether it opens on a cut."""
    cache = study.cache("footage")
    key = digest(
        [(path, stamp(study.absolute(path))) for path in episode.videos],
        [episode.episode_id, episode.video_start_s, episode.tiles, episode.cameras, episode.start_frame],
        study.settings.model_dump(include={"steps", "fps", "video_fps", "view", "composite_width", "real_crop"}),
    )
    if seen := cache.get_json(key):
        return seen
    digests: list[str] = []
    opening: list[np.ndarray] = []
    change = 0.0
    for frame in study.real_frames(episode):
        if not digests:
            height, width, _ = shape = frame.shape
            check_frame_size(study, width, height)
            first = footage.thumbnail(study.viewed(frame))
        if frame.shape != shape:
            raise InputError("its frames change size", episode.videos[0])
        digests.append(footage.frame_digest(frame))
        change = max(change, footage.changed_share(first, footage.thumbnail(study.viewed(frame))))
        if len(opening) <= _CUT_CONTEXT:
            opening.append(footage.thumbnail(frame))
    jump, *later = map(footage.changed_share, opening, opening[1:], strict=False)
    cut = len(later) > 1 and jump > max(_CUT_SHARE, _CUT_RATIO * max(later))
    seen = {"real": digest(digests)[:32], "width_px": width, "height_px": height, "change": change, "cut": cut}
    cache.put_json(key, seen)
    return seen
