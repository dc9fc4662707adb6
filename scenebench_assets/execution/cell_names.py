"""Naming the cell of rows that name none, without pooling two policies or splitting one."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import pandas as pd

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.core.paths import PLACEHOLDER, fixed_folder
from scenebench_assets.core.settings import Renames
from scenebench_assets.formats.cells import as_name, as_names, normalized, texts
from scenebench_assets.formats.tables import their_names

_POLICY_WORDS = ("policy", "method", "model", "strategy", "checkpoint", "ckpt", "agent", "algorithm", "algo", "variant",
                 "approach", "controller", "system", "experiment", "exp")  # fmt: skip
POLICY_COLUMNS = [f"{word}{ending}" for word in _POLICY_WORDS for ending in ("", "_name", "_id", "_type", "_path")]
TASK_COLUMNS = ("benchmark", "suite", "task", "task_id", "task_index", "task_name", "instruction", "level", "env",
                "env_id", "env_name", "scene", "scene_id")  # fmt: skip
RUN_SEEDS = ("seed", "train_seed", "run_seed", "model_seed")
"""Columns that may be a `training_seed`."""
SEED_COLUMNS = (*RUN_SEEDS, "env_seed", "episode_seed", "eval_seed", "environment_seed")
_NEVER_POLICIES = {*TASK_COLUMNS, "query_id", "episode_id", "episode", "shard", "split", "seed", "date"}


def folder_names(pattern: Path, files: Iterable[Path], spent: Collection[str] = ()) -> dict[str, str]:
    """For each file, the name of what varies among the folders: `a` and `b` for `runs/*/eval/results.csv`.

    A level that only gives a task, or one of the `spent` columns, is no part of the name.
    """
    parents = {str(path): path.parent for path in files}
    folders = _naming_parts(pattern, set(parents.values()), {*spent, *TASK_COLUMNS})
    distinct = distinct_names(set(folders.values()))
    return {file: distinct[folders[parent]] for file, parent in parents.items()}


def distinct_names(folders: Collection[tuple[str, ...]]) -> dict[tuple[str, ...], str]:
    """For each of some different paths, the fewest of its parts that tell it from the others."""
    names = {parts: parts[-1] for parts in folders}
    if len(set(names.values())) < len(folders):
        common = Counter(part for parts in folders for part in set(parts))
        names = {
            parts: "/".join(part for part in parts if common[part] < len(folders)) or parts[-1] for parts in folders
        }
    if len(set(names.values())) < len(folders):
        start = _shared_start(folders)
        names = {parts: "/".join(parts[start:]) for parts in folders}
    return names


def _naming_parts(pattern: Path, folders: Collection[Path], spent: Collection[str]) -> dict[Path, tuple[str, ...]]:
    """Each folder's parts up to the pattern's last wildcard, so that a name stays as it is when runs are added."""
    base = fixed_folder(pattern)
    levels, dropped, naming = pattern.relative_to(base).parent.parts, set(), False
    for at, level in reversed(list(enumerate(levels))):
        names = {normalized(name) for name, _ in PLACEHOLDER.findall(level)}
        varies = bool(re.search(r"[*?\[]", level) or names - set(spent))
        naming = naming or varies
        if not varies and (names or not naming):
            dropped.add(at - len(levels) if "**" in levels[:at] else at)
    above, found = Path(os.path.normpath(base.absolute())).parts, {}
    for folder in folders:
        below = folder.parts[len(base.parts) :]
        kept = (part for at, part in enumerate(below) if dropped.isdisjoint((at, at - len(below))))
        found[folder] = (*above, *kept)
    return found


def _shared_start(folders: Collection[tuple[str, ...]]) -> int:
    """How many leading parts all folders share, leaving each at least its last."""
    levels = zip(*(parts[:-1] for parts in folders), strict=False)
    return len(list(itertools.takewhile(lambda level: len(set(level)) == 1, levels)))


def cells_from_path(rows: pd.DataFrame, in_path: Sequence[str]) -> pd.Series:
    """A path's `{policy}` or `{method}` names the cell, where it has just one such column."""
    named = [name for name in in_path if name in POLICY_COLUMNS]
    if len(named) != 1 or rows.empty:
        return rows["cell"]
    return as_names(rows[named[0]])


def cells_from_folders(
    rows: pd.DataFrame, names: dict[str, str], columns: Renames | None, strata: Sequence[str] | None = None
) -> pd.Series:
    """The cell of each row whose file names none. Raises where a column shows that one would pool several policies."""
    rows = rows[~rows["cell"].notna().groupby(rows["_file"]).transform("any").astype(bool)]
    cells = _merged_by_last_folder(rows["_file"].map(names).astype("str"), rows["query_id"])
    cells = cells.map({name: as_name(name) for name in cells.unique()}).astype("str")
    if their_names(columns or {}).get("cell") == ["folder"]:
        return cells
    stratified = {normalized(name) for name in strata or ()}
    for column in (
        name for name in (*POLICY_COLUMNS, *_named_as_files(rows)) if name in rows and name not in stratified
    ):
        values = as_names(rows[column])
        if not (pooled := values[values.groupby(cells).transform("nunique") > 1].dropna()).empty:
            cell = cells[pooled.index[0]]
            raise InputError(
                f"the column `{column}` holds {some(pooled[cells == cell].unique(), 3)}, which would be pooled as one "
                f'cell, {cell}. To tell them apart, add `cell = "{column}"` under [exec.columns]. To pool them, add '
                '`cell = "folder"`',
                rows.loc[pooled.index[0], "_file"],
            )
    return cells


def _named_as_files(rows: pd.DataFrame) -> list[str]:
    """Columns that say `ours` in `ours.csv` and `base` in `base.csv`, whatever they are called."""
    firsts = rows.drop_duplicates("_file")
    stems = firsts["_file"].map(lambda file: Path(file).stem).tolist()
    return [name for name in firsts if name not in _NEVER_POLICIES and texts(firsts[name]).tolist() == stems]


def _merged_by_last_folder(cells: pd.Series, queries: pd.Series) -> pd.Series:
    """In `<suite>/<policy>/`, the queries show which is the policy: they recur between policies, never within one."""
    last = cells.map({name: name.rpartition("/")[2] for name in cells.unique()})
    runs = pd.DataFrame({"folder": cells, "last": last, "query": queries}).dropna().drop_duplicates()
    if runs["query"].duplicated().any() and not runs.duplicated(["last", "query"]).any():
        return last
    return cells


def pooled_files(files: pd.Series, cells: pd.Series) -> dict[str, list[str]]:
    """For each of these cells that has rows from several files, their names below the folder that they share."""
    pooled = {}
    for cell, found in files[cells.index].groupby(cells).unique().items():
        if len(found) > 1:
            paths = [Path(file).parts for file in found]
            start = _shared_start(paths)
            pooled[str(cell)] = ["/".join(parts[start:]) for parts in paths]
    return pooled
