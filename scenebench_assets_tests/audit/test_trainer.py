"""The trainer's table and loader against the source."""

import hashlib
import json
import sys

import numpy as np
import pandas as pd
import pytest

from scenebench_assets.core.errors import InputError
from scenebench_assets_tests.audit.datasets import (
    FPS,
    HEAD,
    HORIZON,
    LENGTH,
    STATE,
    audit,
    findings,
    recordings,
    write_source,
)

EPISODES = recordings()
STATES = EPISODES[1].columns[STATE]
TEXT = {"renderings": {"goal": "Do: {l3}"}}


def stored(episode, start):
    state, task, file = EPISODES[episode].columns[STATE], EPISODES[episode].task, f"file-{episode // 2:03d}"
    return {
        "source": "set",
        "episode_index": episode,
        "start_frame": start,
        "state": state[start].tolist(),
        "future_state": state[start + 1 : start + HORIZON + 1].tolist(),
        "action": EPISODES[episode].columns["action"][start : start + HORIZON].tolist(),
        "l1": task,
        "l3": task,
        "index": episode * LENGTH + start,
        "timestamp": start / FPS,
        "episode_length": LENGTH,
        "data_path": f"/mnt/robots/data/chunk-000/{file}.parquet",
        "video_path": {HEAD: f"videos/{HEAD}/chunk-000/{file}.mp4"},
        "video_time_s": {"head": (episode % 2 * LENGTH + start) / FPS, "wrist": (episode % 2 * LENGTH + start) / FPS},
        "text_sha256": {"goal": hashlib.sha256(f"Do: {task}".encode()).hexdigest()},
    }


def table(change=None):
    rows = [stored(episode, start) for episode in range(4) for start in (0, 5, 11)]
    rows[4] |= change or {}
    return pd.DataFrame(rows)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_source(tmp_path_factory.mktemp("trainer")).parent


@pytest.mark.parametrize("suffix", ["parquet", "jsonl", "csv"])
def test_a_true_table_has_no_finding(root, suffix):
    frame, path = table().rename(columns={"source": "Dataset", "state": "ee16"}), root / f"windows.{suffix}"
    if suffix == "parquet":
        frame.to_parquet(path)
    elif suffix == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        frame.map(lambda cell: json.dumps(cell) if isinstance(cell, list | dict) else cell).to_csv(path, index=False)
    tables = audit(root, windows=path.name, text=TEXT, columns={"source": "Dataset", "state": "ee16"})
    assert tables["audit_findings"].frame.empty
    assert tables["audit_windows"].facts["compared"] == {"windows table": sorted(list(stored(0, 0))[3:])}


FAULTS = [
    ("state_mismatch", {"state": STATES[6].tolist()}, "one frame off"),
    ("state_mismatch", {"state": np.roll(STATES[5], 8).tolist()}, "left_x of state"),
    ("state_mismatch", {"state": STATES[5, :14].tolist()}, "has 14 numbers"),
    ("state_mismatch", {"state": [np.nan] * 16}, "is nan"),
    ("state_mismatch", {"future_state": STATES[5:13].tolist()}, "one frame off"),
    ("state_mismatch", {"action": (STATES[5:13] * 1.001).tolist()}, "channel 0 of action"),
    ("text_mismatch", {"l3": "stack block 2"}, "l3 is 'stack block 2'"),
    ("text_mismatch", {"l3": ""}, "l3 is ''"),
    ("text_mismatch", {"l1": "wave"}, "no l1 of its own"),
    ("episode_mismatch", {"index": 5}, "index is 5"),
    ("episode_mismatch", {"episode_length": 21}, "should be 20"),
    ("episode_mismatch", {"data_path": "data/chunk-000/file-001.parquet"}, "file-001"),
    ("camera_mismatch", {"timestamp": 0.6}, "timestamp is 0.6"),
    ("camera_mismatch", {"video_time_s": {"head": 0.5, "wrist": 2.5}}, "its frame is at 2.5000 s"),
    ("camera_mismatch", {"video_path": {HEAD: f"videos/{HEAD}/chunk-000/file-001.mp4"}}, "file-001"),
    ("hash_mismatch", {"text_sha256": {"goal": "0" * 64}}, "'Do: stack block 1'"),
    ("window_bounds", {"start_frame": 12}, "needs frames 12 to 20"),
    ("window_bounds", {"start_frame": -1}, "needs frames -1"),
    ("window_bounds", {"episode_index": 9}, "no such episode"),
]


@pytest.mark.parametrize(("check", "change", "detail"), FAULTS, ids=[detail for *_, detail in FAULTS])
def test_a_fault_in_the_table(root, check, change, detail):
    table(change).to_parquet(root / "windows.parquet")
    built = audit(root, windows="windows.parquet", text=TEXT)["audit_findings"]
    assert built.frame[["check", "path"]].to_numpy().tolist() == [[check, "windows.parquet"]]
    assert detail in built.frame.loc[0, "detail"]
    assert (built.facts["n_windows"], built.facts["n_faulty"]) == (12, 1)


def test_a_table_from_a_european_spreadsheet_has_no_finding(root):
    frame = table().assign(video_time_s=lambda rows: rows["video_time_s"].str["head"], episode_length=float(LENGTH))
    frame.to_csv(root / "windows.csv", index=False, sep=";", decimal=",")
    assert findings(root, windows="windows.csv", text=TEXT).empty
    table({"timestamp": "0.5 s"}).to_csv(root / "windows.csv", index=False)
    with pytest.raises(InputError, match=r"row 6: timestamp is '0\.5 s'"):
        audit(root, windows="windows.csv")


def test_an_index_with_a_thousands_mark_is_no_fraction(root):
    table().assign(index="1.048").to_csv(root / "windows.csv", index=False, sep=";", decimal=",")
    with pytest.raises(InputError, match=r"row 2: index is '1\.048', where the mark could"):
        audit(root, windows="windows.csv")


def test_a_nan_that_json_spells_out_is_a_finding(root):
    rows = table({"state": [np.nan] * 16}).to_dict("records")
    (root / "nan.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert findings(root, windows="nan.jsonl", text=TEXT)["check"].tolist() == ["state_mismatch"]


def test_a_table_of_keys_alone_warns_that_nothing_was_compared(root):
    table().iloc[:, :3].to_parquet(root / "keys.parquet")
    assert not audit(root, windows="keys.parquet")["audit_windows"].outcomes[0].passed


def test_a_bad_table_names_its_row_or_its_columns(root):
    table({"start_frame": None}).to_parquet(root / "bad.parquet")
    with pytest.raises(InputError, match="row 5: start_frame is blank"):
        audit(root, windows="bad.parquet")
    table().rename(columns={"source": "robot"}).to_parquet(root / "bad.parquet")
    with pytest.raises(InputError, match=r"no column `source`.*'robot'"):
        audit(root, windows="bad.parquet")


LOADER = """
from scenebench_assets_tests.audit.datasets import STATE, recordings

def load(source, episode_index, start_frame):
    episode = recordings()[episode_index]
    fed = {STATE: episode.columns[STATE][start_frame:][:3], "task": episode.task, "frame_index": start_frame, "x": load}
    if (episode_index, start_frame) == (0, 1):
        raise KeyError("no such shard")
    changes = {(0, 2): {"episode_index": 3}, (0, 3): {"task": "dance"}, (0, 4): {STATE: [0.0] * 16}}
    key = (episode_index, start_frame)
    return {"pixels": 0} if key == (0, 5) else fed | changes.get(key, {})
"""


def test_a_loader_is_compared_and_may_fail_on_single_windows(root, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (root / "audit_test_loader.py").write_text(LOADER)
    found = findings(root, loader="audit_test_loader:load").set_index("window_id")
    expected = ["loader_error", "episode_mismatch", "text_mismatch", "state_mismatch", "loader_error"]
    assert found["check"].to_dict() == {f"w0000{at}": check for at, check in enumerate(expected, 1)}
    assert "no such shard" in found.loc["w00001", "detail"]
