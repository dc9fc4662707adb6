import pandas as pd
import pytest

from scenebench_assets.core.schema import validated
from scenebench_assets.labels.agreement import answers, machine_comparisons, overall_agreement, rater_comparisons
from scenebench_assets.labels.drops import read_labels
from scenebench_assets.labels.evidence import within
from scenebench_assets.stats.proportions import wilson
from scenebench_assets.visibility.labels import SPEC
from scenebench_assets.visibility.schemas import VisibilityReview
from scenebench_assets.world_model.labels import UNNAMED_SPEC as VERDICTS

MACHINE = pd.DataFrame({"query_id": list("abcdefg"), "seen": ["yes", "yes", "no", "no", "yes", None, "no"]})


def reviewed(folder, **raters):
    """Each rater answers the queries a, b, c and so on with y, n, u (unsure) or a space (no answer)."""
    words = {"y": "yes", "n": "no", "u": "unsure", " ": ""}
    for name, given in raters.items():
        kind = "model" if name == "vlm" else "human"
        lines = [f"{query},{words[word]},{name},{kind}" for query, word in zip("abcdefgh", given, strict=False)]
        (folder / f"{name}.csv").write_text("\n".join(["query_id,seen,rater,rater_kind", *lines]))
    built = answers(*within(read_labels(folder, SPEC), MACHINE, "unknown"), MACHINE, "pixels")
    return validated(VisibilityReview, built.frame)


def test_the_machine_is_compared_with_the_majority_and_every_undecided_case_is_counted(tmp_path):
    # d is tied, e is unsure, and the machine has no answer on f.
    (comparison,) = machine_comparisons(reviewed(tmp_path, one="ynnyuy", two="ynnn", three="nn"), SPEC)
    assert comparison.confusion.to_numpy().tolist() == [[1, 0], [1, 1]]
    assert comparison.disagreements["query_id"].tolist() == ["b"]
    summary = comparison.summary()
    assert (summary["n"], summary["n_agree"], summary["n_tied"], summary["n_undecided"]) == (4, 2, 1, 2)
    assert (summary["ci_low"], summary["ci_high"]) == (wilson(2, 4)[0], wilson(3, 4)[1])
    assert summary["kappa"] == pytest.approx(0.4)


def test_people_who_differ_among_themselves_can_still_rule_out_the_machines_answer():
    rows = [("a", "object_lost", "one", "human"), ("a", "under_commit", "two", "human"), ("b", "match", "one", "human")]
    rows += [("a", "match", "judge", "machine"), ("b", "match", "judge", "machine")]
    table = pd.DataFrame(rows, columns=["episode_id", "verdict", "rater", "rater_kind"])
    (comparison,) = machine_comparisons(table.assign(n=1, seed=0, unused=None), VERDICTS)
    assert [comparison.summary()[name] for name in ("n", "n_agree", "n_tied")] == [2, 1, 0]
    assert comparison.disagreements["episode_id"].tolist() == ["a"]


def test_two_raters_are_compared_on_the_cases_that_they_share(tmp_path):
    found = rater_comparisons(reviewed(tmp_path, one="yyn", two=" yy", three="    y"), SPEC)
    assert [(pair.first, pair.second, len(pair.decided), len(pair.disagreements)) for pair in found] == [
        ("one", "two", 2, 1)
    ]


def test_each_of_several_raters_is_compared_with_the_majority_of_the_others(tmp_path):
    table = reviewed(tmp_path, a="yynyy", b="yynu", c="ynn", d="nnn")
    counts = {one.second: [one.summary()[name] for name in ("n", "n_agree")] for one in rater_comparisons(table, SPEC)}
    # On the second query the others outvote each rater, who would tie it by voting for themselves.
    assert counts == {"a": [3, 2], "b": [3, 2], "c": [3, 2], "d": [3, 1]}
    overall = overall_agreement(table, SPEC)
    assert (overall.n_cases, overall.n_raters) == (3, 4)
    assert overall.alpha == pytest.approx(1 - (6 / 3 + 8 / 3) * 11 / (2 * 5 * 7))


def test_a_model_rater_is_a_machine_and_never_one_of_the_people(tmp_path):
    assert not list(machine_comparisons(reviewed(tmp_path, vlm="nnnn"), SPEC))
    table = reviewed(tmp_path, one="yynn")
    assert {pair.second: pair.summary()["n_agree"] for pair in machine_comparisons(table, SPEC)} == {
        "pixels": 4,
        "vlm (model)": 2,
    }
    assert not list(rater_comparisons(table, SPEC))


def test_a_label_that_fits_no_case_is_listed_with_its_place_and_not_used(tmp_path):
    table = reviewed(tmp_path, one="y      y")
    assert table.dropna(subset="unused")[["query_id", "file", "row"]].to_numpy().tolist() == [["h", "one.csv", 9]]
    assert [len(pair.pairs) for pair in machine_comparisons(table, SPEC)] == [1]


def test_no_labels_give_an_empty_table(tmp_path):
    assert reviewed(tmp_path).empty
