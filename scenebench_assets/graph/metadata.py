"""What the Dagster UI shows of a table."""

from typing import Any

import dagster as dg
import pandas as pd

from scenebench_assets.core.schema import Table, arrow_schema
from scenebench_assets.core.store import Provenance
from scenebench_assets.pipeline.markdown import preview
from scenebench_assets.pipeline.project import Project


def column_schema(model: type[Table]) -> dg.TableSchema:
    types = arrow_schema(model)
    return dg.TableSchema(
        columns=[
            dg.TableColumn(
                name,
                str(types.field(name).type),
                column.description,
                dg.TableColumnConstraints(
                    nullable=column.nullable, other=[str(check.error or check.name) for check in column.checks]
                ),
            )
            for name, column in model.to_schema().columns.items()
        ]
    )


def materialization(
    project: Project, name: str, frame: pd.DataFrame, record: Provenance, reused: bool
) -> dict[str, Any]:
    return {
        "dagster/row_count": len(frame),
        "preview": dg.MetadataValue.md(preview(frame, project)),
        "path": dg.MetadataValue.path(project.store.path(name)),
        "inputs unchanged": reused,
        "provenance": dg.MetadataValue.json(
            record.model_dump(mode="json", include={"inputs", "upstream", "settings", "facts"})
        ),
    }
