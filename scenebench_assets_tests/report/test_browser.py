"""Reading the report and exploring its cases, in a real Chromium."""

import io
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from scenebench_assets.report.content import GalleryBlock, Media
from scenebench_assets.report.site import mark_report_behind, write_report
from scenebench_assets.world_model import demo as world_model
from scenebench_assets_tests.report.browsing import MARKUP, begin, export, label, queries, report
from scenebench_assets_tests.report.made_up import figure, published, section, table

pytestmark = pytest.mark.slow
PHONE = {"width": 390, "height": 760}
PAGER = ".pager [role=status]"


def test_from_a_deep_link_through_review_to_changed_numbers(page, tmp_path, run_project):
    (tmp_path / "scenebench.toml").write_text(world_model.write(tmp_path))
    episodes = tmp_path / "world_model/episodes.csv"
    pd.read_csv(episodes).head(2).assign(instruction=MARKUP).to_csv(episodes, index=False)
    machine = tmp_path / "labels/world_model/synthetic_machine_verdicts.csv"
    kept = pd.read_csv(machine).query("episode_id < 'ep02'")
    kept.drop(columns="rollout").assign(verdict="match").to_csv(machine, index=False)

    def run_without_lpips():
        # Dagster wants an event loop of its own, and Playwright holds this thread's.
        with ThreadPoolExecutor() as thread:
            chosen = '+key:"wm_videos" or +key:"wm_summary" or +key:"wm_review"'
            assert thread.submit(run_project, tmp_path, chosen).result().ok

    run_without_lpips()
    url = (tmp_path / "out/report/index.html").as_uri()

    page.goto(url)
    cell = page.locator(".grid a").nth(3)
    episode = cell.get_attribute("aria-label").split()[0]
    page.goto(url + cell.get_attribute("href"))
    expect(page.locator("#case h2")).to_have_text(f"{episode}, N = 8, physics")
    page.wait_for_function("document.querySelector('#case video').currentTime > 0.3")
    assert (
        page.locator("#case canvas").evaluate_all("(all) => all.map((one) => one.width > one.height / 2)") == [True] * 2
    )
    expect(page.locator("#case dd").first).to_have_text(MARKUP)
    assert page.evaluate("[...document.querySelectorAll('#case img')].map((img) => img.naturalWidth > 0)") == [True] * 2
    page.keyboard.press("Escape")
    expect(page).to_have_url(url)

    page.locator("video").first.evaluate("(video) => video.play()")
    page.wait_for_function("document.querySelector('video').currentTime > 0.3")
    first_row = page.locator("#wm_summary-table tbody tr").first
    expect(first_row).to_contain_text("100.0%")

    begin(page, url, "민지")
    assert page.locator("#review video").count() == 0
    label(page, "3" * 8)
    export(page, tmp_path / "labels/world_model")
    run_without_lpips()

    page.goto(url)
    expect(first_row).not_to_contain_text("100.0%")
    assert pd.read_parquet(tmp_path / "out/tables/wm_summary.parquet")["n_match"].tolist() == [0] * 4
    expect(page.locator("#findings")).to_contain_text("agree with people on 0 of 8 cases")
    expect(page.locator("#wm_changes-table")).to_contain_text("−100.0 points")
    page.click("#wm_disagreements-table summary")
    page.locator("#wm_disagreements-table td a").first.click()
    expect(page.locator("#case .machine")).to_contain_text("over_commit")
    page.goto(f"{url}?world_model=false+success#world_model-cases")
    failures = 4 * int((~pd.read_csv(episodes)["success"].astype(bool)).sum())
    expect(page.locator(PAGER)).to_have_text(f"1–{failures} of {failures}")
    page.locator("#wm_summary-table").get_by_role("link", name="false successes").first.click()
    expect(page.locator(".cards a")).to_have_count(failures // 4)

    page.set_viewport_size(PHONE)
    page.locator(".gallery video").first.scroll_into_view_if_needed()
    expect(page.locator(".gallery .panels").first.locator("canvas:visible")).to_have_count(3)
    assert page.locator(".gallery canvas").first.bounding_box()["width"] > 170
    begin(page, url, "민지", done=8)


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
    assert "&case=q449" in page.url
    assert page.locator("b").count() == 0
    assert page.get_attribute("#main-table td", "lang") == "ko"
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_link_to_no_case_says_so(page, tmp_path):
    page.goto(report(tmp_path, queries()) + "?case=<b>w9")
    expect(page.locator("main > header .error:visible")).to_have_text("This report has no case “<b>w9”.")


def faceted(count=60):
    def facets(at):
        return {
            "Source": "ab"[at % 2],
            "Size": "a rather long name" if at % 3 else "small",
            "Tags": ("x", "y")[: at % 3],
        }

    return [replace(case, facets=facets(at)) for at, case in enumerate(queries(count))]


def test_filters_count_each_other_and_outlast_a_reload_and_back(page, hosted, tmp_path):
    page.goto(hosted(report(tmp_path, faceted())) + "#visibility-cases")
    page.get_by_label("Source").select_option("b")
    page.get_by_label("Tags").select_option("y")
    expect(page.locator(PAGER)).to_have_text("1–10 of 10")
    expect(page.get_by_label("Size").locator("option")).to_have_text(["All", "a rather long name (10)", "small (0)"])
    expect(page.get_by_label("Tags").locator("option")).to_have_text(["All", "x (20)", "y (10)"])
    page.locator(".cards a").nth(1).click()
    expect(page.locator("#case [role=status]")).to_have_text("2 of 10")

    page.reload()
    expect(page.locator("#case h2")).to_have_text("q11")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#case h2")).to_have_text("q17")
    expect(page.locator("#case [role=status]")).to_have_text("3 of 10")
    page.go_back()
    expect(page.locator("#case")).to_be_hidden()
    expect(page.locator(PAGER)).to_have_text("1–10 of 10")
    page.go_back()
    expect(page.locator(PAGER)).to_have_text("1–12 of 30")
    page.get_by_role("button", name="Clear").click()
    expect(page.locator(PAGER)).to_have_text("1–12 of 60")


def test_the_keys_work_after_a_picture_is_enlarged_and_back_from_a_link_stays_in_the_report(page, tmp_path):
    (picture := tmp_path / "out/report/media/a.png").parent.mkdir(parents=True)
    Image.new("RGB", (64, 48)).save(picture)
    page.goto((url := report(tmp_path, queries(media=[Media(picture)] * 2))) + "?case=q0")
    shown = page.locator("#case img").first
    before = shown.bounding_box()["width"]
    shown.click()
    assert shown.bounding_box()["width"] > 2 * before
    for case in ("q1", "q2"):
        page.keyboard.press("ArrowRight")
        expect(page.locator("#case h2")).to_have_text(case)
    page.go_back()
    expect(page).to_have_url(url)
    expect(page.locator("#case")).to_be_hidden()


def test_a_phone_reaches_the_cases_pages_through_them_and_can_read_a_dark_figure(new_profile, tmp_path):
    page = new_profile(viewport=PHONE, color_scheme="dark")
    page.goto(report(tmp_path, faceted(), blocks=[figure()]))
    plot = page.locator(".plot")
    shrink = plot.evaluate("(img) => img.width / img.naturalWidth")
    # The smallest text is 8 pt, at 4/3 px a point.
    assert 8 * 4 / 3 * shrink >= 10.5
    levels = np.asarray(Image.open(io.BytesIO(plot.screenshot())).convert("L"))
    assert np.median(levels) < 40 and levels.max() > 180

    page.get_by_role("button", name="Menu").click()
    page.locator("nav").get_by_role("link", name="Cases").click()
    expect(page.get_by_role("searchbox")).to_be_in_viewport()
    page.locator(".pager").get_by_role("button", name="Next").click()
    expect(page.locator(".cards code").first).to_have_text("q12")
    expect(page.locator(".cards code").first).to_be_in_viewport()


def test_all_that_is_out_of_date_is_marked_wherever_the_reader_is(page, tmp_path):
    own = section(table(headline=True), figure(), GalleryBlock("g", "G", "", []), cases=queries)
    places = ["#findings", "#main-table", "#curve-figure", "#g-gallery", "#exec-cases +"]

    def is_marked(words):
        for place in places:
            expect(page.locator(f"{place} .stale:visible")).to_have_text(words)
        page.locator("main > footer").scroll_into_view_if_needed()
        expect(page.locator(".alerts a:visible")).to_be_in_viewport()

    page.goto(write_report(published(tmp_path), [own]).as_uri())
    expect(page.locator(".stale:visible, .alerts a:visible")).to_have_count(0)
    mark_report_behind(tmp_path / "out", "A typo in <b>settings.")
    page.reload()
    is_marked("May be out of date")
    expect(page.locator("#behind")).to_contain_text("A typo in <b>settings.")

    tables = published(tmp_path, stale={"scores": "why"}, causes={"exec": ["results.csv, row 7: bad"]})
    page.goto(write_report(tables, [own]).as_uri())
    is_marked("Out of date")
    expect(page.locator("#stale li")).to_have_text("Execution: results.csv, row 7: bad.")
    page.goto(page.url + "?case=q1")
    expect(page.locator("#case .banner")).to_have_text("Out of date.")
