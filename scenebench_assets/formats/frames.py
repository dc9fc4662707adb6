"""Chosen frames of a video, which is opened once and decoded no further than they need."""

import io
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import VideoReformatter
from av.video.stream import VideoStream
from PIL import Image

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.video import open_video


class Video:
    """`times` holds each frame's time in seconds, in the order shown. Finding them decodes nothing."""

    def __init__(self, container: InputContainer, stream: VideoStream, path: Path) -> None:
        self._container, self._stream, self._path = container, stream, path
        if container.format.name == "avi" and stream.codec_context.has_b_frames:
            raise InputError("AVI does not record when this video's frames are shown. Convert it to MP4", path)
        # Videos are decoded side by side, and a decoder's own threads make every seek wait for a full pipeline.
        stream.codec_context.thread_count = 1
        self._pts, self._keyframes = _indexed(container, stream, path) or _demuxed(container, stream, path)
        self.times: np.ndarray = self._pts * float(stream.time_base or 0)
        self._midpoints = (self.times[1:] + self.times[:-1]) / 2
        self.size = (stream.codec_context.width, stream.codec_context.height)
        self._reformatter = VideoReformatter()

    def nearest(self, times_s: Sequence[float] | np.ndarray) -> np.ndarray:
        """The index of the frame closest to each time."""
        return np.searchsorted(self._midpoints, times_s)

    def showing(self, times_s: Sequence[float] | np.ndarray) -> np.ndarray:
        """Like `nearest`, but -1 for a time more than half a frame outside the video."""
        half = (self.times[-1] - self.times[0]) / max(len(self.times) - 1, 1) / 2 + 1e-4
        asked = np.asarray(times_s)
        return np.where((asked >= self.times[0] - half) & (asked <= self.times[-1] + half), self.nearest(asked), -1)

    def frames(self, indexes: Iterable[int], longest_side: int | None = None) -> Iterator[tuple[int, np.ndarray]]:
        """Each distinct index with its RGB frame, in rising order, shrunk to `longest_side` if it is larger."""
        for index, frame in self.attempts(indexes, longest_side):
            if frame is None:
                raise InputError(f"this video is damaged: frame {index} does not decode", self._path)
            yield index, frame

    def attempts(self, indexes: Iterable[int], longest_side: int | None) -> Iterator[tuple[int, np.ndarray | None]]:
        """Like `frames`, but a frame that does not decode is None, and the rest still follow."""
        wanted = sorted(set(map(int, indexes)))
        if wanted and not 0 <= wanted[0] <= wanted[-1] < len(self.times):
            outside = wanted[0] if wanted[0] < 0 else wanted[-1]
            raise InputError(f"there is no frame {outside}: this video has {len(self.times):,}", self._path)
        size = _fitted(self.size, longest_side)
        scaling = "BILINEAR" if size == self.size else "AREA"
        for index, frame in zip(wanted, self.decoded(wanted), strict=True):
            picture = frame and self._reformatter.reformat(frame, *size, "rgb24", interpolation=scaling, threads=1)
            yield index, picture.to_ndarray() if picture else None

    def decoded(self, indexes: Sequence[int]) -> Iterator[av.VideoFrame | None]:
        """The frame at each index as the decoder gives it, or None. Rising indexes cost one pass over the file."""
        stamps = self._pts[indexes].tolist()
        keys = np.searchsorted(self._keyframes, indexes, "right") - 1
        needed = set(stamps)
        stream: Iterator[av.VideoFrame] = iter(())
        reached = -2
        for index, pts, key, keyframe in zip(
            indexes, stamps, keys.tolist(), self._keyframes[keys].tolist(), strict=True
        ):
            # Seeking pays only if it skips a frame.
            frame = _up_to(stream, pts) if keyframe <= reached + 1 <= index else None
            # In an open group of pictures a frame may need the keyframe before its own.
            for start in (key, key - 1):
                if frame is None:
                    stream = self._decode_from(int(self._pts[self._keyframes[max(start, 0)]]), needed)
                    frame = _up_to(stream, pts)
            reached = index if frame else -2
            yield frame

    def _decode_from(self, pts: int, needed: set[int]) -> Iterator[av.VideoFrame]:
        self._container.seek(pts, stream=self._stream)
        decoder = self._stream.codec_context
        skips = decoder.name in ("h264", "hevc")
        for packet in self._container.demux(self._stream):
            if skips:
                decoder.skip_frame = "DEFAULT" if packet.pts in needed else "NONREF"
            # A damaged packet shows as a missing frame, and only if that frame is wanted.
            with suppress(av.InvalidDataError):
                yield from decoder.decode(packet)


@contextmanager
def open_frames(path: Path, *, probe: bool = True) -> Iterator[Video]:
    """A missing or damaged file raises `InputError`, on opening or inside the block."""
    with open_video(path, probe=probe) as (container, stream):
        yield Video(container, stream, path)


def decode_image(data: bytes, longest_side: int | None = None) -> np.ndarray:
    """A PNG or JPEG as RGB, shrunk as `Video.frames` does."""
    try:
        with Image.open(io.BytesIO(data), formats=("PNG", "JPEG", "WEBP", "TIFF", "BMP")) as image:
            if image.width * image.height > limits.FRAME_PIXELS:
                raise InputError(f"frames are limited to {limits.FRAME_PIXELS:,} pixels")
            return shrunk(image.convert("RGB"), longest_side)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        raise InputError("an image is missing or damaged") from error


def shrunk(picture: Image.Image | np.ndarray, longest_side: int | None) -> np.ndarray:
    """To `longest_side`, if it is larger."""
    if longest_side is None:
        return np.asarray(picture)
    image = Image.fromarray(picture) if isinstance(picture, np.ndarray) else picture
    return np.asarray(image.resize(_fitted(image.size, longest_side), Image.Resampling.BOX))


def _fitted(size: tuple[int, int], longest_side: int | None) -> tuple[int, int]:
    scale = min(1, longest_side / max(size)) if longest_side else 1
    return max(1, round(size[0] * scale)), max(1, round(size[1] * scale))


def _up_to(decoded: Iterator[av.VideoFrame], pts: int) -> av.VideoFrame | None:
    frame = next((frame for frame in decoded if frame.pts is not None and frame.pts >= pts), None)
    return frame if frame is not None and frame.pts == pts else None


def _indexed(container: InputContainer, stream: VideoStream, path: Path) -> tuple[np.ndarray, np.ndarray] | None:
    """Frame times from an MP4's index alone. It lists decoding times, which give them only at a constant rate."""
    entries = stream.index_entries
    if "mp4" not in container.format.name or not 0 < len(entries) == stream.frames:
        return None
    last = entries[len(entries) - 1]
    if last.pos + last.size > (container.size or 0):
        raise InputError("this video is cut short: its index lists frames past the end of the file", path)
    listed = list(entries)
    stamps, flags = np.array([entry.timestamp for entry in listed]), np.array([entry.flags for entry in listed])
    steps = np.diff(stamps)
    if (steps != steps[:1]).any() or (flags > 1).any() or not flags[0]:
        return None
    return stamps - stamps[0] + (stream.start_time or 0), np.flatnonzero(flags)


def _demuxed(container: InputContainer, stream: VideoStream, path: Path) -> tuple[np.ndarray, np.ndarray]:
    packets = [(p.pts, p.is_keyframe) for p in container.demux(stream) if p.pts is not None and not p.is_discard]
    if not packets:
        raise InputError("this video has no frames", path)
    pts, is_key = np.array(sorted(packets)).T
    return pts, np.union1d([0], np.flatnonzero(is_key))
