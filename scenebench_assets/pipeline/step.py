"""What a table's function is given, and the record of the files that it reads."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.digests import digest, input_fingerprint, stamps, watched_fingerprint
from scenebench_assets.core.layout import TIES_FOLDER, label_folder
from scenebench_assets.core.paths import expand
from scenebench_assets.core.settings import LaneSettings
from scenebench_assets.core.store import Provenance
from scenebench_assets.core.work import WorkContext
from scenebench_assets.labels.drops import LabelSet, LabelSpec, read_labels, when_written
from scenebench_assets.labels.ties import tied
from scenebench_assets.pipeline.project import Project

READING = ("columns", "encoding")
"""The settings behind reading a table of the user's, labels included."""
_last_labels: dict[str, tuple[str, LabelSet]] = {}
"""Two tables of each lane read its labels, which takes seconds with hundreds of raters."""


@dataclass(frozen=True)
class Step[Section: LaneSettings]:
    project: Project
    settings: Section
    """Only those that the table declares."""
    work: WorkContext
    upstream: dict[str, Provenance] = field(default_factory=dict)
    _watched: dict[str, Callable[[], str]] = field(default_factory=dict)

    def reads(self, *patterns: Path | None) -> None:
        """Name the files, folders, globs or templates that the table depends on, before reading them."""
        for pattern in filter(None, patterns):
            self._watched[self.project.relative(pattern)] = watched_fingerprint(pattern)

    def inputs(self) -> dict[str, str]:
        """The fingerprint of each input that has been read."""
        return {pattern: recorded() for pattern, recorded in self._watched.items()}

    def labels(self, spec: LabelSpec) -> LabelSet:
        """The lane's label set, once nothing is writing to its folder."""
        folder = label_folder(self.project.root, spec.lane)
        settings: Any = self.settings

        def read() -> LabelSet:
            self.reads(folder)
            files = str(folder), input_fingerprint(folder), stamps(expand(folder))
            key = digest(files, settings.columns, settings.encoding)
            if (last := _last_labels.get(spec.lane)) is None or last[0] != key:
                last = _last_labels[spec.lane] = key, read_labels(folder, spec, settings.columns, settings.encoding)
            return last[1]

        return when_written(folder, read)

    def tied(self, labels: LabelSet, cases: pd.DataFrame, noted: pd.Series | None = None) -> LabelSet:
        """The labels with the evidence that each judged. A new one judged its case as `cases` has it."""
        record = self.project.root / TIES_FOLDER / f"{labels.spec.lane}.json"
        # Before, for a refusal to rest on, and again with the rows that it gains.
        self.reads(record)
        votes = tied(labels.votes, labels.spec, cases, record, noted)
        self.reads(record)
        return replace(labels, votes=votes)

    def facts(self, upstream: str) -> dict[str, Any]:
        return self.upstream[upstream].facts

    def media(self, name: str) -> Path:
        """A folder for images or videos that the report shows."""
        return self.project.out / "report" / "media" / name
