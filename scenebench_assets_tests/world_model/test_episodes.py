import json
import random
from collections import Counter

import h5py
import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.formats.robolab_episodes import strip_cameras
from scenebench_assets.formats.video import write_video
from scenebench_assets.world_model import wm_episodes
from scenebench_assets.world_model.actions import DROID_GRIPPER, DROID_POSE
from scenebench_assets.world_model.cosmos_actions import as_trained
from scenebench_assets.world_model.episodes import select
from scenebench_assets.world_model.sources import Recording
from scenebench_assets.world_model.study import rows
from scenebench_assets_tests.world_model.small_models import follow
from scenebench_assets_tests.world_model.studies import (
    episodes_of,
    failed,
    numbered,
    python,
    save,
    study,
    textured,
    write_episodes,
)

COSMOS = {"chunk": 16, "backend": {"kind": "cosmos", "url": "http://127.0.0.1"}}
"""Reading episodes calls no server."""
RAW, STILL = [0, 0, 0, 1, 0, 0, 0, 1, 0, 1], [0, 0.08, 0.02, 1, 0, 0, 0, 1, -0.04, 1]


def test_the_selection_is_balanced_seeded_and_free_of_file_order():
    pool = [Recording(f"e{number}", number % 5 > 0, f"task {number % 8}") for number in range(200)]
    chosen = select(pool, 32, seed=1)
    assert set(Counter((one.task, one.success) for one in chosen).values()) == {2}
    assert select(random.Random(0).sample(pool, 200), 32, seed=1) == chosen != select(pool, 32, seed=2)
    assert Counter(one.success for one in select(pool, 100, seed=1)) == {False: 40, True: 60}
    assert len(select(pool, 500, seed=1)) == len(select(pool, None, seed=1)) == 200


def test_a_window_starts_where_given_or_before_the_first_close_and_fits_the_episode(tmp_path):
    closes = [20, 2, 38, 99, 20]
    write_episodes(
        tmp_path, 5, length=41, actions=lambda number: np.arange(40) >= closes[number], start_frame=[None] * 4 + [3]
    )
    built = wm_episodes(study(tmp_path, steps_before_close=4))
    assert built.frame["start_frame"].tolist() == [16, 0, 24, 0, 3]
    assert built.frame["gripper_closed"][0] == [0] * 4 + [1] * 12 and built.facts["n_never_closed"] == 1


def test_three_cameras_become_the_composite(tmp_path):
    for number, view in enumerate(["wrist", "left", "right"]):
        save(tmp_path / f"{view}.mp4", numbered(17, number))
    listed = pd.DataFrame(
        [
            {"episode_id": "007", "success": True}
            | {f"{view}_video": f"{view}.mp4" for view in ("wrist", "left", "right")}
        ]
    )
    episode = rows(wm_episodes(study(tmp_path), listed).frame)[0]
    blue = next(study(tmp_path).real_frames(episode))[..., 2]
    assert episode.episode_id == "007" and blue.shape == (540, 640)
    assert (blue[:360] == 0).all() and (blue[360:, :320] == 1).all() and (blue[360:, 320:] == 2).all()


def test_a_slower_video_never_gives_a_frame_early_and_faster_poses_are_thinned(tmp_path):
    write_episodes(tmp_path, length=7, actions=lambda _: np.zeros(21), start_frame=1)
    held = study(tmp_path, video_fps=5)
    assert [frame[0, 0, 0] for frame in held.real_frames(rows(episodes_of(held))[0])] == [
        step // 3 for step in range(1, 18)
    ]
    poses = {DROID_POSE: [[0, 0, 0.001 * row, 0, 0, 0] for row in range(21)], DROID_GRIPPER: [0] * 21}
    write(tmp_path / "poses.json", json.dumps(poses))
    listed = pd.read_csv(tmp_path / "episodes.csv").assign(actions="poses.json")
    thinned = wm_episodes(study(tmp_path, steps=4, action_fps=45, backend=python(follow)), listed).frame
    assert thinned["actions"][0][2::10] == pytest.approx([2 * (0.003 + 0.015206) / 0.029726 - 1] * 4)


def slow(count, seed):
    return [frame // 8 for frame in textured(count, seed)]


@pytest.mark.parametrize(
    ("plant", "settings", "check", "problem"),
    [
        (lambda root: (root / "real/e0.mp4").unlink(), {}, "files", "real/e0.mp4: this video is missing"),
        (lambda root: None, {"view": [0, 0, 33, 32]}, "files", "`view` reaches outside"),
        (lambda root: np.save(root / "real/e0.npy", np.full((16, 2), np.inf)), {}, "actions", "not finite"),
        (lambda root: save(root / "real/e0.mp4", slow(19, 0)), {}, "frame_count", "not in step"),
        (lambda root: None, {"steps": 18}, "frame_count", "run past its last step, 16"),
        (lambda root: save(root / "real/e0.mp4", textured(1, 3) + slow(16, 0)), {}, "first_frame", "another scene"),
        (lambda root: write_video(root / "real/e0.mp4", slow(17, 0), 30), {}, "frame_rate", "video_fps 30"),
        (lambda root: np.save(root / "real/e0.npy", np.ones((16, 2))), {}, "gripper_polarity", "1 of 1 episodes"),
        (lambda root: np.save(root / "real/e0.npy", [[*RAW[:9], -1]] * 16), COSMOS, "actions", "from 0 for"),
        (lambda root: np.save(root / "real/e0.npy", [[1.4, *STILL[1:]]] * 16), COSMOS, "actions", "clamped to ±1"),
        (lambda root: None, COSMOS, "actions", "rows of 10 numbers"),
        (lambda root: np.save(root / "real/e0.npy", [STILL] * 16), COSMOS, "files", "640×540 composite"),
    ],
)
def test_each_fault_trips_its_own_check_and_no_other(tmp_path, plant, settings, check, problem):
    write_episodes(tmp_path, frames=slow)
    assert not failed(wm_episodes(study(tmp_path)))
    plant(tmp_path)
    problems = failed(wm_episodes(study(tmp_path, **settings)))
    assert list(problems) == [check] and problem in problems[check]


def test_a_reversed_gripper_never_reaches_cosmos_until_the_settings_say_which_way_it_is(tmp_path):
    write_episodes(
        tmp_path, frames=lambda count, _: numbered(count, size=(540, 640)), actions=lambda _: [[*STILL[:9], -1]] * 16
    )
    with pytest.raises(InputError, match="begin with the gripper closed"):
        wm_episodes(study(tmp_path, **COSMOS))
    given = episodes_of(study(tmp_path, gripper_closed="high", **COSMOS))["actions"][0]
    assert as_trained(given, None, wants_raw=False, is_reversed=True) == STILL * 16


def with_action_tables(root, tables):
    write_episodes(root, len(tables))
    for number, table in enumerate(tables):
        table.to_csv(root / f"real/e{number}.csv", index=False)
    return pd.read_csv(root / "episodes.csv").assign(actions=lambda listed: "real/" + listed["episode_id"] + ".csv")


def test_an_episode_whose_action_columns_are_in_another_order_is_left_out(tmp_path):
    table = pd.DataFrame({"x": range(16), "y": 0, "closed": 0})
    listed = with_action_tables(tmp_path, [table[["y", "x", "closed"]], table, table.rename(columns=str.upper)])
    built = wm_episodes(study(tmp_path, backend=python(follow)), listed)
    assert built.frame["fault"].fillna("").tolist() == ["actions", "", ""]
    assert "in the order y, x, closed, and other episodes' x, y, closed" in failed(built)["actions"]


def test_cosmos_is_never_sent_a_gripper_in_another_place(tmp_path):
    table = pd.DataFrame([[1, *STILL[:9]]] * 16, columns=["gripper", *"abcdefghi"])
    listed = with_action_tables(tmp_path, [table])
    assert "gripper as the last number" in failed(wm_episodes(study(tmp_path, **COSMOS), listed))["actions"]


def test_what_is_given_about_motion_wins_over_how_much_the_video_changes(tmp_path):
    write_episodes(
        tmp_path, 3, frames=lambda count, number: (textured if number else numbered)(count), dynamic=[None, None, False]
    )
    found = episodes_of(study(tmp_path))[["dynamic", "dynamic_basis"]]
    assert found.to_numpy().tolist() == [[False, "video"], [True, "video"], [False, "given"]]


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("episode_id,success\na,true\na,false\n", "row 3: episode_id a is also in .*, row 2"),
        ("episode_id,success\na,\nb,1\n", "row 2: success is blank"),
        ("episode_id,success,wrist_video\na,true,w.mp4\n", "row 2: give either"),
        ("episode_id,success\n", "there is no episode"),
    ],
)
def test_a_bad_table_is_refused_with_its_row(tmp_path, text, problem):
    write(tmp_path / "episodes.csv", text)
    with pytest.raises(InputError, match=problem):
        wm_episodes(study(tmp_path))


def test_paths_may_be_relative_to_the_table_or_the_project_but_not_both(tmp_path):
    write_episodes(tmp_path / "data")
    assert episodes_of(study(tmp_path, episodes="data/episodes.csv"))["videos"][0] == ["data/real/e0.mp4"]
    write_episodes(tmp_path)
    with pytest.raises(InputError, match="both beside this table and beside"):
        wm_episodes(study(tmp_path, episodes="data/episodes.csv"))


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"n": [1, 1]}, "none twice"),
        ({"steps": 15, "backend": python(follow)}, "multiple of `chunk`"),
        (COSMOS | {"chunk": 8}, "16 steps a call"),
        ({"backend": {"kind": "recorded", "videos": "{episode_id}.mp4"}}, "needs `{n}`"),
        ({"seeds": [0, 1], "backend": {"kind": "recorded", "videos": "{n}.mp4"}}, "needs `{seed}`"),
        ({"control": True}, "`control` needs"),
        ({"action_fps": 20}, "multiple of `fps`"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(tmp_path, settings, problem):
    with pytest.raises(ValidationError, match=problem):
        study(tmp_path, **settings)


def write_robolab(root, cameras):
    """Episode 0 bumps nothing, in 1 an object moves and the arm races, and 2 never finished."""
    results = []
    write(
        root / "Stack/env_cfg.json",
        json.dumps({"observations": {"image_obs": {"unused_cam": None} | {name: {} for name in cameras}}}),
    )
    with h5py.File(root / "Stack/run_0.hdf5", "w") as file:
        for env, success in enumerate([True, False, None]):
            ramp = np.arange(18)[:, None] * np.array([0.05, 0.05, 0.05]) * (env == 1)
            demo = file.create_group(f"data/demo_{env}")
            demo["actions"] = np.column_stack([np.zeros((18, 7)), np.arange(18) >= 6])
            demo["ee_pose/position"], demo["ee_pose/orientation"] = ramp, [[1, 0, 0, 0]] * 18
            demo["states/rigid_object/mug/root_pose"] = np.hstack([ramp, np.ones((18, 4))])
            strips = zip(*(numbered(17, tile) for tile in range(len(cameras))), strict=True)
            save(root / f"Stack/Stack_the_mugs_please_0_env{env}.mp4", [np.hstack(tiles) for tiles in strips])
            names = {"env_name": "Stack", "task_name": "StackMugs", "instruction": "Stack the mugs, please."}
            results.append(names | {"run": 0, "env_id": env, "episode": env, "success": success, "events": {}})
    write(root / "episode_results.jsonl", "".join(json.dumps(result) + "\n" for result in results))


def test_a_robolab_folder(tmp_path):
    write_robolab(tmp_path / "run", ["over_shoulder_left_camera", "over_shoulder_right_camera", "wrist_cam"])
    robolab = study(tmp_path, episodes="run", composite_width=64, backend=python(follow))
    built = wm_episodes(robolab)
    still, moving = rows(built.frame)
    assert set(failed(built)) == {"clamped", "outcomes"} and built.facts["n_without_outcome"] == 1
    assert (still.episode_id, still.task, still.gripper_closed) == ("Stack_0", "StackMugs", [0] * 5 + [1] * 11)
    assert (still.dynamic, moving.dynamic, moving.dynamic_basis) == (False, True, "object_motion")
    blue = next(robolab.real_frames(still))[..., 2]
    assert (blue[0, 0], blue[-1, 0], blue[-1, -1]) == (2, 0, 1)
    data = tmp_path / "run/Stack/run_0.hdf5"
    data.write_bytes(data.read_bytes()[:3000])
    assert "run/Stack/run_0.hdf5: this HDF5 file is damaged" in failed(wm_episodes(robolab))["actions"]


def test_robolabs_default_two_cameras_make_no_composite(tmp_path):
    write_robolab(tmp_path / "run", ["over_shoulder_left_camera", "wrist_cam"])
    assert "no camera over_shoulder_right_camera" in failed(wm_episodes(study(tmp_path, episodes="run")))["files"]
    wrist = study(tmp_path, episodes="run", cameras=["wrist_cam"])
    assert (next(wrist.real_frames(rows(episodes_of(wrist))[0]))[..., 2] == 1).all()


@pytest.mark.parametrize(("events", "basis"), [({}, "video"), ({"OBJECT_TIPPED_OVER": 1}, "events")])
def test_robolabs_events_can_show_motion_but_not_its_absence(tmp_path, events, basis):
    write_robolab(tmp_path / "run", ["wrist_cam"])
    with h5py.File(tmp_path / "run/Stack/run_0.hdf5", "a") as file:
        del file["data/demo_0/states"]
    results = tmp_path / "run/episode_results.jsonl"
    write(results, results.read_text().replace('"events": {}', f'"events": {json.dumps(events)}'))
    assert episodes_of(study(tmp_path, episodes="run"))["dynamic_basis"][0] == basis


def test_a_robolab_folder_without_results_says_so(tmp_path):
    write(tmp_path / "run/Stack/env_cfg.json", "{}")
    with pytest.raises(InputError, match=r"it has no episode_results\.jsonl"):
        wm_episodes(study(tmp_path, episodes="run"))


def test_a_real_robolab_configuration_lists_two_cameras(shared_data):
    assert strip_cameras(shared_data / "robolab") == ["over_shoulder_left_camera", "wrist_cam"]


@pytest.mark.parametrize(
    ("moves", "is_cut"),
    [([4, 0, 0], False), ([4, 0, 0, 0, 4, 4, 4, 4], False), ([4, *[0] * 7], True), ([24, 0, 0], True)],
)
def test_a_pause_after_the_first_step_of_a_short_window_is_no_cut(tmp_path, moves, is_cut):
    frames = np.zeros((len(moves) + 1, 32, 32, 3), np.uint8)
    for frame, edge in zip(frames[1:], np.cumsum(moves), strict=True):
        frame[:, :edge] = 200
    write_episodes(tmp_path, frames=lambda *_: list(frames), length=len(frames))
    assert list(failed(wm_episodes(study(tmp_path, steps=3)))) == ["first_frame"] * is_cut
