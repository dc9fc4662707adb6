import itertools
import os

import pytest

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.tables import Field
from scenebench_assets.labels import drops

SPEC = drops.LabelSpec(
    "visibility", [Field("query_id", required=True)], Field("seen", "choice", True, True, ("yes", "no"))
)


def decided(folder, kind="human"):
    frame = drops.read_labels(folder, SPEC).decided(kind).fillna({"seen": "undecided"})
    return dict(zip(frame["query_id"], frame["seen"], strict=True))


def test_the_majority_wins_a_tie_is_undecided_and_a_blank_is_no_vote(tmp_path):
    (tmp_path / "a.csv").write_text("query_id,seen,rater\nq1,yes,a\nq2,yes,a\nq3,,a\n")
    (tmp_path / "b.csv").write_text("query_id,seen,rater\nq1,no,b\nq2,no,b\nq1,no,c\n")
    assert decided(tmp_path) == {"q1": "no", "q2": "undecided"}


def test_a_copied_file_does_not_vote_twice(tmp_path):
    for name in ("a.csv", "a (1).csv"):
        (tmp_path / name).write_text("query_id,seen,rater\nq1,yes,a\n")
    (tmp_path / "b.csv").write_text("query_id,seen,rater\nq1,no,b\n")
    assert decided(tmp_path) == {"q1": "undecided"}


def test_a_rater_is_one_person_however_the_name_is_typed(tmp_path):
    rows = "query_id,seen,rater\nq1,yes,Min Kim\nq1,yes,min\u00a0kim\nq1,no,Wei\n"
    (tmp_path / "a.csv").write_bytes(rows.encode())
    assert decided(tmp_path) == {"q1": "undecided"}
    assert drops.read_labels(tmp_path, SPEC).votes["rater"].tolist() == ["Min Kim", "Wei"]


def test_a_model_never_outvotes_a_person(tmp_path):
    (tmp_path / "a.csv").write_text("query_id,seen,rater,rater_kind\nq1,yes,a,\nq1,no,m1,model\nq1,no,m2,Model\n")
    assert (decided(tmp_path), decided(tmp_path, "model")) == ({"q1": "yes"}, {"q1": "no"})


def test_two_answers_from_one_rater_name_both_rows(tmp_path):
    (tmp_path / "a.csv").write_text("query_id,seen\nq1,yes\n")
    (tmp_path / "b.csv").write_text("query_id,seen\nq0,no\nq1,no\n")
    with pytest.raises(InputError, match=r"b\.csv, row 3: .* no here and yes in .*a\.csv, row 2"):
        decided(tmp_path)


@pytest.mark.parametrize("name", [".hidden.csv", "~$book.xlsx", "labels.csv.crdownload", "labels.csv~", "README.md"])
def test_clutter_is_not_a_drop(tmp_path, name):
    (tmp_path / name).write_text("not a table")
    labels = drops.read_labels(tmp_path, SPEC)
    assert labels.votes.empty and labels.digest == ""


def test_a_file_that_is_held_open_is_never_read(tmp_path, monkeypatch):
    monkeypatch.setattr("time.monotonic", itertools.count(step=3600).__next__)
    with (tmp_path / "a.csv").open("w") as file:
        print("query_id,seen\nq1,yes", file=file, flush=True)
        os.utime(file.name, (0, 0))
        with pytest.raises(InputError, match=r"still being written.*a\.csv"):
            drops.when_written(tmp_path, lambda: drops.read_labels(tmp_path, SPEC))
    assert not drops.open_for_writing(tmp_path)


def test_files_that_are_read_together_keep_their_own_names_and_rows(tmp_path):
    (tmp_path / "a.csv").write_text("query_id,seen,rater\nq1,yes,a\n")
    (tmp_path / "b.csv").write_text("query_id,seen,rater\n")
    (tmp_path / "c.csv").write_text("query_id,seen,rater\n\nq1,no,c\n")
    (tmp_path / "d.csv").write_text("Rater;Seen;Query ID\nd;no;q2\n")
    votes = drops.read_labels(tmp_path, SPEC).votes
    assert [(os.path.relpath(file, tmp_path), row) for file, row in votes[["_file", "_row"]].to_numpy()] == [
        ("a.csv", 2),
        ("c.csv", 3),
        ("d.csv", 2),
    ]
    (tmp_path / "b.csv").write_text("query_id,seen,rater\nq0,no,b\nq1,maybe,b\n")
    with pytest.raises(InputError, match=r"b\.csv, row 3: seen is 'maybe'"):
        decided(tmp_path)


@pytest.mark.parametrize(
    ("earlier", "later"),
    [
        ("2027-01-08T10:00:00.000Z", "2027-01-08T10:00:00.001Z"),
        ("2027-01-08T18:00+09:00", "2027-01-08 10:00:00+00:00"),
        ("2027/01/08 09:00", "2027-01-08 10:00"),
        ("2027-01-08T10:00Z", "2027-01-10"),
    ],
)
def test_a_raters_latest_answer_wins_in_whichever_file_it_is(tmp_path, earlier, later):
    for first, second in ("ab", "ba"):
        (tmp_path / f"{first}.csv").write_text(f"query_id,seen,rater,labelled_at\nq1,yes,Ana,{earlier}\n")
        (tmp_path / f"{second}.csv").write_text(f"query_id,seen,rater,Labelled At\nq1,no,ana,{later}\n")
        assert decided(tmp_path) == {"q1": "no"}


@pytest.mark.parametrize("other", ["", "2027-01-08T10:00Z", "2027-01-08", "2027-01-08 12:00", "1/9/2027"])
def test_answers_whose_order_is_in_doubt_are_an_error_and_equal_ones_never_are(tmp_path, other):
    rows = f"query_id,seen,labelled_at\nq1,yes,2027-01-08T10:00Z\nq1,no,{other}\n"
    (tmp_path / "a.csv").write_text(rows)
    with pytest.raises(InputError, match=r"row 3: .* no here and yes in .*row 2.*labelled_at"):
        decided(tmp_path)
    (tmp_path / "a.csv").write_text(rows.replace(",no,", ",yes,"))
    assert decided(tmp_path) == {"q1": "yes"}


@pytest.mark.parametrize(
    ("edited", "copy"),
    [
        ("no,1/8/2027 15:25,yes", "yes,2027-01-08T15:25:37.120Z,yes"),
        ("no,2027-01-08 15:25:37,yes", "yes,2027-01-08T15:25:37.120Z,yes"),
        ("no,2027-01-08T15:25:37.120Z,yes", "yes,1/8/2027 15:25,yes"),
        ("no,,yes", "yes,,"),
        ("no,2027-01-08T15:25:37.120Z,other", "yes,2027-01-08T15:25:37.121Z,yes"),
    ],
)
def test_a_correction_by_hand_wins_over_its_copies_however_its_time_is_spelled(tmp_path, edited, copy):
    for name, row in (("a", copy), ("b", edited)):
        (tmp_path / f"{name}.csv").write_text(f"query_id,seen,labelled_at,exported_as\nq1,{row}\n")
    assert drops.read_labels(tmp_path, SPEC).votes["seen"].tolist() == ["no"]
