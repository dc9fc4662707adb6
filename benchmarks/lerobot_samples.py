"""Counts the samples that LeRobot's own loader gets wrong. `lerobot_loader` runs it where LeRobot is installed.

The first argument is a sound dataset, and the others are damaged copies. It prints one line for each copy.
"""

import sys
from pathlib import Path

from lerobot.datasets.lerobot_dataset import LeRobotDataset
from torch.utils.data import default_collate

FPS = 10


def samples(folder: Path) -> list[tuple[tuple[int, int], object]]:
    """What a trainer gets for each frame, by the episode and frame that it is told. None where loading fails."""
    chunk = {"action": [step / FPS for step in range(4)]}
    dataset = LeRobotDataset("local/set", folder, delta_timestamps=chunk, video_backend="pyav")
    found = []
    for at in range(len(dataset)):
        try:
            default_collate([item := dataset[at]])
        except Exception:
            found.append(((-1, at), None))
            continue
        pictures = [item[camera].mean(dim=(0, 1)).tolist() for camera in dataset.meta.camera_keys]
        found.append(
            ((int(item["episode_index"]), int(item["frame_index"])), (item["action"].tolist(), item["task"], pictures))
        )
    return found


if __name__ == "__main__":
    truth = dict(samples(Path(sys.argv[1])))
    assert None not in truth.values()
    for folder in map(Path, sys.argv[2:]):
        try:
            given = samples(folder)
        except Exception as error:
            print(f"refuses the set ({type(error).__name__})", flush=True)
            continue
        failed = sum(sample is None for _, sample in given)
        wrong = sum(sample is not None and sample != truth.get(key) for key, sample in given)
        print(f"{wrong} of {len(given)} samples wrong, {failed} fail", flush=True)
