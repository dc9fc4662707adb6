"""Ways to damage a v3.0 dataset of four episodes, two to a file, so that LeRobot's own loader misreads it."""

import shutil

import numpy as np
import pyarrow
import pyarrow.parquet as pq

from scenebench_assets.demo.lerobot import write_records
from scenebench_assets_tests.audit.datasets import FPS, LENGTH, declare, edit_episodes, edit_info

EPISODES, TASKS = "meta/episodes/chunk-000/file-000.parquet", "meta/tasks.parquet"
FILES = [f"data/chunk-000/file-00{number}.parquet" for number in range(2)]


def edit_table(path, change):
    pq.write_table(change(pq.read_table(path)), path)


def edit_column(folder, name, change, files=FILES):
    def changed(table):
        values = pyarrow.array(change(table[name].to_numpy())).cast(table[name].type)
        return table.set_column(table.schema.get_field_index(name), table.field(name), values)

    for file in files:
        edit_table(folder / file, changed)


def delete_an_episode(folder):
    edit_table(folder / EPISODES, lambda table: table.take([0, 2, 3]))
    edit_info(folder, total_episodes=3, total_frames=3 * LENGTH)


def restart_index(folder):
    edit_column(folder, "index", lambda index: index % LENGTH)
    edit_episodes(folder, {episode: {"dataset_from_index": 0, "dataset_to_index": LENGTH} for episode in range(4)})


TRAPS = {
    "two episodes exchanged": (
        "episode_order",
        lambda at: edit_table(at / EPISODES, lambda rows: rows.take([0, 2, 1, 3])),
    ),
    "an episode deleted": ("episode_order", delete_an_episode),
    "a stale data file": (
        "stray_rows",
        lambda at: shutil.copy(at / FILES[1], at / "data/chunk-000/file-000-old.parquet"),
    ),
    "episodes stored out of order": (
        "row_order",
        lambda at: edit_table(at / FILES[0], lambda rows: rows.take(np.roll(np.arange(2 * LENGTH), LENGTH))),
    ),
    "index restarts": ("row_order", restart_index),
    "tasks count from 1": (
        "task_order",
        lambda at: edit_column(at, "task_index", lambda index: index + 1, [*FILES, TASKS]),
    ),
    "task text in a plain column": (
        "loader_specific",
        lambda at: write_records(at / TASKS, pq.read_table(at / TASKS).to_pylist()),
    ),
    "late timestamps": (
        "late_timestamps",
        lambda at: edit_column(at, "timestamp", lambda times: times + np.float32(2 / FPS)),
    ),
    "another shape declared": ("declared_features", lambda at: declare(at, "action", shape=[14])),
    "whole numbers declared": ("declared_features", lambda at: declare(at, "action", dtype="int64")),
    "an absent column declared": ("declared_features", lambda at: declare(at, "force", dtype="float32", shape=[6])),
    "a column not declared": (
        "loader_specific",
        lambda at: [edit_table(at / file, lambda rows: rows.append_column("step", rows["index"])) for file in FILES],
    ),
}
