"""`scenebench run`: progress while it works, then the headline tables and the failed checks."""

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from rich import progress as bars
from rich.console import Console
from rich.text import Text

from scenebench_assets.core.work import Progress
from scenebench_assets.graph.run import RunResult, load_for_run, materialize
from scenebench_assets.pipeline.project import Project
from scenebench_assets.report.terminal import show, terminal


class TerminalProgress(Progress):
    """Bars on a terminal, and occasional lines in a CI log."""

    def __init__(self, display: bars.Progress) -> None:
        self._display = display

    def say(self, message: str) -> None:
        self._display.console.print(Text(message, "dim"), soft_wrap=True)

    def track[Item](self, items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
        if not self._display.console.is_terminal:
            yield from super().track(items, label, total)
            return
        task = self._display.add_task(f"  {label}", total=total)
        try:
            yield from self._display.track(items, total, task_id=task)
        finally:
            self._display.remove_task(task)

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        task, start = self._display.add_task(name, total=None), time.monotonic()
        try:
            yield
        finally:
            self._display.remove_task(task)
        if (seconds := time.monotonic() - start) >= 1:
            self.say(f"{name}: {seconds:.0f} s")


def run(folder: Path, select: str | None) -> bool:
    project = load_for_run(folder)
    columns = (
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
    )
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as display:
        result = materialize(project, select, TerminalProgress(display))
    console = terminal()
    show(console, result.outputs.tables, result.outputs.sections)
    for line in _closing_lines(project, result):
        console.print(line, soft_wrap=True)
    return result.ok


def _closing_lines(project: Project, result: RunResult) -> Iterator[Text]:
    not_run = [record for record in result.failed if not record.was_run]
    failed = [record for record in result.failed if record.was_run]
    yield Text()
    for record in sorted(failed, key=lambda record: record.severity, reverse=True):
        word, colour = ("FAILED ", "bold red") if record.severity == "error" else ("warning", "yellow")
        yield Text.assemble((word, colour), f" {record.asset}.{record.check}: {record.message}")
    outside = project.tables.keys() - {record.asset for record in result.checks}
    if others := [
        record for record in result.outputs.tables.checks if record.asset in outside and record.is_failed_error
    ]:
        names = ", ".join(f"{record.asset}.{record.check}" for record in others)
        yield Text(f"Outside the selection, these error checks did not pass when last run: {names}", "yellow")
    if lanes := ", ".join(f"[{lane}]" for lane in result.outputs.tables.causes):
        yield Text(f"Out of date, and kept as last built: results of {lanes}. See out/paper/STALE.txt", "yellow")
    errors = sum(record.severity == "error" for record in failed)
    counts = f"{len(result.checks) - len(result.failed)} passed, {errors} failed, {len(failed) - errors} warned"
    if not_run:
        counts += f", {len(not_run)} not run"
    yield Text(f"Checks: {counts}", "green" if result.ok else "bold red")
    yield Text(f"Report: {os.path.relpath(result.outputs.report)}")
    yield Text(f"Paper:  {os.path.relpath(result.outputs.tables.out / 'paper')}")
