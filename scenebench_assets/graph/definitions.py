"""The one factory that turns a project into Dagster definitions."""

import dagster as dg

from scenebench_assets.config import Project
from scenebench_assets.graph.assets import RESOURCE, RunState, output_assets, run_resource, table_asset
from scenebench_assets.graph.catalog import tables_of
from scenebench_assets.graph.sensor import label_sensors

Definitions = dg.Definitions


def build_definitions(project: Project, *, in_process: bool = True, state: RunState | None = None) -> Definitions:
    """Steps run in one process, since starting one for each costs more than most steps do."""
    return Definitions(
        assets=[*(table_asset(project, table) for table in tables_of(project).values()), output_assets(project)],
        sensors=label_sensors(project),
        resources={RESOURCE: run_resource(project, state)},
        executor=dg.in_process_executor if in_process else None,
    )
