import json

import pytest

from scenebench_assets import execution
from scenebench_assets.core.errors import InputError
from scenebench_assets_tests.execution.helpers import BOWLS, MUG, failed, frame, write_lines


def plans(predictions, queries=(BOWLS, MUG), folder=None):
    return execution.build_plans(frame(predictions), frame(queries), folder)


def guess(cell, targets, query_id="bowls", **more):
    return {"query_id": query_id, "cell": cell, "targets": targets, **more}


def test_cells_with_the_same_targets_share_one_exported_plan(tmp_path):
    plans([guess("a", ["an earlier target"])], folder=tmp_path)
    predictions = [guess("a", [[1, 1]]), guess("b", [[1.0, 1.0]]), guess("c", []), guess("a", [[1, 1]], "mug")]
    built = plans(predictions, folder=tmp_path)
    assert built.frame.cells.tolist() == [["a", "b"], ["a"]]
    assert built.facts == {
        "predictions": 4,
        "abstentions": 1,
        "plans": 2,
        "lifted": 2,
        "reached_only": 0,
        "with_navigate_only": 1,
        "mixed": 1,
    }
    assert {path.stem for path in tmp_path.iterdir()} == set(built.frame.plan_id)
    exported = json.loads(built.files[0].read_text())
    assert (exported["answers_to_lift"], exported["answers_to_reach"]) == (["on_table"], ["on_floor"])
    assert exported["targets"] == [[1, 1]]


def test_a_plan_id_survives_a_change_of_rule_cell_and_format(tmp_path):
    targets = [{"x": 1, "y": 2.5}, {"x": 1.5, "y": 0, "room": "hall"}]
    before = plans([guess("a", targets)]).frame.iloc[0]
    frame([guess("b", targets)]).to_parquet(tmp_path / "p.parquet")
    after = execution.build_plans(
        execution.read_predictions(tmp_path / "p.parquet"), frame([BOWLS | {"pickable": False}])
    ).frame.iloc[0]
    assert (before.scoring, after.scoring) == ("lifted", "reached_only")
    assert before.plan_id == after.plan_id
    assert plans([guess("a", targets[::-1])]).frame.plan_id[0] != before.plan_id


def test_a_given_plan_id_is_kept_and_never_leaves_the_folder(tmp_path):
    built = plans([guess("a", ["t"], plan_id="../007"), guess("b", ["t"])], folder=tmp_path / "plans")
    assert built.frame[["plan_id", "cells"]].to_numpy().tolist() == [["../007", ["a", "b"]]]
    assert [path.parent for path in tmp_path.rglob("*.json")] == [tmp_path / "plans"]


@pytest.mark.parametrize(
    ("predictions", "check"),
    [([guess("a", ["t"]), guess("a", ["u"])], "no_duplicate_rows"), ([guess("a", ["t"], "cup")], "no_orphan_rows")],
)
def test_faulty_predictions_export_nothing(tmp_path, predictions, check):
    assert list(failed(plans(predictions, folder=tmp_path))) == [check]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("predictions", "queries", "message"),
    [
        ([guess("a", ["t"], plan_id="p"), guess("b", ["u"], plan_id="p")], [BOWLS], "also given to another"),
        ([guess("a", [[float("nan"), 1]])], [BOWLS], "finite coordinates"),
        ([guess("a", ["t"]), guess(None, ["t"])], [BOWLS], "cell is blank"),
        ([guess("a", [[None, 1]])], [BOWLS], "finite coordinates"),
        ([], [BOWLS], "no rows"),
        ([guess("a", ["t"])], [BOWLS, BOWLS], "listed twice"),
        ([guess("a", ["t"])], [BOWLS | {"answers": []}], "no answers"),
        ([guess("a", ["t"])], [BOWLS | {"answers": ["x", "x"]}], "the answer x twice"),
        ([guess("a", ["t"])], [BOWLS | {"answers": [{"id": "x"}]}], "no answer_id"),
        ([guess("a", ["t"])], [BOWLS | {"answers": [{"answer_id": "x", "on_floor": "maybe"}]}], "on_floor is 'maybe'"),
        ([guess("a", ["t"])], [BOWLS | {"answers": [{"answer_id": "x", "position": [1]}]}], "two or three"),
    ],
)
def test_bad_input_is_explained(predictions, queries, message):
    with pytest.raises(InputError, match=message):
        plans(predictions, queries)


def test_a_query_and_its_answers_may_both_call_their_id_id(tmp_path):
    path = write_lines(tmp_path / "q.jsonl", [{"id": "q", "answers": [{"ID": "bowl"}]}])
    queries = execution.read_queries(path, {"answer_id": "id", "query_id": "id"})
    assert queries.loc[0, ["query_id", "answers"]].tolist() == ["q", [{"answer_id": "bowl"}]]


def test_columns_reach_inside_answers_and_a_folder_names_the_cell(tmp_path):
    columns = {"query_id": "task", "answer_id": "object"}
    queries = write_lines(tmp_path / "q.jsonl", [{"task": "007", "answers": [{"object": "01", "On Floor": "Yes"}]}])
    predictions = write_lines(tmp_path / "memory@7b" / "p.jsonl", [{"task": "007", "targets": "sofa"}])
    built = execution.build_plans(
        execution.read_predictions(predictions, columns), execution.read_queries(queries, columns)
    )
    plan = built.frame.iloc[0]
    assert (plan.query_id, plan.cells, plan.answers_to_reach) == ("007", ["memory@7b"], ["01"])
