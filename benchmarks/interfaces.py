"""The demo through each interface: the commands, the Python API, Materialize All and the label sensor.

It has one size, so `--scale` changes nothing. Pass a built demo as SCENEBENCH_PROJECT to leave out the first run.
"""

import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from harness import run
from playwright.sync_api import sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1]))
from scenebench_assets import api
from scenebench_assets_tests.graph.small_project import COMMAND
from scenebench_assets_tests.graph.test_live import eventually, materialize_all, run_statuses, ui


def timed(work: str, action: Callable[[], object]) -> None:
    start = time.perf_counter()
    action()
    print(f"{work}: {time.perf_counter() - start:.2f} s", flush=True)


def command(*arguments: object) -> Callable[[], object]:
    return lambda: subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, check=True)


def drops(demo: Path, url: str) -> None:
    table, labels = demo / "out/tables/visibility_ablation.parquet", demo / "labels/visibility/official.csv"
    to_table, to_report = [], []
    for _ in range(4):
        before, start = table.stat().st_mtime_ns, time.perf_counter()
        labels.unlink() if labels.exists() else shutil.copy(demo / "example_labels/visibility/official.csv", labels)
        eventually(lambda before=before: table.stat().st_mtime_ns != before)
        to_table.append(time.perf_counter() - start)
        eventually(lambda: (demo / "out/report/index.html").stat().st_mtime_ns > table.stat().st_mtime_ns)
        to_report.append(time.perf_counter() - start)
        eventually(lambda: set(run_statuses(url)) == {"SUCCESS"})
    for name, times in (("table", to_table), ("paper and report", to_report)):
        print(f"Label drop to {name}: median {statistics.median(times):.1f} s, worst {max(times):.1f} s", flush=True)


def main(scratch: Path, scale: float) -> None:
    demo = Path(os.environ.get("SCENEBENCH_PROJECT", scratch / "demo"))
    if not demo.exists():
        timed("scenebench demo", command("demo", demo))
    timed("scenebench --help", command("--help"))
    timed("scenebench init", command("init", scratch / "new"))
    timed("scenebench sql", command("sql", demo, "from exec_summary"))
    timed("scenebench run, nothing changed", command("run", demo))
    timed("api.run, nothing changed", lambda: api.run(demo))
    with ui(demo) as (url, _):
        time.sleep(10)  # The daemon starts after the page answers.
        drops(demo, url)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            done = [*run_statuses(url), "SUCCESS"]

            def click_and_wait() -> None:
                materialize_all(page, url)
                eventually(lambda: run_statuses(url) == done)

            timed("Opening the UI and Materialize All, nothing changed", click_and_wait)


if __name__ == "__main__":
    run(main)
