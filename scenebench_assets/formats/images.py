"""The frames of a camera whose images are stored beside the rows, and not as a video."""

from pathlib import Path
from typing import Protocol

import numpy as np

from scenebench_assets.formats.hdf5_rows import Hdf5Images, hdf5_file
from scenebench_assets.formats.lerobot_images import ParquetImages


class Images(Protocol):
    """One camera of one file."""

    def count(self, episode: int) -> int: ...

    def frame(self, episode: int, number: int, longest_side: int | None = None) -> np.ndarray:
        """RGB, shrunk as `Video.frames` does. Raises `InputError` for one that is missing or damaged."""


def holds_images(path: Path) -> bool:
    return path.suffix == ".parquet" or hdf5_file(path) is not None


def open_images(path: Path, camera: str, only: int) -> Images:
    """A file that does not tell its episodes apart is all episode `only`."""
    return Hdf5Images(path, camera) if hdf5_file(path) else ParquetImages(path, camera, only)
