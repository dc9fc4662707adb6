import json

import pytest

from scenebench_assets import execution
from scenebench_assets.core.errors import InputError
from scenebench_assets_tests.execution.helpers import counts, eval_info, failed, read, write

TREE = "results = 'runs/{cell}/{suite}/seed{training_seed}/eval_info.json'\n"


@pytest.mark.parametrize("layout", ["per_episode", "per_task", "both"])
def test_lerobots_three_layouts_give_the_same_scores(tmp_path, layout):
    for suite, seed, outcomes in (("goal", 0, [[1, 1], [0, 1]]), ("goal", 1, [[0, 0], [0, 1]]), ("long", 0, [[1]])):
        write(tmp_path, f"runs/ours/{suite}/seed{seed}/eval_info.json", eval_info(outcomes, layout))
    built = read(tmp_path, TREE + "strata = ['suite']\nmetrics = ['max_reward', 'sum_reward']")
    assert counts(built, ["stratum", "training_seed"]) == {
        ("suite=goal", "0"): (3, 4),
        ("suite=goal", "1"): (1, 4),
        ("suite=long", "0"): (1, 1),
    }
    assert json.loads(built.frame.metrics[0]) == {"max_reward": 1, "sum_reward": 3.5}


def test_a_path_column_outside_strata_is_no_part_of_an_id(tmp_path):
    for suite in ("goal", "long"):
        write(tmp_path, f"runs/ours/{suite}/seed0/eval_info.json", eval_info([[1]], "per_episode"))
    assert "start again in each suite, list that in `strata`" in failed(read(tmp_path, TREE))["no_duplicate_rows"]
    assert counts(read(tmp_path, TREE + "columns.query_id = ['suite', 'query_id']")) == {"ours": (2, 2)}


def test_a_lerobot_output_folder_gives_its_suite_and_videos(tmp_path):
    write(tmp_path, "eval/ours/eval_info.json", eval_info([[1, 0]]))
    write(tmp_path, "eval/ours/task_descriptions.json", {"libero_goal_0": "open the drawer"})
    write(tmp_path, "eval/ours/videos/libero_goal_0/eval_episode_0.mp4", "")
    built = read(tmp_path, "results = 'eval'\nstrata = ['suite']")
    assert counts(built, ["cell", "stratum"]) == {("ours", "suite=libero_goal"): (1, 2)}
    assert built.frame.video.dropna().tolist() == ["eval/ours/videos/libero_goal_0/eval_episode_0.mp4"]


def test_lerobot_lists_of_unequal_length_are_refused(tmp_path):
    info = eval_info([[1, 0]])
    info["per_task"][0]["metrics"]["max_rewards"].pop()
    with pytest.raises(InputError, match=r"eval_info\.json: the lists of libero_goal_0 differ"):
        execution.read_results(write(tmp_path, "eval_info.json", info))


@pytest.mark.parametrize(
    ("pattern", "names"),
    [("*/{suite}/r.csv", ["a", "b"]), ("{policy}/{suite}/r.csv", ["a", "b"]), ("{run}/{suite}/r.csv", ["a", "b"])],
)
def test_a_stratums_folder_is_no_part_of_a_cells_name(tmp_path, pattern, names):
    for name in ("a/x", "a/y", "b/x"):
        write(tmp_path, f"{name}/r.csv", "query_id,success\n1,1\n")
    assert list(counts(read(tmp_path, f"results = '{pattern}'\nstrata = ['suite']"))) == names


def test_the_harness_unfinished_queue_is_counted_and_in_the_denominator(tmp_path):
    done = [{"episode_id": at, "task_idx": 0, "metrics": {"success": True}} for at in range(49)]
    queue = [{"item": item, "task_idx": item // 50, "shard_id": None} for item in range(49, 500)]
    suite = {"benchmark": "B", "tasks": [{"task": "pour", "episodes": done}], "config": {"episodes_per_task": 50}}
    write(tmp_path, "run/B_aggregate.json", suite | {"partial": True, "queue_unfinished": queue})
    built = read(tmp_path, "results = 'run'")
    assert failed(built)["no_lost_shards"] == "run/B: 451 of 500 episodes never finished"
    assert built.frame.status.value_counts().to_dict() == {"missing": 451, "scored": 49}
    assert "B/pour/49" in set(built.frame.query_id)


def test_the_harness_database_is_answered_with_its_export_command(tmp_path):
    write(tmp_path, "run/recording-7.sqlite", "SQLite format 3")
    with pytest.raises(InputError, match=r"run `vla-eval export recording-7\.sqlite`"):
        read(tmp_path, "results = 'run'")


def robotwin(root, name, rate, more=""):
    write(root, f"{name}/_result.txt", f"Timestamp: 2026-01-02 10:00:00\n\nInstruction Type: unseen\n\n{more}{rate}")


def test_robotwin_rates_are_shares_even_at_one(tmp_path):
    robotwin(tmp_path, "lift/ACT/10-00", "1.0")
    robotwin(tmp_path, "lift/DP/10-05", "0.0", "Episodes: 20\n\n")
    section = "results = '{task}/{cell}/*/_result.txt'\nstrata = ['task']\n"
    assert counts(read(tmp_path, section + "n_trials = 100")) == {"ACT": (100, 100), "DP": (0, 20)}
    with pytest.raises(InputError, match=r"ACT/10-00/_result.txt, row 5: .*set `n_trials`"):
        read(tmp_path, section)


def test_a_robotwin_task_that_was_run_twice_is_not_pooled_unasked(tmp_path):
    robotwin(tmp_path, "lift/ACT/10-00", "0.4")
    robotwin(tmp_path, "lift/ACT/11-00", "0.6")
    built = read(tmp_path, "results = '{task}/{cell}/*/_result.txt'\nn_trials = 10")
    assert list(failed(built)) == ["no_duplicate_rows"]
    built = read(tmp_path, "results = '{task}/{cell}/{time}/_result.txt'\nn_trials = 10")
    assert (counts(built), built.facts["pooled_over"]) == ({"ACT": (10, 20)}, ["time"])


@pytest.mark.parametrize(("rate", "message"), [("85", "from 0 to 1"), ("0.5\n0.6", "several rates")])
def test_a_robotwin_file_that_is_not_understood_says_why(tmp_path, rate, message):
    robotwin(tmp_path, "a", rate)
    with pytest.raises(InputError, match=message):
        execution.read_results(tmp_path)
