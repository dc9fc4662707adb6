"""The one way a table is built: skipped if current, else computed, checked, and published or refused."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import pandas as pd
from filelock import FileLock, Timeout
from pandera.errors import SchemaErrors

from scenebench_assets.config import Project
from scenebench_assets.core.checks import SCHEMA, Built, Outcome
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.schema import name_columns, validated
from scenebench_assets.core.store import CheckRecord, Provenance
from scenebench_assets.core.work import Progress, Work
from scenebench_assets.graph.catalog import tables_of
from scenebench_assets.graph.lane import Step, TableAsset
from scenebench_assets.graph.metadata import preview
from scenebench_assets.graph.status import Freshness, Refusal, code_digest, mark_paper_behind, readable, record_refusal


@dataclass(frozen=True)
class Attempt:
    checks: list[CheckRecord]
    published: tuple[pd.DataFrame, Provenance] | None = None
    reused: bool = False
    crash: Exception | None = None
    """A fault of ours rather than of the input, so its traceback is worth keeping."""


@contextmanager
def locked(project: Project, name: str, progress: Progress) -> Iterator[None]:
    """A lock for each table lets a label drop pass a long audit. The system frees it if its holder is killed."""
    lock = FileLock(project.out / "state" / f"{name}.lock")
    try:
        lock.acquire(timeout=2)
    except Timeout:
        progress.say(f"Waiting for another run to finish {name}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def build_table(project: Project, table: TableAsset, progress: Progress) -> Attempt:
    work = Work(project.out / "cache", project.config.compute, progress)
    step = Step(project, project.settings(table.lane), work, {})
    with locked(project, table.name, progress):
        try:
            attempt = _reuse(project, table) or _compute(step, table)
        except (InputError, OSError) as error:
            attempt = Attempt(_records(project, table, [SCHEMA.failed(str(error))]))
        except Exception as error:
            message = f"unexpected {type(error).__name__}: {error}. The run's log in the UI has the traceback"
            attempt = Attempt(_records(project, table, [SCHEMA.failed(message)]), crash=error)
        refused = None if attempt.published else Refusal(checks=attempt.checks, inputs=step.inputs())
        record_refusal(project, table.name, refused)
    return attempt


def remove_table(project: Project, name: str) -> None:
    """Delete a table that the settings no longer call for, with its files. Caches stay."""
    _remove_files(project, project.store.provenance(name), set())
    project.store.remove(name)
    record_refusal(project, name, None)


def _reuse(project: Project, table: TableAsset) -> Attempt | None:
    record = project.store.provenance(table.name)
    if record is None or not record.reusable:
        return None
    if Freshness(project).own_change(record) or not all((project.root / file).is_file() for file in record.files):
        return None
    with suppress(InputError):
        return Attempt(record.checks, (project.store.read(table.name), record), reused=True)
    return None


def _compute(step: Step, table: TableAsset) -> Attempt:
    project, frames = step.project, dict.fromkeys(table.upstream)
    for name in set(table.upstream) & set(tables_of(project)):
        # Provenance first: if another run replaces the table in between, ours is marked stale and not current.
        record = readable(project, name)
        if record is None:
            raise InputError(f"it is built from {name}, which has not been materialized by this release")
        step.upstream[name], frames[name] = record, project.store.read(name)
    built = table.build(step, **frames)
    try:
        frame = validated(table.model, built.frame)
    except SchemaErrors as errors:
        return Attempt(_records(project, table, [_schema_failure(errors), *built.outcomes]))
    outcomes = [SCHEMA.passed(), *built.outcomes]
    if any(not outcome.passed and outcome.check.level == "block" for outcome in outcomes):
        return Attempt(_records(project, table, outcomes))
    reported = {outcome.check for outcome in outcomes}
    outcomes += [check.failed("this check did not run") for check in table.checks if check not in reported]
    checks = _records(project, table, outcomes)
    mark_paper_behind(project)
    previous = project.store.provenance(table.name)
    record = project.store.publish(table.model, frame, _provenance(step, table, built, checks))
    _remove_files(project, previous, set(record.files))
    return Attempt(checks, (frame, record))


def _provenance(step: Step, table: TableAsset, built: Built, checks: list[CheckRecord]) -> Provenance:
    return Provenance(
        lane=table.lane,
        code=code_digest(),
        settings=step.project.recorded_settings(table.lane),
        inputs=step.inputs(),
        folder_names={step.project.relative(folder): folder.name for folder in built.named_after},
        upstream={name: record.digest for name, record in sorted(step.upstream.items())},
        facts=built.facts,
        files=[step.project.relative(path) for path in built.files],
        reusable=built.reusable,
        checks=checks,
        names=name_columns(table.model),
    )


def _remove_files(project: Project, record: Provenance | None, kept: set[str]) -> None:
    for file in set(record.files if record else ()) - kept:
        if (path := (project.root / file).resolve()).is_relative_to(project.out.resolve()):
            path.unlink(missing_ok=True)


def _schema_failure(errors: SchemaErrors) -> Outcome:
    cases = errors.failure_cases
    first = cases.iloc[0]
    example = f"{first['column']} = {first['failure_case']!r} fails {first['check']}"
    message = f"values that break the schema: {len(cases):,} (first: {example})"
    rows = errors.data.loc[errors.data.index.intersection(cases["index"].dropna())]
    return SCHEMA.failed(message, rows if len(rows) else cases)


def _records(project: Project, table: TableAsset, outcomes: list[Outcome]) -> list[CheckRecord]:
    return [
        CheckRecord(
            asset=table.name,
            check=outcome.check.name,
            severity=outcome.check.severity,
            passed=bool(outcome.passed),
            message=project.shorten(outcome.message),
            failing_rows="" if outcome.rows is None else preview(outcome.rows, project),
        )
        for outcome in outcomes
    ]
