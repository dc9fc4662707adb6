import json

import pytest

from scenebench_assets import execution
from scenebench_assets.core.errors import InputError
from scenebench_assets_tests.execution.helpers import build, failed, scores, summary, write_lines


def suite(path, tasks, **more):
    path.parent.mkdir(exist_ok=True)
    listed = [{"task": task, "episodes": episodes} for task, episodes in tasks.items()]
    path.write_text(json.dumps({"benchmark": "B", "tasks": listed, **more}, indent=2))


def current(number, success, **more):
    return {"episode_id": number, "metrics": {"success": success}, **more}


def robolab(env_name, episode, success, **more):
    return {
        "env_name": env_name,
        "task_name": "Banana",
        "episode": episode,
        "policy": "pi05",
        "success": success,
        **more,
    }


def test_old_and_current_harness_files_pair_up(tmp_path):
    old = {task: [{"episode_id": f"{task}_ep0", "success": True}] for task in ("pour", "stack")}
    suite(tmp_path / "old" / "b.json", old)
    suite(
        tmp_path / "new" / "b.json",
        {"pour": [current(0, True)], "stack": [current(0, False, failure_reason="timeout")]},
    )
    found = scores(execution.read_results(tmp_path), strata=["task"])
    assert found[["cell", "query_id", "status", "success"]].to_numpy().tolist() == [
        ["new", "B/pour/0", "scored", True],
        ["new", "B/stack/0", "error", False],
        ["old", "B/pour/0", "scored", True],
        ["old", "B/stack/0", "scored", True],
    ]
    assert found.strata[1] == ["all", "task=stack"]
    assert found.episode_id.isna().all()


def test_harness_tasks_that_share_an_instruction_are_told_apart_from_a_repeated_shard(tmp_path):
    suite(tmp_path / "b.json", {"open": [current(0, True, task_id=3), current(0, False, task_id=8)]})
    assert scores(execution.read_results(tmp_path)).query_id.tolist() == ["B/open #3/0", "B/open #8/0"]
    suite(tmp_path / "b.json", {"open": [current(0, True, task_id=3), current(0, False, task_id=3)]})
    assert list(failed(build(execution.read_results(tmp_path)))) == ["no_duplicate_rows"]


@pytest.mark.parametrize(
    ("more", "loss"),
    [
        ({"merge_info": {"num_shards": 4, "shards_missing": [1, 2]}, "partial": True}, "2 of 4 shards missing"),
        ({"shard": {"id": 0, "total": 3}}, "2 of 3 shards missing"),
        ({"config": {"episodes_per_task": 50}}, "49 fewer episodes than episodes_per_task = 50 calls for"),
        ({"partial": True}, "the run stopped early"),
    ],
)
def test_lost_shards_warn_with_counts(tmp_path, more, loss):
    suite(tmp_path / "run" / "b.json", {"pour": [current(0, True)]}, **more)
    assert failed(build(execution.read_results(tmp_path))) == {"no_lost_shards": f"run/B: {loss}"}


def test_a_whole_set_of_shard_files_does_not_warn(tmp_path):
    for shard in range(2):
        more = {"shard": {"id": shard, "total": 2}, "config": {"episodes_per_task": 2}}
        suite(tmp_path / f"{shard}.json", {"pour": [current(shard, True)]}, **more)
    assert failed(build(execution.read_results(tmp_path))) == {}


def test_a_harness_output_folder_gives_its_results_and_not_its_recordings(tmp_path):
    suite(tmp_path / "run" / "B_aggregate.json", {"pour": [current(0, True)]})
    write_lines(tmp_path / "run/episodes/B/pour_0.jsonl", [{"step": 0, "success": False}])
    for name in ("recording-1.sqlite", "B.progress"):
        (tmp_path / "run" / name).touch()
    assert scores(execution.read_results(tmp_path))[["cell", "success"]].to_numpy().tolist() == [["run", True]]


def test_a_harness_file_with_no_episode_is_an_error(tmp_path):
    suite(tmp_path / "b.json", {})
    assert list(failed(build(execution.read_results(tmp_path)))) == ["has_results"]


@pytest.mark.parametrize(
    ("episode", "message"),
    [
        ({"episode_id": 0, "metrics": {"completed_subtasks": 3}}, "no `success` metric"),
        ({"success": True}, r"tasks\.0\.episodes\.0\.episode_id"),
        (current(0, 0.4), "success is '0.4'"),
    ],
)
def test_a_harness_file_that_cannot_be_scored_says_why(tmp_path, episode, message):
    suite(tmp_path / "b.json", {"pour": [episode]})
    with pytest.raises(InputError, match=message):
        execution.read_results(tmp_path)


@pytest.mark.parametrize("layout", ["lines", "array", "both"])
def test_a_robolab_output_folder(tmp_path, layout):
    rows = [
        robolab("Day", 0, True, events={"OBJECT_BUMPED": 2}, reason="Completed subtask"),
        robolab("Day", 1, None),
        robolab("Night", 0, False, instruction_type="default"),
        robolab("Night", 0, False, instruction_type="vague"),
    ]
    write_lines(tmp_path / "Day" / "env_cfg.json", [{}])
    (tmp_path / "Day" / "run_0.hdf5").touch()
    if layout != "array":
        write_lines(tmp_path / "episode_results.jsonl", rows)
    if layout != "lines":
        (tmp_path / "episode_results.json").write_text(json.dumps(rows, indent=2))
    row = summary(execution.read_results(tmp_path), strata=["task"]).loc["pi05", "task=Banana"]
    assert (row.n_planned, row.n_scored, row.n_missing, row.n_success) == (4, 3, 1, 1)


def test_two_robolab_runs_of_one_policy_can_be_named_by_folder(tmp_path):
    for name in ("step_10k", "step_20k"):
        write_lines(tmp_path / name / "episode_results.jsonl", [robolab("Day", 0, True)])
    assert list(failed(build(execution.read_results(tmp_path)))) == ["no_duplicate_rows"]
    assert scores(execution.read_results(tmp_path, {"cell": "folder"})).cell.tolist() == ["step_10k", "step_20k"]
