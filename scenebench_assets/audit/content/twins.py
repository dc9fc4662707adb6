"""Whether episodes with equal rows also show the same picture. If not, one is a new rendering of the other."""

import base64
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.frames import open_frames
from scenebench_assets.formats.images import holds_images, open_images

_SIDE_PX = 16
_SAME_WITHIN = 6
"""Levels of 255, in the pixel that differs most. Encoding a video again moves none so far at this size."""


@dataclass(frozen=True)
class Glance:
    """The middle frame of an episode."""

    path: str
    camera: str
    episode: int
    frame: int
    time_s: float


def glance(job: Glance) -> dict[str, Any]:
    try:
        if holds_images(Path(job.path)):
            picture = open_images(Path(job.path), job.camera, job.episode).frame(job.episode, job.frame, _SIDE_PX)
        else:
            with open_frames(Path(job.path), probe=False) as video:
                ((_, picture),) = video.frames(video.nearest([job.time_s]), _SIDE_PX)
    except InputError as error:
        return {"error": str(error)}
    return {"pixels": base64.b64encode(picture.tobytes()).decode()}


def differ(one: dict[str, Any], other: dict[str, Any]) -> bool:
    if "error" in one or "error" in other:
        # A copy that opens is worth keeping where the first does not.
        return ("error" in one) != ("error" in other)
    first, second = (np.frombuffer(base64.b64decode(seen["pixels"]), np.uint8).astype(int) for seen in (one, other))
    return len(first) != len(second) or bool(np.abs(first - second).max() > _SAME_WITHIN)
