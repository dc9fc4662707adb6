"""A project's results as the paper and the report see them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.layout import BESIDE_LABELS, LOST_FOLDER, TIES_FOLDER, ProjectFolder
from scenebench_assets.core.store import CheckRecord, Provenance, Store
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.lane import TableSpec

_OURS = ("out/cache/", TIES_FOLDER, f"{LOST_FOLDER}/")


@dataclass(frozen=True)
class Published(ProjectFolder):
    """The tables that exist now, what each came from, and which of them are out of date."""

    root: Path
    provenance: dict[str, Provenance]
    checks: list[CheckRecord] = field(default_factory=list)
    stale: dict[str, str] = field(default_factory=dict)
    """Why each table that no longer matches its inputs does not."""
    synthetic: bool = False
    attempted: list[Any] = field(default_factory=list)
    """Today's settings, and the inputs of tables that were refused. A message may quote them."""
    unbuilt: list[str] = field(default_factory=list)
    """Tables that the settings call for, and that are not there."""
    causes: dict[str, list[str]] = field(default_factory=dict)
    """For each lane with a stale table: why, in terms of the user's files and settings."""
    failures: dict[str, list[str]] = field(default_factory=dict)
    """For each lane with a table that was refused, and has no earlier version to show: why."""

    def __contains__(self, name: str) -> bool:
        return name in self.provenance

    def __getitem__(self, name: str) -> pd.DataFrame:
        return Store(self.out / "tables").read(name)

    def has_stale(self, lane: str) -> bool:
        return any(self.provenance[name].lane == lane for name in self.stale if name in self)

    def facts(self, name: str) -> dict[str, Any]:
        return self.provenance[name].facts

    def settings(self, name: str) -> dict[str, Any]:
        """The lane's section of `scenebench.toml` as it is today, or for a stale table as it was built."""
        return self.provenance[name].settings

    def inputs(self, name: str) -> dict[str, str]:
        """The fingerprint of everything that a table read, itself or through the tables above it."""
        return all_inputs(self.provenance, name, self.stale)


def all_inputs(records: Mapping[str, Provenance], name: str, stale: Collection[str] = ()) -> dict[str, str]:
    """Our own caches and records are no inputs: what they hold depends on earlier runs. Nor are stray files."""
    record = records[name]
    own = {path: mark for path, mark in record.inputs.items() if not path.startswith(_OURS) and path != BESIDE_LABELS}
    parents = {parent: records[parent].digest for parent in record.upstream if parent in records}
    if name in stale or parents != record.upstream:
        # The tables above may have moved on, and their new inputs did not give these rows.
        return record.inputs_above | own
    return {path: mark for parent in parents for path, mark in all_inputs(records, parent).items()} | own


def published(freshness: Freshness, selected: Collection[str] = (), built: Collection[str] = ()) -> Published:
    """Each check of the `selected` tables is listed, run or not. `built` are those that this run has published."""
    project = freshness.project
    stale = freshness.stale(project.tables)
    records, checks = {}, []
    attempted: list[Any] = list(project.recorded_settings.values())
    for name, table in project.tables.items():
        record, refusal = freshness.usable(name), freshness.refusal(name)
        if record and name in stale:
            records[name] = record
        elif record:
            records[name] = record.model_copy(update={"settings": project.recorded_settings[record.lane]})
        ran = []
        if refusal:
            ran = refusal.checks
            attempted += refusal.inputs
        elif record and (name in built or name not in stale):
            ran = record.checks
        checks += ran
        if name in selected:
            checks += not_run(table, ran, "the table was refused" if refusal else stale.get(name, ""))
    unbuilt = [name for name in stale if not freshness.stored(name)]
    stale = {name: cause for name, cause in stale.items() if name not in unbuilt}
    refused = [name for name in project.tables if name not in records and freshness.refusal(name)]
    causes, failures = _by_lane(freshness, stale), _by_lane(freshness, refused)
    synthetic = project.config.synthetic
    return Published(project.root, records, checks, stale, synthetic, attempted, unbuilt, causes, failures)


def _by_lane(freshness: Freshness, names: Iterable[str]) -> dict[str, list[str]]:
    causes: dict[str, list[str]] = {}
    for name in names:
        known = causes.setdefault(freshness.project.tables[name].lane.name, [])
        known += [cause for cause in freshness.root_causes(name) if cause not in known]
    return causes


def not_run(table: TableSpec, ran: Collection[CheckRecord], cause: str) -> Iterator[CheckRecord]:
    """A record for each of the table's other checks."""
    for check in table.checks:
        if all(record.check != check.name for record in ran):
            message = f"not run on the current inputs: {cause}"
            yield CheckRecord(
                asset=table.name,
                check=check.name,
                severity=check.severity,
                passed=False,
                message=message,
                was_run=False,
            )
