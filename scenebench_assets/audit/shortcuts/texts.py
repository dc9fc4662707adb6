"""Atomic-action texts that give away their source."""

import pandas as pd
import pandera.pandas as pa

from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.schema import Table

FREQUENT = 5


class L1Texts(Table):
    """A distinct atomic-action text among the sampled windows."""

    l1: str = pa.Field(unique=True, description="The text, exactly as the trainer gets it.")
    n_windows: int = pa.Field(ge=1, description="Sampled windows that have it.")
    n_sources: int = pa.Field(ge=1, description="Sources that those windows are from.")
    sources: list[str] = pa.Field(description="Their names.")

    class Config:
        name = "l1_texts"


def count_l1_texts(windows: pd.DataFrame) -> TableResult:
    """`windows` needs `source` and `l1`. The facts hold the three counts, and the windows that have no text."""
    worded = windows[windows["l1"].fillna("") != ""].sort_values("source")
    sources: dict[str, list[str]] = {}
    for text, source in worded[["l1", "source"]].drop_duplicates().itertuples(index=False):
        sources.setdefault(text, []).append(source)
    table = worded.groupby("l1").agg(n_windows=("source", "size"), n_sources=("source", "nunique")).reset_index()
    table["sources"] = pd.Series([sources[text] for text in table["l1"]], dtype=object)
    frequent = table[table["n_windows"] >= FREQUENT]
    facts = {
        "n_distinct": len(table),
        "n_frequent": len(frequent),
        "n_one_source": int((frequent["n_sources"] == 1).sum()),
        "n_without_text": len(windows) - len(worded),
    }
    return TableResult(table.sort_values("n_windows", ascending=False, kind="stable"), facts=facts)
