"""The one factory that turns a project into Dagster definitions."""

import dagster as dg

from scenebench_assets.config import Project
from scenebench_assets.graph.assets import RESOURCE, RunState, output_assets, run_resource, table_asset
from scenebench_assets.graph.catalog import tables_of
from scenebench_assets.graph.sensor import label_sensors

Definitions = dg.Definitions


def build_definitions(project: Project, *, alone: bool = True, state: RunState | None = None) -> Definitions:
    """`alone`, steps share a process, since starting one costs more than most steps. Merged, the host decides."""
    return Definitions(
        assets=[*(table_asset(project, table) for table in tables_of(project).values()), output_assets(project)],
        sensors=label_sensors(project),
        resources={RESOURCE: run_resource(project, state)},
        executor=dg.in_process_executor if alone else None,
    )
