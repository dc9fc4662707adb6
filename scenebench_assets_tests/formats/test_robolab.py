import json

import pytest

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.robolab import read_episode_results


def test_json_lines_win_over_the_older_array_and_a_null_success_stays_missing(tmp_path):
    with pytest.raises(InputError, match="not a RoboLab output folder"):
        read_episode_results(tmp_path)
    episode = {"env_name": "Banana", "episode": 3, "success": True, "events": {"OBJECT_BUMPED": 2}}
    (tmp_path / "episode_results.json").write_text(json.dumps([episode], indent=2))
    row = read_episode_results(tmp_path).iloc[0]
    assert (row.episode, row.success, row.events) == (3, True, {"OBJECT_BUMPED": 2})
    (tmp_path / "episode_results.jsonl").write_text(json.dumps(episode | {"success": None}))
    assert read_episode_results(tmp_path).success.isna().tolist() == [True]
