"""A study's settings and folders, and its episodes' real frames."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.layout import ProjectFolder
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.lerobot_images import ParquetImages
from scenebench_assets.world_model import footage
from scenebench_assets.world_model.model_settings import ModelSettings
from scenebench_assets.world_model.settings import ONLY_MODEL, ONLY_VIEW, WorldModelSettings

LOCAL = WorkContext()
TableRow = SimpleNamespace
"""A row of one of the lane's tables, with None for a blank."""


def rows(table: pd.DataFrame) -> list[TableRow]:
    return [TableRow(**record) for record in table.astype(object).where(table.notna(), None).to_dict("records")]


def rows_by_episode(table: pd.DataFrame) -> dict[str, list[TableRow]]:
    grouped: dict[str, list[TableRow]] = {}
    for row in rows(table):
        grouped.setdefault(row.episode_id, []).append(row)
    return grouped


@dataclass(frozen=True)
class Study(ProjectFolder):
    """Paths in the tables are relative to `root`, and all that is written goes under its `out`."""

    settings: WorldModelSettings
    root: Path = field(default_factory=Path.cwd)
    name: str = "wm"
    """Keeps the control's files apart from those of the study proper."""

    def fitted(self, table: pd.DataFrame) -> Study:
        return replace(self, settings=self.settings.fitted(table))

    def up_to(self, step: int) -> Study:
        """With a window that ends at another step."""
        return self._with(steps=step)

    def by_model(self) -> dict[str, Study]:
        """The study of each model alone."""
        if not (models := self.settings.models):
            return {ONLY_MODEL: self}
        return {name: self._with(models={name: model}) for name, model in models.items()}

    def by_view(self) -> dict[str, Study]:
        """The study of each scored view alone."""
        return {name: self._with(view=box, views={}) for name, box in self.settings.views.items()} or {ONLY_VIEW: self}

    @property
    def backend(self) -> ModelSettings:
        """Of a study of one model."""
        (backend,) = self.settings.backends.values()
        return backend

    @property
    def section(self) -> str:
        """Where `scenebench.toml` has that model."""
        return self.settings.section(*self.settings.model_names)

    def _with(self, **settings: object) -> Study:
        return replace(self, settings=self.settings.model_copy(update=settings))

    @property
    def proper(self) -> Study:
        """With the caches of the study proper, where the control finds out which model it is given."""
        return replace(self, name=Study.name)

    def cache(self, kind: str) -> Cache:
        return Cache(self.cache_folder(kind))

    def cache_folder(self, kind: str) -> Path:
        return self.out / "cache" / f"{self.name}_{kind}"

    def media(self, kind: str) -> Path:
        return self.out / "report" / "media" / f"{self.name}_{kind}"

    def opening_frames(self, episode: TableRow, steps: int) -> Iterator[np.ndarray]:
        """From step 0 to this one, past the window if need be, as far as the episode goes and can be read."""
        return self.while_readable(self.up_to(min(steps, episode.steps_left)).real_frames(episode))

    def while_readable(self, frames: Iterator[np.ndarray], first: int = 0) -> Iterator[np.ndarray]:
        """Frames from step `first`. Damage past the window only ends them, as nothing there is scored."""
        yield from islice(frames, self.settings.steps + 1 - first)
        with suppress(InputError):
            yield from frames

    def real_frames(self, episode: TableRow) -> Iterator[np.ndarray]:
        """The frame of each step from 0 to `steps`, as the model would be given it."""
        settings, ratio = self.settings, self.settings.frames_per_step
        wanted = [math.floor((episode.start_frame + step) * ratio + 1e-6) for step in range(settings.steps + 1)]
        streams = (self._view(episode, view, wanted) for view in range(len(episode.videos)))
        for frames in zip(*streams, strict=True):
            paths = map(self.absolute, episode.videos)
            views = [
                footage.cropped(one, settings.real_crop, "real_crop", path)
                for one, path in zip(frames, paths, strict=True)
            ]
            if episode.tiles:
                *places, length = episode.tiles
                views = [np.array_split(views[0], length, axis=1)[place] for place in places]
            yield views[0] if len(views) == 1 else footage.composite(views, settings.composite_width)

    def _view(self, episode: TableRow, view: int, numbers: list[int]) -> Iterator[np.ndarray]:
        path = self.absolute(episode.videos[view])
        if path.suffix == ".parquet" and episode.cameras:
            index = int(episode.episode_id)
            images = ParquetImages(path, episode.cameras[view], index)
            return (images.frame(index, number) for number in numbers)
        return footage.stream(path, numbers, episode.video_start_s[view])

    def viewed(self, frame: np.ndarray, height: int | None = None) -> np.ndarray:
        """The part of a frame that is scored. `height` cuts the rows that the model did not return."""
        x, y, width, view_height = self.settings.view or (0, 0, frame.shape[1], frame.shape[0])
        return np.ascontiguousarray(frame[:height][y : y + view_height, x : x + width])
