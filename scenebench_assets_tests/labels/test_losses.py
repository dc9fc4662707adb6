import pytest

from scenebench_assets.config import load_project
from scenebench_assets.pipeline.build import build_tables


def warnings(small):
    checks = build_tables(load_project(small.root))["visibility_review"].checks
    return {record.check: record.message for record in checks if not record.passed}


def rows(count, rater="Ana"):
    return "query_id,seen,rater\n" + "".join(f"q{at},yes,{rater}\n" for at in range(count))


@pytest.mark.parametrize("wanted_back", [True, False])
def test_a_drop_that_loses_labels_says_how_many_until_they_are_back_or_given_up(small, wanted_back):
    small.drop(text=rows(7, "'=Ana"))
    assert warnings(small) == {}
    small.drop(text=rows(2, "'=ana"))
    assert "are not used: 5 (=Ana: 5)" in warnings(small)["labels_kept"]
    small.drop(text=rows(3, "'=ana"))
    (lost,) = (small.root / "labels/lost").iterdir()
    assert f"4 (=Ana: 4). To get them back, move labels/lost/{lost.name} into" in warnings(small)["labels_kept"]
    assert ",=" not in lost.read_text()

    if wanted_back:
        small.write_earlier(f"labels/visibility/{lost.name}", lost.read_bytes())
    lost.unlink()
    assert warnings(small) == {}
    assert len(small.table("visibility_review").query("rater_kind == 'human'")) == (7 if wanted_back else 3)


def test_renaming_a_rater_loses_nothing_and_a_file_outside_the_lanes_folder_is_named(small):
    small.drop(text=rows(3))
    small.write_earlier("labels/verdicts.csv", "episode_id,n,verdict\ne1,1,match\n")
    small.write_earlier("labels/README.md", "Notes")
    assert warnings(small) == {}
    small.drop(text=rows(3, "Ana Silva"))
    small.write_earlier("labels/bo.csv", rows(1, "Bo"))
    assert warnings(small) == {"labels_placed": "not used, as label files belong in labels/visibility/: labels/bo.csv"}


def test_an_older_export_put_over_a_newer_one_loses_the_corrections(small):
    export = "query_id,seen,rater,labelled_at\nq0,yes,Ana,2027-01-01T10:00Z\nq1,{},Ana,2027-01-0{}T10:00Z\n"
    small.drop(text=export.format("no", 2))
    assert warnings(small) == {}
    small.drop(text=export.format("unsure", 3))
    assert warnings(small) == {}
    small.drop(text=export.format("no", 2))
    assert "are not used: 1 (Ana: 1)" in warnings(small)["labels_kept"]


def test_deleting_the_export_that_corrected_an_undated_answer_is_a_loss(small):
    small.drop(text=rows(2))
    text = "query_id,seen,rater,labelled_at,replaces\nq1,no,Ana,2027-01-01T10:00Z,yes\n"
    small.write_earlier("labels/visibility/export.csv", text)
    assert warnings(small) == {}
    (small.root / "labels/visibility/export.csv").unlink()
    assert "are not used: 1 (Ana: 1)" in warnings(small)["labels_kept"]
