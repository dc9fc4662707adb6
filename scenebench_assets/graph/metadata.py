"""What the Dagster UI shows of a table."""

import re
from typing import Any

import dagster as dg
import pandas as pd

from scenebench_assets.config import Project
from scenebench_assets.core.schema import Table, arrow_schema
from scenebench_assets.core.store import Provenance


def plain(text: str) -> str:
    """Escape Markdown, so that an image or a link in a user's text stays text."""
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def preview(frame: pd.DataFrame, project: Project, rows: int = 10) -> str:
    def cell(value: Any) -> str:
        if pd.api.types.is_scalar(value) and pd.isna(value):
            return ""
        return plain(f"{value:.4g}" if isinstance(value, float) else project.shorten(str(value))[:120])

    lines = [
        map(cell, frame.columns),
        ["---"] * frame.shape[1],
        *(map(cell, row) for row in frame.head(rows).astype(object).to_numpy()),
    ]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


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
