"""Materializing a project in this process, and judging the result."""

import re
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
from scenebench_assets.graph.status import refusal, unbuilt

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


def materialize(project: Project, select: str | None = None, progress: Progress | None = None) -> RunResult:
    """Build the selected assets, along with any table they need that this release has not built."""
    state = RunState(progress or Progress())
    definitions = build_definitions(project, state=state)
    selected = _resolve(project, definitions, select)
    state.selected = _answered_for(project, selected)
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
    checks = [record for record in state.outputs.tables.checks if record.asset in state.selected]
    return RunResult(result.success and not failed_errors(checks, state.selected), checks, state.outputs)


def _resolve(project: Project, definitions: dg.Definitions, select: str | None) -> set[str]:
    """The assets to build. The paper or the report, asked for alone, needs every table."""
    tables = tables_of(project)
    if select is None:
        return {*tables, *OUTPUT_ASSETS}
    selected = {name for part in select.split(",") for name in _named(definitions, part.strip())}
    needed = set(tables) if selected.isdisjoint(tables) else upstream_of(selected, tables)
    return selected | unbuilt(project, needed)


def _named(definitions: dg.Definitions, selection: str) -> set[str]:
    graph = definitions.resolve_asset_graph()
    try:
        # Dagster's parser warns of its own use of a beta parameter.
        with warnings.catch_warnings(action="ignore", category=dg.BetaWarning):
            # Each term must name something too, or a slip joined by `or` to a good one would pass unseen.
            texts = [selection, *_TERM.findall(selection)]
            keys, *terms = (dg.AssetSelection.from_string(text).resolve(graph) for text in texts)
        if keys and all(terms):
            return {key.to_user_string() for key in keys}
    except dg.DagsterError, ValueError:
        pass
    groups = sorted({f"group:{spec.group_name}" for spec in definitions.resolve_all_asset_specs()})
    names = sorted(key.to_user_string() for key in graph.get_all_asset_keys())
    raise InputError(
        f"--select {selection!r} names no asset of this project, in whole or in part. Beside `and` or `or`, write "
        f"key:NAME. The groups are: {', '.join(groups)}. The assets are: {', '.join(names)}"
    )


def _answered_for(project: Project, selected: set[str]) -> set[str]:
    """The selection and all that it rests on. The paper and the report rest on every table that has been tried."""
    tables = tables_of(project)
    if selected.isdisjoint(OUTPUT_ASSETS):
        return selected | upstream_of(selected, tables)
    return selected | {name for name in tables if project.store.provenance(name) or refusal(project, name)}
