"""`scenebench compare`: rates and a verdict for result files that belong to no project."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.text import Text

from scenebench_assets.lanes import LANES
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.terminal import show, terminal


def compare(files: Sequence[Path], options: dict[str, Any]) -> None:
    lane = next(lane for lane in LANES if lane.has_first_look)
    section, warnings, settings = lane.part("first_look").compare(files, options)
    console = terminal()
    show(console, Published(Path(), {}), [section], findings=len(section.findings))
    console.print()
    for warning in warnings:
        message = f" {warning.check.name}: {warning.message}"
        console.print(Text.assemble(("warning", "yellow"), message), soft_wrap=True)
    if settings:
        advice = "`scenebench init` writes them into a project, where you can change them:"
        Console(stderr=True).print(Text(f"These settings were assumed. {advice}\n{settings}", "dim"), soft_wrap=True)
