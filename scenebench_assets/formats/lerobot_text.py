"""An episode's three text levels, from whichever sub-task dialect its dataset uses."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow
import pyarrow.compute as pc

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.lerobot_rows import numbers, run_starts

if TYPE_CHECKING:  # A worker that scans rows starts without pandas or pydantic.
    from scenebench_assets.formats.lerobot import ActionSpan, Dataset, Episode

type Runs = list[tuple[int, Any]]
"""The first frame of each stretch of one value, with that value: a text, or a list of indexes."""

_LANGUAGE = "language_persistent"
GOAL_COLUMNS = ("coarse_task_index", "task_index")
_DIALECTS = {
    "l3": GOAL_COLUMNS,
    "l2": ("subtask_index", "subtask_annotation", f"{_LANGUAGE}:subtask", "action_config", "task_index"),
    "l1": ("annotation.human.fine_action", f"{_LANGUAGE}:motion"),
}
TEXT_COLUMNS = sorted({name.split(":")[0] for names in _DIALECTS.values() for name in names})


@dataclass
class Level:
    """`texts[i]` holds from frame `starts[i]` up to the next start. It is empty where nothing is annotated."""

    starts: list[int] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    column: str | None = None
    """Where it came from. None for a level that only repeats the one above it."""
    unknown: list[int] = field(default_factory=list)
    """Indexes that the table of texts lacks."""
    clashes: list[str] = field(default_factory=list)


class TextColumns:
    """The text columns of one Parquet file."""

    def __init__(self, table: pyarrow.Table, names: list[str]) -> None:
        present = [name for name in names if name in table.schema.names]
        self._language = table[_LANGUAGE] if _LANGUAGE in present else None
        self._values = {name: _values(table, name) for name in present if name != _LANGUAGE}
        self._positions = np.arange(table.num_rows)

    def runs(self, rows: slice | np.ndarray, timestamps: np.ndarray) -> dict[str, Runs]:
        found: dict[str, Runs] = {}
        for name, values in self._values.items():
            starts = run_starts(values[rows])
            found[name] = list(zip(starts.tolist(), values[rows][starts].tolist(), strict=True))
        # Every frame repeats the episode's whole list, whose entries each hold from their timestamp on.
        entries = self._language[self._positions[rows][0]].as_py() if self._language is not None else None
        try:
            for entry in sorted(entries or [], key=lambda entry: entry["timestamp"]):
                start = int(np.searchsorted(timestamps, entry["timestamp"] - 1e-4))
                found.setdefault(f"{_LANGUAGE}:{entry['style']}", []).append((start, str(entry["content"] or "")))
        except (KeyError, TypeError) as error:
            raise InputError(f"each entry of `{_LANGUAGE}` needs `style`, `timestamp` and `content`") from error
        return found


def _values(table: pyarrow.Table, name: str) -> np.ndarray:
    kind = table[name].type
    if pyarrow.types.is_string(kind) or pyarrow.types.is_large_string(kind) or pyarrow.types.is_dictionary(kind):
        return pc.fill_null(table[name].cast(pyarrow.string()), "").to_numpy()
    return np.nan_to_num(numbers(table, name), nan=-1, posinf=-1, neginf=-1).astype(np.int64)


def levels_of(
    dataset: Dataset, episode: Episode, runs: Mapping[str, Runs], chosen: Mapping[str, str | None]
) -> dict[str, Level]:
    """`l3`, `l2` and `l1`. `chosen` names the column of a level that is not to be found by dialect."""
    available = {*runs, *(["action_config"] if episode.action_config is not None else [])}
    levels: dict[str, Level] = {}
    above = Level([0], episode.tasks[:1] or [""])
    taken = set(chosen.values())
    for name, dialects in _DIALECTS.items():
        # `task_index` is the sub-task only beside Galaxea's coarser index.
        usable = [column for column in dialects if column in available and column not in taken]
        if name == "l2" and levels["l3"].column != "coarse_task_index" and "task_index" in usable:
            usable.remove("task_index")
        column = chosen.get(name) or next(iter(usable), None)
        if column == "action_config":
            level = _from_spans(episode.action_config or [], episode.length)
        elif column and column in runs:
            level = _from_runs(runs[column], dataset.subtasks if "subtask" in column else dataset.tasks)
        else:
            level, column = Level(above.starts, above.texts), None
        level.column = column
        levels[name] = above = level
    return levels


def _from_runs(runs: Runs, table: Mapping[int, str]) -> Level:
    level = Level([0], [""])
    for start, value in runs:
        # RoboCOIN gives several indexes a frame, and pads them with that of the text `null`.
        indexes = [] if isinstance(value, str) else [index for index in dict.fromkeys(value) if index >= 0]
        level.unknown += [index for index in indexes if index not in table]
        parts = [value] if isinstance(value, str) else [table.get(index, "") for index in indexes]
        _extend(level, start, "; ".join(part for part in parts if part and part != "null"))
    return level


def _from_spans(spans: list[ActionSpan], length: int) -> Level:
    level, reached = Level([0], [""]), 0
    for span in sorted(spans, key=lambda span: span.start_frame):
        start, end = span.start_frame, span.end_frame
        if not 0 <= start < end <= length:
            level.clashes.append(f"the span from {start} to {end} does not run forward within {length} frames")
        elif start < reached:
            level.clashes.append(f"a span starts at frame {start}, before the last one ends at {reached}")
        elif start > reached:
            _extend(level, reached, "")
        _extend(level, min(max(start, 0), length), span.action_text or "")
        reached = min(max(reached, end, level.starts[-1]), length)
    if reached < length:
        _extend(level, reached, "")
    return level


def _extend(level: Level, start: int, text: str) -> None:
    if start == level.starts[-1]:
        if text and level.texts[-1] not in ("", text):
            level.clashes.append(f"two spans start at frame {start}")
        level.texts[-1] = text
    elif text != level.texts[-1]:
        level.starts.append(start)
        level.texts.append(text)
