"""Synthetic episodes in the layouts that robomimic's, LIBERO's and ALOHA's own scripts write."""

import io
import json

import h5py
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from scenebench_assets.audit import window_frames
from scenebench_assets.audit.stills import frame_keys
from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets_tests.audit.datasets import HEAD, HORIZON, STATE, WRIST, audit, cut, findings, kinds
from scenebench_assets_tests.audit.filmed import filmed

LENGTH = 100


def episodes(n=6):
    return [filmed(seed, length=LENGTH) for seed in range(n)]


def write_demos(path, recordings, attributes, observed):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs.update(attributes)
        for number, recording in enumerate(recordings):
            demo = file.create_group(f"data/demo_{number}")
            demo.attrs["num_samples"] = len(recording)
            demo["actions"], demo["states"], demo["dones"] = (
                recording.columns["action"],
                [],
                np.zeros(len(recording), "u1"),
            )
            for name, values in observed(recording.columns[STATE].astype(float), recording.frames).items():
                demo.create_dataset(f"obs/{name}", data=values, compression="lzf")


def robomimic(folder, recordings):
    def observed(state, frames):
        pictures = {"agentview_image": frames[HEAD], "robot0_eye_in_hand_image": frames[WRIST]}
        return pictures | {"robot0_eef_pos": state[:, :2], "robot0_gripper_qpos": state[:, 2:], "object": state * 2}

    settings = {"env_name": "Lift", "env_kwargs": {"control_freq": 10}}
    write_demos(folder / "image.hdf5", recordings, {"env_args": json.dumps(settings)}, observed)
    return "set/image.hdf5"


def libero(folder, recordings):
    def observed(state, frames):
        pictures = {"agentview_rgb": np.flip(frames[HEAD], 1), "eye_in_hand_rgb": np.flip(frames[WRIST], 1)}
        return pictures | {"joint_states": state[:, :2], "gripper_states": state[:, 2:], "ee_pos": state}

    for name, own in (("a", recordings[:3]), ("b", recordings[3:])):
        attributes = {"problem_info": json.dumps({"language_instruction": f'"wave at {name}"'})}
        attributes |= {"env_args": '{"env_kwargs": {"control_freq": 10}}', "macros_image_convention": "opengl"}
        write_demos(folder / f"{name}_demo.hdf5", own, attributes, observed)
    return "set/*.hdf5"


def as_opencv_encodes(frames):
    encoded = []
    for frame in frames:
        Image.fromarray(frame[..., ::-1]).save(buffer := io.BytesIO(), "JPEG", quality=95)
        encoded.append(np.frombuffer(buffer.getvalue(), np.uint8))
    return [np.pad(row, (0, max(map(len, encoded)) - len(row))) for row in encoded]


def aloha(folder, recordings, encode=list):
    folder.mkdir(exist_ok=True)
    for number, recording in enumerate(recordings):
        with h5py.File(folder / f"episode_{number}.hdf5", "w") as file:
            file["action"], file["observations/qpos"] = recording.columns["action"], recording.columns[STATE]
            for name, camera in (("cam_high", HEAD), ("cam_left_wrist", WRIST)):
                file[f"observations/images/{name}"] = encode(recording.frames[camera])
    return {"path": "set", "fps": 10}


def mobile_aloha(folder, recordings):
    return aloha(folder, recordings, as_opencv_encodes)


LAYOUTS = {
    robomimic: ("robomimic", "Lift", "set/image.hdf5/data/demo_4"),
    libero: ("LIBERO", "wave at b", "set/b_demo.hdf5/data/demo_1"),
    aloha: ("ALOHA", "set", "set/episode_4.hdf5"),
    mobile_aloha: ("ALOHA", "set", "set/episode_4.hdf5"),
}


@pytest.mark.parametrize("write", LAYOUTS)
def test_each_layout_gives_the_same_sample_pictures_and_findings(tmp_path, write):
    recordings = episodes(8)
    recordings[1].frames[HEAD], recordings[6].frames[HEAD] = recordings[6].frames[HEAD], recordings[1].frames[HEAD]
    recordings[2].columns[STATE][5, 0] = np.nan
    tables = audit(tmp_path, sources={"set": write(tmp_path / "set", recordings)}, sample_size=40)
    tables = {name: built.frame for name, built in tables.items()}
    version, task, data = LAYOUTS[write]
    source, episode = tables["audit_sources"].iloc[0], tables["audit_episodes"].iloc[4]
    assert (source["version"], source["fps"], source["n_windows"]) == (version, 10, 8 * (LENGTH - HORIZON))
    assert (episode["l3_texts"], episode["data"], len(episode["cameras"])) == ([task], data, 2)
    assert kinds(tables["audit_findings"]) == {("wrong_video", 1), ("wrong_video", 6), ("non_finite", 2)}
    assert tables["audit_strips"]["image"].notna().all()
    windows = tables["audit_windows"].set_index("window_id", drop=False)
    for shown in window_frames(windows, [0], tmp_path):
        window = windows.loc[shown.window_id]
        recording, start = recordings[window["episode_index"]], window["start_frame"]
        assert np.abs(shown.value[0].astype(int) - recording.frames[HEAD][start]).mean() < 8
        if window["episode_index"] != 2:
            assert window["state_curve"][::9] == pytest.approx(recording.columns[STATE][start], abs=1e-4)


def test_episodes_keep_their_own_numbers(tmp_path):
    source = aloha(tmp_path / "set", [filmed(seed, length=10) for seed in range(12)])
    (tmp_path / "set/episode_3.hdf5").unlink()
    listed = audit(tmp_path, sources={"set": source}, sample_size=1)["audit_episodes"].frame
    assert listed["data"].tolist() == [f"set/episode_{index}.hdf5" for index in listed["episode_index"]]
    assert listed["episode_index"].tolist() == [0, 1, 2, *range(4, 12)]


def test_a_damaged_file_is_a_finding_and_the_audit_goes_on(tmp_path):
    source = mobile_aloha(tmp_path / "set", episodes(7))
    cut(tmp_path / "set/episode_0.hdf5")
    h5py.File(tmp_path / "set/episode_5.hdf5", "w").close()
    with h5py.File(tmp_path / "set/episode_1.hdf5", "r+") as file:
        file["observations/images/cam_high"][7] = 0
    with h5py.File(tmp_path / "set/episode_2.hdf5", "r+") as file:
        file["observations/qpos"] = file.pop("observations/qpos")[:-1]
    with h5py.File(tmp_path / "set/episode_3.hdf5", "r+") as file:
        del file["observations/images/cam_left_wrist"]
    with h5py.File(tmp_path / "set/episode_4.hdf5", "r+") as file:
        del file["action"]
    found = findings(tmp_path, sources={"set": source}, sample_size=20)
    assert kinds(found) == {("unreadable_file", index) for index in (0, 1, 2, 3, 5)} | {("missing_column", 4)}
    words = [
        "cut short",
        "from frame 7",
        "`observations/qpos` has 99 rows",
        "no images in",
        "lacks action",
        "no dataset",
    ]
    assert all(word in detail for word, detail in zip(words, found["detail"], strict=True))


def test_damage_among_the_demos_of_a_file_is_named_by_its_group(tmp_path):
    source = libero(tmp_path / "set", episodes())
    with h5py.File(tmp_path / "set/a_demo.hdf5", "r+") as file:
        file["data/demo_1"].attrs["num_samples"] = LENGTH + 1
        del file["data/demo_2/obs/joint_states"]
        file["data/demo_2/obs/joint_states"] = h5py.ExternalLink("b_demo.hdf5", "data/demo_0/actions")
    cut(tmp_path / "set/b_demo.hdf5")
    found = findings(tmp_path, sources={"set": source}, sample_size=5)
    assert found[["check", "path"]].to_numpy().tolist() == [
        ["row_count", "set/a_demo.hdf5/data/demo_1"],
        ["unreadable_file", "set/a_demo.hdf5/data/demo_2"],
        ["unreadable_file", "set/b_demo.hdf5"],
    ]


def test_the_first_demo_may_be_the_odd_one(tmp_path):
    source = robomimic(tmp_path / "set", episodes())
    with h5py.File(tmp_path / source, "r+") as file:
        del file["data/demo_0/obs/agentview_image"]
        narrow = file["data/demo_1"].pop("actions")[:, :-1]
        file["data/demo_1/actions"] = narrow
        file["data/demo_2/actions"][50, 0] = 3e38
    found = findings(tmp_path, sources={"set": source}, sample_size=5).query("severity == 'error' and window_id.isna()")
    assert found[["episode_index", "check"]].to_numpy().tolist() == [
        [0, "unreadable_file"],
        [1, "declared_features"],
        [2, "non_finite"],
    ]


def test_a_source_whose_only_file_is_damaged_does_not_stop_another(tmp_path):
    sources = {"set": robomimic(tmp_path / "set", episodes(1)), "other": "other.hdf5"}
    (tmp_path / "other.hdf5").write_text("version https://git-lfs.github.com/spec/v1")
    (finding,) = findings(tmp_path, sources=sources, sample_size=2).to_dict("records")
    assert (finding["source"], finding["path"]) == ("other", "other.hdf5") and "git lfs pull" in finding["detail"]


def test_another_layout_is_an_error_that_shows_its_tree(tmp_path):
    with h5py.File(tmp_path / "own.h5", "w") as file:
        file["traj_0/actions"] = np.zeros((5, 7), "f4")
    with pytest.raises(
        InputError, match=r"own.h5: this file's layout is neither .*\n  traj_0/actions \(5, 7\) float32"
    ):
        audit(tmp_path, sources={"set": "own.h5"})
    with pytest.raises(InputError, match="Nor does it name HDF5 files"):
        audit(tmp_path, sources={"set": "absent/*.hdf5"})


def test_a_camera_may_be_larger_than_the_limit_for_one_array(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TENSOR_BYTES", 20_000)
    assert findings(tmp_path, sources={"set": aloha(tmp_path / "set", episodes(1))}, sample_size=2).empty


def test_a_rewritten_file_is_read_again_and_the_trainer_is_compared(tmp_path, run_project):
    recordings = episodes(2)
    robomimic(tmp_path / "set", recordings)
    listed = pd.DataFrame({"source": "set", "episode_index": 1, "start_frame": [3, 4], "data_path": "/data/image.hdf5"})
    listed.assign(state=list(recordings[1].columns[STATE][3:5])).to_parquet(tmp_path / "windows.parquet")
    (tmp_path / "scenebench.toml").write_text(
        '[audit]\nscene_pairs = 0\nwindows = "windows.parquet"\nsources = {set = "set/*.hdf5"}'
    )
    assert run_project(tmp_path, "*audit_findings").ok
    windows = pd.read_parquet(tmp_path / "out/tables/audit_windows.parquet")
    keys = frame_keys(windows, tmp_path)
    with h5py.File(tmp_path / "set/image.hdf5", "r+") as file:
        file["data/demo_1/obs/robot0_eef_pos"][4, 0] += 0.01
    assert not run_project(tmp_path, "*audit_findings").ok
    assert pd.read_parquet(tmp_path / "out/tables/audit_findings.parquet")["check"].tolist() == ["state_mismatch"]
    assert set(keys).isdisjoint(frame_keys(windows, tmp_path))
