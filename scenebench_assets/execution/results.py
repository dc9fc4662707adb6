"""Result files of every kind as one frame: our own columns, vla-evaluation-harness and RoboLab."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from scenebench_assets.core.paths import expand, nameable
from scenebench_assets.core.settings import Renames
from scenebench_assets.execution.cell_names import cells_from_folders, folder_names, pooled_files
from scenebench_assets.execution.meanings import EPISODE_COLUMNS
from scenebench_assets.execution.schemas import TRACKS
from scenebench_assets.formats import robolab, vla_harness
from scenebench_assets.formats.rows import JSON_SUFFIXES, TABLE_SUFFIXES, json_records, records_frame
from scenebench_assets.formats.tables import Field, read_table, stacked, their_names, typed

RESULT_FIELDS = (
    Field("plan_id"),
    Field("query_id"),
    Field("cell", "name"),
    Field("answer_id"),
    Field("track", "choice", choices=TRACKS),
    Field("success", "boolean"),
    Field("reached", "boolean"),
    Field("distance_m", "number"),
    Field("position", "json"),
    Field("lifted", "boolean"),
    Field("claimed_done", "boolean"),
    Field("error"),
    Field("episode_id"),
)


@dataclass(frozen=True)
class Results:
    rows: pd.DataFrame
    lost: tuple[str, ...] = ()
    """What the files themselves show to be absent: shards, episodes, or all of a file's rows."""
    pooled: dict[str, list[str]] = field(default_factory=dict)
    """The files of each cell that is named after a folder and has several."""
    episodes_mapped: bool = False
    """The mapping or the format says what `episode_id` is, so it is taken as it stands."""


def read_results(
    pattern: Path, columns: Renames | None = None, strata: Sequence[str] | None = None, encoding: str | None = None
) -> Results:
    """Every result in the files that a path, a glob or either tool's output folder names. See `read_queries`."""
    frames, lost, runs = [], [], defaultdict(list)
    files, from_a_tool = _files(pattern), False
    folders = folder_names(pattern, files)
    for path in files:
        folder = folders[str(path)]
        if path.suffix.lower() in JSON_SUFFIXES:
            records = json_records(path, encoding)
            first = next(iter(records.values()), None)
            if vla_harness.is_suite(first):
                suites = [vla_harness.parse_suite(record, path) for record in records.values()]
                for suite in suites:
                    runs[folder, suite.benchmark].append(suite)
                raw, from_a_tool = pd.concat([vla_harness.episodes(suite, path) for suite in suites]), True
            else:
                raw = records_frame(records, path)
                if robolab.is_episode(first) and "query_id" not in raw:
                    raw, from_a_tool = _from_robolab(raw, path, folder), True
            rows = typed(raw, RESULT_FIELDS, columns, path, also=strata or ())
        else:
            rows = read_table(path, RESULT_FIELDS, columns, strata, encoding=encoding)
        if rows.empty:
            lost.append(f"{folder}/{path.name}: no rows")
        frames.append(rows)
    for (folder, benchmark), suites in runs.items():
        lost += [f"{folder}/{benchmark}: {loss}" for loss in vla_harness.losses(suites)]
    rows = stacked(frames, RESULT_FIELDS)
    # A row with a plan_id belongs to that plan's cells.
    cells = cells_from_folders(rows[rows["plan_id"].isna() | rows["cell"].notna()], folders, columns, strata)
    rows["cell"] = rows["cell"].fillna(cells)
    mapping = their_names(columns or {})
    # As part of an id it is a counter that repeats across tasks, and names nothing that queries share.
    in_ids = set(mapping.get("query_id", ()))
    if "episode_id" not in mapping and "episode_id" in in_ids:
        rows["episode_id"] = None
    is_counter = rows["episode_id"].isna().all() and (from_a_tool or not in_ids.isdisjoint(EPISODE_COLUMNS))
    return Results(rows, tuple(lost), pooled_files(rows["_file"], cells), "episode_id" in mapping or bool(is_counter))


def _files(pattern: Path) -> list[Path]:
    files = expand(pattern)
    outputs = {path.parent for path in files if robolab.is_results_file(path) or vla_harness.is_results_file(path)}
    if pattern.is_dir():
        # Below these tools' results lie videos, settings and rows for each step, and beside them logs and databases.
        files = [
            path
            for path in files
            if outputs.isdisjoint(path.parents) or (path.parent in outputs and path.suffix.lower() in TABLE_SUFFIXES)
        ]
    superseded = {
        path.with_suffix(".json") for path in files if robolab.is_results_file(path) and path.suffix != ".json"
    }
    return [nameable(path) for path in files if path not in superseded]


def _from_robolab(raw: pd.DataFrame, path: Path, folder: str) -> pd.DataFrame:
    episodes = typed(raw, robolab.FIELDS, origin=path).set_axis(raw.index)
    # The same episode under a vaguer instruction is another query.
    wording = ("/" + episodes["instruction_type"]).mask(episodes["instruction_type"] == "default").fillna("")
    return raw.assign(
        query_id=episodes["env_name"] + wording + "/" + episodes["episode"].astype("str"),
        cell=episodes["policy"],
        task=episodes["task_name"].fillna(episodes["env_name"]),
        folder=folder,
    )
