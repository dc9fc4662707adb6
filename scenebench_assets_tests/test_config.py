import re

import pytest

from scenebench_assets.commands.init import init_project
from scenebench_assets.config import LANES, load_project
from scenebench_assets.core.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "scenebench.toml").write_bytes(text.encode(encoding))
        return load_project(tmp_path)

    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            '[exec]\nresults = "r.csv"\nreach_radius = 1',
            "exec: there is no setting `reach_radius`. Did you mean `reach_radius_m`",
        ),
        ('[world-model]\nepisodes = "e.csv"', "Did you mean `world_model`"),
        ('[audit.sources]\na = "a"\n[audit.text]\ntokeniser = "t"', r"audit\.text: .* Did you mean `tokenizer`"),
        ('[visibility]\nqueries = "q.csv"', r"visibility\.scores: this setting is required"),
        ('[exec]\nresults = "r.csv"\nreach_radius_m = nan', "exec.reach_radius_m: .*finite"),
        ('[exec]\nresults = "r.csv"\nreach_radius_m = true', "exec: `reach_radius_m` is a number"),
        ("[exec]\nresults = r.csv", r"scenebench\.toml: .*line 2"),
        ("# nothing\n", "no lane is on"),
    ],
)
def test_a_wrong_setting_is_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp949"])
def test_paths_are_relative_to_the_file_however_it_was_saved(load, tmp_path, encoding):
    project = load('[exec]\r\nresults = "결과/*.csv"\r\n', encoding)
    assert project.config.exec.results == tmp_path / "결과/*.csv"
    assert project.recorded_settings("exec")["results"] == "결과/*.csv"


def test_every_lane_of_the_template_loads_once_uncommented(load, tmp_path):
    template = init_project(tmp_path).read_text()
    project = load(re.sub(r"(?m)^# ", "", template))
    assert all(project.settings(lane) for lane in LANES)
    assert len(list((tmp_path / "labels").iterdir())) == 3
    with pytest.raises(InputError, match="exists already"):
        init_project(tmp_path)
