"""The one way a table is built: kept if current, else computed, checked, and published or refused."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import pandas as pd
from filelock import FileLock, Timeout
from pandera.errors import SchemaErrors

from scenebench_assets.core.checks import SCHEMA, CheckResult, TableResult
from scenebench_assets.core.errors import InputError, ServiceError
from scenebench_assets.core.schema import name_columns, validated
from scenebench_assets.core.store import CheckRecord, Provenance
from scenebench_assets.core.work import Progress, WorkContext
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.lane import TableSpec
from scenebench_assets.pipeline.markdown import preview
from scenebench_assets.pipeline.project import Project
from scenebench_assets.pipeline.published import all_inputs
from scenebench_assets.pipeline.refusals import Refusal, record_refusal
from scenebench_assets.pipeline.step import Step


@dataclass(frozen=True)
class Attempt:
    checks: list[CheckRecord]
    published: tuple[pd.DataFrame, Provenance] | None = None
    reused: bool = False
    may_pass: bool = False
    """For one that published nothing: whether the same recipe could succeed next time."""
    crash: Exception | None = None
    """A fault of ours rather than of the input, so its traceback is worth keeping."""


@contextmanager
def locked(project: Project, name: str, progress: Progress) -> Iterator[None]:
    """A lock for each table lets a label drop pass a long audit. The system frees it if its holder is killed."""
    lock = FileLock(project.state / f"{name}.lock")
    try:
        lock.acquire(timeout=2)
    except Timeout:
        progress.say(f"Waiting for another run to finish {name}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def build_tables(project: Project, progress: Progress | None = None) -> dict[str, Attempt]:
    """Every table, without Dagster and without the paper or the report. Those below a refused one are left out."""
    attempts: dict[str, Attempt] = {}
    for name in project.tables:
        if all(parent in attempts and attempts[parent].published for parent in project.parents(name)):
            attempts[name] = build_table(project, name, progress or Progress())
    return attempts


def build_table(
    project: Project, name: str, progress: Progress, on_change: Callable[[], Any] = lambda: None
) -> Attempt:
    """`on_change` is called where all that shows the table is about to fall behind, and again once it has."""
    table = project.tables[name]
    work = WorkContext(project.out / "cache", project.config.compute, progress)
    step = Step(project, project.settings(table.lane.name).only(table.settings), work)
    with progress.step(name), locked(project, name, progress):
        freshness = Freshness(project)
        upstream = freshness.upstream(name)
        try:
            attempt = _kept(freshness, name) or _computed(step, table, freshness, on_change)
        except (InputError, OSError) as error:
            may_pass = isinstance(error, ServiceError | OSError)
            attempt = Attempt(_records(project, table, [SCHEMA.failed(str(error))]), may_pass=may_pass)
        except Exception as error:
            message = f"unexpected {type(error).__name__}: {error}. The run's log in the UI has the traceback"
            attempt = Attempt(_records(project, table, [SCHEMA.failed(message)]), may_pass=True, crash=error)
        refusal = None
        if not attempt.published:
            refusal = Refusal(**_recipe(step, table, upstream), checks=attempt.checks, may_pass=attempt.may_pass)
        record_refusal(project, name, refusal)
    return attempt


def remove_unused_tables(project: Project) -> None:
    """Delete the tables that the settings no longer call for, with their files. Caches stay."""
    for name in {name for lane in project.lanes for name in lane.tables} - project.tables.keys():
        _remove_files(project, project.store.provenance(name), set())
        project.store.remove(name)
        record_refusal(project, name, None)


def _kept(freshness: Freshness, name: str) -> Attempt | None:
    record = freshness.stored(name)
    if record and record.reusable and freshness.own(name).is_current:
        with suppress(InputError):
            return Attempt(record.checks, (freshness.project.store.read(name), record), reused=True)
    return None


def _computed(step: Step, table: TableSpec, freshness: Freshness, on_change: Callable[[], Any]) -> Attempt:
    project, frames = step.project, dict.fromkeys(table.upstream)
    on_change()
    for name in project.parents(table.name):
        # Provenance first: if another run replaces the table in between, ours is marked stale and not current.
        if (record := freshness.usable(name)) is None:
            raise InputError(f"it is built from {name}, which has not been materialized by this release")
        step.upstream[name], frames[name] = record, project.store.read(name)
    above = {name: record for name in project.above([table.name]) if (record := freshness.stored(name))}
    built = table.build(step, **frames)
    try:
        frame = validated(table.model, built.frame)
    except SchemaErrors as errors:
        return Attempt(_records(project, table, [_schema_failure(errors), *built.outcomes]))
    outcomes = [SCHEMA.passed(), *built.outcomes]
    if not _blocks(outcomes):
        reported = {outcome.check for outcome in outcomes}
        outcomes += [check.failed("this check did not run") for check in table.checks if check not in reported]
    checks = _records(project, table, outcomes)
    if _blocks(outcomes):
        return Attempt(checks, may_pass=not built.reusable)
    record = project.store.publish(table.model, frame, _provenance(step, table, built, checks, above))
    _remove_files(project, freshness.stored(table.name), set(record.files))
    on_change()
    return Attempt(checks, (frame, record))


def _blocks(outcomes: list[CheckResult]) -> bool:
    return any(not outcome.passed and outcome.check.level == "block" for outcome in outcomes)


def _recipe(step: Step, table: TableSpec, upstream: dict[str, str]) -> dict[str, Any]:
    settings = step.project.recorded_settings[table.lane.name]
    return {"code": table.lane.code, "settings": settings, "inputs": step.inputs(), "upstream": upstream}


def _provenance(
    step: Step, table: TableSpec, built: TableResult, checks: list[CheckRecord], above: dict[str, Provenance]
) -> Provenance:
    return Provenance(
        **_recipe(step, table, {name: record.digest for name, record in step.upstream.items()}),
        lane=table.lane.name,
        folder_names={step.project.relative(folder): folder.name for folder in built.named_after},
        inputs_above={path: mark for name in step.upstream for path, mark in all_inputs(above, name).items()},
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


def _schema_failure(errors: SchemaErrors) -> CheckResult:
    cases = errors.failure_cases
    first = cases.iloc[0]
    example = f"{first['column']} = {first['failure_case']!r} fails {first['check']}"
    message = f"values that break the schema: {len(cases):,} (first: {example})"
    rows = errors.data.loc[errors.data.index.intersection(cases["index"].dropna())]
    return SCHEMA.failed(message, rows if len(rows) else cases)


def _records(project: Project, table: TableSpec, outcomes: list[CheckResult]) -> list[CheckRecord]:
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
