"""Writing the report for 20,000 synthetic audit cases, and opening it in Chromium from a file."""

import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import measure, report, run
from PIL import Image
from playwright.sync_api import sync_playwright

from scenebench_assets.audit.report import TASK
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Case, Media, Section
from scenebench_assets.report.review import with_review
from scenebench_assets.report.site import write_report

LIMIT_S = 2.0


def write(root: Path, count: int) -> Path:
    rng = np.random.default_rng(0)
    words = np.array(["pick", "place", "open", "the", "red", "cup", "drawer", "left", "arm", "집어라", "블록", "拿起"])
    cases = [
        Case(
            f"w{at:05d}",
            {"source": f"source_{at % 34}", "episode_index": at // 34, "start_frame": at % 97},
            [Media(root / "out/report/media/strip.jpg", f"Frames from {at % 97}")],
            {level: " ".join(rng.choice(words, 10)) for level in ("Atomic action", "Sub-task", "Goal")},
            {f"state {channel}": curve for channel, curve in enumerate(rng.normal(size=(16, 33)).round(4).tolist())},
            {"Source": f"source_{at % 34}", "Machine label": "no_issue" if at % 9 else "atomic_suspect"},
            {"The model's reason": " ".join(rng.choice(words, 50))},
            to_review=at % 20 == 0,
        )
        for at in range(count)
    ]
    tables = Published(root, {}, synthetic=True)
    return write_report(tables, [with_review(tables, Section("audit", "Audit", [], [], cases=lambda: cases), TASK)])


def main(scratch: Path, scale: float) -> None:
    count = int(20_000 * scale)
    (scratch / "out/report/media").mkdir(parents=True)
    Image.new("RGB", (1280, 540), "grey").save(scratch / "out/report/media/strip.jpg")
    written = measure(partial(write, scratch, count))
    report(f"Making {count:,} cases and writing their report", written)
    url, last = written.value.as_uri(), f"w{count - 1:05d}"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for work, address, shown in (
            ("Opening it, to the explorer's first cases", f"{url}#audit-cases", ".cards a"),
            ("Opening a link to its last case", f"{url}?case={last}", "#case[open] .curves"),
        ):
            page = browser.new_page()
            start = time.perf_counter()
            page.goto(address)
            page.wait_for_function("(shown) => document.querySelector(shown)", arg=shown)
            seconds = time.perf_counter() - start
            print(f"{work}: {seconds:.2f} s | must be under {LIMIT_S:g} s: {'met' if seconds < LIMIT_S else 'MISSED'}")
            page.close()


if __name__ == "__main__":
    run(main)
