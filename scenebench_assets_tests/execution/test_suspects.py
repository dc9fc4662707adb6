import numpy as np
import pytest

from scenebench_assets_tests.execution.helpers import build, counted, episodes, failed, read, trials, write


def with_column(rows, name, values):
    return [row | {name: value} for row, value in zip(rows, values, strict=True)]


@pytest.mark.parametrize(
    ("name", "values", "more"),
    [
        ("truncated", [1, 1, 1, 0, 1], {}),
        ("steps", [300, 300, 300, 120, 300], {"max_steps": 300}),
        ("episode_length", [300, 300, 300, 120, 300], {}),
        ("end_reason", ["Timeout", "time limit", "timed_out", "goal", "timeout"], {}),
    ],
)
def test_a_success_that_the_time_limit_cut_off_warns(name, values, more):
    rows = with_column(trials("a", 4, 5, **more), name, values)
    assert "of 4 successes, those that the time limit cut off: 3" in failed(build(rows))["no_timeout_successes"]


def test_a_column_of_training_steps_is_no_time_limit():
    assert not failed(build(with_column(trials("a", 12, 12), "steps", [5000, 20000, 50000] * 4)))


def test_episodes_that_all_run_to_the_limit_by_design_do_not():
    assert not failed(build(trials("a", 4, 5, truncated=True)))
    assert "no_timeout_successes" in failed(build(trials("a", 5, 5, truncated=True)))


def test_episodes_from_one_seed_warn_unless_it_is_the_training_runs():
    assert "12 episodes of a were run from one seed" in failed(build(trials("a", 5, 12, seed=1000)))["varied_seeds"]
    assert not failed(build(trials("a", 5, 12, seed=7, training_seed=7)))
    tasks = [row for task in "xyz" for row in with_column(trials("a", 2, 4, task, task=task), "seed", range(4))]
    assert not failed(build(tasks))


@pytest.mark.parametrize(
    ("column", "unit"), [("task", "task"), ("env_index", "environment"), ("training_seed", "seed")]
)
def test_unequal_numbers_of_episodes_warn_where_they_tilt_the_rate(column, unit):
    def message(wins):
        rows = trials("a", 27, 30, "x", **{column: "1"}) + trials("a", wins, 10, "y", **{column: "2"})
        return failed(build(rows)).get("even_episodes")

    assert (
        message(2)
        == f"a has 10 to 30 episodes for each {unit}: 72.5% in all, but 55.0% with each {unit} counted equally"
    )
    assert message(9) is None


def test_one_run_under_two_names_warns():
    won = np.random.default_rng(0).random(40) < 0.5
    message = failed(build(episodes("a", won) + episodes("b", won) + episodes("c", ~won)))["no_repeated_runs"]
    assert message.startswith("a (results) and b (results) agree on all 40 rows")
    seeds = episodes("a", won, training_seed=1) + episodes("a", won, training_seed=2)
    assert "no_repeated_runs" in failed(build(seeds))
    table = [counted(cell, wins, 50, task=f"t{wins}") for cell in "ab" for wins in range(10, 18)]
    assert "no_repeated_runs" in failed(build(table))


def test_one_copied_file_among_a_runs_others_warns(tmp_path):
    def log(*times):
        return "query_id,success,elapsed_sec\n" + "".join(f"{at},1,{time}\n" for at, time in enumerate(times))

    for name, start in (("a/x", 1), ("a/y", 2), ("b/x", 3), ("b/y", 2)):
        write(tmp_path, f"{name}.csv", log(*range(start, start + 8)))
    message = failed(read(tmp_path, "results = '{cell}/{suite}.csv'\nstrata = ['suite']"))["no_repeated_runs"]
    assert "a/y.csv" in message and "b/y.csv" in message


def test_runs_that_agree_by_chance_do_not():
    rng = np.random.default_rng(0)
    assert not failed(build([row for cell in range(200) for row in episodes(f"c{cell}", rng.random(10) < 0.5)]))
    assert not failed(build(trials("a", 500, 500) + trials("b", 500, 500)))
    by_task = [row for cell in "ab" for wins in (0, 50) for row in trials(cell, wins, 50, f"t{wins}", task=wins)]
    assert not failed(build(by_task))
