"""Frames: reading them by number, joining three views, and measuring how much two of them differ."""

import hashlib
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from PIL import Image

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.frames import open_frames
from scenebench_assets.formats.video import rgb

_THUMBNAIL = (64, 48)
CHANGED_LEVELS = 16
LOSSLESS, UNKNOWN_ENCODING = "lossless", "unknown"


@dataclass(frozen=True)
class Probe:
    frames: int
    fps: float


def probe(path: Path) -> Probe:
    """Decodes nothing. A single frame has a rate of 0."""
    with open_frames(path) as video:
        duration_s = float(video.times[-1] - video.times[0])
        return Probe(len(video.times), round((len(video.times) - 1) / duration_s, 3) if duration_s else 0)


def stream(path: Path, numbers: Sequence[int], start_s: float = 0) -> Iterator[np.ndarray]:
    """Frames one at a time by rising number, repeats included, counting from the one shown at `start_s`."""
    with open_frames(path) as video:
        first = int(video.showing([start_s])[0]) if start_s else 0
        if first < 0:
            raise InputError(f"this video shows nothing at {start_s:g} s, where the episode should begin", path)
        repeats = Counter(first + number for number in numbers)
        for index, frame in video.frames(repeats):
            yield from [frame] * repeats[index]


def cropped(frame: np.ndarray, box: Sequence[int] | None, setting: str, path: Path) -> np.ndarray:
    """The part at x, y, width and height. Without a box, all of it."""
    if not box:
        return frame
    (x, y, width, height), (rows, columns, _) = box, frame.shape
    if x + width > columns or y + height > rows:
        raise InputError(f"`{setting}` reaches outside the frame, which is {columns}×{rows}", path)
    return np.ascontiguousarray(frame[y : y + height, x : x + width])


def encoding(mp4: bytes) -> str:
    """How the start of a video says that x264 wrote it: `lossless`, `CRF 18` or the like, or else `unknown`."""
    if not (said := re.search(rb" rc=(?:crf|cqp) .{0,40}?(crf|qp)=(\d+(?:\.\d+)?)", mp4)):
        return UNKNOWN_ENCODING
    level = float(said[2])
    return f"{said[1].decode().upper()} {level:g}" if level else LOSSLESS


def resized(frame: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    method = Image.Resampling.BOX if size[0] < frame.shape[1] else Image.Resampling.BILINEAR
    return np.asarray(Image.fromarray(frame).resize(size, method))


def composite(views: Sequence[np.ndarray], width: int = 640) -> np.ndarray:
    """The wrist view above the left and right ones: 640×540 at the default width."""
    wrist, *sides = views
    below = np.hstack([resized(side, (width // 2, width * 9 // 32)) for side in sides])
    return np.vstack([resized(wrist, (width, width * 9 // 16)), below])


def frame_digest(frame: np.ndarray) -> str:
    hashed = hashlib.sha256(repr(frame.shape).encode())
    hashed.update(np.ascontiguousarray(frame).data)
    return hashed.hexdigest()[:32]


def thumbnail(frame: np.ndarray) -> np.ndarray:
    """Small enough that sensor noise and compression average out."""
    return resized(frame, _THUMBNAIL).astype(np.int16)


def changed_share(first: np.ndarray, second: np.ndarray) -> float:
    """The share of two thumbnails' pixels that clearly differ."""
    return float((np.abs(first - second).max(axis=2) > CHANGED_LEVELS).mean())


def encode_losslessly(frames: Sequence[np.ndarray]) -> bytes:
    with av.open(encoded := io.BytesIO(), "w", format="mp4") as container:
        track = container.add_stream("libx264rgb", 15, options={"qp": "0", "preset": "ultrafast"})
        assert isinstance(track, av.VideoStream)
        encoder = track.codec_context
        encoder.pix_fmt, (encoder.height, encoder.width) = "rgb24", frames[0].shape[:2]
        for frame in frames:
            container.mux(track.encode(av.VideoFrame.from_ndarray(np.ascontiguousarray(frame), format="rgb24")))
        container.mux(track.encode())
    return encoded.getvalue()


def decode(mp4: bytes) -> Iterator[np.ndarray]:
    """The frames of a chunk."""
    try:
        with av.open(io.BytesIO(mp4), "r", format="mp4") as container:
            for track in container.streams.video[:1]:
                if track.codec_context.width * track.codec_context.height > limits.FRAME_PIXELS:
                    raise InputError(f"frames are limited to {limits.FRAME_PIXELS:,} pixels")
                yield from map(rgb, container.decode(track))
    except av.FFmpegError as error:
        raise InputError(f"the model's reply is not a whole MP4: {error.strerror}") from error


def even(frames: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """Browsers play only H.264 whose sides are even."""
    return (frame[: frame.shape[0] // 2 * 2, : frame.shape[1] // 2 * 2] for frame in frames)
