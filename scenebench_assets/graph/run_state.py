"""What the steps of one run share: which of them are left, and so when the outputs are written."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from scenebench_assets.core.work import Progress
from scenebench_assets.graph.recipes import as_built
from scenebench_assets.pipeline.build import Attempt, build_table, remove_unused_tables
from scenebench_assets.pipeline.journal import Journal, remove_old_journals
from scenebench_assets.pipeline.project import Project
from scenebench_assets.report.outputs import Outputs, mark_behind, write_outputs

RESOURCE = "scenebench_run"
AUTOMATIC = "scenebench/automatic"
"""The tag of a run that no person asked for."""
OUTPUT_ASSETS = {
    "paper": "LaTeX, Markdown, CSV and JSON tables, macros and PDF figures, in out/paper/.",
    "report": "The static site in out/report/: findings, checks, cases and review mode.",
}


class LoggedProgress(Progress):
    """Progress as lines in a run's log."""

    def __init__(self, log: Any) -> None:
        self._log = log

    def say(self, message: str) -> None:
        self._log.info(message)


@dataclass
class Caller:
    """What `scenebench run` gives a run in its own process, and gets back."""

    progress: Progress | None = None
    answered_for: set[str] = field(default_factory=set)
    """Assets whose checks are reported besides those of the selection."""
    outputs: Outputs | None = None


@dataclass(frozen=True)
class RunState:
    project: Project
    caller: Caller
    journal: Journal
    selected: set[str]
    is_automatic: bool

    def progress(self, context: dg.AssetExecutionContext) -> Progress:
        return self.caller.progress or LoggedProgress(context.log)

    def build(self, name: str, progress: Progress) -> Attempt:
        attempt = build_table(self.project, name, progress, lambda: mark_behind(self.project, progress))
        self.journal.note(name, "published" if attempt.published else "refused")
        # Dagster skips all that follows a failed step, which would leave the outputs behind.
        if not self._tables_left() and not self._outputs_follow():
            self.write_outputs(progress)
        return attempt

    def write_outputs(self, progress: Progress) -> Outputs:
        if not self.is_automatic:
            remove_unused_tables(self.project)
        answered_for = self.selected | self.caller.answered_for
        with progress.step("paper and report"):
            self.caller.outputs = write_outputs(self.project, progress, answered_for, self.journal.steps("published"))
        self.journal.note("outputs", "written")
        remove_old_journals(self.project)
        return self.caller.outputs

    def _tables_left(self) -> set[str]:
        left: set[str] = set()
        blocked = self.journal.steps("refused")
        done = blocked | self.journal.steps("published")
        for name in self.project.tables:
            if name in self.selected and name not in done:
                (left if blocked.isdisjoint(self.project.parents(name)) else blocked).add(name)
        return left

    def _outputs_follow(self) -> bool:
        """Their step runs early where no selected table lies directly above it."""
        is_over = self.journal.steps("refused") or self.journal.steps("written")
        return not is_over and not self.selected.isdisjoint(OUTPUT_ASSETS)


def selection_of(project: Project, run: dg.DagsterRun) -> set[str]:
    """The tables and outputs that a run was launched for."""
    keys = run.asset_selection
    names = {key.to_user_string() for key in keys} if keys else {*project.tables, *OUTPUT_ASSETS}
    if run.step_keys_to_execute is not None:
        names &= {*run.step_keys_to_execute, *OUTPUT_ASSETS}
    return names & {*project.tables, *OUTPUT_ASSETS}


def run_resource(project: Project, caller: Caller | None) -> dg.ResourceDefinition:
    @dg.resource(description="Keeps the paper, the report and checks.json true to the tables, however a run ends.")
    def run_state(context: dg.InitResourceContext) -> Iterator[RunState]:
        assert context.run and context.instance
        journal, selected = Journal(project, context.run.run_id), selection_of(project, context.run)
        is_first = not journal.has_begun()
        with journal.held():
            if is_first:
                for event in as_built(project, context.instance, selected):
                    context.instance.report_runless_asset_event(event)
            yield RunState(project, caller or Caller(), journal, selected, AUTOMATIC in context.run.tags)

    return run_state
