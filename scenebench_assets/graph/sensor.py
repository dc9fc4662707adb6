"""The sensor that keeps the cheap tables and the outputs current, and tells Dagster which costly ones are not."""

import json
from collections.abc import Collection
from time import monotonic, sleep, time

import dagster as dg

from scenebench_assets.config import load_project
from scenebench_assets.core.digests import stamp, stamps
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.layout import FILE_NAME, label_folder
from scenebench_assets.core.paths import expand
from scenebench_assets.core.work import Progress
from scenebench_assets.graph.recipes import as_they_are
from scenebench_assets.graph.run_state import AUTOMATIC, OUTPUT_ASSETS, selection_of
from scenebench_assets.pipeline.due import due_tables, is_settled
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.journal import Journal
from scenebench_assets.pipeline.looks import Looks
from scenebench_assets.pipeline.project import Project
from scenebench_assets.report.outputs import are_behind, mark_behind, record_of, shown_digest

JOB = "build_tables"
QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
"""Keeps Dagster's stack traces of bad input out of the terminal. The UI still gets them."""
# The daemon starts a tick every five seconds at best. Watching through most of that time saves the wait.
WATCH_S = 4.4
_POLL_S = 0.2
_FIRST_WAIT_S, _LONGEST_WAIT_S = 10, 900
_STARTING_S = 120
_UNFINISHED = [dg.DagsterRunStatus[name] for name in ("QUEUED", "NOT_STARTED", "STARTING", "STARTED", "CANCELING")]
_OUTPUTS = "report"

type Launches = dict[str, tuple[str, int, float]]
"""For each asset that is still out of date: the recipe that runs were launched for, how many, and when the last was."""


def watching_sensor(loaded: Project, watch_s: float = WATCH_S) -> dg.SensorDefinition:
    job = dg.define_asset_job(JOB, [*loaded.tables, *OUTPUT_ASSETS], executor_def=dg.in_process_executor)
    watcher = _Watcher(loaded)

    @dg.sensor(job=job, minimum_interval_seconds=1, default_status=dg.DefaultSensorStatus.RUNNING)
    def label_drops(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Rebuilds each cheap table whose labels, files or settings have changed. Costly ones wait for you."""
        launches, until = json.loads(context.cursor or "{}"), monotonic() + watch_s
        while True:
            result = _decide(watcher, context.instance, launches)
            if result.run_requests or result.asset_events or not watcher.sees_a_change_before(until):
                context.update_cursor(json.dumps(launches))
                return result

    return label_drops


class _Watcher:
    """What the sensor keeps from tick to tick, so that an idle one reads next to nothing."""

    def __init__(self, loaded: Project) -> None:
        self.loaded, self._cheap, self._costly = loaded, Looks(), Looks()
        self._seen: object = None

    def freshness(self, project: Project) -> Freshness:
        self._cheap.forget_if_old()
        self._costly.forget_if_old()
        return Freshness(project, self._cheap, self._costly)

    def confirms_outputs_behind(self, project: Project) -> bool:
        """The run that wrote them may have seen a dataset more recently than the sensor has."""
        self._costly.forget()
        return are_behind(self.freshness(project))

    def glance(self) -> bool:
        """Whether what people wait for has changed: the settings, the labels, or the outputs, as a run ends."""
        root = self.loaded.root
        labels = [path for lane in self.loaded.lanes for path in expand(label_folder(root, lane.name))]
        seen = [stamp(root / FILE_NAME), stamp(record_of(self.loaded)), labels, stamps(labels)]
        if seen == self._seen:
            return False
        self._seen = seen
        self._cheap.forget()
        return True

    def sees_a_change_before(self, until: float) -> bool:
        while monotonic() < until:
            sleep(_POLL_S)
            if self.glance():
                return True
        return False


def _decide(watcher: _Watcher, instance: dg.DagsterInstance, launches: Launches) -> dg.SensorResult:
    """A run key is spent for ever, and would ignore labels going from A to B and back. So there is none."""
    loaded = watcher.loaded
    watcher.glance()
    try:
        project = load_project(loaded.root, loaded.lanes)
    except InputError as error:
        if loaded.state.is_dir():
            mark_behind(loaded, Progress(), error)
        return dg.SensorResult(skip_reason=loaded.shorten(str(error)))
    if project.tables.keys() != loaded.tables.keys():
        return dg.SensorResult(skip_reason="The settings call for other tables. Waiting for the definitions to reload.")
    # Before the tables are looked at, so that a run which ends meanwhile is not taken for one that failed.
    in_flight, freshness = _in_flight(project, instance), watcher.freshness(project)
    if not any(map(freshness.was_tried, project.tables)):
        return dg.SensorResult(skip_reason="Nothing has been built yet. Materialize all, or use `scenebench run`.")

    cheap = [name for name in project.tables if not project.is_costly(name) and freshness.own(name).state != "failed"]
    recipes = {name: freshness.recipe_digest(name) for name in cheap if not is_settled(freshness, name)}
    if are_behind(freshness):
        recipes[_OUTPUTS] = shown_digest(freshness)
    for name in [name for name in launches if launches[name][0] != recipes.get(name)]:
        del launches[name]
    resting = {name for name, (_, count, last) in launches.items() if time() < last + _wait_s(count)}
    due = due_tables(freshness, in_flight | resting)
    events = as_they_are(freshness, instance, {*in_flight, *due.tables})
    is_busy = in_flight or resting or due.is_writing
    if not due.tables and (_OUTPUTS not in recipes or is_busy or not watcher.confirms_outputs_behind(project)):
        waits = [*due.waiting, *_waits(in_flight, resting)]
        return dg.SensorResult(skip_reason=" ".join(waits[:5]) or "Every table is current.", asset_events=[*events])
    for name in recipes.keys() & (due.tables or [_OUTPUTS]):
        launches[name] = recipes[name], launches.get(name, ("", 0))[1] + 1, time()
    keys = [dg.AssetKey(name) for name in (*due.tables, *OUTPUT_ASSETS)]
    request = dg.RunRequest(asset_selection=keys, run_config=QUIET, tags={AUTOMATIC: "true"})
    return dg.SensorResult([request], asset_events=[*events])


def _wait_s(launches: int) -> float:
    """After a crash, a cancel or a fault of a disk."""
    return min(_LONGEST_WAIT_S, _FIRST_WAIT_S * 2 ** (launches - 1))


def _waits(in_flight: Collection[str], resting: Collection[str]) -> list[str]:
    if in_flight:
        return ["A run is under way."]
    return [f"{name} will be tried again shortly." for name in sorted(resting)]


def _in_flight(project: Project, instance: dg.DagsterInstance) -> set[str]:
    """The assets that runs have yet to build."""
    left = set()
    for record in instance.get_run_records(dg.RunsFilter(statuses=_UNFINISHED)):
        run, journal = record.dagster_run, Journal(project, record.dagster_run.run_id)
        is_new = run.status == dg.DagsterRunStatus.QUEUED or time() - record.update_timestamp.timestamp() < _STARTING_S
        if journal.is_live() or (is_new and not journal.has_begun()):
            left |= selection_of(project, run) - journal.steps("published") - journal.steps("refused")
    return left
