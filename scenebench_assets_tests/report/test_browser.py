"""The report in a real Chromium, opened from a file."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from scenebench_assets.labels.drops import read_labels
from scenebench_assets.lanes import LANES
from scenebench_assets.report.content import Case, GalleryBlock, Media
from scenebench_assets.report.review import with_review
from scenebench_assets.report.site import write_report
from scenebench_assets.world_model import demo as world_model
from scenebench_assets_tests.report.made_up import figure, published, section, table

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
MARKUP = '</script><img src="x" onerror="alert(1)"><b>빨간 블록을 집어라</b> 拿起红色积木 {{ 7*7 }}'
pytestmark = [pytest.mark.slow, pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on the PATH")]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM)


@pytest.fixture
def page(browser):
    """Fails the test on a console error, an alert, or a request for anything but a local file."""
    context, problems = browser.new_context(offline=True), []
    page = context.new_page()
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(error))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda sent: sent.url.startswith(("file:", "data:", "blob:")) or problems.append(sent.url))
    yield page
    context.close()
    assert problems == []


def task_of(name):
    return next(lane for lane in LANES if lane.name == name).part("report").TASK


def report(root, cases, lane="visibility", blocks=()):
    tables = published(root)
    return write_report(
        tables, [with_review(tables, section(*blocks, lane=lane, cases=lambda: cases), task_of(lane))]
    ).as_uri()


def queries(count=6, **more):
    return [
        Case(f"q{at}", {"query_id": f"q{at}"}, texts={"Question": f"Where is cup {at}?"}, **more) for at in range(count)
    ]


def begin(page, url, rater="Kim", done=0):
    page.goto(url)
    page.get_by_role("button", name="Start review").press("Enter")
    page.keyboard.insert_text(rater)
    page.keyboard.press("Enter")
    labelled(page, done)


def labelled(page, count):
    expect(page.locator("#review progress")).to_have_attribute("value", str(count))


def label(page, keys, done=0):
    """The ids of the cases that were labelled, in order."""
    seen = []
    for count, key in enumerate(keys, done + 1):
        seen.append(page.get_attribute("#review .case", "data-case"))
        page.keyboard.press(key)
        labelled(page, count)
    return seen


def export(page, folder):
    with page.expect_download() as download:
        page.keyboard.press("e")
    download.value.save_as(folder / download.value.suggested_filename)


def test_from_a_deep_link_through_review_to_changed_numbers(page, tmp_path, run_project):
    (tmp_path / "scenebench.toml").write_text(world_model.write(tmp_path))
    episodes = tmp_path / "world_model/episodes.csv"
    pd.read_csv(episodes).head(2).assign(instruction=MARKUP).to_csv(episodes, index=False)
    machine = tmp_path / "labels/world_model/synthetic_machine_verdicts.csv"
    pd.read_csv(machine).head(8).drop(columns="rollout").assign(verdict="match").to_csv(machine, index=False)

    def run_without_lpips():
        # Dagster wants an event loop of its own, and Playwright holds this thread's.
        with ThreadPoolExecutor() as thread:
            chosen = '+key:"wm_videos" or +key:"wm_summary" or +key:"wm_review"'
            assert thread.submit(run_project, tmp_path, chosen).result().ok

    run_without_lpips()
    url = (tmp_path / "out/report/index.html").as_uri()

    page.goto(url + "#world_model-cases")
    case = page.locator(".cards code").nth(3).inner_text()
    page.goto(f"{url}?case={case}")
    expect(page.locator("#case h2")).to_have_text(case)
    expect(page.locator("#case dd").first).to_have_text(MARKUP)
    assert page.evaluate("[...document.querySelectorAll('#case img')].map((img) => img.naturalWidth > 0)") == [True] * 2
    page.keyboard.press("Escape")

    page.locator("video").first.evaluate("(video) => video.play()")
    page.wait_for_function("document.querySelector('video').currentTime > 0.3")
    first_row = page.locator("#wm_summary-table tbody tr").first
    expect(first_row).to_contain_text("100.0%")

    begin(page, url, "민지")
    label(page, "2" * 8)
    export(page, tmp_path / "labels/world_model")
    run_without_lpips()

    page.goto(url)
    expect(first_row).not_to_contain_text("100.0%")
    assert pd.read_parquet(tmp_path / "out/tables/wm_summary.parquet")["n_match"].tolist() == [0] * 4
    expect(page.locator("#findings")).to_contain_text("agree with people on 0 of 8 cases")
    expect(page.locator("#wm_changes-table")).to_contain_text("−100.0 points")
    page.click("#wm_disagreements-table summary")
    page.locator("#wm_disagreements-table a").first.click()
    expect(page.locator("#case .machine")).to_contain_text("under_commit")
    begin(page, url, "민지", done=8)


@pytest.mark.parametrize(
    ("lane", "keys"),
    [
        ("visibility", [{"query_id": name} for name in ("007", "=1+1", 'a,"b";\nc', "-3", "NA", "질의")]),
        ("audit", [{"source": "厨房", "episode_index": 0, "start_frame": frame} for frame in (0, 1000)]),
        ("world_model", [{"episode_id": "1e3", "n": n, "seed": -1, "rollout": "00ab"} for n in (1, 2)]),
    ],
)
def test_the_export_is_the_file_that_the_lane_reads(page, tmp_path, lane, keys):
    begin(page, report(tmp_path, [Case(str(at), key) for at, key in enumerate(keys)], lane), "@김, 李")
    seen = label(page, "2" + "1" * (len(keys) - 1))
    export(page, tmp_path / "labels")
    spec = task_of(lane).spec
    votes = read_labels(tmp_path / "labels", spec).votes
    assert votes[list(keys[0])].to_dict("records") == keys
    assert votes[spec.value.name].tolist() == [spec.value.choices[str(at) == seen[0]] for at in range(len(keys))]
    assert set(votes["rater"]) == {"@김, 李"}
    assert ",=" not in "," + next((tmp_path / "labels").iterdir()).read_text().replace("\n", ",")


def test_review_is_blind_shuffled_undoable_and_kept_across_reloads(page, tmp_path):
    url = report(tmp_path, queries(12, facets={"Machine": "SECRET"}, details={"Reason": "SECRET"}))
    begin(page, url)
    assert "SECRET" not in page.inner_html("#review")
    seen = label(page, "121212")
    assert seen != [f"q{at}" for at in range(6)]
    page.keyboard.press("u")
    labelled(page, 5)
    expect(page.locator("#review .case")).to_have_attribute("data-case", seen[-1])
    begin(page, url, done=5)
    assert label(page, "3", done=5) == seen[-1:]


def test_a_fixed_order_is_served_unbroken(page, tmp_path):
    cases = [replace(case, review_rank=rank) for case, rank in zip(queries(4), (3, 1, 4, 2), strict=True)]
    begin(page, report(tmp_path, [*cases[:3], replace(cases[3], to_review=False)]))
    page.keyboard.press("s")
    assert label(page, "111") == ["q1", "q0", "q2"]
    expect(page.locator("#review .case")).to_contain_text("Every case is labelled")


def test_progress_is_of_one_project_one_rater_and_one_version_of_a_case(page, tmp_path):
    def project(name, colour):
        picture = tmp_path / name / "out/report/media/a #1%.png"
        picture.parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (8, 8), colour).save(picture)
        return report(tmp_path / name, [replace(queries(1)[0], media=[Media(picture)]), *queries(3)[1:]])

    begin(page, project("one", "red"))
    label(page, "111")
    begin(page, project("two", "red"), done=0)
    begin(page, project("one", "red"), "Lee", done=0)
    begin(page, project("one", "red"), done=3)
    begin(page, project("one", "blue"), done=2)
    expect(page.locator("#review .case")).to_have_attribute("data-case", "q0")
    expect(page.locator("#review [role=status]")).to_contain_text("their cases have changed: 1")


def test_the_explorer_filters_searches_and_keeps_markup_as_text_on_a_phone(page, tmp_path):
    cases = [replace(case, facets={"Source": "ab"[at % 2]}) for at, case in enumerate(queries(450))]
    cases[-1] = replace(cases[-1], details={MARKUP: MARKUP}, curves={MARKUP: [0.0, float("nan"), 2.5]})
    blocks = table([MARKUP], headline=True), figure(), GalleryBlock("pairs", MARKUP, MARKUP, [(MARKUP, [])])
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(report(tmp_path, cases, blocks=blocks) + "#visibility-cases")
    status = page.locator(".pager [role=status]")
    page.get_by_label("Source").select_option("b")
    expect(status).to_have_text("1–12 of 225")
    page.get_by_role("searchbox").fill("블록 红色")
    expect(status).to_have_text("1–1 of 1")
    page.locator(".cards a").press("Enter")
    expect(page.locator("#case .machine dd").last).to_have_text(MARKUP)
    expect(page.locator("#case .curves")).to_have_text(f"{MARKUP}: min 0, max 2.5")
    assert "?case=q449" in page.url
    assert page.locator("b").count() == 0
    assert page.get_attribute("#main-table td", "lang") == "ko"
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_link_to_no_case_says_so(page, tmp_path):
    page.goto(report(tmp_path, queries()) + "?case=<b>w9")
    expect(page.locator("main > header .error:visible")).to_have_text("This report has no case “<b>w9”.")
