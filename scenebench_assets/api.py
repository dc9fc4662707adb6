"""The Python API: run a project, read its tables, or merge its assets into your own Dagster definitions.

To call one lane on DataFrames, without a project or Dagster, import its package.
"""

import warnings
from pathlib import Path

import pandas as pd

from scenebench_assets.config import load_project
from scenebench_assets.core.errors import InputError
from scenebench_assets.graph.definitions import Definitions, build_definitions
from scenebench_assets.graph.run import RunResult, load_for_run, materialize
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.published import all_inputs

__all__ = ["InputError", "RunResult", "definitions", "run", "table"]


def run(folder: Path | str, select: str | None = None) -> RunResult:
    """Do what `scenebench run` does, silently. A failed check does not raise: look at `ok` and `failed`."""
    return materialize(load_for_run(folder), select)


def table(folder: Path | str, name: str) -> pd.DataFrame:
    """A published table, with its provenance in `attrs`. Warns if it no longer matches its inputs.

    `attrs["inputs"]` has the fingerprint of every file behind the table, those of its upstream tables included.
    """
    project = load_project(folder)
    freshness = Freshness(project)
    records = {known: record for known in project.store.names() if (record := freshness.stored(known))}
    if name not in records:
        raise InputError(f"there is no table {name}. Tables: {', '.join(records) or 'none yet. `run` builds them'}")
    if stale := freshness.stale([name]):
        warnings.warn(f"{name} is out of date: {stale[name]}", stacklevel=2)
    frame = project.store.read(name)
    frame.attrs = records[name].model_dump(include={"upstream", "settings", "facts"})
    frame.attrs["inputs"] = all_inputs(records, name, stale)
    return frame


def definitions(folder: Path | str) -> Definitions:
    """The project's assets, checks and sensor, for `dagster.Definitions.merge`. Your executor stays in charge."""
    return build_definitions(load_project(folder), alone=False)
