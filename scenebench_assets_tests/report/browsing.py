"""Made-up reports, and what a rater does in them."""

from dataclasses import replace

import pandas as pd
from playwright.sync_api import expect

from scenebench_assets.core.schema import validated
from scenebench_assets.core.store import Store
from scenebench_assets.labels.agreement import answers
from scenebench_assets.labels.drops import read_labels
from scenebench_assets.labels.evidence import within
from scenebench_assets.lanes import LANES
from scenebench_assets.report.content import Case
from scenebench_assets.report.review import with_review
from scenebench_assets.report.site import write_report
from scenebench_assets.visibility.labels import SPEC
from scenebench_assets.visibility.schemas import VisibilityReview
from scenebench_assets_tests.report.made_up import published, section

MARKUP = '</script><img src="x" onerror="alert(1)"><b>빨간 블록을 집어라</b> 拿起红色积木 {{ 7*7 }}'


def task_of(name):
    return next(lane for lane in LANES if lane.name == name).part("report").TASK


def report(root, cases, lane="visibility", blocks=(), **task):
    """With the labels in `root/labels/visibility`, if there is that folder."""
    tables = published(root)
    if (root / "labels/visibility").is_dir():
        table = validated(VisibilityReview, answers(*dropped(root, cases), None, "").frame)
        record = tables.provenance["scores"].model_copy(update={"facts": {"labels": ""}})
        tables.provenance["visibility_review"] = Store(root / "out/tables").publish(VisibilityReview, table, record)
    own = section(*blocks, lane=lane, cases=lambda: cases)
    return write_report(tables, [with_review(tables, own, replace(task_of(lane), **task))]).as_uri()


def dropped(root, cases):
    today = pd.DataFrame([case.key | case.evidence for case in cases])
    return within(read_labels(root / "labels/visibility", SPEC), today, "unknown")


def in_use(root, cases):
    """Each dropped answer that counts, by its query."""
    votes = dropped(root, cases)[0].votes
    return dict(zip(votes["query_id"], votes["seen"], strict=True))


def queries(count=6, **more):
    def query(at):
        texts, evidence = {"Question": f"Where is cup {at}?"}, {"case_digest": f"c{at}"}
        return Case(f"q{at}", {"query_id": f"q{at}"}, texts=texts, evidence=evidence, **more)

    return [*map(query, range(count))]


def begin(page, url, rater="Kim", done=0):
    page.goto(url)
    page.get_by_role("button", name="Start review").press("Enter")
    page.keyboard.insert_text(rater)
    page.keyboard.press("Enter")
    expect(page.locator("#review [role=status]")).to_contain_text("labelled by")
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
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path
