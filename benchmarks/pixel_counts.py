"""Pixel counts from 5,000 trajectory files, against reading and parsing every row.

Each file has 600 frames of 1,000 bytes, gzip-compressed, with four objects in three cameras on every fifth frame.
"""

import json
import shutil
from functools import partial
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from harness import compare, measure, report, run

from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.trajectories import PIXELS_PATH
from scenebench_assets.visibility import tracked_pixels

FRAMES, DISTINCT = 600, 50
OBJECTS, CAMERAS = ("mug", "bowl", "apple", "remote"), ("exo_camera_1", "exo_camera_2", "wrist_camera")


def write_episodes(folder: Path, count: int) -> pd.DataFrame:
    """One file and one query an episode. Files past the first few are copies, which are as slow to read."""
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True)
    for number in range(count):
        if number >= DISTINCT:
            shutil.copyfile(folder / f"{number % DISTINCT}.h5", folder / f"{number}.h5")
            continue
        rows = np.zeros(FRAMES, "S1000")
        counts = rng.lognormal(5, 1.5, (FRAMES // 5, 4, 3)).astype(int)
        counts[rng.random(counts.shape) >= 0.4] = 0
        rows[::5] = [pd.DataFrame(frame, OBJECTS, CAMERAS).to_json(orient="index") for frame in counts]
        with h5py.File(folder / f"{number}.h5", "w") as file:
            data = rows.view(np.uint8).reshape(FRAMES, -1)
            file.create_dataset(f"traj_0/{PIXELS_PATH}", data=data, compression="gzip")
    return pd.DataFrame(
        {
            "query_id": [f"q{number:05d}" for number in range(count)],
            "episode_id": [str(number) for number in range(count)],
            "answers": [rng.choice(OBJECTS, rng.integers(1, 3), replace=False).tolist() for _ in range(count)],
            "query_frame": rng.integers(FRAMES, size=count),
        }
    )


def ours(folder: Path, queries: pd.DataFrame, cache: Path) -> list[int]:
    return (
        tracked_pixels(queries, folder / "{episode_id}.h5", CAMERAS[0], work=WorkContext(cache))
        .frame["pixels"]
        .tolist()
    )


def every_row(folder: Path, queries: pd.DataFrame) -> list[int]:
    pixels = []
    for query in queries.to_dict("records"):
        with h5py.File(folder / f"{query['episode_id']}.h5") as file:
            texts = [row.tobytes().rstrip(b"\0") for row in file[f"traj_0/{PIXELS_PATH}"][:]]
        rows = {frame: json.loads(text) for frame, text in enumerate(texts) if text}
        row = rows[max(frame for frame in rows if frame <= query["query_frame"])]
        pixels.append(max(row[answer][CAMERAS[0]] for answer in query["answers"]))
    return pixels


def main(scratch: Path, scale: float) -> None:
    folder = scratch / "episodes"
    queries = write_episodes(folder, round(5000 * scale))
    scan = partial(ours, folder, queries, scratch / "cache")
    first, baseline = measure(scan), measure(partial(every_row, folder, queries))
    compare(f"Pixel counts from {len(queries):,} files", first, baseline, first.value == baseline.value, 3, 10)
    shutil.copyfile(folder / "1.h5", folder / "0.h5")
    report("Pixel counts again, with one file changed", measure(scan))


if __name__ == "__main__":
    run(main)
