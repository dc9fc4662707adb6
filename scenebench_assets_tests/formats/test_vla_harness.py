from pathlib import Path

import pandas as pd
import pytest

from scenebench_assets.formats.vla_harness import episodes, losses, parse_suite


def suite(*contexts, **more):
    listed = [{"episode_id": 0, "metrics": {"success": True}} | context for context in contexts]
    return parse_suite({"benchmark": "B", "tasks": [{"task": "grab", "episodes": listed}], **more}, Path())


@pytest.mark.parametrize(
    ("contexts", "ids", "tasks"),
    [
        ([{"suite": "robotwin", "seed": seed} for seed in (100000, 100003)], ["grab/100000/0", "grab/100003/0"], 1),
        (
            [{"task_type": kind, "case_name": "case1"} for kind in ("Ideal", "Mix")],
            ["grab #Ideal/case1/0", "grab #Mix/case1/0"],
            2,
        ),
    ],
)
def test_episodes_that_share_a_name_and_a_number_are_told_apart(contexts, ids, tasks):
    found = pd.DataFrame(episodes(suite(*contexts), Path()))
    assert found["query_id"].tolist() == [f"B/{name}" for name in ids] and found["task"].nunique() == tasks


def test_a_scene_that_is_short_of_episodes_is_not_made_up_for_by_its_namesake():
    short = suite({"task_id": 3}, {"task_id": 3, "episode_id": 1}, {"task_id": 8}, config={"episodes_per_task": 2})
    assert losses([short]) == ["1 fewer episodes than episodes_per_task = 2 calls for"]
