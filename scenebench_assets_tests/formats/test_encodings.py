import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenebench_assets import api
from scenebench_assets.config import load_project
from scenebench_assets.core.errors import InputError
from scenebench_assets.execution import read_results
from scenebench_assets.formats.tables import Field, read_table
from scenebench_assets.formats.text import read_text

FIELDS = [Field("query_id", required=True), Field("rater"), Field("seen", "boolean")]
# Its six bytes in CP949 are three common characters in GBK too.
DOUBTFUL = "홍길동"


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content)
        return read_table(tmp_path / name, FIELDS, **options)

    return read


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *(("김민수", "cp949"), ("王伟", "gbk"), ("李", "gbk"), ("陳怡君", "big5"), ("山田太郎", "cp932")),
        *(("キッチン", "cp932"), ("Müller", "cp1252"), ("José", "cp1252"), ("Dvořák", "cp1250"), ("Иван", "cp1251")),
        *(("Γιώργος", "cp1253"), ("Ayşe Yıldız", "cp1254"), ("Rūta Žukauskaitė", "cp1257")),
        *(("é", "utf-8"), (DOUBTFUL, "utf-8"), (DOUBTFUL, "utf-8-sig"), (DOUBTFUL, "utf-16")),
    ],
)
@pytest.mark.parametrize("plain_rows", [0, 30_000])
def test_one_name_among_plain_rows_keeps_its_letters(read, name, encoding, plain_rows):
    text = "query_id,rater\n" + "q,x\n" * plain_rows + f"q,{name}\n" * 20
    assert read(text.encode(encoding))["rater"].iloc[-1] == name


@given(
    st.text(st.characters(categories=["L", "S"], min_codepoint=128), min_size=1, max_size=6),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_unicode_is_never_taken_for_another_encoding(tmp_path_factory, name, encoding):
    path = tmp_path_factory.mktemp("text") / "table.csv"
    path.write_bytes(f"rater\nx,{name}\n".encode(encoding))
    assert read_text(path) == f"rater\nx,{name}\n"


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_whose_letters_hold_the_bytes_of_separators(tmp_path, encoding):
    text = "x\x1b[32m\n Ⱜ멛痟,xਊ,✺김〧🃝"
    (tmp_path / "table.csv").write_bytes(f"\ufeff{text}".encode(encoding))
    assert read_text(tmp_path / "table.csv") == text


@pytest.mark.parametrize(
    ("name", "encoding", "called"),
    [
        (DOUBTFUL, "cp949", "cp949"),
        ("주방", "cp949", "cp949"),
        ("陈磊华", "gbk", "gb18030"),
        ("Łukasz", "cp1250", "cp1250"),
    ],
)
def test_a_name_that_fits_two_encodings_is_refused_with_both_readings(read, name, encoding, called):
    with pytest.raises(InputError, match=r"table\.csv, row 3: .* in doubt: it reads '.+' in \w+ and '.+' in") as caught:
        read(f"query_id,rater\r\na,x\r\nb,{name}\r\n".encode(encoding))
    assert f"'{name}' in {called}" in str(caught.value)


def test_more_text_settles_a_doubt(read):
    text = f"query_id,rater,note\nq,{DOUBTFUL},컵이 서랍에 가려져서 보이지 않는다\n"
    assert read(text.encode("cp949"))["rater"].item() == DOUBTFUL


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (f"{DOUBTFUL}\nquery_id,rater\nq,x\n", "title.csv"),
        (f"query_id,rater,note\nq,x,{DOUBTFUL}\n", "note.csv"),
        (f"query_id,rater,{DOUBTFUL}\nq,x,\n", "header.csv"),
        (f'{{"query_id": "q", "rater": "x", "note": "{DOUBTFUL}"}}', "note.jsonl"),
    ],
)
def test_a_doubt_about_text_that_is_not_used_is_let_pass(read, text, name):
    assert read(text.encode("cp949"), name)[["query_id", "rater"]].to_numpy().tolist() == [["q", "x"]]


@pytest.mark.parametrize(
    ("word", "encoding", "meaning"), [("예", "cp949", True), ("네", "cp949", True), ("否", "gbk", False)]
)
def test_the_reading_that_makes_a_valid_table_is_taken(read, word, encoding, meaning):
    assert read(f"query_id,seen\nq,{word}\n".encode(encoding))["seen"].item() == meaning


def test_a_renamed_column_is_not_lost_to_a_misread_header(read):
    assert read(f"{DOUBTFUL},x\nq,x\n".encode("cp949"), renames={"query_id": DOUBTFUL})["query_id"].item() == "q"
    with pytest.raises(InputError, match="in doubt"):
        read(f"query_id,{DOUBTFUL}\nq,x\n".encode("cp949"), renames={"rater": DOUBTFUL})


def test_a_stratum_is_a_used_column(tmp_path):
    text, results = f"query_id,cell,success,Room\nq,x,1,{DOUBTFUL}\n", tmp_path / "results.csv"
    results.write_bytes(text.encode("cp949"))
    with pytest.raises(InputError, match="in doubt"):
        read_results(results)
    (tmp_path / "scenebench.toml").write_text('[exec]\nresults = "results.csv"\n')
    assert api.run(tmp_path).ok
    (tmp_path / "scenebench.toml").write_text('[exec]\nresults = "results.csv"\nstrata = ["Room"]\n')
    assert "results.csv, row 2: this file is not UTF-8" in api.run(tmp_path).failed[0].message
    results.write_bytes(text.encode())
    assert api.run(tmp_path).ok
    assert f"Room={DOUBTFUL}" in set(api.table(tmp_path, "exec_summary")["stratum"])


def test_a_doubt_counts_in_a_setting_and_not_in_a_comment(tmp_path):
    (path := tmp_path / "scenebench.toml").write_bytes(f'[exec] # {DOUBTFUL}\nresults = "r.csv"\n'.encode("cp949"))
    assert load_project(tmp_path).config.exec.results.name == "r.csv"
    path.write_bytes(f'[exec]\nresults = "{DOUBTFUL}"\n'.encode("cp949"))
    with pytest.raises(InputError, match=r"scenebench\.toml, row 2: .* in doubt"):
        load_project(tmp_path)


@pytest.mark.parametrize(
    ("one", "other", "encoding"),
    [("김민수", "박지훈", "cp949"), ("王伟", "张三", "gbk"), ("Müller", "Jürgen", "cp1252")],
)
@pytest.mark.parametrize("utf_8_first", [True, False])
def test_files_of_two_encodings_joined_into_one_are_refused(read, one, other, encoding, utf_8_first):
    parts = [f"query_id,rater\nq,{one}\n".encode(), f"query_id,rater\nq,{other}\n".encode(encoding)]
    with pytest.raises(InputError, match=f"row {4 if utf_8_first else 2}: this is not text in one known encoding"):
        read(b"".join(parts if utf_8_first else reversed(parts)))


def test_a_name_that_is_utf_8_by_chance_does_not_spoil_its_file(read):
    names = ["史伟", "张三", "李四", "王小明"]
    assert names[0].encode("gbk").decode() == "ʷΰ"
    text = "query_id,rater\n" + "".join(f"q,{name}\n" for name in names)
    assert read(text.encode("gbk"))["rater"].tolist() == names


@pytest.mark.parametrize("name", ["박지훈", "Иван Петров"])
def test_utf_8_cut_within_a_letter_is_refused(read, name):
    with pytest.raises(InputError, match="row 2: this is not text in one known encoding"):
        read(f"query_id,rater\nq,{name}".encode()[:-1])


def test_ids_stored_as_bytes_never_merge(read):
    frame = pd.DataFrame({"query_id": [b"\xb1", b"\xb2", "é".encode()]})
    assert read(frame.to_parquet(), "table.parquet")["query_id"].tolist() == ["\\xb1", "\\xb2", "é"]
