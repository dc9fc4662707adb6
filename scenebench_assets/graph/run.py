"""Materializing a project in this process, and judging the result."""

import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import dagster as dg
from sqlalchemy.exc import DBAPIError

from scenebench_assets.config import load_project, project_root
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.store import CheckRecord
from scenebench_assets.core.work import Progress
from scenebench_assets.graph.definitions import build_definitions
from scenebench_assets.graph.instance import dagster_home
from scenebench_assets.graph.run_state import OUTPUT_ASSETS, Caller
from scenebench_assets.graph.sensor import JOB, QUIET
from scenebench_assets.pipeline.build import locked
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.project import Project, ProjectSettings
from scenebench_assets.pipeline.refusals import last_refusal
from scenebench_assets.report.checks import mark_checks_behind
from scenebench_assets.report.outputs import UNDER_WAY, Outputs, mark_behind

_TERM = re.compile(r'\w+:\s*(?:"[^"]*"|[\w*/.-]+)')


@dataclass(frozen=True)
class RunResult:
    ok: bool
    """Every expected check ran, and no error check failed."""
    checks: list[CheckRecord]
    """Of the selected assets, and of all that they rest on."""
    outputs: Outputs

    @property
    def failed(self) -> list[CheckRecord]:
        return [record for record in self.checks if not record.passed]


def load_for_run(folder: Path | str) -> Project:
    """Under settings that cannot be read nothing is known to be current, so the outputs are marked."""
    try:
        return load_project(folder)
    except (InputError, OSError) as error:
        _mark_failed(Project(project_root(folder), ProjectSettings(), ()), error)
        raise


def _mark_failed(project: Project, error: BaseException) -> None:
    # On a full disk the first error is the one to report.
    with suppress(OSError, InputError):
        if project.state.is_dir():
            mark_behind(project, Progress(), error)


def materialize(project: Project, select: str | None = None, progress: Progress | None = None) -> RunResult:
    """Build the selected assets, along with any table they need that this release has not built."""
    try:
        return _materialize(project, select, progress)
    except BaseException as error:
        _mark_failed(project, error)
        raise


def _materialize(project: Project, select: str | None, progress: Progress | None) -> RunResult:
    caller = Caller(progress or Progress())
    definitions = build_definitions(project, caller=caller)
    selected = _resolve(project, definitions, select)
    caller.answered_for = answered_for = _answered_for(project, selected)
    with locked(project, "outputs", Progress()):
        mark_checks_behind(project.out, UNDER_WAY)
    try:
        with dg.DagsterInstance.from_config(str(dagster_home(project))) as instance:
            result = definitions.resolve_job_def(JOB).execute_in_process(
                run_config=QUIET,
                instance=instance,
                raise_on_error=False,
                asset_selection=[dg.AssetKey(name) for name in selected],
            )
    except DBAPIError as error:
        problem = f"the run history cannot be written: {error.orig}. If the disk is not full, delete this folder"
        raise InputError(problem, project.out / "dagster") from error
    if caller.outputs is None:
        errors = (getattr(event.event_specific_data, "error", None) for event in result.all_events)
        causes = [(error.cause or error).message.strip() for error in errors if error]
        raise InputError(f"the run did not finish: {causes[-1] if causes else 'it was interrupted'}")
    tables = caller.outputs.tables
    checks = [record for record in tables.checks if record.asset in answered_for]
    all_passed = not any(record.is_failed_error for record in checks)
    return RunResult(result.success and all_passed and answered_for.isdisjoint(tables.stale), checks, caller.outputs)


def _resolve(project: Project, definitions: dg.Definitions, select: str | None) -> set[str]:
    """The assets to build. The paper or the report, asked for alone, needs every table."""
    if select is None:
        return {*project.tables, *OUTPUT_ASSETS}
    selected = {name for part in select.split(",") for name in _named(project, definitions, part.strip())}
    needed = set(project.tables) if selected.isdisjoint(project.tables) else project.above(selected)
    freshness = Freshness(project)
    return selected | {name for name in needed if not freshness.usable(name)}


def _named(project: Project, definitions: dg.Definitions, selection: str) -> set[str]:
    graph = [asset for asset in definitions.assets or () if isinstance(asset, dg.AssetsDefinition)]
    known = {*project.tables, *OUTPUT_ASSETS}
    try:
        # Dagster's parser warns of its own use of a beta parameter.
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            # Each term must name something too, or a slip joined by `or` to a good one would pass unseen.
            texts = [selection, *_TERM.findall(selection)]
            keys, *terms = (dg.AssetSelection.from_string(text).resolve(graph) for text in texts)
        if (names := known & {key.to_user_string() for key in keys}) and all(terms):
            return names
    except dg.DagsterError, ValueError:
        pass
    groups = [f"group:{name}" for name in (*project.recorded_settings, "outputs")]
    raise InputError(
        f"--select {selection!r} names no asset of this project, in whole or in part. Beside `and` or `or`, write "
        f"key:NAME. The groups are: {', '.join(groups)}. The assets are: {', '.join(sorted(known))}"
    )


def _answered_for(project: Project, selected: set[str]) -> set[str]:
    """The selection and all that it rests on. The paper and the report rest on every table that has been tried."""
    if selected.isdisjoint(OUTPUT_ASSETS):
        return selected | project.above(selected)
    return selected | {name for name in project.tables if project.store.provenance(name) or last_refusal(project, name)}
