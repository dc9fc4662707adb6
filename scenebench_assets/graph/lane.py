"""How a lane declares its tables. `assets.py` turns each declaration into a Dagster asset."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.config import Project
from scenebench_assets.core.checks import SCHEMA, Built, Check
from scenebench_assets.core.digests import watched_fingerprint
from scenebench_assets.core.layout import TIES_FOLDER
from scenebench_assets.core.schema import Table, table_name
from scenebench_assets.core.settings import LaneSettings
from scenebench_assets.core.store import Provenance
from scenebench_assets.core.work import Work
from scenebench_assets.labels.drops import LabelSet, LabelSpec, read_labels, when_written
from scenebench_assets.labels.ties import tied


@dataclass(frozen=True)
class Step[Section: LaneSettings]:
    """What an asset's function is given, besides its upstream tables."""

    project: Project
    settings: Section
    work: Work
    upstream: dict[str, Provenance]
    _watched: dict[str, Callable[[], str]] = field(default_factory=dict)

    def reads(self, *patterns: Path | None) -> None:
        """Name the files, folders, globs or templates that the table depends on, before reading them.

        The table is out of date, and built again, only when these, its upstream tables or its settings change.
        """
        for pattern in filter(None, patterns):
            self._watched[self.project.relative(pattern)] = watched_fingerprint(pattern)

    def inputs(self) -> dict[str, str]:
        """The fingerprint of each input that has been read."""
        return {pattern: recorded() for pattern, recorded in self._watched.items()}

    def labels(self, spec: LabelSpec) -> LabelSet:
        """The lane's label set. A table that reads it is rebuilt by the lane's sensor."""
        folder = self.project.label_folder(spec.lane)

        def read() -> LabelSet:
            self.reads(folder)
            return read_labels(folder, spec, getattr(self.settings, "columns", {}), self.settings.encoding)

        return when_written(folder, read)

    def tied(self, labels: LabelSet, cases: pd.DataFrame, noted: pd.Series | None = None) -> LabelSet:
        """The labels with the evidence that each judged. A new one judged its case as `cases` has it."""
        record = self.project.root / TIES_FOLDER / f"{labels.spec.lane}.json"
        votes = tied(labels.votes, labels.spec, cases, record, noted)
        self.reads(record)
        return replace(labels, votes=votes)

    def facts(self, upstream: str) -> dict[str, Any]:
        return self.upstream[upstream].facts

    def media(self, name: str) -> Path:
        """A folder for images or videos that the report shows."""
        return self.project.out / "report" / "media" / name


@dataclass(frozen=True)
class TableAsset:
    lane: str
    model: type[Table]
    build: Callable[..., Built]
    checks: Sequence[Check]
    when: Callable[[Any], object]
    upstream: Sequence[str]

    @property
    def name(self) -> str:
        return table_name(self.model)


@dataclass(frozen=True)
class Lane:
    """Collects the tables of one section of `scenebench.toml`."""

    section: str
    tables: list[TableAsset] = field(default_factory=list)

    def table(
        self,
        model: type[Table],
        checks: Sequence[Check] = (),
        when: Callable[[Any], object] = lambda settings: True,
        upstream: Sequence[str] | None = None,
    ) -> Callable[[Callable[..., Built]], Callable[..., Built]]:
        """Declare a table. Its function takes a `Step`, then upstream tables by name, and reports on every check.

        `when` says whether the settings call for the table. One that is off reaches its children as None.
        `upstream` names the tables for a function that takes them as `**tables`.
        """

        def declare(build: Callable[..., Built]) -> Callable[..., Built]:
            names = list(inspect.signature(build).parameters)[1:] if upstream is None else upstream
            self.tables.append(TableAsset(self.section, model, build, [SCHEMA, *checks], when, names))
            return build

        return declare
