"""Whether each published table still matches its inputs."""

import os
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

import scenebench_assets
from scenebench_assets.config import Project
from scenebench_assets.core.digests import digest, input_fingerprint
from scenebench_assets.core.files import write
from scenebench_assets.core.store import CheckRecord, Provenance
from scenebench_assets.report.origins import SIGNATURE


class Refusal(BaseModel):
    """A table's last attempt, kept for as long as that is one which published nothing."""

    checks: list[CheckRecord]
    inputs: dict[str, str]


def _refusal_path(project: Project, name: str) -> Path:
    return project.out / "state" / f"{name}.refused.json"


def refusal(project: Project, name: str) -> Refusal | None:
    try:
        return Refusal.model_validate_json(_refusal_path(project, name).read_bytes())
    except FileNotFoundError, ValidationError:
        return None


def record_refusal(project: Project, name: str, refused: Refusal | None) -> None:
    if refused is None:
        _refusal_path(project, name).unlink(missing_ok=True)
        return
    # On a full disk the first error is the one to report. The table still shows as stale by its fingerprints.
    with suppress(OSError):
        write(_refusal_path(project, name), refused.model_dump_json())


def mark_paper_behind(project: Project) -> None:
    """Written before the paper files fall behind, so it is there however the run ends. Rewriting them removes it."""
    if (folder := project.out / "paper").is_dir() and not (notice := folder / "STALE.txt").exists():
        write(notice, f"{SIGNATURE}.\nA run is under way or did not finish, so these files may be out of date.\n")


def current_fingerprint(project: Project, pattern: str) -> str:
    return input_fingerprint(Path(os.path.normpath(project.root / pattern)))


@cache
def code_digest() -> str:
    sources = sorted(Path(scenebench_assets.__file__).parent.rglob("*.py"))
    return digest(*(path.read_bytes() for path in sources))


def readable(project: Project, name: str) -> Provenance | None:
    """Of a table that this release built. Another's may lack columns, so nothing is computed from it."""
    record = project.store.provenance(name)
    return record if record and record.code == code_digest() else None


def unbuilt(project: Project, names: Collection[str]) -> set[str]:
    return {name for name in names if not readable(project, name)}


class Freshness:
    """One look at a project's tables. Each input is fingerprinted once, and only when it is asked about."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._fingerprint = cache(lambda pattern: current_fingerprint(project, pattern))
        self.provenance = cache(project.store.provenance)

    def own_change(self, record: Provenance) -> str | None:
        """What has changed among the code, settings, tables and files that a table was built from, if anything."""
        if record.code != code_digest():
            return "another release of scenebench built it"
        if self._project.settings(record.lane) is None:
            return f"[{record.lane}] has been turned off"
        if record.settings != self._project.recorded_settings(record.lane):
            return f"the [{record.lane}] settings have changed"
        for name, then in record.upstream.items():
            if (parent := self.provenance(name)) is None or parent.digest != then:
                return f"{name} has changed"
        for folder, name in record.folder_names.items():
            if Path(os.path.normpath(self._project.root / folder)).name != name:
                return f"the folder {name} has been renamed"
        changed = (pattern for pattern, then in record.inputs.items() if self._fingerprint(pattern) != then)
        return next((f"{pattern} has changed" for pattern in changed), None)

    def why_stale(self, name: str) -> str | None:
        if (record := self.provenance(name)) is None:
            return "it has not been built"
        if refusal(self._project, name):
            return "its last rebuild failed a check"
        inherited = (f"{parent} is out of date" for parent in record.upstream if self.why_stale(parent))
        return self.own_change(record) or next(inherited, None)

    def stale(self, names: Collection[str]) -> dict[str, str]:
        return {name: reason for name in names if (reason := self.why_stale(name))}
