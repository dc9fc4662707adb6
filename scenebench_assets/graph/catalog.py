"""Every table that scenebench can build, and which of them a project calls for."""

from scenebench_assets.config import Project
from scenebench_assets.graph import audit, execution, review, screening, visibility, world_model
from scenebench_assets.graph.lane import TableAsset

_LANES = [execution.lane, visibility.lane, audit.lane, screening.lane, world_model.lane, *review.lanes]
TABLES = {table.name: table for lane in _LANES for table in lane.tables}
LABEL_TABLES = {"visibility": "visibility_labels", "audit": "audit_labels", "world_model": "wm_verdicts"}
"""Where each lane's labels enter the graph."""


def tables_of(project: Project) -> dict[str, TableAsset]:
    return {
        name: table
        for name, table in TABLES.items()
        if (settings := project.settings(table.lane)) is not None and table.when(settings)
    }


def upstream_of(names: set[str], tables: dict[str, TableAsset]) -> set[str]:
    """Every table that the named ones are built from, directly or not."""
    parents = {parent for name in names & set(tables) for parent in tables[name].upstream if parent in tables}
    return parents and parents | upstream_of(parents, tables)


def with_downstream(names: set[str], tables: dict[str, TableAsset]) -> set[str]:
    return names | {name for name in tables if upstream_of({name}, tables) & names}
