"""The sensor that turns a label drop into rebuilt tables."""

import json
import time

import dagster as dg

from scenebench_assets.config import Project
from scenebench_assets.graph.assets import OUTPUT_ASSETS
from scenebench_assets.graph.catalog import LABEL_TABLES, tables_of, upstream_of, with_downstream
from scenebench_assets.graph.status import current_fingerprint, refusal, unbuilt
from scenebench_assets.labels.drops import open_for_writing

# The daemon starts a tick every five seconds at best. Watching through most of that time saves the wait.
WATCH_S = 4.4
_POLL_S = 0.2

type Change = list[str | None]
"""A label folder's fingerprint as its table last read it, and as it is now."""


def _change(project: Project, lane: str) -> Change | None:
    table, folder = LABEL_TABLES[lane], project.relative(project.label_folder(lane))
    attempt = refusal(project, table) or project.store.provenance(table)
    read, now = attempt.inputs.get(folder) if attempt else None, current_fingerprint(project, folder)
    never_labelled = attempt is None and not any(project.label_folder(lane).glob("[!.]*"))
    return None if read == now or never_labelled else [read, now]


def _due(project: Project, lanes: list[str], launched: dict[str, Change]) -> tuple[set[str], str]:
    """The tables to rebuild now, or why there are none. `launched` is brought up to date.

    A run key is spent for ever, and so would ignore labels going from A to B and back. What was read is compared
    with what is there instead, and `launched` only keeps one difference from starting two runs.
    """
    tables, due, waiting = tables_of(project), set(), "No label folder has changed."
    for lane in lanes:
        change = _change(project, lane)
        if change is None:
            launched.pop(lane, None)
        elif change != launched.get(lane):
            rebuilt = with_downstream({LABEL_TABLES[lane]}, tables)
            # Building these unasked could start hours of rollouts or model requests.
            if missing := unbuilt(project, upstream_of(rebuilt, tables) - rebuilt):
                waiting = f"labels/{lane} will be read once these are materialized: {', '.join(sorted(missing))}"
            # The search for writers takes a while, and one may finish during it.
            elif open_for_writing(project.label_folder(lane)) or _change(project, lane) != change:
                waiting = f"A file in labels/{lane} is still being written."
            else:
                launched[lane] = change
                due |= rebuilt
    return due, waiting


def label_sensors(project: Project) -> list[dg.SensorDefinition]:
    """One sensor for all of the project's label folders, or none if it has no such lane."""
    tables = tables_of(project)
    lanes = [lane for lane, table in LABEL_TABLES.items() if table in tables]
    if not lanes:
        return []
    reach = with_downstream({LABEL_TABLES[lane] for lane in lanes}, tables)
    job = dg.define_asset_job(
        "rebuild_from_labels", sorted({*reach, *OUTPUT_ASSETS}), executor_def=dg.in_process_executor
    )

    @dg.sensor(job=job, minimum_interval_seconds=1, default_status=dg.DefaultSensorStatus.RUNNING)
    def label_drops(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """When a label folder changes, rebuilds its label table and everything downstream."""
        launched, until = json.loads(context.cursor or "{}"), time.monotonic() + WATCH_S
        due, waiting = _due(project, lanes, launched)
        while not due and time.monotonic() < until:
            time.sleep(_POLL_S)
            due, waiting = _due(project, lanes, launched)
        context.update_cursor(json.dumps(launched))
        if not due:
            return dg.SkipReason(waiting)
        return dg.RunRequest(asset_selection=[dg.AssetKey(name) for name in sorted({*due, *OUTPUT_ASSETS})])

    return [label_drops]
