"""The record of a table's last build, kept for as long as that is one which published nothing."""

from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from scenebench_assets.core.files import write
from scenebench_assets.core.store import CheckRecord, Recipe
from scenebench_assets.pipeline.project import Project


class Refusal(Recipe):
    checks: list[CheckRecord]
    may_pass: bool
    """Whether the same recipe could succeed, as after a crash or a fault of a disk or a server."""


def refusal_path(project: Project, name: str) -> Path:
    return project.state / f"{name}.refused.json"


def last_refusal(project: Project, name: str) -> Refusal | None:
    try:
        return Refusal.model_validate_json(refusal_path(project, name).read_bytes())
    except FileNotFoundError, ValidationError:
        return None


def record_refusal(project: Project, name: str, refusal: Refusal | None) -> None:
    if refusal is None:
        refusal_path(project, name).unlink(missing_ok=True)
        return
    # On a full disk the first error is the one to report. The table still shows as stale by its fingerprints.
    with suppress(OSError):
        write(refusal_path(project, name), refusal.model_dump_json())
