import pytest

from scenebench_assets import execution
from scenebench_assets.core.errors import InputError
from scenebench_assets_tests.execution.helpers import build, episodes, failed, scores, summary, write_lines


def write(path, ids="q", **more):
    return write_lines(path, [{"query_id": f"{ids}{i}", "success": True, **more} for i in range(2)])


def cells(pattern, columns=None):
    return scores(execution.read_results(pattern, columns)).cell.unique().tolist()


@pytest.mark.parametrize(
    ("pattern", "folders", "names"),
    [
        ("runs/*/eval/r.jsonl", ["a/eval", "b/eval"], ["a", "b"]),
        ("runs/*/eval/r.jsonl", ["a/eval"], ["a"]),
        ("runs/**/r.jsonl", ["a/eval", "b/eval"], ["a", "b"]),
        ("runs", ["a/eval/last", "b/eval/last"], ["a", "b"]),
        ("runs/*/r.jsonl", ["a", "b"], ["a", "b"]),
        ("runs/a/eval/r.jsonl", ["a/eval"], ["eval"]),
        ("runs/*/*/r.jsonl", ["a/s0", "a/s1", "b/s0", "b/s1"], ["a/s0", "a/s1", "b/s0", "b/s1"]),
    ],
)
def test_the_folder_that_varies_names_the_cell(tmp_path, pattern, folders, names):
    root = tmp_path / "study [v2]"
    for folder in folders:
        write(root / "runs" / folder / "r.jsonl")
    assert cells(root / pattern) == names


def test_policies_with_no_query_in_common_are_not_pooled(tmp_path):
    for policy in "ab":
        write(tmp_path / policy / "eval" / "r.jsonl", policy)
    assert cells(tmp_path / "*/eval/r.jsonl") == ["a", "b"]


def test_a_policy_with_a_folder_in_each_suite_is_one_cell(tmp_path):
    for suite in ("goal", "long"):
        for policy in "ab":
            write(tmp_path / suite / policy / "r.jsonl", suite)
    assert execution.read_results(tmp_path).pooled == {
        "a": ["goal/a/r.jsonl", "long/a/r.jsonl"],
        "b": ["goal/b/r.jsonl", "long/b/r.jsonl"],
    }


def test_predictions_are_named_as_results_are(tmp_path):
    for policy in "ab":
        write(tmp_path / policy / "eval" / "p.jsonl", targets=[])
    assert execution.read_predictions(tmp_path / "*/eval/p.jsonl").cell.tolist() == ["a", "a", "b", "b"]


def test_files_in_one_folder_are_one_cell(tmp_path):
    for shard in "01":
        write(tmp_path / "run" / f"{shard}.jsonl", shard, policy="ours")
    results = execution.read_results(tmp_path / "run")
    assert (results.rows.cell.tolist(), results.pooled) == (["run"] * 4, {"run": ["0.jsonl", "1.jsonl"]})


@pytest.mark.parametrize("column", ["policy", "Method", "model_name", "checkpoint"])
def test_policies_that_a_column_tells_apart_are_not_pooled(tmp_path, column):
    for policy in ("ours", "base"):
        (tmp_path / f"{policy}.csv").write_text(f"query_id,{column},success\n{policy}1,{policy},1\n")
    with pytest.raises(InputError, match=rf'base.csv.*holds base, ours.*`cell = "{column.lower()}"` under \[exec'):
        execution.read_results(tmp_path / "*.csv")
    assert cells(tmp_path / "*.csv", {"cell": column}) == ["base", "ours"]
    assert cells(tmp_path / "*.csv", {"cell": "folder"}) == [tmp_path.name]


@pytest.mark.parametrize("name", ["Policy\u00a0A", "Policy  A", "Policy A\u200b", "\u3000Policy A"])
def test_a_space_that_cannot_be_seen_makes_no_second_cell(name):
    rates = summary([*episodes("Policy A", [1, 0, 0]), {"query_id": "last", "cell": name, "success": True}])
    assert rates.n_planned.to_dict() == {("Policy A", "all"): 4}


def test_nor_a_second_stratum():
    rows = episodes("a", [1], "x", room="living room") + episodes("a", [1], "y", room="living\u00a0room")
    assert summary(rows, strata=["room"]).n_planned.to_dict() == {("a", "all"): 2, ("a", "room=living room"): 2}


def test_names_that_differ_only_in_case_warn():
    rows = episodes("Ours", [1], suite="Goal") + episodes("ours", [0], "r", suite="goal")
    assert failed(build(rows, strata=["suite"]))["distinct_names"].endswith("Ours and ours; Goal and goal")


def test_a_column_that_repeats_the_files_names_tells_policies_apart_unless_it_is_a_tasks(tmp_path):
    for name in ("ours", "base"):
        write(tmp_path / "policies" / f"{name}.jsonl", name, condition=name)
        write(tmp_path / "shards" / f"{name}.jsonl", name, task=name)
    with pytest.raises(InputError, match='cell = "condition"'):
        cells(tmp_path / "policies")
    assert cells(tmp_path / "shards") == ["shards"]
