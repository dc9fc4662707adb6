"""A fault of a whole source is one finding, and not one in each of its episodes."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from scenebench_assets.audit.channels import ENOUGH_FRAMES
from scenebench_assets.audit.faults import FAULTS, OWN_CAUSE, Finding

_OF_ONE_CAUSE = {
    "task_mismatch",
    "late_timestamps",
    "declared_features",
    "loader_specific",
    "action_copies_state",
    "action_is_next_state",
}
"""Checks whose findings are always alike. Those of any other check are compared by their `causes`."""

type Row = dict[str, Any]


def take_source_wide(rows: list[Row]) -> Iterator[Finding]:
    """Moves what the readable episodes all have alike out of their `findings`.

    An episode whose finding has a further cause keeps it, and so still leaves the keep list.
    """
    by_check: dict[str, list[tuple[Row, Finding]]] = defaultdict(list)
    for row in rows:
        for found in row["findings"]:
            by_check[found.check].append((row, found))
    for check, cases in by_check.items():
        if alike := _alike(check, cases, rows):
            n, first = len({row["episode_index"] for row, _ in alike}), alike[0][1]
            yield first._replace(detail=f"in {n:,} of {len(rows):,} episodes, {first.detail}")
            for row, found in alike:
                row["findings"].remove(found)
                if row["shown_check"] == check:
                    row |= {"shown_check": None, "shown_channel": None}


def _alike(check: str, cases: list[tuple[Row, Finding]], rows: list[Row]) -> list[tuple[Row, Finding]]:
    """The cases that are the source's fault. An episode too short or too still to show it does not speak against it."""
    having = {row["episode_index"] for row, _ in cases}
    if check in _OF_ONE_CAUSE:
        able = sum(row["is_moving"] for row in rows) if check.startswith("action") else len(rows)
        # For a warning, most are enough.
        return cases if len(having) >= (able if FAULTS[check].severity == "error" else able / 2) else []
    if len(having) < 2 or any(row["length"] >= ENOUGH_FRAMES for row in rows if row["episode_index"] not in having):
        return []
    shared = set.intersection(*(set(found.causes) for _, found in cases)) - {OWN_CAUSE}
    return [(row, found) for row, found in cases if found.causes and shared.issuperset(found.causes)]
