"""The rows and images of one episode in an HDF5 training set.

Where a file holds many, an episode's path goes on inside it, as h5ls writes it: `lift.hdf5/data/demo_3`.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.frames import decode_image, shrunk
from scenebench_assets.formats.hdf5 import Array, Group, open_hdf5

SUFFIXES = (".hdf5", ".h5")
ACTIONS = ("actions", "action")
_OTHER_ROWS = ("base_action", "rewards")
_OBSERVATIONS = ("obs", "observations", "observations/images")
_BLOCK_BYTES = 4 << 20


def hdf5_file(path: Path) -> Path | None:
    """The HDF5 file that a path names or leads into."""
    return next((file for file in (path, *path.parents) if file.suffix.lower() in SUFFIXES and not file.is_dir()), None)


def datasets_of(episode: Group) -> dict[str, Array]:
    """Those that have a row a frame. `next_obs` repeats `obs`, and a simulator's own `states` may be empty."""
    names = [*ACTIONS, *_OTHER_ROWS]
    for folder in _OBSERVATIONS:
        if isinstance(group := episode.find(folder), Group):
            names += [f"{folder}/{name}" for name in group.names()]
    return {name: node for name in names if isinstance(node := episode.find(name, whole=False), Array) and node.shape}


def is_camera(name: str, array: Array) -> bool:
    is_encoded = name.startswith("observations/images/") and len(array.shape) <= 2
    return is_encoded or (array.dtype == np.uint8 and array.shape[3:] == (3,))


def is_numbers(name: str, array: Array) -> bool:
    return array.dtype.kind in "fiub" and len(array.shape) <= 2 and all(array.shape[1:]) and not is_camera(name, array)


def read_hdf5_columns(path: Path, wanted: Callable[[str], bool]) -> pyarrow.Table:
    """Each dataset of numbers is a column, under its path in the episode."""
    with _opened(path) as (_, episode):
        datasets = {
            name: array
            for name, array in datasets_of(episode).items()
            if is_camera(name, array) or is_numbers(name, array)
        }
        if not datasets:
            raise InputError(f"this episode has no rows. It holds:{episode.tree()}", episode.path)
        first, *others = datasets
        n_rows = datasets[first].shape[0]
        for name in others:
            if datasets[name].shape[0] != n_rows:
                raise InputError(
                    f"`{name}` has {datasets[name].shape[0]:,} rows, and `{first}` {n_rows:,}", episode.path
                )
        columns = {"frame_index": pyarrow.array(np.arange(n_rows))}
        for name, array in datasets.items():
            if is_numbers(name, array) and wanted(name):
                whole = episode.find(name)
                assert isinstance(whole, Array)
                values = whole.rows(0, n_rows).astype(array.dtype.newbyteorder("="))
                columns[name] = pyarrow.FixedSizeListArray.from_arrays(values.ravel(), math.prod(array.shape[1:]))
        return pyarrow.table(columns)


class Hdf5Images:
    """One camera of one episode, as its trainer's loader sees it, but upright."""

    def __init__(self, path: Path, camera: str) -> None:
        self._path, self._camera = path, camera
        with self._array() as (root, array):
            self._count = array.shape[0]
            # A compressed chunk may span many frames, so they are read several at a time.
            self._at_once = max(1, min(64, _BLOCK_BYTES // max(1, math.prod(array.shape[1:]) * array.dtype.itemsize)))
            data = root.find("data")
            self._is_upside_down = isinstance(data, Group) and data.attribute("macros_image_convention") == "opengl"
        self._block: tuple[int, np.ndarray] | None = None

    def count(self, episode: int) -> int:
        return self._count

    def frame(self, episode: int, number: int, longest_side: int | None = None) -> np.ndarray:
        if number >= self._count:
            raise InputError(f"`{self._camera}` has {self._count:,} frames, and no frame {number}", self._path)
        first = number - number % self._at_once
        if not self._block or self._block[0] != first:
            with self._array() as (_, array):
                self._block = first, array.rows(first, min(first + self._at_once, self._count))
        row = self._block[1][number - first]
        if np.ndim(row) == 3:
            return shrunk(row[::-1] if self._is_upside_down else row, longest_side)
        # ALOHA hands RGB to OpenCV's encoder, which takes it for BGR. OpenCV's decoder undoes that.
        return decode_image(bytes(row), longest_side)[..., ::-1]

    @contextmanager
    def _array(self) -> Iterator[tuple[Group, Array]]:
        with _opened(self._path) as (root, episode):
            array = episode.find(self._camera, whole=False)
            if not isinstance(array, Array) or not array.shape or not is_camera(self._camera, array):
                raise InputError(f"this episode has no images in `{self._camera}`", episode.path)
            yield root, array


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Group, Group]]:
    """The file's root and the episode's group. An error inside the block is about `path`."""
    file = hdf5_file(path) or path
    try:
        with open_hdf5(file) as root:
            episode = root if file == path else root.find(path.relative_to(file).as_posix())
            if not isinstance(episode, Group):
                raise InputError("this episode is not in its file", file)
            yield root, episode
    except InputError as error:
        raise InputError(str(error).removeprefix(f"{file}: "), path) from error
