"""Rows and sentences as Markdown, which the Dagster UI shows."""

import re
from typing import Any

import pandas as pd

from scenebench_assets.pipeline.project import Project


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
