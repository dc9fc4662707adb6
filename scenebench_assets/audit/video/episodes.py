"""An episode's rows and what was seen of it, loaded when they are needed so that a source need not fit in memory."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from scenebench_assets.audit.motion import Motion
from scenebench_assets.audit.video.clips import Clip
from scenebench_assets.audit.video.watching import Seen
from scenebench_assets.core.cache import Cache
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.lerobot_rows import episode_rows, read_columns, vectors


class View(NamedTuple):
    """Where a camera's frames of an episode are, and the key of its `Seen`."""

    path: Path
    clip: Clip
    key: str


@dataclass(frozen=True, slots=True)
class Listed:
    index: int
    length: int
    goal: str
    data: Path
    views: dict[str, View]
    shown: str
    """The camera that the report shows."""


@dataclass
class Loaded:
    listed: Listed
    state: np.ndarray | None
    """None where there is none, or its rows are damaged."""
    seen: dict[str, Seen]

    @cached_property
    def motion(self) -> Motion | None:
        return None if self.state is None else Motion(self.state)


@dataclass(frozen=True)
class Loader:
    columns: list[str]
    """Of the state."""
    cache: Cache

    def load(self, episodes: Iterable[Listed]) -> Iterator[Loaded]:
        for episode, state in self.states(episodes):
            stored = {camera: self.cache.get(view.key) for camera, view in episode.views.items()}
            yield Loaded(episode, state, {camera: Seen.from_bytes(data) for camera, data in stored.items() if data})

    def states(self, episodes: Iterable[Listed]) -> Iterator[tuple[Listed, np.ndarray | None]]:
        files = defaultdict(list)
        for episode in episodes:
            files[episode.data].append(episode)
        for path, held in files.items():
            values, rows = np.empty((0, 0)), {}
            # A file that does not open has its finding already.
            with suppress(InputError):
                table = read_columns(path, {"episode_index", *self.columns}.__contains__)
                values, rows = vectors(table, self.columns), episode_rows(table, held[0].index)
            for episode in held:
                state = values[rows.get(episode.index, slice(0, 0))].astype(float)
                is_sound = state.size and len(state) == episode.length and np.isfinite(state).all()
                yield episode, state if is_sound else None
