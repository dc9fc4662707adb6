"""Review mode in real browsers."""

from dataclasses import replace

import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

from scenebench_assets.labels.drops import read_labels
from scenebench_assets.report.content import Case, Media
from scenebench_assets_tests.report.browsing import begin, export, in_use, label, labelled, queries, report, task_of
from scenebench_assets_tests.report.firefox import ENTER, FIREFOX, LEFT, eventually, firefox

pytestmark = pytest.mark.slow
STATUS = "#review [role=status]"


@pytest.fixture
def drop(tmp_path):
    (folder := tmp_path / "labels/visibility").mkdir(parents=True)
    return folder


def go_back(page, to):
    page.keyboard.press("ArrowLeft")
    expect(page.locator("#review .case")).to_have_attribute("data-case", to)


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
    page.keyboard.press("e")
    expect(page.locator('#review [data-action="undo"]')).to_be_disabled()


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


def test_a_second_browser_goes_on_from_her_drop_and_her_latest_answer_wins(new_profile, hosted, tmp_path, drop):
    cases, first, second = queries(), new_profile(), new_profile()
    (drop / "bo.csv").write_text("query_id,seen,rater\nq0,unsure,Bo\n")
    begin(first, hosted(report(tmp_path, cases)), "Ana")
    seen = label(first, "111")
    export(first, drop)

    loaded = []
    second.on("request", lambda sent: loaded.append(sent.url.partition("out/report/")[2]))
    begin(second, hosted(report(tmp_path, cases)), " ana", done=3)
    go_back(second, seen[2])
    go_back(second, seen[1])
    expect(second.locator("#review [aria-pressed=true]")).to_contain_text("yes")
    second.keyboard.press("2")
    expect(second.locator(STATUS)).to_contain_text("Case 3 of 6. Your answer: yes. 3 labelled by Ana")
    second.keyboard.press("s")
    expect(second.locator(STATUS)).to_contain_text("Case 4 of 6")
    seen += label(second, "2", done=3)
    export(second, drop)
    # The first browser knows nothing of the change, and its export is the newest file.
    export(first, drop)

    (drop / "bo.csv").unlink()
    assert len(list(drop.iterdir())) == 3
    assert in_use(tmp_path, cases) == dict(zip(seen, ["yes", "no", "yes", "no"], strict=True))
    his = second.evaluate("Object.fromEntries(site.lanes.visibility.review.dropped).Bo")
    assert his not in loaded and "Bo" not in second.inner_text("#review")


def test_a_correction_by_hand_outlasts_her_next_export(page, tmp_path, drop):
    begin(page, report(tmp_path, cases := queries(2)))
    label(page, "11")
    edited = export(page, drop)
    edited.write_bytes(edited.read_bytes().replace(b"q0,c0,yes", b"q0,c0,no"))
    export(page, drop)
    assert in_use(tmp_path, cases) == {"q0": "no", "q1": "yes"}

    begin(page, report(tmp_path, cases), done=2)
    edited.unlink()
    export(page, drop)
    assert in_use(tmp_path, cases) == {"q0": "no", "q1": "yes"}


def test_an_undated_label_can_be_changed_in_review_with_its_file_kept(page, tmp_path, drop):
    (drop / "old.csv").write_text("query_id,seen,rater\nq0,yes,Kim\n")
    begin(page, report(tmp_path, cases := queries(1)), done=1)
    for key, answer in (("2", "no"), ("3", "unsure")):
        go_back(page, "q0")
        page.keyboard.press(key)
        expect(page.locator("#review .case")).to_contain_text("Every case is labelled")
        export(page, drop)
        assert in_use(tmp_path, cases) == {"q0": answer}


def test_an_export_holds_the_labels_that_are_set_aside(new_profile, tmp_path, drop):
    cases, first, second = queries(2), new_profile(), new_profile()
    changed = [replace(cases[0], texts={"Question": "Another"}, evidence={"case_digest": "c9"}), cases[1]]
    begin(first, report(tmp_path, cases))
    label(first, "11")
    begin(first, report(tmp_path, changed), done=1)
    from_the_browser = export(first, drop)

    begin(second, report(tmp_path, changed), done=1)
    expect(second.locator(STATUS)).to_contain_text("their cases have changed: 1")
    export(second, drop)
    from_the_browser.unlink()
    assert in_use(tmp_path, changed) == {"q1": "yes"}
    assert in_use(tmp_path, cases) == {"q0": "yes", "q1": "yes"}


def test_labels_that_an_earlier_release_kept_under_two_spellings_all_open(page, tmp_path, drop):
    page.goto(url := report(tmp_path, cases := queries(3)))
    # As release 0.4.0 stored them, with the versions that it gave these cases.
    page.evaluate(
        """() => {
            localStorage[`scenebench:${site.project}:visibility:Ana`] = '[["c5788138cffb5050", "no"]]';
            localStorage[`scenebench:${site.project}:visibility:ANA`] = '[["b95ec39bf9cf71b3", "unsure"]]';
        }"""
    )
    begin(page, url, "ana", done=2)
    export(page, drop)
    assert in_use(tmp_path, cases) == {"q0": "no", "q1": "unsure"}


def test_names_that_differ_in_a_vowel_sign_export_to_different_files(page, tmp_path):
    url, names = report(tmp_path, queries(1)), []
    for rater in ("राम", "रोम"):
        begin(page, url, rater)
        label(page, "1")
        names.append(export(page, tmp_path).name.split("-")[1])
    assert names == ["राम", "रोम"]


@pytest.mark.parametrize("is_told", [True, False])
def test_a_stale_tab_never_overwrites_another(page, tmp_path, drop, is_told):
    url, stale = report(tmp_path, cases := queries(3)), page.context.new_page()
    if not is_told:
        stale.add_init_script("addEventListener('storage', (event) => event.stopImmediatePropagation())")
    begin(stale, url)
    begin(page, url)
    seen = label(page, "11")
    if not is_told:
        stale.wait_for_function("Object.values(localStorage).join().split('yes').length === 3")
        stale.keyboard.press("2")
    labelled(stale, 2)
    seen += label(stale, "2", done=2)
    export(stale, drop)
    assert in_use(tmp_path, cases) == dict(zip(seen, ["yes", "yes", "no"], strict=True))


def test_review_says_how_many_more_labels_are_needed(page, tmp_path):
    begin(page, report(tmp_path, [replace(case, review_rank=at) for at, case in enumerate(queries())], fewest=3))
    label(page, "1")
    expect(page.locator(STATUS)).to_contain_text("Labels count after 2 more")
    page.keyboard.press("ArrowRight")
    assert label(page, "11", done=1) == ["q1", "q2"]
    expect(page.locator(STATUS)).not_to_contain_text("Labels count after")


def test_each_raters_answer_is_shown_outside_review_only(page, tmp_path, drop):
    pd.DataFrame({"query_id": "q0", "seen": ["yes", "no"], "rater": ["Ana", "Bo"]}).to_csv(drop / "a.csv", index=False)
    page.goto((url := report(tmp_path, queries(1))) + "?case=q0")
    expect(page.locator("#case .machine dd")).to_have_text("yes: Ana no: Bo")
    begin(page, url)
    assert "Ana" not in page.inner_html("#review")


def test_on_a_phone_on_its_side_the_answers_leave_the_pictures_whole(new_profile, tmp_path):
    (picture := tmp_path / "out/report/media/a.png").parent.mkdir(parents=True)
    Image.new("RGB", (640, 480)).save(picture)
    page = new_profile(viewport={"width": 740, "height": 340})
    begin(page, report(tmp_path, queries(media=[Media(picture)] * 2)))
    for shown in page.locator("#review img, .choices button").all():
        expect(shown).to_be_in_viewport(ratio=0.99)


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not on the PATH")
def test_the_review_loop_in_firefox(hosted, tmp_path, drop):
    def start(done):
        tab.goto(hosted(report(tmp_path, cases)))
        tab.evaluate("document.querySelector('[data-review]').click()")
        tab.press("Ana" + ENTER)
        tab.shows(STATUS, f"{done} labelled by Ana")

    def answer(key, then):
        tab.press(key)
        tab.shows(STATUS, then)

    def exported(count):
        tab.press("e")
        eventually(lambda: sum(path.stat().st_size > 0 for path in drop.glob("*.csv")) == count)
        return sorted(in_use(tmp_path, cases).values())

    cases = queries(4)
    with firefox(tmp_path / "profile", drop) as tab:
        start(done=0)
        answer("1", "1 labelled")
        start(done=1)
        answer("1", "2 labelled")
        assert exported(1) == ["yes", "yes"]
        tab.evaluate("localStorage.clear()")
        start(done=2)
        answer(LEFT, "Case 2 of 4. Your answer: yes")
        answer("2", "Case 3 of 4")
        answer("3", "3 labelled")
        assert exported(2) == ["no", "unsure", "yes"]
        tab.evaluate("history.back()")
        eventually(lambda: tab.evaluate("!document.querySelector('dialog[open]')"))
