"""No row and no sheet is lost: each is read, or the file is refused."""

import zipfile

import openpyxl
import pytest

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.tables import Field, read_table

FIELDS = [Field("query_id", required=True), Field("cell"), Field("success", "boolean")]
HEADER = "query_id,success\n"


def lines(form, count, successes=0):
    return "".join(form.format(at=at, success=int(at < successes)) + "\n" for at in range(count))


ROWS = lines("q{at},{success}", 30, 3)


@pytest.fixture(params=["csv", "xlsx"])
def read(request, tmp_path, book):
    def read(text, fields=FIELDS, **options):
        (tmp_path / "t.csv").write_text(text, "utf-8")
        return read_table(tmp_path / "t.csv" if request.param == "csv" else book(only=text), fields, **options)

    return read


@pytest.fixture
def book(tmp_path):
    def book(**sheets):
        workbook = openpyxl.Workbook()
        for name, text in sheets.items():
            sheet = workbook.create_sheet(name)
            for line in text.splitlines():
                sheet.append([int(cell) if cell.isdigit() else cell or None for cell in line.split(",")])
        workbook.save(tmp_path / "t.xlsx")
        return tmp_path / "t.xlsx"

    return book


@pytest.mark.parametrize("n_first", [30, 300])
@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(
    ("header", "form"),
    [
        ("query_id,success,cell", "r{at},{success},a"),
        ("cell,query_id,success", "a,r{at},{success}"),
        ("query_id,success,note", "r{at},{success},fine"),
        ("success,query_id", "{success},r{at}"),
        ("\ufeffquery_id,success", "r{at},{success}"),
    ],
)
def test_rows_are_read_under_their_own_header(read, header, form, n_first, swapped):
    parts = [HEADER + lines("q{at},{success}", n_first, 3), f"{header}\n" + lines(form, 10, 9)]
    frame = read("".join(reversed(parts) if swapped else parts))
    assert (frame["success"].sum(), frame["success"].count(), frame["query_id"].nunique()) == (12, *[n_first + 10] * 2)
    assert frame["_row"].max() == n_first + 12


def test_headers_that_each_have_a_column_of_their_own(read):
    frame = read("query_id,success,note\nq,1,a\nquery_id,remark,success\nr,b,0\n")
    assert frame[["query_id", "success"]].to_numpy().tolist() == [["q", True], ["r", False]]


@pytest.mark.parametrize(
    "above",
    [ROWS, "q99,1\n", "Trial,Result\n" + ROWS, "Round one\nq99,0\n", lines("a,q{at},{success}", 5)],
)
def test_rows_above_the_header_are_no_title(read, above):
    with pytest.raises(InputError, match=r"row [12]: this row looks like data, but the header is below it"):
        read(above + HEADER + ROWS)


@pytest.mark.parametrize(
    "title", ["Success\n", "Results, second round\n", "cell,ours\nseed,42\n\n", "Exported,2026-01-05\nBy,Min\n"]
)
def test_a_title_is_left_out(read, title):
    frame = read(title + HEADER + ROWS)
    assert (frame["success"].sum(), len(frame)) == (3, 30)


@pytest.mark.parametrize("title", ["", "Real robot trials\n\n"])
@pytest.mark.parametrize("results", [["success"], ["fail", "success", "success"]])
def test_the_header_is_found_without_any_expected_name(read, title, results):
    rows = "".join(f"2026-01-05,ours,lift,{trial},{result}\n" for trial, result in enumerate(results))
    with pytest.raises(InputError, match=r"no column `query_id`\. It has 'Date', 'Policy', 'Task', 'Trial', 'Result'"):
        read(title + "Date,Policy,Task,Trial,Result\n" + rows)


def test_the_separator_is_found_without_any_expected_name(tmp_path):
    (tmp_path / "t.csv").write_text("Task;Score\nlift;0,5\npour;0,25\n")
    with pytest.raises(InputError, match="It has 'Task', 'Score'"):
        read_table(tmp_path / "t.csv", FIELDS)


def test_values_that_are_also_column_names_stay_values(read):
    fields = [Field(name) for name in ("query_id", "success", "error", "reached")]
    frame = read("query_id,success,error\nq,success,error\nr,success,reached\ns,fail,\n", fields)
    assert frame["query_id"].tolist() == ["q", "r", "s"]
    assert read("Task,success\nlift,success\nlift,fail\n", fields)["success"].tolist() == ["success", "fail"]


def test_a_header_under_a_wide_title_may_recur_in_its_column(read):
    frame = read("Run one,lab,Min\nquery_id,success,note\nq,success,x\n", [Field("query_id"), Field("success")])
    assert frame["query_id"].tolist() == ["q"]


def test_a_lone_row_is_not_taken_for_a_header(read):
    with pytest.raises(InputError, match="row 1: there are no rows, or no header"):
        read("q1,1\n")
    assert read(HEADER).empty


@pytest.mark.parametrize("rows", ['q2,1,"\nq3,0,"\n', 'q2,1,"slow\nq3,0,x\nq4,1,fell 2"\n'])
def test_stray_quotation_marks_swallow_no_rows(tmp_path, rows):
    (path := tmp_path / "t.csv").write_text("query_id,success,note\nq1,0,slow\n" + rows)
    with pytest.raises(InputError, match="row 3: the quotation mark here and the next one"):
        read_table(path, FIELDS)
    path.write_text('query_id,success,note\nq1,0,"slow,\nthen, at last, fell"\nq2,1,\n')
    assert read_table(path, FIELDS)["query_id"].tolist() == ["q1", "q2"]


@pytest.mark.parametrize(
    "other",
    [
        "query_id,success,cell\n" + lines("r{at},{success},a", 10),
        "note,query_id,success\n" + lines("x,r{at},{success}", 10),
        "Trial,Result\n" + lines("r{at},{success}", 10),
        lines("r{at},{success}", 10),
    ],
)
def test_no_sheet_vanishes(book, other):
    with pytest.raises(InputError, match="the sheets monday and tuesday could each be the table"):
        read_table(book(monday=HEADER + ROWS, tuesday=other), FIELDS)


def test_sheets_about_other_things_are_left_out(book):
    path = book(
        notes="Read this first\nAsk Min",
        legend="column,meaning\nquery_id,which query\nsuccess,whether it worked",
        summary="Policy,Successes\nours,3",
        queries='query_id,answers\nq0,["bowl"]\nq1,["cup"]',
        unused=HEADER,
        results=HEADER + ROWS,
    )
    assert len(read_table(path, FIELDS)) == 30
    assert len(read_table(path, [FIELDS[0], Field("answers", "json", required=True)])) == 2


def test_a_formula_without_its_value_is_not_a_blank(book):
    assert len(read_table(book(only="query_id,success,note\nq,1,=1+1"), FIELDS)) == 1
    path = book(only=HEADER + "q,1\n=A2,=B2")
    with pytest.raises(InputError, match="row 3: query_id is a formula whose value was never saved"):
        read_table(path, FIELDS)
    # As a spreadsheet program saves formulas that came to an empty text.
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b'3"><f>', b'3" t="str"><f>'))
    assert read_table(path, FIELDS)["query_id"].tolist() == ["q"]


@pytest.mark.parametrize("closing", ["Total,3\n", "합계,\n", "Sum:,3\n\nAverage,0.1\n"])
def test_a_closing_total_is_no_trial(read, closing):
    rows = read(HEADER + ROWS + closing)
    assert (len(rows), rows["success"].sum()) == (30, 3)


@pytest.mark.parametrize("rows", ["max,q1,1\nmean,q1,0\n", "max,q1,1\nmean,q1,0\nmean,q2,\n", "mean,q1,\n"])
def test_a_name_that_sounds_like_a_total_keeps_its_rows(read, rows):
    assert len(read("cell,query_id,success\n" + rows)) == rows.count("\n")
