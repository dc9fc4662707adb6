"""Reports of 20,000 synthetic audit cases and of as many exec cases: opening each from a file, and filtering it."""

import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import measure, report, run, run_project
from PIL import Image
from playwright.sync_api import Browser, sync_playwright

from scenebench_assets.audit.report import TASK
from scenebench_assets.execution import demo as execution
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Case, Media, Section
from scenebench_assets.report.review import with_review
from scenebench_assets.report.site import write_report

OPEN_S, FILTER_S = 1.0, 0.1
TRIALS_A_QUERY = 12.33
# From the input event to the frame after the one that shows the new cases.
ANSWER = """(control, value) => new Promise((done) => {
    const start = performance.now();
    const painted = () => requestAnimationFrame(() => setTimeout(() => done((performance.now() - start) / 1000)));
    new MutationObserver(painted).observe(document.querySelector(".pager [role=status]"), { childList: true });
    control.value = value ?? control.options[1].value;
    control.dispatchEvent(new Event(value ? "input" : "change"));
})"""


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


def judge(work: str, seconds: float, limit: float) -> None:
    print(f"  {work}: {seconds:.3f} s | must be under {limit:g} s: {'met' if seconds < limit else 'MISSED'}")


def explore(browser: Browser, index: Path, lane: str, words: str) -> None:
    """Each figure is the median of five new pages."""
    opening, linked, filtering, searching = [], [], [], []
    for _ in range(5):
        page = browser.new_page()
        start = time.perf_counter()
        page.goto(f"{index.as_uri()}#{lane}-cases")
        page.wait_for_function("document.querySelector('.cards a')")
        opening.append(time.perf_counter() - start)
        count, link = page.inner_text(".pager [role=status]").split()[-1], page.get_attribute(".cards a", "href")
        filtering.append(max(select.evaluate(ANSWER) for select in page.locator(".filters select").all()))
        page.get_by_role("button", name="Clear").click()
        # A person takes this long from the click to the first key.
        page.get_by_role("searchbox").click()
        page.wait_for_timeout(500)
        searching.append(page.get_by_role("searchbox").evaluate(ANSWER, words))
        page.close()

        page = browser.new_page()
        start = time.perf_counter()
        page.goto(f"{index.as_uri()}{link}")
        page.wait_for_function("document.querySelector('#case[open] .machine')")
        linked.append(time.perf_counter() - start)
        page.close()
    print(f"{count} {lane} cases")
    judge("Opening, to the first cases", float(np.median(opening)), OPEN_S)
    judge("Opening a link to a case", float(np.median(linked)), OPEN_S)
    judge("The slowest filter", float(np.median(filtering)), FILTER_S)
    judge("A search", float(np.median(searching)), FILTER_S)


def main(scratch: Path, scale: float) -> None:
    count, project = int(20_000 * scale), scratch / "exec"
    (scratch / "out/report/media").mkdir(parents=True)
    Image.new("RGB", (1280, 540), "grey").save(scratch / "out/report/media/strip.jpg")
    written = measure(partial(write, scratch, count))
    report(f"Making {count:,} audit cases and writing their report", written)
    settings = execution.write(project, max(6, round(count / TRIALS_A_QUERY)))
    (project / "scenebench.toml").write_text(settings)
    run_project(project)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        explore(browser, written.value, "audit", "red drawer")
        explore(browser, project / "out/report/index.html", "exec", "not reached")


if __name__ == "__main__":
    run(main)
