"""Whether a table is current: the one answer that the build, `sql`, the API, the report, the sensor and Dagster use."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal

from scenebench_assets.core.digests import digest, input_fingerprint, stamp
from scenebench_assets.core.store import Provenance, Recipe, failure_cause
from scenebench_assets.pipeline.looks import Looks
from scenebench_assets.pipeline.project import Project
from scenebench_assets.pipeline.refusals import Refusal, last_refusal

_RECHECKED = "as of its last run: it rests on your own code or on something that failed, so each run checks it again"


@dataclass(frozen=True)
class Status:
    state: Literal["current", "stale", "failed"]
    """`failed` is stale, and today's recipe has been refused: only a change can mend it."""
    cause: str = ""
    follows: bool = False
    """Whether the cause is that a table above it has changed."""

    @property
    def is_current(self) -> bool:
        return self.state == "current"


class Freshness:
    """One look at a project's tables. Each input is fingerprinted once, and only when it is asked about.

    A table's recipe is its code, the settings that it reads, its input files and the tables that it is built from.
    """

    def __init__(self, project: Project, cheap: Looks | None = None, costly: Looks | None = None) -> None:
        """A watcher passes the looks that it keeps, at the files of cheap tables and at those of costly ones."""
        self.project, self._cheap, self._costly = project, cheap or Looks(), costly or Looks()
        self.stored, self.own, self.status = cache(self._stored), cache(self._own), cache(self._status)
        self.last_refusal = cache(partial(last_refusal, project))

    def stale(self, names: Collection[str]) -> dict[str, str]:
        """The cause for each of these tables that is not current."""
        return {name: status.cause for name in names if not (status := self.status(name)).is_current}

    def root_causes(self, name: str) -> list[str]:
        """Why it is not current, in terms of the user's files and settings rather than of the tables above it."""
        if self.status(name).is_current:
            return []
        own = self.own(name)
        above = [cause for parent in self.project.parents(name) for cause in self.root_causes(parent)]
        if refusal := self.refusal(name):
            above.append(failure_cause(refusal.checks))
        elif not own.is_current and not own.follows:
            above.append(own.cause)
        elif not own.is_current and not above:
            above.append("some results have not been built again since those that they rest on changed")
        return list(dict.fromkeys(above))

    def usable(self, name: str) -> Provenance | None:
        """Of a table that today's code built. Another's may lack columns, so nothing is computed from it."""
        record = self.stored(name)
        return record if record and record.code == self.project.tables[name].lane.code else None

    def refusal(self, name: str) -> Refusal | None:
        """Of today's recipe."""
        refusal = self.last_refusal(name)
        return refusal if refusal and not self._change(name, refusal) else None

    def was_tried(self, name: str) -> bool:
        """Whether today's code has built or refused it, on any recipe."""
        code = self.project.tables[name].lane.code
        return any(record.code == code for record in self._records(name))

    def upstream(self, name: str) -> dict[str, str]:
        """The digest of each table that it would be built from today. Empty for one that is not there."""
        records = {parent: self.usable(parent) for parent in self.project.parents(name)}
        return {parent: record.digest if record else "" for parent, record in records.items()}

    def changed_inputs(self, name: str) -> dict[str, str]:
        """Today's fingerprint of each input that is not as its last good build or its last refusal read it."""
        pairs = [pair for record in self._records(name) for pair in record.inputs.items()]
        return {pattern: now for pattern, then in pairs if (now := self._fingerprint(name, pattern, then)) != then}

    def recipe_digest(self, name: str) -> str:
        """Changes with today's recipe, as far as earlier builds show which files that holds."""
        table = self.project.tables[name]
        settings = self.project.recorded_settings[table.lane.name]
        read = [settings[setting] for setting in table.settings]
        return digest(table.lane.code, read, self.upstream(name), self.changed_inputs(name))[:16]

    def _status(self, name: str) -> Status:
        own = self.own(name)
        if own.is_current and (above := self.stale(self.project.parents(name))):
            return Status("stale", f"{next(iter(above))} is out of date")
        return own

    def _own(self, name: str) -> Status:
        """By its own recipe, whatever the state of the tables above it."""
        if name not in self.project.tables:
            return Status("stale", "the settings no longer call for it")
        if refusal := self.refusal(name):
            failure = f"its last build failed: {failure_cause(refusal.checks)}"
            return Status("stale" if refusal.may_pass else "failed", failure)
        if (record := self.stored(name)) is None:
            return Status("stale", "it has not been built")
        if cause := self._change(name, record) or self._lost_file(name, record):
            return Status("stale", cause, follows=cause == self._changed_parent(name, record))
        return Status("current", "" if record.reusable else _RECHECKED)

    def _change(self, name: str, then: Recipe) -> str | None:
        table = self.project.tables[name]
        if then.code != table.lane.code:
            return "another release of scenebench built it"
        settings = self.project.recorded_settings[table.lane.name]
        for setting in table.settings:
            if then.settings.get(setting) != settings[setting]:
                return f"`{setting}` in [{table.lane.name}] has changed"
        if cause := self._changed_parent(name, then):
            return cause
        for folder, folder_name in then.folder_names.items():
            if self.project.absolute(folder).name != folder_name:
                return f"the folder {folder_name} has been renamed"
        for pattern, fingerprint in then.inputs.items():
            if self._fingerprint(name, pattern, fingerprint) != fingerprint:
                return f"{pattern} has changed"
        return None

    def _changed_parent(self, name: str, then: Recipe) -> str | None:
        upstream = self.upstream(name)
        for parent in sorted({*upstream, *then.upstream}):
            if upstream.get(parent) != then.upstream.get(parent):
                return f"{parent} has changed"
        return None

    def _lost_file(self, name: str, record: Provenance) -> str | None:
        def search() -> str | None:
            return next((f"{file} is missing" for file in record.files if not (root / file).is_file()), None)

        root = self.project.root
        return self._looks(name).at(("files", name, stamp(self.project.store.path(name))), search)

    def _records(self, name: str) -> list[Recipe]:
        return [record for record in (self.stored(name), self.last_refusal(name)) if record]

    def _stored(self, name: str) -> Provenance | None:
        store = self.project.store
        return self._costly.at(("table", name, stamp(store.path(name))), partial(store.provenance, name))

    def _looks(self, name: str) -> Looks:
        return self._costly if self.project.is_costly(name) else self._cheap

    def _fingerprint(self, name: str, pattern: str, then: str) -> str:
        """A build that has recorded another fingerprint since the last look has seen the files more recently."""
        return self._looks(name).at(
            ("input", pattern, then), partial(input_fingerprint, self.project.absolute(pattern))
        )
