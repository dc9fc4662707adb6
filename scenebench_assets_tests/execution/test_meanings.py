import numpy as np
import pytest

from scenebench_assets import execution
from scenebench_assets.core.errors import InputError
from scenebench_assets.stats.proportions import wilson
from scenebench_assets_tests.execution.helpers import MUG, build, failed, frame, pairs, summary, trials


def with_errors(errors):
    return frame(trials("a", 18, 20)).assign(error=errors)


@pytest.mark.parametrize(
    "errors", [[0.012] * 20, ["1.2e-2"] * 20, ["0,012"] * 20, ["3 mm"] * 20, range(20), [0.0, 1.0, 0.5, 2.0] * 5]
)
def test_a_numeric_error_is_a_measurement(errors):
    row = summary(with_errors(errors)).iloc[0]
    assert (row.n_success, row.n_planned, row.n_error) == (18, 20, 0)


@pytest.mark.parametrize(
    ("fine", "crashed"), [(0, 1), (0, 137), (False, True), (None, "timeout"), ("ok", "timeout"), (0.012, "timeout")]
)
def test_flags_exit_codes_and_reasons_are_crashes(fine, crashed):
    row = summary(with_errors([fine] * 19 + [crashed])).iloc[0]
    assert (row.n_success, row.n_error) == (18, 1)


def test_an_error_in_every_row_beside_successes_is_refused():
    with pytest.raises(InputError, match="every row has an `error`"):
        build(with_errors("low"))


def arrivals(cell="a", **more):
    return [{"query_id": f"q{i}", "cell": cell, "reached": i < 18, **more} for i in range(20)]


def test_without_queries_or_lifts_reaching_is_success():
    row = summary(arrivals()).iloc[0]
    assert (row.sr_c, row.sr_c_strict) == (0.9, 0.9)
    distances = [{"query_id": f"q{i}", "cell": "a", "distance_m": i} for i in range(4)]
    assert summary(distances, reach_radius_m=1.0).iloc[0].n_success == 2


@pytest.mark.parametrize("outcome", ["success", "lifted"])
def test_beside_an_outcome_reaching_is_only_a_step(outcome):
    assert summary(frame(arrivals()).assign(**{outcome: np.arange(20) < 5})).iloc[0].n_success == 5


def test_a_cell_that_only_reaches_is_not_set_against_one_that_lifts():
    with pytest.raises(InputError, match="a says where the robot arrived"):
        build(arrivals() + arrivals("b", lifted=True))


def test_queries_that_ask_for_a_lift_warn_where_no_result_tells_of_one():
    queries = [MUG | {"query_id": f"q{i}"} for i in range(20)]
    assert list(failed(build(arrivals(), queries))) == ["lifts_reported"]


def counted(tasks, each, spelling="{}", column="task"):
    return [
        {"query_id": f"t{task}/{i}", "cell": "a", "episode_id": spelling.format(i), column: task, "success": True}
        for task in range(tasks)
        for i in range(each)
    ]


@pytest.mark.parametrize(
    "rows", [counted(50, 2), counted(50, 2, "ep{}"), counted(50, 2, column="note"), counted(4, 25, column="env_name")]
)
def test_an_episode_number_that_restarts_in_each_task_is_no_cluster(rows):
    row = summary(rows).iloc[0]
    assert (row.n_episodes, row.ci_low) == (100, pytest.approx(wilson(100, 100)[0]))


def test_named_episodes_and_mapped_ones_are_shared_by_tasks(tmp_path):
    assert summary(counted(50, 2, "house{}")).iloc[0].n_episodes == 2
    frame(counted(50, 2)).to_csv(tmp_path / "r.csv", index=False)
    assert summary(execution.read_results(tmp_path, {"episode_id": "episode_id"})).iloc[0].n_episodes == 2


@pytest.mark.parametrize(("spread", "test"), [(0, "mcnemar"), (0.4, "sign_flip")])
def test_numbered_episodes_whose_tasks_succeed_together_stay_clusters(spread, test):
    rng = np.random.default_rng(0)
    rows = frame([row | {"cell": cell} for cell in "ab" for row in counted(10, 30)])
    chances = 0.5 + spread * rng.uniform(-1, 1, (2, 1, 30))
    assert pairs(rows.assign(success=(rng.random((2, 10, 30)) < chances).ravel())).test[0] == test


@pytest.mark.parametrize("column", ["episode", "Episode Index"])
def test_another_name_for_the_episode_still_makes_it_a_cluster(tmp_path, column):
    frame(counted(10, 8, "h{}")).rename(columns={"episode_id": column}).to_csv(tmp_path / "r.csv", index=False)
    assert summary(execution.read_results(tmp_path)).iloc[0].n_episodes == 8
    assert summary(execution.read_results(tmp_path, {"query_id": ["task", column]})).iloc[0].n_episodes == 80


def test_a_few_numbered_episodes_under_an_unknown_column_warn_with_the_mapping():
    rows = frame(counted(50, 2, column="object")).assign(query_id=[f"q{i}" for i in range(100)])
    assert "100 queries share 2 episodes" in failed(build(rows))["enough_episodes"]
    assert summary(rows.rename(columns={"object": "instruction"})).iloc[0].n_episodes == 100
