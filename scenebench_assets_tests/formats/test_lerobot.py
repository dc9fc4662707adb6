import json

import numpy as np
import pandas as pd
import pyarrow
import pytest

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.lerobot import read_dataset
from scenebench_assets.formats.lerobot_rows import episode_rows, numbers

INFO = {"codebase_version": "v2.1", "fps": 30, "features": {}, "data_path": "{episode_chunk}/{episode_index}.parquet"}


def dataset(root, episodes=({"episode_index": 1200, "length": 5},), **changes):
    (root / "meta").mkdir()
    (root / "meta/info.json").write_text(json.dumps(INFO | changes))
    (root / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, episodes)))
    return read_dataset(root)


def test_paths_come_from_the_templates(tmp_path):
    assert dataset(tmp_path).episodes[0].data == "1/1200.parquet"


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"codebase_version": "v1.6"}, "too old"), ({"codebase_version": "v4.0"}, "too new")],
)
def test_a_dataset_that_cannot_be_read_says_why(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        dataset(tmp_path, **changes)


def test_impossible_info_is_damage(tmp_path):
    assert "fps: Input should be greater than 0" in str(dataset(tmp_path, fps=0).damaged[0][1])


@pytest.mark.parametrize("template", ["../{episode_index}.parquet", "/{episode_index}.parquet", "{shard}.parquet"])
def test_a_template_cannot_leave_the_dataset(tmp_path, template):
    read = dataset(tmp_path, data_path=template)
    assert not read.episodes and "names no file inside the dataset" in str(read.damaged[0][1])


@pytest.mark.parametrize("bad", [{"episode_index": 0, "length": 9}, {"episode_index": 1, "length": -1}, {}])
def test_one_bad_entry_spares_the_others(tmp_path, bad):
    read = dataset(tmp_path, [{"episode_index": 0, "length": 5}, bad, {"episode_index": 2, "length": 6}])
    assert [(episode.index, episode.length) for episode in read.episodes] == [(0, 5), (2, 6)]
    assert "row 2" in str(read.damaged[0][1])


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_a_task_table_that_lerobot_would_read_differently_is_damage(tmp_path, order):
    dataset(tmp_path, codebase_version="v3.0")
    pd.DataFrame({"task_index": order}, ["push", "pull"]).to_parquet(tmp_path / "meta/tasks.parquet")
    problems = [str(error) for _, error in read_dataset(tmp_path).damaged]
    assert ["looks tasks up by row" in problem for problem in problems] == ([True] if order[0] else [])


def test_nulls_ragged_rows_and_interleaved_episodes():
    table = pyarrow.table({"a": [[1, None], None, [3, 4]], "b": [[1], [2, 3], []], "episode_index": [4, 5, 4]})
    assert np.array_equal(numbers(table, "a"), [[1, np.nan], [np.nan, np.nan], [3, 4]], equal_nan=True)
    with pytest.raises(InputError, match="from 0 to 2 values"):
        numbers(table, "b")
    assert np.arange(3)[episode_rows(table, 0)[4]].tolist() == [0, 2]
