"""One look at a window's real frames, before any model is given them."""

from typing import Any

import numpy as np

from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.errors import InputError
from scenebench_assets.models import cosmos
from scenebench_assets.world_model import footage
from scenebench_assets.world_model.study import Study, TableRow

_CUT_SHARE, _CUT_RATIO, _CUT_CONTEXT = 0.01, 5, 8
_PLAIN_CUT_SHARE = 0.25


def check_frame_size(study: Study, width: int, height: int) -> None:
    settings = study.settings
    boxes = {f"views.{name}": box for name, box in settings.views.items()} | {"view": settings.view or (0, 0, 1, 1)}
    for setting, (x, y, view_width, view_height) in boxes.items():
        if x + view_width > width or y + view_height > height:
            frame = "`real_crop`" if settings.real_crop else "the frame"
            raise InputError(f"`{setting}` reaches outside {frame}, which is {width}×{height}")
    if settings.has_cosmos and (width, height) != cosmos.SIZE:
        raise InputError(f"Cosmos needs the 640×540 composite of three cameras, and these frames are {width}×{height}")


def _opens_on_cut(opening: list[np.ndarray]) -> bool:
    """A few steps do not show how fast a scene usually changes, so in a very short clip only a plain cut counts."""
    jump, *later = map(footage.changed_share, opening, opening[1:], strict=False)
    least = _CUT_SHARE if len(opening) > _CUT_CONTEXT else _PLAIN_CUT_SHARE
    return len(later) > 1 and jump > max(least, _CUT_RATIO * max(later))


def inspect_window(study: Study, episode: TableRow) -> dict[str, Any]:
    """Decode the window, for its digest, its size, how much it changes and whether it opens on a cut."""
    cache = study.cache("footage")
    key = digest(
        [(path, stamp(study.absolute(path))) for path in episode.videos],
        [episode.episode_id, episode.video_start_s, episode.tiles, episode.cameras, episode.start_frame],
        min(_CUT_CONTEXT, episode.steps_left),
        study.settings.model_dump(include={"steps", "fps", "video_fps", "view", "composite_width", "real_crop"}),
    )
    if seen := cache.get_json(key):
        return seen
    digests: list[str] = []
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
    cut = _opens_on_cut([*map(footage.thumbnail, study.opening_frames(episode, _CUT_CONTEXT))])
    seen = {"real": digest(digests)[:32], "width_px": width, "height_px": height, "change": change, "cut": cut}
    cache.put_json(key, seen)
    return seen
