import math

import pytest

from scenebench_assets import execution
from scenebench_assets.core.errors import InputError
from scenebench_assets_tests.execution.helpers import (
    BOWLS,
    MUG,
    build,
    episodes,
    failed,
    frame,
    scores,
    summary,
    write_lines,
)

PREDICTIONS = [
    {"query_id": "mug", "cell": "a", "targets": ["shelf"], "plan_id": "p1"},
    {"query_id": "mug", "cell": "b", "targets": ["shelf"], "plan_id": "p1"},
    {"query_id": "mug", "cell": "c", "targets": []},
    {"query_id": "bowls", "cell": "a", "targets": ["table"], "plan_id": "p2"},
]
LIFTED = {"plan_id": "p1", "answer_id": "mug", "lifted": True}
FLOOR = {"query_id": "bowls", "cell": "a", "answer_id": "on_floor"}


def test_every_cell_is_planned_on_every_query_that_any_cell_of_its_track_has():
    online = {"query_id": "mug", "cell": "d", "track": "online", "lifted": True}
    inputs = [LIFTED, {"plan_id": "p2", "error": "crash"}, online], [BOWLS, MUG, MUG | {"query_id": "x"}], PREDICTIONS
    assert scores(*inputs)[["cell", "query_id", "status", "success"]].to_numpy().tolist() == [
        ["a", "bowls", "error", False],
        ["a", "mug", "scored", True],
        ["b", "bowls", "missing", False],
        ["b", "mug", "scored", True],
        ["c", "bowls", "missing", False],
        ["c", "mug", "scored", False],
        ["d", "mug", "scored", True],
    ]
    built = build(*inputs)
    assert built.facts["queries_not_run"] == 1
    assert failed(built)["no_missing_results"].startswith("2 of 7 planned queries")
    assert failed(built)["no_errors"].startswith("1 of 7 planned queries")


def test_errors_stay_in_one_denominator_and_leave_the_other():
    results = episodes("a", [1, 1, 0, 1, 0], error="false") + episodes("b", [1])
    results[3]["error"], results[4]["success"] = "timeout", None
    rates = summary(results, warns=["same_mix"])
    row = rates.loc["a", "all"]
    assert (row.n_planned, row.n_scored, row.n_error, row.n_missing, row.n_success) == (5, 3, 1, 1, 2)
    assert (row.sr_c, row.sr_c_scored) == (2 / 5, 2 / 3)
    assert math.isnan(row.lift_given_reached)
    assert rates.loc["b", "all"].n_planned == 1


def test_an_answer_with_no_row_was_not_reached():
    row = scores([FLOOR | {"reached": True}], [BOWLS]).iloc[0]
    assert (row.status, row.success, row.reached_gt) == ("scored", False, False)


@pytest.mark.parametrize(
    ("arrival", "reached"),
    [
        ({"reached": False, "lifted": True, "distance_m": 5.0}, True),
        ({"reached": True, "distance_m": 1.5}, False),
        ({"reached": False, "distance_m": 0.5}, True),
        ({"distance_m": 0.1, "position": [9.0, 9.0]}, False),
        ({"position": {"x": 4.0, "y": 2.9, "z": 1.5}}, True),
        ({"reached": True, "success": False}, True),
    ],
)
def test_the_most_direct_evidence_decides_arrival(arrival, reached):
    results = [FLOOR | arrival, FLOOR | {"answer_id": "on_table", "lifted": True}]
    assert scores(results, [BOWLS], reach_radius_m=1.0).success[0] == reached


@pytest.mark.parametrize(
    ("results", "check", "message"),
    [
        ([], "has_results", "no results"),
        ([{"query_id": "mug", "cell": "a", "won": True}], "has_results", "no row has `success`"),
        ([LIFTED, LIFTED], "no_duplicate_rows", "2 (first: query_id mug"),
        ([LIFTED, {"query_id": "mug", "cell": "b", "lifted": False}], "no_duplicate_rows", "cell b"),
        ([LIFTED | {"plan_id": "p9"}], "no_orphan_rows", "unknown plan"),
        ([LIFTED | {"answer_id": "cup"}], "no_orphan_rows", "not an answer"),
        ([LIFTED | {"query_id": "bowls"}], "no_orphan_rows", "not this query's plan"),
        ([LIFTED | {"cell": "z"}], "no_orphan_rows", "not this cell's plan"),
        ([FLOOR | {"query_id": "cup", "lifted": True}], "no_orphan_rows", "unknown query"),
        ([{"plan_id": "p2", "lifted": True}], "no_orphan_rows", "no answer_id"),
        ([{"query_id": "mug", "cell": "c", "lifted": True}], "no_orphan_rows", "abstained"),
        ([LIFTED, FLOOR | {"distance_m": math.nan}], "no_nan_distance", "answer_id on_floor"),
        (
            [LIFTED | {"distance_m": 0.2}, FLOOR | {"distance_m": math.nan, "lifted": False}],
            "no_nan_distance",
            "answer_id on_floor",
        ),
    ],
)
def test_faulty_results_withhold_the_table(results, check, message):
    built = build(results, [BOWLS, MUG], PREDICTIONS, reach_radius_m=1.0)
    assert list(failed(built)) == [check]
    assert message in failed(built)[check]
    with pytest.raises(InputError, match="no scores"):
        execution.summarize(built.frame)


@pytest.mark.parametrize(
    ("result", "queries", "message"),
    [
        (FLOOR | {"distance_m": 0.2}, [BOWLS], "needs reach_radius_m"),
        (FLOOR | {"distance_m": -1}, [BOWLS], "negative"),
        (FLOOR | {"distance_m": math.nan}, [BOWLS], "NaN"),
        (FLOOR | {"position": [math.nan, 1]}, [BOWLS], "finite numbers"),
        (FLOOR | {"query_id": "mug", "answer_id": "mug", "position": [1, 1]}, [MUG], "none to measure it against"),
        (FLOOR | {"reached": True}, None, "needs `queries`"),
        ({"success": True}, [MUG], "needs a plan_id, or a query_id"),
    ],
)
def test_a_bad_row_is_named(tmp_path, result, queries, message):
    with pytest.raises(InputError, match=f"r.jsonl, row 1: .*{message}"):
        build(execution.read_results(write_lines(tmp_path / "r.jsonl", [result])), queries)


def test_one_id_in_two_shards_is_refused_and_an_empty_shard_warns(tmp_path):
    write_lines(tmp_path / "0.jsonl", episodes("a", [1, 0]))
    write_lines(tmp_path / "1.jsonl", [])
    assert failed(build(execution.read_results(tmp_path))) == {"no_lost_shards": f"{tmp_path.name}/1.jsonl: no rows"}
    frame(episodes("a", [1])).to_csv(tmp_path / "2.csv", index=False)
    built = build(execution.read_results(tmp_path))
    assert [name[-4:] for name in built.outcomes[0].rows["_file"]] == ["sonl", ".csv"]


def test_a_spreadsheet_with_other_names_and_no_cell(tmp_path):
    (tmp_path / "pi0").mkdir()
    (tmp_path / "pi0" / "r.csv").write_text("Task;Trial;Won;Status\npour;007;Yes;a\npour;7;no;b\n")
    results = execution.read_results(tmp_path / "*/*.csv", {"query_id": ["task", "trial"], "success": "won"})
    assert scores(results, strata=["Status"])[["cell", "query_id", "success", "strata"]].to_numpy().tolist() == [
        ["pi0", "pour/007", True, ["all", "Status=a"]],
        ["pi0", "pour/7", False, ["all", "Status=b"]],
    ]


def test_an_episode_number_inside_the_query_id_is_no_cluster(tmp_path):
    rows = [{"task": task, "episode_id": 0, "cell": "a", "success": True} for task in ("pour", "stack")]
    path = write_lines(tmp_path / "r.jsonl", rows)
    assert summary(
        execution.read_results(path, {"query_id": "task", "episode_id": "episode_id"})
    ).n_episodes.tolist() == [1]
    assert summary(execution.read_results(path, {"query_id": ["task", "episode_id"]})).n_episodes.tolist() == [2]


def test_strata_keep_blank_values_and_missing_results():
    queries = [MUG | {"query_id": "q0", "kind": "far"}, MUG | {"query_id": "q1"}]
    results = episodes("a", [1, 0], room="hall") + episodes("b", [1], room="hall")
    rates = summary(results, queries, strata=["kind", "room"]).loc["b"]
    assert rates.n_planned.to_dict() == {"all": 2, "kind=(blank)": 1, "kind=far": 1, "room=hall": 2}
    with pytest.raises(InputError, match=r"a column `kinds`\. They have .* kind, "):
        build(results, queries, strata=["kinds"])


def test_a_stratum_that_is_not_utf8_is_refused_in_json_too(tmp_path):
    (tmp_path / "r.jsonl").write_bytes('{"query_id": "q", "success": true, "room": "부엌"}'.encode("cp949"))
    assert scores(execution.read_results(tmp_path, strata=[])).success.tolist() == [True]
    with pytest.raises(InputError, match=r"r\.jsonl, row 1: .*encoding"):
        execution.read_results(tmp_path, strata=["room"])
