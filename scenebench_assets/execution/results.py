"""Results of every kind as one frame, with a row for each trial, answer or count."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from scenebench_assets.core.settings import Renames
from scenebench_assets.execution.cell_names import cells_from_folders, cells_from_path, folder_names, pooled_files
from scenebench_assets.execution.counts import WIDE_VALUE
from scenebench_assets.execution.meanings import EPISODE_COLUMNS
from scenebench_assets.execution.result_files import ResultFiles, result_files
from scenebench_assets.execution.schemas import TRACKS
from scenebench_assets.execution.settings import Words
from scenebench_assets.execution.sheets import Wide, lengthened
from scenebench_assets.execution.words import OUTCOME_WORDS, as_flags
from scenebench_assets.formats.cells import normalized
from scenebench_assets.formats.path_columns import Named
from scenebench_assets.formats.tables import Field, expected_names, their_names, typed_files

_FLAGS = ("success", "reached", "lifted", "claimed_done")
RESULT_FIELDS = (
    Field("plan_id"),
    Field("query_id"),
    Field("cell", "name"),
    Field("training_seed", "name"),
    Field("answer_id"),
    Field("track", "name"),
    *(Field(name, "boolean", synonyms=OUTCOME_WORDS) for name in _FLAGS),
    Field("distance_m", "number"),
    Field("position", "json"),
    Field("error"),
    Field("episode_id"),
)
COUNT_FIELDS = (Field("n_trials"), Field("n_success"), Field("success_rate"))


@dataclass(frozen=True)
class Results:
    rows: pd.DataFrame
    """Typed, with `RESULT_FIELDS` and `COUNT_FIELDS`."""
    lost: tuple[str, ...] = ()
    """What the files themselves show to be absent: shards, episodes, or all of a file's rows."""
    pooled: dict[str, list[str]] = field(default_factory=dict)
    """The files of each cell that is named after a folder and has several."""
    episodes_mapped: bool = False
    """The mapping or the format says what `episode_id` is, so it is taken as it stands."""
    path_strata: tuple[str, ...] = ()
    """The `strata` columns that a path or a sheet's headers give, within each of whose values ids start again."""
    path_others: tuple[str, ...] = ()
    """The other columns of the path that name neither the cell, its track, its seed nor a query."""


def read_results(
    pattern: Path,
    columns: Renames | None = None,
    strata: Sequence[str] | None = None,
    encoding: str | None = None,
    *,
    metrics: Sequence[str] = (),
    values: Mapping[str, Words] | None = None,
    wide: Wide | None = None,
    has_n_trials: bool = False,
    files: Named | None = None,
) -> Results:
    """Every result in the files that a path, a glob or a tool's output folder names. See `read_queries`.

    `metrics` and `values` are as in `[exec]`, and `has_n_trials` says that `n_trials` is set there. `files` narrows the
    pattern to these.
    """
    columns, values, mapping = columns or {}, values or {}, their_names(columns or {})
    files = result_files(pattern) if files is None else files
    stratified = [*map(normalized, strata or ())]
    in_path = list(next(iter(files.values()), {}))
    spent = {part for name in (*stratified, "track", "training_seed", "query_id") for part in mapping.get(name, [name])}
    folders = folder_names(pattern, list(files), spent)
    # The user's own words are not ours to refuse, so flags are read as text.
    fields = [replace(each, kind="text") if each.name in _FLAGS else each for each in (*RESULT_FIELDS, *COUNT_FIELDS)]
    headers = [*wide.headers.values()] if wide else []
    source = ResultFiles(
        folders, expected_names([*fields, *map(Field, [*headers, *map(normalized, metrics)])], columns), encoding
    )
    also = None if strata is None else [*strata, *metrics, *headers]
    rows = typed_files(source.parts(files), fields, columns, also)
    rows["_file"] = rows["_file"].astype("category")
    if wide and not rows.empty:
        own = [*map(normalized, metrics), "n_trials", "error", "video"]
        rows = lengthened(rows, wide, own, stratified, values.get("success", Words()), has_n_trials)
    if WIDE_VALUE in rows or (
        "success" not in mapping and not mapping.keys().isdisjoint(["n_success", "success_rate"])
    ):
        counted = rows.filter(["n_success", "success_rate", WIDE_VALUE]).notna().any(axis=1)
        rows["success"] = rows["success"].mask(counted)
    rows = rows.assign(**{name: as_flags(rows, name, values) for name in _FLAGS})
    rows["track"] = rows["track"].mask(rows["track"].str.lower().isin(TRACKS), rows["track"].str.lower())
    rows["cell"] = rows["cell"].fillna(cells_from_path(rows, [name for name in in_path if name not in spent]))
    # A row with a plan_id belongs to that plan's cells.
    cells = cells_from_folders(rows[rows["plan_id"].isna() | rows["cell"].notna()], folders, columns, strata)
    rows["cell"] = rows["cell"].fillna(cells)
    # As part of an id it is a counter that repeats across tasks, and names nothing that queries share.
    in_ids = set(mapping.get("query_id", ()))
    if "episode_id" not in mapping and "episode_id" in in_ids:
        rows["episode_id"] = None
    is_counter = rows["episode_id"].isna().all() and (source.of_a_tool or not in_ids.isdisjoint(EPISODE_COLUMNS))
    restarting = {*in_path, *([wide.target] if wide else ())} - in_ids - {"cell", "track", "training_seed"}
    return Results(
        rows.reset_index(drop=True),
        source.lost(),
        pooled_files(rows["_file"], cells) if not spent.intersection(in_path) else {},
        "episode_id" in mapping or bool(is_counter),
        tuple(name for name in stratified if not restarting.isdisjoint(mapping.get(name, [name]))),
        tuple(sorted(restarting - spent - set(mapping.get("cell", ())))),
    )
