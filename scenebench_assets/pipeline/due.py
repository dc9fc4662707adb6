"""Which tables may be built again without a person's asking."""

from collections.abc import Collection
from dataclasses import dataclass, field

from scenebench_assets.labels.drops import open_for_writing
from scenebench_assets.pipeline.freshness import Freshness


@dataclass
class Due:
    tables: list[str] = field(default_factory=list)
    waiting: list[str] = field(default_factory=list)
    """Why others that are out of date are left, in sentences."""
    is_writing: bool = False


def due_tables(freshness: Freshness, left_alone: Collection[str]) -> Due:
    """The cheap tables whose own recipe has changed, and the cheap ones below them.

    They are built on the last good costly tables, but wait for a cheap one above them that cannot be built yet.
    """
    project, due = freshness.project, Due()
    held: set[str] = set()
    for name in project.tables:
        own, parents = freshness.own(name), project.parents(name)
        follows = any(parent in due.tables for parent in parents)
        missing = [parent for parent in parents if parent not in due.tables and not freshness.usable(parent)]
        if project.is_costly(name):
            if not own.is_current and name not in left_alone:
                due.waiting.append(f"{name} is costly, and waits for you to materialize it: {own.cause}.")
        elif not held.isdisjoint(parents):
            held.add(name)
        elif is_settled(freshness, name) and not follows:
            continue
        elif name in left_alone:
            held.add(name)
        elif wait := _wait(freshness, name, follows, missing):
            held.add(name)
            due.waiting.append(wait)
        elif busy := _being_written(freshness, name):
            held.add(name)
            due.waiting.append(f"A file in {busy} is still being written.")
            due.is_writing = True
        else:
            due.tables.append(name)
    return due


def is_settled(freshness: Freshness, name: str) -> bool:
    """A table that is current again once bad input is taken away still shows as failed in Dagster, until a run."""
    return freshness.own(name).is_current and not freshness.last_refusal(name)


def _wait(freshness: Freshness, name: str, follows: bool, missing: list[str]) -> str | None:
    if missing:
        return f"{name} waits for {', '.join(missing)} to be materialized."
    if (own := freshness.own(name)).state == "failed" and not follows:
        return f"{name} waits for a change, as {own.cause.rstrip('.')}."
    return None


def _being_written(freshness: Freshness, name: str) -> str | None:
    project, changed = freshness.project, freshness.changed_inputs(name)
    busy = [pattern for pattern in changed if open_for_writing(project.absolute(pattern))]
    # The search for writers takes a while, and one may finish during it.
    after = Freshness(project).changed_inputs(name) if changed else {}
    return next(iter([*busy, *(pattern for pattern in changed if after.get(pattern) != changed[pattern])]), None)
