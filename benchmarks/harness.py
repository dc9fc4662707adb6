"""Timing the product beside a baseline, each in a fresh process so that peak memory is its own.

A case is a script with a `main(scratch: Path, scale: float)` that calls `compare` or `scaling`, and ends with
`run(main)`. `--scale 0.1` tries it on a tenth of its size.
"""

import argparse
import multiprocessing
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil


@dataclass(frozen=True)
class Timing:
    value: Any
    seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.peak_mb:,.0f} MB"


def _timed(function: Callable[[], Any], warm_up: Callable[[], Any] | None, repeat: int) -> tuple[Any, float]:
    if warm_up:
        warm_up()
    times = []
    for _ in range(repeat):
        start = time.perf_counter()
        value = function()
        times.append(time.perf_counter() - start)
    # Idle workers would keep this process from ending.
    for child in psutil.Process().children():
        if "popen_loky" in " ".join(child.cmdline()):
            import loky

            loky.get_reusable_executor(reuse=True).shutdown(kill_workers=True)
            break
    return value, min(times)


def measure(function: Callable[[], Any], warm_up: Callable[[], Any] | None = None, repeat: int = 1) -> Timing:
    """The best of `repeat` calls, after an untimed `warm_up` for imports and model loading.

    Both must pickle: use `functools.partial` of module-level functions. Memory is summed over child processes.
    """
    peak, done = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.05):
            with suppress(psutil.Error):
                peak = max(peak, sum(child.memory_info().rss for child in psutil.Process().children(recursive=True)))

    threading.Thread(target=watch, daemon=True).start()
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        value, seconds = pool.submit(_timed, function, warm_up, repeat).result()
    done.set()
    return Timing(value, seconds, peak / 1e6)


def run_project(root: Path) -> None:
    """`scenebench run` on clean data, so a failure ends the case."""
    done = subprocess.run([Path(sys.executable).with_name("scenebench"), "run", root], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"the run of {root} failed:\n{done.stdout}{done.stderr}")


def compare(
    work: str, ours: Timing, baseline: Timing, agree: bool, must: float | None = None, goal: float | None = None
) -> None:
    """Print one row. Results that disagree end the run, since their ratio would mean nothing."""
    if not agree:
        raise SystemExit(f"{work}: scenebench and the baseline disagree")
    ratio = baseline.seconds / ours.seconds
    targets = [
        f"{name} {bar:g}×: {'met' if ratio >= bar else 'MISSED'}"
        for name, bar in (("must", must), ("goal", goal))
        if bar
    ]
    print(f"{work}: {ratio:.1f}× | scenebench {ours} | baseline {baseline}", *targets, sep=" | ", flush=True)


def scaling(work: str, typical: Timing, tenfold: Timing) -> None:
    growth = f"time ×{tenfold.seconds / typical.seconds:.1f}, memory ×{tenfold.peak_mb / typical.peak_mb:.1f}"
    print(f"{work}: 1× {typical} | 10× {tenfold} | {growth}", flush=True)


def report(work: str, timing: Timing) -> None:
    print(f"{work}: {timing}", flush=True)


def run(main: Callable[[Path, float], None]) -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--scale", type=float, default=1.0, help="share of the full size to run")
    scale = parser.parse_args().scale
    with tempfile.TemporaryDirectory(prefix="scenebench-") as scratch:
        main(Path(scratch), scale)
