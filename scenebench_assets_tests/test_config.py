import re

import pytest

from scenebench_assets.commands.init import init_project
from scenebench_assets.config import load_project
from scenebench_assets.core.errors import InputError
from scenebench_assets.lanes import LANES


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
        ('encoding = "korean-ish"\n[exec]\nresults = "r.csv"', "encoding: 'korean-ish' is not a code page"),
        ('encoding = "utf-16"\n[exec]\nresults = "r.csv"', "told by its byte-order mark"),
        ('[exec]\nresults = "r.csv"\nencoding = "base64"', "'base64' is not a code page"),
        ('encoding = 949\n[exec]\nresults = "r.csv"', "949 is not a code page"),
        ("# nothing\n", "no lane is on"),
    ],
)
def test_a_wrong_setting_is_named(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp949"])
def test_paths_are_relative_to_the_file_however_it_was_saved(load, tmp_path, encoding):
    project = load('encoding = "cp949"\r\n[exec]\r\nresults = "결과/*.csv"\r\n', encoding)
    assert project.config.exec.results == tmp_path / "결과/*.csv"
    assert project.recorded_settings["exec"]["results"] == "결과/*.csv"


def test_undecoded_bytes_count_in_a_setting_and_not_in_a_comment(load):
    text = '# 결과\n[exec] # 결과\nresults = "{}.csv"\n'
    assert load(text.format("r"), "cp949").config.exec.results.name == "r.csv"
    with pytest.raises(InputError, match=r"scenebench\.toml, row 3: this setting is not UTF-8.*`encoding"):
        load(text.format("결과"), "cp949")
    with pytest.raises(InputError, match="'cp9949' is not a code page"):
        load('encoding = "cp9949"\n' + text.format("결과"), "cp949")


def test_a_letter_that_ends_in_the_byte_of_a_backslash(load):
    text = '[exec]\nresults = "表"\n'
    with pytest.raises(InputError, match=r"row 2: .*`encoding"):
        load(text, "cp932")
    assert load('encoding = "cp932"\n' + text, "cp932").config.exec.results.name == "表"


def test_the_encoding_is_recorded_with_each_lane_that_has_none_of_its_own(load):
    project = load('encoding = "cp949"\n[exec]\nresults = "r"\n[audit]\nencoding = "gbk"\nsources.a = "a"\n')
    assert [project.recorded_settings[lane]["encoding"] for lane in ("exec", "audit")] == ["cp949", "gbk"]


def test_every_lane_of_the_template_loads_once_uncommented(load, tmp_path):
    template = init_project(tmp_path)[0].read_text()
    project = load(re.sub(r"(?m)^# ", "", template))
    assert all(project.settings(lane.name) for lane in LANES)
    assert len(list((tmp_path / "labels").iterdir())) == 3
    with pytest.raises(InputError, match="exists already"):
        init_project(tmp_path)
