"""The demo through each interface: the commands, the Python API, Materialize All and the label sensor.

It has one size, so `--scale` changes nothing. Pass a built demo as SCENEBENCH_PROJECT to leave out the first run.
"""

import os
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from harness import run
from playwright.sync_api import sync_playwright

from scenebench_assets import api
from scenebench_assets.core.files import write
from scenebench_assets_tests.graph.test_live import eventually, materialize_all, run_statuses, serving, ui
from scenebench_assets_tests.small_project import COMMAND

PAUSES_S = (15, 1, 8, 22)
"""Before each drop. The first lets the daemon start, and the rest land at other points of a sensor's interval."""
HIDDEN = 'id="behind" hidden'
TARGETS_S = {"must": 15, "goal": 10}


def timed(work: str, action: Callable[[], object]) -> None:
    start = time.perf_counter()
    action()
    print(f"{work}: {time.perf_counter() - start:.2f} s", flush=True)


def command(*arguments: object) -> Callable[[], object]:
    return lambda: subprocess.run([COMMAND, *map(str, arguments)], capture_output=True, check=True)


def drops(demo: Path, url: str) -> tuple[list[float], list[float], list[bytes]]:
    """Seconds to the table and to the report, and the table's rows, as official labels come and go."""
    table, labels = demo / "out/tables/visibility_ablation.parquet", demo / "labels/visibility/official.csv"
    report = demo / "out/report/index.html"
    to_table, to_report, rows = [], [], []
    for pause in PAUSES_S:
        time.sleep(pause)
        before, start = table.stat().st_mtime_ns, time.perf_counter()
        labels.unlink() if labels.exists() else shutil.copy(demo / "example_labels/visibility/official.csv", labels)
        eventually(lambda before=before: table.stat().st_mtime_ns != before)
        to_table.append(time.perf_counter() - start)
        eventually(lambda: not (demo / "out/paper/STALE.txt").exists() and HIDDEN in report.read_text())
        to_report.append(time.perf_counter() - start)
        eventually(lambda: set(run_statuses(url)) == {"SUCCESS"})
        rows.append((demo / "out/paper/visibility_ablation.tex").read_bytes())
    return to_table, to_report, rows


def with_dagsters_defaults(demo: Path, home: Path) -> tuple[list[float], list[float], list[bytes]]:
    write(home / "dagster.yaml", "telemetry: {enabled: false}\nnux: {enabled: false}\n")
    settings = os.environ | {"DAGSTER_HOME": str(home), "SCENEBENCH_PROJECT": str(demo)}
    start = [Path(COMMAND).with_name("dagster"), "dev", "-f", Path(__file__).with_name("plain_dagster.py")]
    with serving(*start, env=settings, cwd=home, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as (url, _):
        return drops(demo, url)


def main(scratch: Path, scale: float) -> None:
    demo = Path(os.environ.get("SCENEBENCH_PROJECT", scratch / "demo"))
    if not demo.exists():
        timed("scenebench demo", command("demo", demo))
    timed("scenebench --help", command("--help"))
    timed("scenebench init", command("init", scratch / "new"))
    timed("scenebench sql", command("sql", demo, "from exec_summary"))
    timed("scenebench status", command("status", demo))
    timed("scenebench run, nothing changed", command("run", demo))
    timed("api.run, nothing changed", lambda: api.run(demo))
    with ui(demo) as (url, _):
        *ours, our_rows = drops(demo, url)
        with sync_playwright() as playwright:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            done = [*run_statuses(url), "SUCCESS"]

            def click_and_wait() -> None:
                materialize_all(page, url)
                eventually(lambda: run_statuses(url) == done)

            timed("Opening the UI and Materialize All, nothing changed", click_and_wait)
    *theirs, their_rows = with_dagsters_defaults(demo, scratch / "dagster")
    if our_rows != their_rows or our_rows[0] == our_rows[1]:
        raise SystemExit("Label drop: scenebench and the baseline disagree")
    for name, *both in zip(("table", "paper and report"), ours, theirs, strict=True):
        ratio = statistics.median(both[1]) / statistics.median(both[0])
        mine, plain = (f"median {statistics.median(times):.1f} s, worst {max(times):.1f} s" for times in both)
        targets = (f"{word} {bar} s: {'met' if max(both[0]) <= bar else 'MISSED'}" for word, bar in TARGETS_S.items())
        print(f"Label drop to {name}: {ratio:.1f}× | scenebench {mine} | baseline {plain}", *targets, sep=" | ")


if __name__ == "__main__":
    run(main)
