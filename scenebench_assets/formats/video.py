"""Opening videos, and writing them from RGB frames."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, Colorspace
from av.video.stream import VideoStream

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import replacing
from scenebench_assets.formats.damage import damaged


@contextmanager
def open_video(path: Path, *, probe: bool = True) -> Iterator[tuple[InputContainer, VideoStream]]:
    """Open a video's first stream. Any decoding error inside the block becomes an `InputError`.

    To `probe` is to decode a frame for its size and format. That is most of an opening, and times do not need it.
    """
    # A playlist saved as .mp4 must not make the decoder fetch anything.
    options = {"protocol_whitelist": "file"} | ({} if probe else {"codec_whitelist": "none"})
    try:
        with av.open(str(path.absolute()), options=options) as container:
            if not container.streams.video:
                raise InputError("this file holds no video", path)
            stream = container.streams.video[0]
            if stream.codec_context is None:
                raise InputError("this video is damaged, or in a codec that cannot be decoded", path)
            if stream.codec_context.width * stream.codec_context.height > limits.FRAME_PIXELS:
                raise InputError(f"frames are limited to {limits.FRAME_PIXELS:,} pixels", path)
            yield container, stream
    except av.FFmpegError as error:
        raise damaged(f"this video is missing, damaged or cut short: {error.strerror}", path) from error


def rgb(frame: av.VideoFrame) -> np.ndarray:
    """Height × width × 3 `uint8`, by the colour matrix and range that the stream declares."""
    return frame.to_ndarray(format="rgb24")


def write_video(path: Path, frames: Iterable[np.ndarray], fps: float, crf: int = 20) -> Path:
    """An H.264 MP4 that browsers play. Both sides of the frames must be even."""
    with replacing(path) as scratch, av.open(str(scratch), "w", options={"movflags": "+faststart"}) as container:
        options = {"crf": str(crf), "preset": "veryfast"}
        stream = container.add_stream("libx264", Fraction(fps).limit_denominator(1001), options=options)
        encoder = stream.codec_context
        encoder.pix_fmt = "yuv420p"
        encoder.colorspace, encoder.color_range = 1, 1  # BT.709, limited range
        for index, pixels in enumerate(frames):
            if index == 0:
                encoder.height, encoder.width = pixels.shape[:2]
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), format="rgb24")
            frame = frame.reformat(format="yuv420p", dst_colorspace=Colorspace.ITU709, dst_color_range=ColorRange.MPEG)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path
