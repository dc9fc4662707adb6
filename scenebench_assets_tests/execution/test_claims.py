"""What `scenebench run` says of `[exec]`: in the terminal, the report, the captions and the macros."""

import pandas as pd
import pytest

from scenebench_assets.commands.run import run
from scenebench_assets.config import load_project
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets_tests.execution.helpers import MUG, episodes, frame, trials, write_lines


@pytest.fixture
def said(tmp_path, capsys):
    def outputs(rows, more=""):
        frame(rows).to_csv(tmp_path / "results.csv", index=False)
        (tmp_path / "scenebench.toml").write_text(f"[exec]\nresults = '*.csv'\n{more}")
        assert run(tmp_path, None)
        terminal = " ".join(capsys.readouterr().out.split())
        return terminal, *((tmp_path / "out" / name).read_text() for name in ("report/index.html", "paper/numbers.tex"))

    return outputs


def test_the_cell_with_the_higher_rate_loses_on_the_common_queries(said):
    terminal, page, macros = said(trials("A", 2, 20, "hard") + trials("A", 80, 80) + trials("B", 14, 20, "hard"))
    for text in (terminal, page):
        assert "The winner is undecided: A loses to B" in text
        assert "B beats A by 60.0 points" in text
        assert "leaves out 80 of 120 trials" in text
        assert "the best of" not in text
    assert "warning exec_summary.same_mix" in terminal
    assert r"{\sbExecBestCell}{undecided}" in macros
    assert "Not ranked: B lacks 80 of the 100 queries" in macros


def test_numbered_trials_that_are_not_paired(said):
    terminal, _, macros = said(trials("A", 17, 20) + trials("B", 14, 40), "paired = false")
    assert "the best of 2 cells" in terminal
    assert "A beats B by 50.0 points" in terminal
    assert "on 60 unpaired trials" in terminal
    assert "Fisher's exact test" in terminal
    assert r"{\sbExecBestCell}{A}" in macros


def test_a_gap_that_its_test_leaves_open_is_undecided_everywhere(said, tmp_path):
    a, b = [1] * 11 + [0] * 3 + [1] * 16, [0] * 11 + [1] * 3 + [1] * 16
    terminal, page, macros = said(episodes("ours", a) + episodes("base", b))
    for text in (terminal, page):
        assert "ours cannot be told apart from base" in text
        assert "The gap from base up to ours, 26.7 points [−" in text
        assert "the best of" not in text
    assert r"{\sbExecBestCell}{undecided}" in macros
    assert r"{\sbExecNRealGaps}{0}" in macros
    assert pd.read_csv(tmp_path / "out/paper/exec_pairs.csv").verdict.isna().tolist() == [True]


def test_the_headline_says_how_files_and_columns_were_read(said, tmp_path):
    def shard(tasks):
        return [
            {"query_id": f"{task}/{i}", "task": task, "episode_id": i, "reached": True, "error": 0.012}
            for task in tasks
            for i in range(2)
        ]

    frame(shard(range(25))).to_csv(tmp_path / "first.csv", index=False)
    terminal, _, macros = said(shard(range(25, 50)))
    assert "100 of 100 queries, 100.0% [96.3, 100.0]" in terminal
    assert "episode_id starts again in each task" in terminal
    assert "are read as measurements" in terminal
    for text in (terminal, macros):
        assert "pools 2 files: first.csv, results.csv" in text
        assert "Success is reaching the target" in text


@pytest.mark.parametrize("own_names", [False, True])
def test_a_cell_named_after_the_project_follows_its_renaming(tmp_path, run_project, own_names):
    root, named = tmp_path / "before", {"cell": "before_cell"} if own_names else {}
    write_lines(root / "q.jsonl", [MUG])
    write_lines(root / "p.jsonl", [{"query_id": "mug", "targets": ["shelf"], **named}])
    write_lines(root / "r.jsonl", [{"query_id": "mug", "lifted": True, **named}])
    (root / "scenebench.toml").write_text("[exec]\nqueries = 'q.jsonl'\npredictions = 'p.jsonl'\nresults = 'r.jsonl'")
    assert run_project(root, "*exec_summary").ok
    project = load_project(root.rename(tmp_path / "after"))
    stale = Freshness(project).stale(["plans", "exec_scores", "exec_summary"])
    if own_names:
        assert not stale
        return
    assert list(stale.values()) == [*["the folder before has been renamed"] * 2, "exec_scores is out of date"]
    assert run_project(project.root, "*exec_summary").ok
    assert set(project.store.read("exec_summary").cell) == {"after"}


def test_encoding_reaches_queries_predictions_and_results(tmp_path, run_project):
    files = {
        "q.csv": "query_id,answers\n컵,cup\n",
        "p.csv": "query_id,cell,targets\n컵,우리,shelf\n",
        "r0.csv": "query_id,cell,lifted,room\n컵,우리,1,부엌\n",
        "r1.jsonl": '{"query_id": "컵", "cell": "기준", "lifted": false, "room": "부엌"}\n',
    }
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode("cp949"))
    settings = "[exec]\nqueries = 'q.csv'\npredictions = 'p.csv'\nresults = 'r*'\nstrata = ['room']\n"
    (tmp_path / "scenebench.toml").write_text(f"encoding = 'cp949'\n{settings}")
    assert run_project(tmp_path, "+exec_scores").ok
    found = load_project(tmp_path).store.read("exec_scores")
    assert found[["cell", "query_id", "success"]].to_numpy().tolist() == [["기준", "컵", False], ["우리", "컵", True]]
    assert [strata[-1] for strata in found.strata] == ["room=부엌"] * 2
