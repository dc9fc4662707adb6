"""Materializing a project in this process, and judging the result."""

import warnings
from dataclasses import dataclass

import dagster as dg
from sqlalchemy.exc import DBAPIError

from scenebench_assets.config import Project
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.store import CheckRecord
from scenebench_assets.core.work import Progress
from scenebench_assets.graph.assets import OUTPUT_ASSETS, RunState, failed_errors
from scenebench_assets.graph.catalog import tables_of, upstream_of
from scenebench_assets.graph.definitions import build_definitions
from scenebench_assets.graph.instance import dagster_home
from scenebench_assets.graph.outputs import Outputs, remove_checks


@dataclass(frozen=True)
class RunResult:
    ok: bool
    """Every expected check ran, and no error check failed."""
    checks: list[CheckRecord]
    outputs: Outputs

    @property
    def failed(self) -> list[CheckRecord]:
        return [record for record in self.checks if not record.passed]


def materialize(project: Project, select: str | None = None, progress: Progress | None = None) -> RunResult:
    """Build the selected assets, along with any table they need that has never been built."""
    state = RunState(progress or Progress())
    definitions = build_definitions(project, state=state)
    selected = _resolve(project, definitions, select)
    remove_checks(project)
    try:
        with dg.DagsterInstance.from_config(str(dagster_home(project))) as instance:
            result = definitions.resolve_implicit_global_asset_job_def().execute_in_process(
                run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
                instance=instance,
                raise_on_error=False,
                asset_selection=[dg.AssetKey(name) for name in selected],
            )
    except DBAPIError as error:
        problem = f"the run history cannot be written: {error.orig}. If the disk is not full, delete this folder"
        raise InputError(problem, project.out / "dagster") from error
    if state.outputs is None:
        errors = (getattr(event.event_specific_data, "error", None) for event in result.all_events)
        causes = [(error.cause or error).message.strip() for error in errors if error]
        raise InputError(f"the run did not finish: {causes[-1] if causes else 'it was interrupted'}")
    checks = state.outputs.tables.checks
    return RunResult(result.success and not failed_errors(checks, selected), checks, state.outputs)


def _resolve(project: Project, definitions: dg.Definitions, select: str | None) -> set[str]:
    tables = tables_of(project)
    everything = [*tables, *OUTPUT_ASSETS]
    if select is None:
        return set(everything)
    graph = definitions.resolve_asset_graph()
    try:
        # Dagster's parser warns of its own use of a beta parameter.
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            parts = [dg.AssetSelection.from_string(part.strip()) for part in select.split(",")]
        keys = [key for part in parts for key in part.resolve(graph)]
    except dg.DagsterError, ValueError:
        keys = []
    if not keys:
        hint = "Beside `and` or `or`, write key:NAME. The assets are"
        raise InputError(f"--select {select} names no asset of this project. {hint}: {', '.join(everything)}")
    selected = {key.to_user_string() for key in keys}
    return selected | (upstream_of(selected, tables) - set(project.store.names()))
