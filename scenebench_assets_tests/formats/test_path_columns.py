import pandas as pd
import pytest

from scenebench_assets.audit.trainer_table import listed_windows, unpack
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.tables import Field, read_table

FIELDS = [Field("cell", "name"), Field("score", "number")]


@pytest.fixture
def root(tmp_path):
    (folder := tmp_path / "study [v2] {final}").mkdir()
    return folder


def write(root, *names, text="score\n1\n"):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("pattern", "name", "columns"),
    [
        ("runs/{cell}/{suite}/seed{seed}/r.csv", "runs/pi_0/goal/seed07/r.csv", {"cell": "pi_0", "seed": "07"}),
        ("runs/{Cell}/**/{suite}.csv", "runs/a/x/y/goal.csv", {"cell": "a", "suite": "goal"}),
        ("runs/{cell}/**/{suite}.csv", "runs/a/goal.csv", {"cell": "a", "suite": "goal"}),
        ("runs/*/[gs]?/{cell}_libero_{suite}.csv", "runs/1/g2/pi_0_libero_10.csv", {"cell": "pi_0", "suite": "10"}),
        ("runs/{cell}/{cell}.csv", "runs/a (new)/a (new).csv", {"cell": "a (new)"}),
    ],
)
def test_a_name_in_the_path_is_a_text_column(root, pattern, name, columns):
    write(root, name)
    assert read_table(root / pattern, FIELDS).iloc[0][list(columns)].to_dict() == columns


def test_a_name_that_stands_twice_has_one_value(root):
    write(root, "a/a.csv", "a/notes.csv")
    assert len(read_table(root / "{cell}/{cell}.csv", FIELDS)) == 1


def test_it_can_be_mapped_like_any_column(root):
    write(root, "ours/10k/r.csv")
    assert read_table(root / "{policy}/{step}/r.csv", FIELDS, {"cell": ["policy", "step"]}).cell.item() == "ours/10k"


def test_a_path_that_exists_as_written_wins(root):
    write(root, "{cell}/r.csv", "other/r.csv")
    assert read_table(root / "{cell}/r.csv", FIELDS).cell.isna().tolist() == [True]


def test_a_files_own_column_must_agree(root):
    write(root, "a/01.csv", text="cell,seed,score\na,1,1\n,,2\n")
    assert read_table(root / "{cell}/{seed}.csv", FIELDS).cell.tolist() == ["a", "a"]
    write(root, "b/01.csv", text="cell,seed,score\nb,1,1\na,1,2\n")
    with pytest.raises(InputError, match=r"b/01.csv, row 3: cell is 'a' here, but 'b' in the path"):
        read_table(root / "{cell}/{seed}.csv", FIELDS)


def test_a_name_that_can_be_cut_two_ways_is_refused(root):
    write(root, "pi0_fast_goal.csv")
    with pytest.raises(InputError, match=r"\{cell\} could be 'pi0' or 'pi0_fast'"):
        read_table(root / "{cell}_{suite}.csv", FIELDS)


def test_a_placeholder_that_matches_nothing_is_named(root):
    write(root, "runs/a/s0/r.csv", "runs/a/s1/r.csv")
    with pytest.raises(InputError, match=r"`seed\{seed\}` matches nothing there, only s0, s1"):
        read_table(root / "runs/{cell}/seed{seed}/r.csv", FIELDS)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_trainers_streamed_table_takes_them_too(root, suffix):
    rows = pd.DataFrame({"episode_index": [3], "start_frame": [5]})
    for source in ("kitchen", "lab"):
        (rows.to_csv if suffix == ".csv" else rows.to_parquet)(root / f"{source}{suffix}", index=False)
    listed, _ = listed_windows(root / f"{{source}}{suffix}", {})
    assert {name: [each.item() for each in unpack(keys)] for name, keys in listed.items()} == {
        "kitchen": [3, 5],
        "lab": [3, 5],
    }


def test_many_files_keep_their_order_rows_and_errors(root):
    for number in range(40):
        write(root, f"{number:02}.csv", text=f"score\n{number}\n" if number % 3 else f"note,score\n\nx,{number}\n")
    rows = read_table(root / "{cell}.csv", FIELDS)
    assert rows.score.tolist() == rows.cell.astype(float).tolist() == list(range(40))
    assert rows._row.tolist()[:4] == [3, 2, 2, 3] and rows._file[7] == str(root / "07.csv")
    write(root, "31.csv", text="score\n1\nx\n")
    with pytest.raises(InputError, match=r"31\.csv, row 3: score is 'x'"):
        read_table(root / "{cell}.csv", FIELDS)


def test_one_files_decimal_commas_do_not_settle_anothers(root):
    write(root, "a.csv", text='score\n"0,5"\n')
    write(root, "b.csv", text='score\n"1,234"\n')
    with pytest.raises(InputError, match=r"b\.csv, row 2: .* thousands"):
        read_table(root / "*.csv", FIELDS)


def test_comments_above_the_header_may_hold_any_marks(root):
    write(root, "a.csv", text='# From "Table 2", of; the paper\n#\n# Rates, in all: 1\ncell,score\na,x\n')
    with pytest.raises(InputError, match="row 5: score is 'x'"):
        read_table(root / "a.csv", FIELDS)
