"""What LeRobot's own loader would get wrong in a source whose every episode can be found by its keys.

That loader goes by position: episode i is row i of the episode table, a task is row `task_index` of the task table,
and frame `index` is that row of all files under `data/`. It reads v3.0 only, so the like in v2 is a warning.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import accumulate
from pathlib import Path
from typing import Any

from scenebench_assets.audit.faults import Finding
from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.core.paths import expand
from scenebench_assets.formats.lerobot import Dataset
from scenebench_assets.formats.lerobot_rows import episode_rows, read_columns
from scenebench_assets.formats.parquet import open_parquet

_TASKS = "meta/tasks.parquet"
_ONLY_IN_V3 = {"episode_order", "stray_rows", "row_order", "late_timestamps", "declared_features"}


def is_lerobot(dataset: Dataset) -> bool:
    return dataset.info.codebase_version.startswith("v")


def for_version(dataset: Dataset, finding: Finding) -> Finding:
    """Loaders of v2, such as NVIDIA's, find an episode's file by its index and its frames by their number."""
    if finding.check in _ONLY_IN_V3 and is_lerobot(dataset) and not is_v3(dataset):
        detail = f"{finding.detail}. A loader that opens each episode's own files, as NVIDIA's does, is not affected"
        return Finding("loader_specific", detail, finding.path)
    return finding


def loader_findings(dataset: Dataset, rows: Mapping[int, dict[str, Any]]) -> Iterator[Finding]:
    """Of the whole source, with paths relative to its folder. `rows` has the scan of each episode."""
    if dataset.damaged:
        return
    found = list(_episode_order(dataset))
    # Where a file is missing or damaged, the rest is out of place for that reason.
    if all("first_row" in scan for scan in rows.values()):
        found += _stray_rows(dataset, rows, in_order=not found)
        if is_v3(dataset) and not any(finding.check != "loader_specific" for finding in found):
            found += _row_order(dataset, rows)
    yield from (for_version(dataset, finding) for finding in found)
    yield from _task_table(dataset)


def is_v3(dataset: Dataset) -> bool:
    return dataset.info.codebase_version.startswith("v3")


def _episode_order(dataset: Dataset) -> Iterator[Finding]:
    tables = expand(dataset.root / "meta/episodes/*/*.parquet") if is_v3(dataset) else []
    listed = [
        (index, path)
        for path in tables
        for index in read_columns(path, "episode_index".__eq__).to_pydict().get("episode_index", [])
    ]
    listed = listed or [(episode.index, dataset.root / "meta/episodes.jsonl") for episode in dataset.episodes]
    if wrong := [row for row, (index, _) in enumerate(listed) if index != row]:
        index, path = listed[wrong[0]]
        detail = (
            f"row {wrong[0]} of the episode table is episode {index}, and {len(wrong):,} of {len(listed):,} rows are "
            "out of place. LeRobot takes episode i from row i, so it mixes episodes up. Likely a row was moved or "
            "deleted without renumbering"
        )
        yield Finding("episode_order", detail, str(path.relative_to(dataset.root)))


def _stray_rows(dataset: Dataset, rows: Mapping[int, dict[str, Any]], in_order: bool) -> Iterator[Finding]:
    files = {episode.data for episode in dataset.episodes}
    strays = {
        episode.data: rows[episode.index]["others"] for episode in dataset.episodes if "others" in rows[episode.index]
    }
    if not in_order:
        strays = {}  # The rows of an episode that was deleted from the table.
    for path in expand(dataset.root / "data/*/*.parquet"):
        if (name := "/".join(path.parts[-3:])) not in files:
            strays[name] = _episodes_in(path)
    if strays:
        last = max(files, default="")
        # Rows after all others shift nothing, unless they claim to be a listed episode's.
        harmful = [name for name, held in strays.items() if name < last or not held or not rows.keys().isdisjoint(held)]
        name = min(harmful or strays)
        held = f"rows of episode {some(strays[name])}" if strays[name] else "rows"
        detail = (
            f"this file holds {held} that the episode table does not place in it"
            f"{f', and so do {len(strays) - 1:,} more' if len(strays) > 1 else ''}. LeRobot reads every file under "
            f"data/, {'and so feeds other rows than those listed' if harmful else 'though these come last'}. "
            "Likely left over from an earlier version"
        )
        yield Finding("stray_rows" if harmful else "loader_specific", detail, name)


def _episodes_in(path: Path) -> list[int]:
    with suppress(InputError):
        return [index for index in episode_rows(read_columns(path, "episode_index".__eq__), -1) if index >= 0]
    return []


def _row_order(dataset: Dataset, rows: Mapping[int, dict[str, Any]]) -> Iterator[Finding]:
    sizes = dict(sorted((episode.data, rows[episode.index]["file_rows"]) for episode in dataset.episodes))
    firsts = dict(zip(sizes, accumulate(sizes.values(), initial=0), strict=False))
    if any(check == "row_count" for scan in rows.values() for check, *_ in scan["findings"]):
        return
    wrong = [
        (episode, place)
        for episode in dataset.episodes
        if (place := firsts[episode.data] + rows[episode.index]["first_row"]) != episode.from_index
        and episode.from_index is not None
        and all(check != "row_index" for check, _ in rows[episode.index]["findings"])
    ]
    if wrong:
        episode, place = wrong[0]
        detail = (
            f"episode {episode.index} begins in row {place:,} of the data files, and its `dataset_from_index` is "
            f"{episode.from_index:,}. {len(wrong):,} of {len(rows):,} episodes are out of place, and LeRobot gives "
            "them the actions of other rows. Likely they are stored out of order, or `index` restarts"
        )
        yield Finding("row_order", detail, episode.data)


def _task_table(dataset: Dataset) -> Iterator[Finding]:
    path = dataset.root / _TASKS
    name = _TASKS if path.is_file() else "meta/tasks.jsonl"
    by_text = defaultdict(list)
    for index, text in dataset.tasks.items():
        by_text[text.strip()].append(index)
    if repeated := [(text, indexes) for text, indexes in by_text.items() if text and len(indexes) > 1]:
        text, indexes = repeated[0]
        more = f", and {len(repeated) - 1:,} more texts are repeated" if len(repeated) > 1 else ""
        detail = f"the tasks {some(indexes)} are all {text!r}{more}. Likely a merge did not join them"
        yield Finding("repeated_task", detail, name)
    if name != _TASKS:
        return
    if wrong := [(row, index) for row, index in enumerate(dataset.tasks) if row != index]:
        detail = (
            f"row {wrong[0][0]} has `task_index` {wrong[0][1]}. LeRobot looks a task up by row, and so gives another "
            "task's text, or fails"
        )
        yield Finding("task_order", detail, name)
    with open_parquet(path, limits.TABLE_ROWS) as file:
        index = (file.schema_arrow.pandas_metadata or {}).get("index_columns", [])
    if not any(column in ("task", "__index_level_0__") for column in index):
        detail = (
            "the task text is a plain column. LeRobot takes it from the table's index, so its instructions are "
            '"0", "1" and so on. NVIDIA\'s loader reads the column'
        )
        yield Finding("loader_specific", detail, name)
