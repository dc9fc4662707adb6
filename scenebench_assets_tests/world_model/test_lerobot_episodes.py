import io
import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from scenebench_assets.core.files import write
from scenebench_assets.formats.video import write_video
from scenebench_assets.world_model import wm_episodes
from scenebench_assets.world_model.study import rows
from scenebench_assets_tests.world_model.small_models import follow
from scenebench_assets_tests.world_model.studies import episodes_of, failed, numbered, python, rolled_out, save, study

STEPS = np.tile(np.arange(17), 2)
FRAMES = numbered(17, 0) + numbered(17, 200)
ACTION = {"action": [[step, 0.0] for step in STEPS]}


def two_episodes(root, features=None, columns=ACTION, tasks=("push",), **settings):
    """A v3.0 dataset whose episodes share their files. The second one succeeds."""
    kinds = {"cam": "video", "next.success": "bool"} | dict.fromkeys(columns, "float32")
    features = {name: {"dtype": kind} for name, kind in kinds.items()} | (features or {})
    info = {"codebase_version": "v3.0", "fps": 15, "data_path": "data/all.parquet", "video_path": "{video_key}.mp4"}
    write(root / "set/meta/info.json", json.dumps(info | {"features": features}))
    save(root / "set/cam.mp4", FRAMES)
    listed = {"episode_index": [0, 1], "length": 17, "tasks": [tasks] * 2, "videos/cam/from_timestamp": [0, 17 / 15]}
    write(root / "set/meta/episodes/chunk-000/file-000.parquet", pd.DataFrame(listed).to_parquet())
    write(root / "set/meta/tasks.parquet", pd.DataFrame({"task_index": range(len(tasks))}, tasks).to_parquet())
    data = {"episode_index": np.arange(34) // 17, "timestamp": STEPS / 15, "next.success": np.arange(34) == 33}
    write(root / "set/data/all.parquet", pd.DataFrame(data | columns).to_parquet())
    return study(root, episodes="set", backend=python(follow), **settings)


def test_episodes_that_share_a_video_each_start_on_their_own_frame(tmp_path):
    lerobot = two_episodes(tmp_path)
    first, second = rows(episodes_of(lerobot))
    assert (first.success, second.success, second.instruction) == (False, True, "push")
    assert second.actions[:4] == [0, 0, 1, 0] and np.array_equal(list(lerobot.real_frames(second)), FRAMES[17:])


def test_images_inside_the_parquet_file_give_the_rollouts_that_the_video_does(tmp_path):
    def cell(frame):
        Image.fromarray(frame).save(png := io.BytesIO(), "PNG")
        return {"bytes": png.getvalue(), "path": "frame.png"}

    cells, image = [*map(cell, FRAMES)], {"cam": {"dtype": "image"}}
    expected = rolled_out(two_episodes(tmp_path / "video", n=[4]))[1]["rollout"]
    found = rolled_out(two_episodes(tmp_path, image, ACTION | {"cam": cells}, n=[4]))[1]["rollout"]
    assert found.tolist() == expected.tolist() and found.nunique() == 2
    cells[20]["bytes"] = None
    first, second = rows(episodes_of(two_episodes(tmp_path, image, ACTION | {"cam": cells})))
    assert first.error is None and second.error.startswith("set/data/all.parquet: episode 1: an image of `cam`")


def test_a_real_dataset_with_bare_image_bytes(tmp_path, shared_data):
    write(tmp_path / "outcomes.csv", "episode_id,success\n0,yes\n1,no\n")
    images = study(tmp_path, episodes=shared_data / "lerobot/images_v21", outcomes="outcomes.csv", fps=10, steps=2)
    built = wm_episodes(images)
    assert not failed(built).keys() & {"files", "frame_count"} and built.frame["width_px"].tolist() == [64, 64]


def test_a_video_that_is_faster_than_its_dataset_is_not_read_as_if_it_were_in_step(tmp_path):
    lerobot = two_episodes(tmp_path)
    write_video(tmp_path / "set/cam.mp4", [frame for frame in FRAMES for _ in range(2)], 30, crf=0)
    assert set(failed(wm_episodes(lerobot))) == {"frame_count", "frame_rate"}
    told = study(tmp_path, episodes="set", video_fps=30)
    assert np.allclose(list(told.real_frames(rows(episodes_of(told))[1])), FRAMES[17:], atol=3)


@pytest.mark.parametrize("flag", [{"info": {"is_depth_map": True}}, {"video_info": {"video.is_depth_map": True}}])
def test_a_depth_map_is_no_camera(tmp_path, flag):
    episodes = episodes_of(two_episodes(tmp_path, {"range": {"dtype": "video"} | flag}))
    assert episodes["cameras"].tolist() == [["cam"]] * 2


def test_the_instruction_is_the_first_frames_task_and_not_the_first_one_listed(tmp_path):
    lerobot = two_episodes(tmp_path, None, ACTION | {"task_index": np.arange(34) // 17 + 1}, ("valid", "push", "pull"))
    assert episodes_of(lerobot)["instruction"].tolist() == ["push", "pull"]


@pytest.mark.parametrize("split", [True, False])
def test_the_gripper_is_found_by_name_where_it_is_not_last(tmp_path, split):
    closed, yaw = (STEPS >= 5).astype(float), np.zeros(34)
    features = {"action": {"dtype": "float32", "names": {"motors": ["gripper.pos", "yaw"]}}}
    whole = features, {"action": np.column_stack([closed, yaw]).tolist()}
    lerobot = two_episodes(tmp_path, *((None, {"action.gripper_close": closed, "action.yaw": yaw}) if split else whole))
    assert episodes_of(lerobot)["gripper_closed"][1] == [0] * 5 + [1] * 11


def test_a_real_lerobot_dataset_gives_the_reference_actions(tmp_path, shared_data):
    settings = {"episodes": shared_data / "lerobot/droid_v30", "backend": python(follow)}
    camera = {"cameras": ["observation.image.exterior_image_2_left"]}
    assert episodes_of(study(tmp_path, **settings, **camera))[["success", "error"]].isna().all(axis=None)
    write(tmp_path / "outcomes.csv", "episode_id,success,start_frame\n0,yes,64\n")
    assert "wrist_image_left" in failed(wm_episodes(study(tmp_path, outcomes="outcomes.csv", **settings)))["files"]
    episode = rows(episodes_of(study(tmp_path, outcomes="outcomes.csv", **settings, **camera)))[0]
    known = json.loads((shared_data / "cosmos/droid_actions_first80.json").read_text())["normalized_clamped"]
    assert episode.error is None and episode.actions == pytest.approx(np.ravel(known[64:]), abs=1e-5)
