"""The one factory that turns a project into Dagster definitions."""

import dagster as dg

from scenebench_assets.graph.assets import output_assets, table_asset
from scenebench_assets.graph.recipes import recipe_specs
from scenebench_assets.graph.run_state import RESOURCE, Caller, run_resource
from scenebench_assets.graph.sensor import watching_sensor
from scenebench_assets.pipeline.project import Project

Definitions = dg.Definitions


def build_definitions(
    project: Project, *, alone: bool = True, caller: Caller | None = None, problem: str | None = None
) -> Definitions:
    """`alone`, steps share a process, since starting one costs more than most steps. Merged, the host decides.

    `problem` is what is wrong with today's settings, where `project` has the last good ones. Each step fails with it.
    """
    tables = [table_asset(project, name, problem) for name in project.tables]
    return Definitions(
        assets=[*recipe_specs(project), *tables, output_assets(project, problem)],
        sensors=[watching_sensor(project)],
        resources={RESOURCE: run_resource(project, caller)},
        executor=dg.in_process_executor if alone else None,
    )
