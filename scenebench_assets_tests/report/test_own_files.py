"""scenebench deletes and overwrites only what it wrote, and never reads that as input."""

import json
import shutil

import pandas as pd
import pytest

from scenebench_assets import api
from scenebench_assets.core.own_files import RECORD
from scenebench_assets_tests.small_project import EXEC, VISIBILITY

PLANS = EXEC + 'predictions = "predictions.csv"\n'


def predict(small, target):
    small.write("predictions.csv", "query_id,cell,targets\n" + "".join(f"q{i},a,{target}\n" for i in range(5)))


def test_the_users_files_among_ours_outlive_every_kind_of_run(small):
    small.write("scenebench.toml", PLANS + VISIBILITY)
    predict(small, "sofa")
    assert small.run().ok
    first_plans = set((small.out / "plans").iterdir())
    paper = small.paper()
    theirs = {
        "plans/results.json": b"[]",
        "plans/logs/run.txt": b"done",
        "report/assets/logo.svg": b"<svg/>",
        "report/notes.html": b"<p>",
        "history/visibility/no-labels/why.md": b"because",
        "paper/table1_submitted.tex": paper["exec_summary.tex"] + b"% edited",
        "paper/copy.json": paper["exec_summary.json"],
        "paper/copy.csv": paper["exec_summary.csv"],
        "paper/figure1.pdf": paper["visibility_threshold.pdf"],
    }
    for name, content in theirs.items():
        small.write(f"out/{name}", content)

    predict(small, "table")
    assert small.run().ok
    assert not any(path.exists() for path in first_plans)
    small.write("scenebench.toml", VISIBILITY)
    pd.DataFrame({"mine": [1]}).to_parquet(small.out / "tables/wm_summary.parquet")
    assert small.run().ok
    assert {name: (small.out / name).read_bytes() for name in theirs} == theirs
    assert small.table("wm_summary")["mine"].tolist() == [1]
    assert not [name for name in small.paper() if name.startswith("exec")]


@pytest.mark.parametrize("name", ["paper/macros.tex", "paper/exec_summary.csv", "report/index.html", "checks.json"])
def test_a_file_of_the_users_with_one_of_our_names_stops_the_run_and_stays(small, tmp_path, name):
    small.write("scenebench.toml", EXEC)
    (tmp_path / "manuscript").mkdir()
    small.out.mkdir()
    (small.out / "paper").symlink_to(tmp_path / "manuscript")
    theirs = small.write(f"out/{name}", "mine")
    for _ in range(2):
        with pytest.raises(api.InputError, match=f"{name}: scenebench needs this name"):
            small.run()
        assert theirs.read_text() == "mine"
    theirs.unlink()
    assert small.run().ok
    assert "STALE.txt" not in small.paper()


def test_a_table_of_the_users_with_one_of_our_names_stays(small):
    small.write("scenebench.toml", EXEC)
    (small.out / "tables").mkdir(parents=True)
    pd.DataFrame({"mine": [1]}).to_parquet(small.out / "tables/exec_summary.parquet")
    assert "did not write this file" in small.run().failed[0].message
    assert small.table("exec_summary")["mine"].tolist() == [1]


def test_an_edit_in_one_of_our_paper_files_is_kept_when_the_file_is_replaced(small):
    small.write("scenebench.toml", EXEC)
    small.run()
    small.results(successes=4)
    small.run()
    assert not (small.out / "replaced").exists()
    fresh = small.paper()["exec_summary.tex"]
    small.write("out/paper/exec_summary.tex", fresh + b"% by hand")
    assert small.run().ok
    assert small.paper()["exec_summary.tex"] == fresh
    assert [path.read_bytes() for path in small.out.glob("replaced/*/*")] == [fresh + b"% by hand"]


def test_outputs_without_a_record_are_taken_over(small):
    small.write("scenebench.toml", PLANS)
    predict(small, "sofa")
    small.run()
    for record in small.out.rglob(f"*{RECORD}"):
        record.unlink()
    old_script = small.write("out/report/assets/exec-0123456789abcdef.js", "old cases")
    small.results(successes=5)
    small.write("predictions.csv", (small.root / "predictions.csv").read_text().replace("sofa", "bed", 1))
    assert small.run().ok
    assert json.loads(small.paper()["exec_summary.json"])["rows"][0]["sr_c"] == 1
    assert len(list((small.out / "plans").iterdir())) == 5
    assert not old_script.exists()


@pytest.mark.parametrize("linked", [False, True])
def test_no_glob_reads_our_output_and_the_users_results_in_out_are_read(small, linked):
    for name in ("scores.csv", "results.csv"):
        (small.root / name).unlink()
    small.write("out/seed1/results.csv", "query_id,cell,success\nq1,a,yes\nq2,a,no\n")
    small.write("scenebench.toml", '[exec]\nresults = "**/*.csv"\n')
    if linked:
        (small.root / "manuscript").mkdir()
        (small.out / "paper").symlink_to(small.root / "manuscript")
    for _ in range(2):
        result = small.run()
        assert result.ok and not result.outputs.tables.stale
        assert small.table("exec_summary")["n_planned"].tolist() == [2]


def test_renaming_a_folder_renames_its_cell(small):
    for cell in "ab":
        small.write(f"runs/{cell}/results.csv", "query_id,success\nq1,yes\n")
    small.write("scenebench.toml", '[exec]\nresults = "runs/*/results.csv"\n')
    small.run()
    (small.root / "runs/a").rename(small.root / "runs/a2")
    with pytest.warns(UserWarning, match="out of date"):
        api.table(small.root, "exec_summary")
    small.run()
    assert sorted(small.table("exec_summary")["cell"]) == ["a2", "b"]


def test_renumbered_episode_folders_are_read_again(small):
    """The files keep their order, names and content, so only their folders tell."""
    small.write("scenebench.toml", VISIBILITY)
    small.pixels(8, 0)
    small.run()
    house = small.root / "episodes/house"
    for number in range(9):
        shutil.move(house / f"e{number}", house / (f"e{number - 1}" if number else "d0"))
    assert small.run().ok
    assert small.table("tracked_pixels")["seen"].tolist() == [True] * 3 + [False] * 5
