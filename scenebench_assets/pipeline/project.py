"""A project folder, its settings, and the tables that they call for."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from scenebench_assets.core.compute import ComputeSettings
from scenebench_assets.core.layout import ProjectFolder
from scenebench_assets.core.settings import Settings
from scenebench_assets.core.store import Store
from scenebench_assets.pipeline.lane import Lane, TableSpec


class ProjectSettings(Settings):
    """The whole file. A lane is on when its section is there."""

    encoding: str | None = None
    """The code page of this file and of tables, where they are not UTF-8, such as `"cp949"` or `"cp1252"`."""
    synthetic: bool = False
    """Marks every output as made from synthetic data."""
    compute: ComputeSettings = ComputeSettings()


@dataclass(frozen=True)
class Project(ProjectFolder):
    """A folder with a `scenebench.toml`."""

    root: Path
    config: ProjectSettings
    """With a field for each lane."""
    lanes: Sequence[Lane]

    @property
    def state(self) -> Path:
        """Locks, and what runs note for each other."""
        return self.out / "state"

    @property
    def store(self) -> Store:
        return Store(self.out / "tables")

    def settings(self, lane: str) -> Any:
        """A lane's section, or None where it is off."""
        return getattr(self.config, lane, None)

    @cached_property
    def recorded_settings(self) -> dict[str, dict[str, Any]]:
        """The section of each lane that is on, as JSON values."""
        sections = {lane.name: self.settings(lane.name) for lane in self.lanes}
        return {name: own.model_dump(mode="json", context={"root": self.root}) for name, own in sections.items() if own}

    @cached_property
    def tables(self) -> dict[str, TableSpec]:
        """Those that the settings call for, each after all that it is built from."""
        return {
            name: table
            for lane in self.lanes
            for name, table in lane.tables.items()
            if (settings := self.settings(lane.name)) and table.when(settings)
        }

    def parents(self, name: str) -> list[str]:
        return sorted(set(self.tables[name].upstream) & self.tables.keys())

    def above(self, names: Collection[str]) -> set[str]:
        """Every table that the named ones are built from, directly or not."""
        parents = {parent for name in self.tables.keys() & names for parent in self.parents(name)}
        return parents and parents | self.above(parents)

    def is_costly(self, name: str) -> bool:
        table = self.tables[name]
        return bool(table.costly(self.settings(table.lane.name)) if callable(table.costly) else table.costly)
