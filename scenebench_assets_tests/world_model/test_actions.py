import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.robolab_episodes import Demo
from scenebench_assets.world_model import actions
from scenebench_assets.world_model.cosmos_actions import Q01, Q99, cosmos_actions, cosmos_problem, is_raw, to_unit_range


def test_droid_poses_give_the_reference_actions(shared_data):
    known = json.loads((shared_data / "cosmos/droid_actions_first80.json").read_text())
    quantiles = json.loads((shared_data / "cosmos/droid_lerobot_stats.json").read_text())
    assert quantiles == {"q01": Q01.tolist(), "q99": Q99.tolist()}
    motion = actions.read_motion(shared_data / "lerobot/droid_v30/data/chunk-000/file-000.parquet")
    raw = cosmos_actions(motion.poses[:81], motion.gripper)
    np.testing.assert_allclose(raw, known["raw"], atol=1e-7)
    np.testing.assert_allclose(to_unit_range(raw)[0], known["normalized_clamped"], atol=1e-5)
    assert cosmos_problem(np.array(known["normalized_clamped"])) is None
    assert is_raw(raw) and not is_raw(to_unit_range(raw)[0])


def test_a_move_is_in_the_grippers_own_axes_and_is_clamped():
    poses = [[0, 0, 0, 0, 0, 0], [0.01, 0, 0, 0, 0, 0], [0.01, 0, 0.5, 0, 0, 0]]
    motion = actions.droid_motion(poses, [0, 1, 1])
    raw = cosmos_actions(motion.poses, motion.gripper)
    np.testing.assert_allclose(raw, [[0, -0.01, 0, 1, 0, 0, 0, 1, 0, 1], [0, 0, 0.5, 1, 0, 0, 0, 1, 0, 0]], atol=1e-12)
    rows, clamped = to_unit_range(raw)
    assert rows[:, 9].tolist() == [1, -1] and rows[1, 2] == 1 and clamped == 1 / 20
    assert cosmos_problem(rows[:1]) is None


def test_robolab_poses_move_to_the_flange_and_its_gripper_command_is_a_step_early():
    quarter_turn = Rotation.from_euler("z", 90, degrees=True).as_quat(scalar_first=True)
    commands = np.column_stack([np.zeros((3, 7)), [0, 0.9, 0.2]])
    motion = actions.robolab_motion(Demo(commands, np.zeros((3, 3)), np.tile(quarter_turn, (3, 1)), []))
    assert motion.gripper[:2].tolist() == [1, 0]
    np.testing.assert_allclose(motion.poses[0, :3], [[1, 0, 0, 0], [0, 0, 1, -0.018174], [0, -1, 0, 0]], atol=1e-12)


def test_every_file_format_gives_the_same_rows(tmp_path):
    rows = np.array([[0.5, -1.25, 0], [2, 3.5, 1]])
    named = pd.DataFrame(rows, columns=["x", "y", "grip"])
    np.save(tmp_path / "a.npy", rows)
    np.savez(tmp_path / "a.npz", actions=rows)
    (tmp_path / "a.json").write_text(json.dumps(rows.tolist()))
    (tmp_path / "b.json").write_text(json.dumps({"action": rows.tolist()}))
    named.to_json(tmp_path / "c.json", orient="records")
    named.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    named.to_csv(tmp_path / "a.csv", index=False)
    named.to_csv(tmp_path / "indexed.csv")
    pd.read_csv(tmp_path / "indexed.csv").to_csv(tmp_path / "saved_again.csv", index=False)
    (tmp_path / "titled.csv").write_text("Episode 7\n\n" + named.to_csv(index=False))
    named.assign(Timestamp=[0, 0.1]).to_csv(tmp_path / "timed.csv", index_label="step")
    named.to_csv(tmp_path / "european.csv", index=False, sep=";", decimal=",")
    named.assign(Remarks=["잘 됨", None]).to_csv(tmp_path / "noted.csv", index=False, encoding="cp949")
    named.to_csv(tmp_path / "a.tsv", index=False, sep="\t")
    named.to_excel(tmp_path / "a.xlsx", index=False)
    named.to_parquet(tmp_path / "a.parquet")
    pd.DataFrame({"action": rows.tolist()}).to_parquet(tmp_path / "b.parquet")
    pd.DataFrame({"action": rows.tolist()}).to_csv(tmp_path / "b.csv", index=False)
    for path in tmp_path.iterdir():
        assert actions.read_motion(path).rows.tolist() == rows.tolist(), path.name


@pytest.mark.parametrize(
    ("header", "gripper"), [("x,y,closed", 3), ("Gripper,x,y", 1), ("x,gripper_open,done", 2), ("gripper_x,y,shut", 3)]
)
def test_the_gripper_is_the_column_named_so_or_else_the_last(tmp_path, header, gripper):
    (tmp_path / "a.csv").write_text(f"{header}\n1,2,3\n")
    motion = actions.read_motion(tmp_path / "a.csv")
    assert motion.gripper.tolist() == [gripper] and motion.rows.tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("a.json", "[[1, 2], [3]]", "all of one length"),
        ("a.json", "[[1, NaN]]", "not finite at step 0"),
        ("a.json", "[[[1]]]", "one row a step"),
        ("a.json", "[]", "one row a step"),
        ("a.json", '{"poses": []}', "there is no `action`"),
        ("a.json", '{"action": 3}', "a.json"),
        ("a.csv", "1,2\n3,4\n", "must name the columns"),
        ("a.csv", "x,y\n3,\n", "row 2: y is blank"),
        ("a.csv", "x,y\n3,left\n", "row 2"),
        ("a.csv", "", "a.csv"),
        ("a.npy", "\x93NUMPY", "damaged"),
    ],
)
def test_a_bad_file_is_named(tmp_path, name, content, problem):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=problem):
        actions.read_motion(tmp_path / name)


def test_a_pickled_array_is_not_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[1, 2]], dtype=object), allow_pickle=True)
    with pytest.raises(InputError, match="not an array of numbers"):
        actions.read_motion(tmp_path / "a.npy")
