import decimal
import json

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.tables import Field, read_table, typed

FIELDS = [
    Field("query_id", required=True),
    Field("seen", "boolean"),
    Field("loc", "number"),
    Field("verdict", "choice", choices=("object_lost", "under_commit")),
]
CLEAN = "query_id,seen,loc,verdict\n007,true,0.5,object_lost\nNA,,1.25,under_commit\n"
EXPECTED = [["007", True, 0.5, "object_lost"], ["NA", None, 1.25, "under_commit"]]


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", fields=FIELDS, **options):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(tmp_path / name, fields, **options)

    return read


def values(frame):
    frame = frame[[field.name for field in FIELDS]].astype(object)
    return frame.where(frame.notna(), None).to_numpy().tolist()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("NA,,", "NA,n/a,"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("0.5", '"0,5"').replace("1.25", '"1,25"'),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "Labels, second round\n\n" + CLEAN,
        CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("query_id,seen", "Query ID,SEEN"),
        CLEAN.replace("query_id", "queryId"),
        CLEAN.replace("true", "Yes"),
        CLEAN.replace("true", "TRUE"),
        CLEAN.replace("true", "1"),
        CLEAN.replace("object_lost", "object lost").replace("under_commit", "Under-Commit"),
        CLEAN.replace("NA,", "query_id,seen,loc,verdict\nNA,"),
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, content):
    assert values(read(content)) == EXPECTED


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "json", "jsonl"])
def test_every_format_reads_alike(tmp_path, suffix):
    frame, path = pd.DataFrame(EXPECTED, columns=[field.name for field in FIELDS]), tmp_path / f"table.{suffix}"
    {
        "xlsx": lambda: frame.to_excel(path, index=False, startrow=2, startcol=1),
        "parquet": lambda: frame.to_parquet(path),
        "json": lambda: frame.to_json(path, orient="records", indent=2),
        "jsonl": lambda: frame.to_json(path, orient="records", lines=True),
    }[suffix]()
    assert values(read_table(path, FIELDS)) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("true", "maybe"), r"table.csv, row 2: seen is 'maybe'"),
        (CLEAN.replace("true", "-1"), r"row 2: seen is '-1'"),
        ("title\n\n" + CLEAN.replace("1.25", "inf"), r"row 5: loc is 'inf'"),
        (CLEAN.replace("1.25", "NaN"), r"row 3: loc is 'nan'"),
        (CLEAN.replace("1.25", '"1,250"'), r"row 3: .*thousands"),
        (CLEAN.replace("0.5", "0,5"), r"row 2: this row has 5 cells"),
        (CLEAN.replace("007", ""), r"row 2: query_id is blank"),
        (CLEAN.replace("007", '"007'), r"quotation mark"),
        (CLEAN.replace("query_id", "id"), r"no column `query_id`"),
        ("query_id,Query ID\na,b\n", r"row 2: two columns are both `query_id`"),
    ],
)
def test_bad_input_names_its_file_and_row(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_fraction_is_not_an_integer(read):
    with pytest.raises(InputError, match=r"row 2: n is '1\.7', which is not a whole number"):
        read("n\n1.7\n", fields=[Field("n", "integer")])


@pytest.mark.parametrize("suffix", ["parquet", "xlsx"])
def test_a_truncated_file_is_named(read, tmp_path, suffix):
    frame, whole = pd.DataFrame({"query_id": ["a"]}), tmp_path / f"whole.{suffix}"
    frame.to_parquet(whole) if suffix == "parquet" else frame.to_excel(whole)
    with pytest.raises(InputError, match=f"cut.{suffix}: .*cut short"):
        read(whole.read_bytes()[:-40], f"cut.{suffix}")


def test_a_workbooks_table_is_the_one_sheet_that_has_its_columns(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "book.xlsx"
    book.active.append(["Read this first"])
    table = book.create_sheet("labels")
    table["A1"], table["A3"] = "query_id", "q"
    book.save(path)
    assert read_table(path, FIELDS)[["query_id", "_row"]].to_numpy().tolist() == [["q", 3]]
    book.copy_worksheet(table)
    book.save(path)
    with pytest.raises(InputError, match="labels and labels Copy could each be the table"):
        read_table(path, FIELDS)


def test_broken_json_lines_name_the_line(read):
    with pytest.raises(InputError, match="row 3: not valid JSON"):
        read('{"query_id": "a"}\n\n{"query_id": ', "table.jsonl")


def test_columns_are_renamed_and_joined(read):
    frame = read("Task,Episode,Score\nlift,007,1\n", renames={"query_id": ["task", "episode"], "loc": "score"})
    assert frame.loc[0, ["query_id", "loc", "task"]].tolist() == ["lift/007", 1.0, "lift"]


@pytest.mark.parametrize(
    ("renames", "message"),
    [({"seen": "visibel_now"}, "`visibel_now`. Did you mean `visible_now`"), ({"verdit": "judged"}, "mean `verdict`")],
)
def test_a_slip_in_the_mapping_does_not_leave_a_column_blank(read, renames, message):
    with pytest.raises(InputError, match=message):
        read("query_id,visible_now,judged\nq,yes,object lost\n", renames=renames)


def test_a_mapping_for_another_file_is_no_slip(read):
    renames = {"loc": "score_at_level_1", "seen": "visible", "kind": "group"}
    assert values(read("query_id,score_at_level_2,group\nq,1,a\n", renames=renames)) == [["q", None, None, None]]


def test_parquet_rows_keep_their_numbers_across_batches(read):
    frame = pd.DataFrame({"query_id": [*range(199_999), None]})
    with pytest.raises(InputError, match="row 200000: query_id is blank"):
        read(frame.to_parquet(), "long.parquet")


@pytest.mark.parametrize("version", ["plain", "delta"])
def test_nested_parquet_cells_are_plain_values(read, version):
    cells = [{"ids": ["a", "b"], "points": [[1.0, 2.0], [3.0]]}, None]
    frame = pd.DataFrame({"query_id": pd.Categorical(["q", "r"]), "cell": cells, "price": decimal.Decimal("1.5")})
    delta = {"use_dictionary": False, "column_encoding": {"query_id": "DELTA_BYTE_ARRAY"}}
    content = frame.astype({"query_id": "str"}).to_parquet(**delta) if version == "delta" else frame.to_parquet()
    found = read(content, "nested.parquet", [Field("query_id"), Field("cell", "json")])
    assert json.dumps(found["cell"].tolist()) == json.dumps(cells)


def test_lists_as_pandas_saves_them(read):
    cells = [["bowl", "it's"], [{"id": "a", "on_floor": True, "at": (1, 2), "why": None}], ["(x)"]]
    fields = [Field("answers", "json")]
    found = read(pd.DataFrame({"answers": cells}).to_csv(index=False) + "null\n", fields=fields)
    assert json.dumps(found["answers"].tolist()) == json.dumps([*cells, None])
    with pytest.raises(InputError, match="row 2: answers: not valid JSON"):
        read("answers\n['numpy' 'array']\n", fields=fields)


def test_a_frame_from_a_notebook_is_typed_like_a_file():
    frame = typed(pd.DataFrame({"Query ID": [7.0, 8.0], "seen": [1, None]}), FIELDS)
    assert values(frame) == [["7", True, None, None], ["8", None, None, None]]


def test_brackets_in_a_text_are_not_nesting(read):
    assert len(read(json.dumps([{"query_id": "[{" * 100}]), "brackets.json")) == 1


@given(
    content=st.binary(max_size=60) | st.text('query_id,seen;\t"\n\r{}[]:01é\0', max_size=60).map(str.encode),
    suffix=st.sampled_from(["csv", "json", "jsonl", "parquet", "xlsx"]),
)
def test_any_bytes_give_a_table_or_a_plain_error(tmp_path_factory, content, suffix):
    path = tmp_path_factory.mktemp("fuzz") / f"table.{suffix}"
    path.write_bytes(content)
    try:
        assert "query_id" in read_table(path, FIELDS)
    except InputError as error:
        assert path.name in str(error)


def test_a_workbook_with_one_far_cell_is_not_blown_up(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["query_id"])
    book.active["XFD200000"] = "stray"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="row 200000"):
        read_table(tmp_path / "far.xlsx", FIELDS)


def test_nan_is_a_fault_in_a_file_and_a_blank_in_a_frame(read):
    with pytest.raises(InputError, match="row 1: loc is NaN"):
        read('{"query_id": "a", "loc": NaN}', "table.jsonl")
    frame = pd.DataFrame({"query_id": ["a", "b"], "loc": ["0.5", float("nan")]}, dtype=object)
    assert typed(frame, FIELDS)["loc"].isna().tolist() == [False, True]


def test_half_a_character_in_json_is_refused(read):
    assert read(r'{"query_id": "\ud83d\ude00"}', "table.jsonl")["query_id"].item() == "😀"
    with pytest.raises(InputError, match=r"row 1: .*half of a character"):
        read(r'{"query_id": "a\ud800"}', "table.jsonl")
