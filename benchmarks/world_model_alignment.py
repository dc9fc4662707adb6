"""`frames_aligned` on published predictions: as they are, made worse as a model could, and damaged as files can be.

    python benchmarks/world_model_alignment.py FOLDER...

Each folder holds one model's videos, with the truth above the prediction. `rt1_pair` is added where it is there.
"""

import sys
from pathlib import Path

from scenebench_assets_tests.world_model.damage import DAMAGE, HONEST, causes, first_frames

RT1 = Path(__file__).parents[2] / "shared" / "data" / "rt1_pair"


def stacked(folder: Path) -> list:
    clips = (first_frames(path) for path in sorted(folder.glob("*.mp4")))
    return [(clip[:, : clip.shape[1] // 2], clip[:, clip.shape[1] // 2 :]) for clip in clips]


def measure(folders: list[str]) -> None:
    sets = {folder: lambda folder=folder: stacked(Path(folder)) for folder in folders}
    if RT1.exists():
        sets["rt1_pair"] = lambda: [(first_frames(RT1 / "real.mp4"), first_frames(RT1 / "predicted.mp4"))]
    for name, read in sets.items():
        episodes = read()
        print(f"{name}: {len(episodes)} episodes. Causes found with the conditioning frame, and without it")
        for change, (_, damaged) in ({key: (None, one) for key, one in HONEST.items()} | DAMAGE).items():
            changed = [(real, damaged(predicted)) for real, predicted in episodes]
            print(f"  {change:24}", *(f"{', '.join(causes(changed, first)) or '-':32}" for first in (0, 1)), flush=True)


if __name__ == "__main__":
    measure(sys.argv[1:])
