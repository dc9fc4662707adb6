"""The frames of a LeRobot camera whose images are inside the Parquet files."""

from pathlib import Path

import numpy as np

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.frames import decode_image
from scenebench_assets.formats.lerobot_rows import episode_rows, read_columns


class ParquetImages:
    """One camera of one file. A file with no `episode_index` column is all episode `only`."""

    def __init__(self, path: Path, camera: str, only: int) -> None:
        self._path, self._camera = path, camera
        self._table = read_columns(path, (camera, "episode_index").__contains__)
        everything = np.arange(self._table.num_rows)
        self._rows = {episode: everything[span] for episode, span in episode_rows(self._table, only).items()}

    def count(self, episode: int) -> int:
        return len(self._rows.get(episode, ()))

    def frame(self, episode: int, number: int, longest_side: int | None = None) -> np.ndarray:
        """A cell is a file's bytes, bare or beside its `path`."""
        try:
            cell = self._table[self._camera][self._rows[episode][number]].as_py()
            data = cell["bytes"] if isinstance(cell, dict) else cell
            return decode_image(data if isinstance(data, bytes) else b"", longest_side)
        except (InputError, LookupError) as error:
            problem = f"episode {episode}: an image of `{self._camera}` is missing or damaged"
            raise InputError(problem, self._path) from error
