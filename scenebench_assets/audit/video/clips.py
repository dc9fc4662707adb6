"""What a camera filmed of an episode, whether it is kept as a video or as images beside the rows."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.frames import open_frames
from scenebench_assets.formats.images import holds_images, open_images

type Frames = Iterator[av.VideoFrame | None]
"""None stands for a frame that does not decode."""


class Clip(NamedTuple):
    episode: int
    length: int
    fps: float
    start_s: float


def read_clips(
    path: Path, camera: str, clips: Sequence[Clip], numbers: Sequence[int] | None = None
) -> Iterator[Frames]:
    """Each clip's frames, or those with these `numbers`, from one opening. Use one up before asking for the next.

    A video that is too short gives fewer frames. A file that does not open raises `InputError`.
    """
    wanted = [np.arange(clip.length) if numbers is None else np.array(numbers) for clip in clips]
    if holds_images(path):
        images = open_images(path, camera, clips[0].episode)

        def image(episode: int, number: int) -> av.VideoFrame | None:
            with suppress(InputError):
                return av.VideoFrame.from_numpy_buffer(np.ascontiguousarray(images.frame(episode, number)), "rgb24")
            return None

        for clip, own in zip(clips, wanted, strict=True):
            yield (image(clip.episode, number) for number in own[own < images.count(clip.episode)].tolist())
        return
    with open_frames(path) as video:
        shown = [video.showing(clip.start_s + own / clip.fps) for clip, own in zip(clips, wanted, strict=True)]
        shown = [indexes[indexes >= 0] for indexes in shown]
        stream = video.decoded(np.concatenate(shown).tolist())
        for indexes in shown:
            # A decoder paints over damage where it can, and marks the frame.
            yield (None if frame is None or frame.is_corrupt else frame for frame in islice(stream, len(indexes)))
