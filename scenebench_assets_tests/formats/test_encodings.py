import io
import json
import re

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenebench_assets import api
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.lerobot import read_dataset
from scenebench_assets.formats.robolab_episodes import strip_cameras
from scenebench_assets.formats.rows import json_records, records_frame
from scenebench_assets.formats.tables import Field, read_table, typed
from scenebench_assets.formats.text import read_text
from scenebench_assets.world_model.actions import read_motion

FIELDS = [Field("query_id", required=True), Field("rater"), Field("seen", "boolean"), Field("answers", "json")]
# Its six bytes in CP949 are three common characters in GBK too.
NAME = "홍길동"
REFUSED = r"is not UTF-8.*`encoding"


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode("cp949"))
        return read_table(tmp_path / name, FIELDS, **options)

    return read


@pytest.mark.parametrize(
    ("name", "encoding"),
    [(NAME, "cp949"), ("王伟", "gbk"), ("陳怡君", "big5"), ("表", "cp932"), ("Müller", "cp1252"), ("Иван", "koi8-r")],
)
@pytest.mark.parametrize("file", ["table.csv", "table.jsonl"])
def test_a_code_page_is_read_when_named_and_never_guessed(read, name, encoding, file):
    forms = {
        "table.csv": f"query_id,rater\r\nq,{name}\r\n",
        "table.jsonl": f'{{"query_id": "p"}}\n{{"query_id": "q", "rater": "{name}"}}',
    }
    with pytest.raises(InputError, match=f"{file}, row 2: .*{REFUSED}"):
        read(forms[file].encode(encoding), file)
    assert read(forms[file].encode(encoding), file, encoding=encoding)["rater"].iloc[-1] == name


@given(
    st.text(st.characters(categories=["L", "S"], min_codepoint=128), min_size=1, max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    st.sampled_from([None, "cp949", "cp1252"]),
)
def test_unicode_is_never_taken_for_the_code_page(tmp_path_factory, name, encoding, named):
    path = tmp_path_factory.mktemp("text") / "table.csv"
    path.write_bytes(f"rater\nx,{name}\n".encode(encoding))
    assert read_text(path, named) == f"rater\nx,{name}\n"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_whose_letters_hold_the_bytes_of_separators(tmp_path, encoding):
    text = "x\x1b[32m\n Ⱜ멛痟,xਊ,✺김〧🃝"
    (tmp_path / "table.csv").write_bytes(f"\ufeff{text}".encode(encoding))
    assert read_text(tmp_path / "table.csv") == text


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (f"{NAME}\nquery_id,rater\nq,x\n", "title.csv"),
        (f"query_id,rater,note\nq,x,{NAME}\n", "note.csv"),
        (f"query_id,rater,{NAME},비고\nq,x,1,2\n", "header.csv"),
        (f'{{"query_id": "q", "rater": "x", "note": "{NAME} \\ud83d\\ude00"}}', "note.jsonl"),
        (f'[{{"query_id": "q", "rater": "x", "{NAME}": {{"{NAME}": ["{NAME}"]}}}}]', "nested.json"),
    ],
)
def test_undecoded_text_that_is_not_used_gives_the_clean_result(read, text, name):
    frame = read(text, name)
    assert frame[["query_id", "rater"]].to_numpy().tolist() == [["q", "x"]]
    assert pd.read_parquet(io.BytesIO(typed(frame, FIELDS).to_parquet())).shape == frame.shape


@pytest.mark.parametrize(
    ("text", "name", "options"),
    [
        ("query_id,seen\nq,예\n", "t.csv", {}),
        (f'query_id,answers\nq,"[""{NAME}""]"\n', "t.csv", {}),
        (f'\n{{"query_id": "q", "answers": [{{"answer_id": "{NAME}"}}]}}', "t.jsonl", {}),
        (f"query_id,Room\nq,{NAME}\n", "t.csv", {"also": ["room"]}),
        (f"query_id,Room\nq,{NAME}\n", "t.csv", {"also": None}),
        (f"query_id,place\nq,{NAME}\n", "t.csv", {"also": ["Room"], "renames": {"room": "place"}}),
        (f"task,trial\n{NAME},1\n", "t.csv", {"renames": {"query_id": ["task", "trial"]}}),
        (f"title\nquery_id,{NAME}\nq,x\n", "t.csv", {"renames": {"rater": NAME}}),
        (f"title\nquery_id,{NAME}\nq,x\n", "t.csv", {"also": [NAME]}),
        (b"title\nquery_id,rater\xa0\nq,x\n", "t.csv", {}),
        ("query_id,rater\nq,박지훈".encode()[:-1], "t.csv", {}),
        (b"query_id,rater\nq,\xff\xff", "t.csv", {"encoding": "cp949"}),
    ],
)
def test_undecoded_text_that_is_used_names_its_file_and_row(read, text, name, options):
    with pytest.raises(InputError, match=f"{name}, row 2: .*{REFUSED}"):
        read(text, name, **options)


def test_a_column_that_a_mapping_replaces_is_not_used(read):
    assert read(f"query_id,rater,who\nq,{NAME},x\n", renames={"rater": "who"})["rater"].item() == "x"


def test_json_records_are_typed_like_a_table(tmp_path):
    (path := tmp_path / "r.jsonl").write_text(f'{{"query_id": "q", "room": "{NAME}"}}', "cp949")
    raw = records_frame(json_records(path), path)
    assert typed(raw, FIELDS, origin=path)["query_id"].item() == "q"
    with pytest.raises(InputError, match=rf"r\.jsonl, row 1: room {REFUSED}"):
        typed(raw, FIELDS, origin=path, also=["room"])
    assert typed(records_frame(json_records(path, "cp949"), path), FIELDS, also=None)["room"].item() == NAME


def test_setting_the_encoding_opens_a_stored_project(tmp_path):
    config = '[world_model]\nepisodes = "에피소드.csv"\nn = [1]\n'
    (tmp_path / "scenebench.toml").write_text(config, "cp949")
    (tmp_path / "에피소드.csv").write_text("episode_id,success\n주방,예\n거실,아니오\n", "cp949")
    (labels := tmp_path / "labels/world_model").mkdir(parents=True)
    (labels / "excel.csv").write_text(f"episode_id,n,verdict,rater\n주방,1,match,{NAME}\n", "cp949")
    (labels / "exported.csv").write_text(f"episode_id,n,verdict,rater\n거실,1,object_lost,{NAME}\n", "utf-8")
    with pytest.raises(InputError, match=rf"scenebench\.toml, row 2: .*{REFUSED}"):
        api.run(tmp_path)
    (tmp_path / "scenebench.toml").write_text(config, "utf-8")
    assert re.search(f"에피소드.csv, row 2: episode_id {REFUSED}", api.run(tmp_path).failed[0].message)
    (tmp_path / "scenebench.toml").write_text('encoding = "cp949"\n' + config, "cp949")
    assert api.run(tmp_path).ok
    verdicts = api.table(tmp_path, "wm_verdicts").set_index("episode_id")["verdict"]
    assert verdicts.to_dict() == {"주방": "match", "거실": "object_lost"}


def test_utf_16_that_is_cut_short_is_refused(read):
    with pytest.raises(InputError, match=r"row 2: .*cut short"):
        read("query_id\nq1".encode("utf-16")[:-1])


def test_ids_stored_as_bytes_never_merge(read):
    frame = pd.DataFrame({"query_id": [b"\xb1", b"\xb2", "é".encode()]})
    assert read(frame.to_parquet(), "table.parquet")["query_id"].tolist() == ["\\xb1", "\\xb2", "é"]


@pytest.mark.parametrize(
    ("file", "key", "message"),
    [
        ("tasks.jsonl", "task", "tasks.jsonl, row 1: `task` is not UTF-8"),
        ("episodes.jsonl", "tasks", "episodes.jsonl, row 1: `tasks` is not UTF-8"),
        ("info.json", "data_path", "info.json: `data_path` is not UTF-8"),
        *((file, "note", None) for file in ("tasks.jsonl", "episodes.jsonl", "info.json")),
    ],
)
def test_a_datasets_instruction_is_never_garbled(tmp_path, file, key, message):
    files = {
        "info.json": {"codebase_version": "v2.1", "fps": 10, "features": {}, "data_path": "data.parquet"},
        "episodes.jsonl": {"episode_index": 0, "length": 5, "tasks": ["lift"]},
        "tasks.jsonl": {"task_index": 0, "task": "lift"},
    }
    files[file][key] = NAME
    (tmp_path / "meta").mkdir()
    for name, record in files.items():
        (tmp_path / "meta" / name).write_text(json.dumps(record, ensure_ascii=False), "cp949")
    dataset = read_dataset(tmp_path)
    assert {*dataset.tasks.values(), *(task for episode in dataset.episodes for task in episode.tasks)} <= {"lift"}
    assert [message in str(error) for _, error in dataset.damaged] == ([True] if message else [])


def test_only_the_cameras_count_in_a_robolab_config(tmp_path):
    text = f'{{"note": "{NAME}", "observations": {{"image_obs": {{"wrist_cam": {{}}}}}}}}'
    (tmp_path / "env_cfg.json").write_text(text, "cp949")
    assert strip_cameras(tmp_path) == ["wrist_cam"]
    (tmp_path / "env_cfg.json").write_text(text.replace("wrist", NAME), "cp949")
    with pytest.raises(InputError, match="a camera's name is not UTF-8"):
        strip_cameras(tmp_path)


def test_actions_need_no_code_page(tmp_path):
    (path := tmp_path / "a.csv").write_text(f"{NAME}\n가로,gripper\n0.5,1\n", "cp949")
    assert read_motion(path).rows.tolist() == [[0.5, 1]]
    path.write_text(f"x,gripper\n{NAME},1\n", "cp949")
    with pytest.raises(InputError, match=r"row 2: x is .*not a finite number"):
        read_motion(path)
