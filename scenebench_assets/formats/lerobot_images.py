"""The frames of a LeRobot camera whose images are inside the Parquet files."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.frames import decode_image
from scenebench_assets.formats.lerobot_rows import episode_rows, read_columns


class Images:
    """One camera of one file. A file with no `episode_index` column is all episode `only`."""

    def __init__(self, path: Path, camera: str, only: int) -> None:
        self._path, self._camera = path, camera
        self._table = read_columns(path, (camera, "episode_index").__contains__)
        everything = np.arange(self._table.num_rows)
        self._rows = {episode: everything[span] for episode, span in episode_rows(self._table, only).items()}

    def frames(self, episode: int, numbers: Iterable[int], longest_side: int | None = None) -> Iterator[np.ndarray]:
        """An episode's frames by number. A cell is a file's bytes, bare or beside its `path`."""
        try:
            for number in numbers:
                cell = self._table[self._camera][self._rows[episode][number]].as_py()
                data = cell["bytes"] if isinstance(cell, dict) else cell
                yield decode_image(data if isinstance(data, bytes) else b"", longest_side)
        except (InputError, LookupError) as error:
            problem = f"episode {episode}: an image of `{self._camera}` is missing or damaged"
            raise InputError(problem, self._path) from error
