"""Large synthetic LeRobot sources for the audit's benchmarks, written quickly."""

import os
from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np

from scenebench_assets.demo.lerobot import EE16_NAMES, Recording, write_lerobot

FPS, LENGTH, EPISODES_A_FILE = 25, 332, 20
CAMERA = "observation.images.head"


def states(episode: int, lead: int = 0) -> np.ndarray:
    """Smooth EE16 motion that differs from episode to episode. With a `lead`, it is the action."""
    speeds = np.random.default_rng(episode).uniform(0.01, 0.03, 16)
    state = np.sin(np.outer(np.arange(LENGTH) + lead, speeds) + np.arange(1, 17)).astype(np.float32)
    for place in (slice(3, 7), slice(11, 15)):
        state[:, place] /= np.linalg.norm(state[:, place], axis=1, keepdims=True)
    return state


def task(episode: int) -> str:
    return f"put block {episode % 500} in the bowl"


def write_source(folder: Path, version: str, n_episodes: int) -> None:
    """Every episode has the same 224 × 224 video, so videos of one length are hard links."""
    ramp = np.add.outer(np.arange(224), np.arange(224))
    pictures = [np.dstack([ramp + 3 * frame, ramp // 2, ramp.T - frame]).astype(np.uint8) for frame in range(LENGTH)]
    encoded: dict[int, Path] = {}

    def encode(path: Path, frames: Iterable[np.ndarray], fps: float) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        frames = list(frames)
        if encoded.setdefault(len(frames), path) != path:
            os.link(encoded[len(frames)], path)
            return
        with av.open(str(path), "w") as container:
            # LeRobot's default is a keyframe every second frame.
            options = {"g": "2", "crf": "30", "preset": "ultrafast"}
            stream = container.add_stream("libx264", FPS, options=options, width=224, height=224, pix_fmt="yuv420p")
            planar = [av.VideoFrame.from_ndarray(picture).reformat(format="yuv420p") for picture in pictures]
            for at in range(len(frames)):
                planar[at % LENGTH].pts = at
                container.mux(stream.encode(planar[at % LENGTH]))
            container.mux(stream.encode())

    columns = ({"observation.state": states(episode), "action": states(episode, 3)} for episode in range(n_episodes))
    recordings = [Recording(task(episode), own, {CAMERA: pictures}) for episode, own in enumerate(columns)]
    names = dict.fromkeys(("observation.state", "action"), EE16_NAMES)
    write_lerobot(folder, version, recordings, FPS, names, episodes_a_file=EPISODES_A_FILE, encode=encode)
