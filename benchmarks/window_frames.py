"""The screening frames of sampled windows, against opening, seeking and decoding for each frame with PyAV."""

import os
import zlib
from functools import partial
from pathlib import Path

import av
import numpy as np
import pandas as pd
from harness import compare, measure, run

FPS, LENGTH, HORIZON, WINDOWS = 30, 332, 32, 100
OFFSETS = [-8, -4, 0, *range(4, HORIZON + 1, 4)]
CODECS = {
    "AV1, a keyframe every 2 frames (LeRobot's default)": ("libsvtav1", {"g": "2", "crf": "30", "preset": "10"}),
    "H.264, a keyframe every 250 frames (FFmpeg's default)": ("libx264", {"preset": "veryfast"}),
}


def write(path: Path, codec: str, options: dict[str, str]) -> None:
    from scenebench_assets.demo import scene

    os.environ["SVT_LOG"] = "1"
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, FPS, options=options, width=640, height=480, pix_fmt="yuv420p")
        for moment in scene.pick_and_place(0, steps=LENGTH).scenes:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(scene.render(moment, "wrist", (320, 240)).rgb)))
        container.mux(stream.encode())


def checksums(frames: list[np.ndarray]) -> list[int]:
    return [zlib.crc32(frame[::16, ::16].tobytes()) for frame in frames]


def ours(windows: pd.DataFrame) -> dict[str, list[int]]:
    from scenebench_assets.audit import window_frames

    return {result.window_id: result.value for result in window_frames(windows, OFFSETS, then=checksums)}


def baseline(windows: pd.DataFrame) -> dict[str, list[int]]:
    def frame_at(path: str, time_s: float) -> np.ndarray:
        with av.open(path) as container:
            stream = container.streams.video[0]
            container.seek(round(time_s / stream.time_base), stream=stream)
            return next(f for f in container.decode(stream) if f.time > time_s - 1e-4).to_ndarray(format="rgb24")

    return {
        window.window_id: checksums([frame_at(window.video, window.video_time_s + at / FPS) for at in OFFSETS])
        for window in windows.itertuples()
    }


def main(scratch: Path, scale: float) -> None:
    count = max(4, round(WINDOWS * scale))
    starts = np.random.default_rng(0).integers(8, LENGTH - HORIZON, count)
    windows = pd.DataFrame({"episode_index": range(count), "start_frame": starts, "video_time_s": starts / FPS})
    windows = windows.assign(window_id=windows["episode_index"].astype(str), is_rebuilt=True, length=LENGTH, fps=FPS)
    for name, (codec, options) in CODECS.items():
        write(scratch / f"{codec}.mp4", codec, options)
        # One window a video, as in a thin sample of a large corpus: no window gains from another.
        videos = [str(scratch / f"{codec}-{episode}.mp4") for episode in range(count)]
        for video in videos:
            os.link(scratch / f"{codec}.mp4", video)
        asked = windows.assign(video=videos, camera="wrist")
        mine, theirs = (measure(partial(read, asked), partial(read, asked[:1]), 3) for read in (ours, baseline))
        work = f"{len(OFFSETS)} frames of 640 × 480 for {count} windows, {name}"
        compare(work, mine, theirs, mine.value == theirs.value, must=3, goal=5)


if __name__ == "__main__":
    run(main)
