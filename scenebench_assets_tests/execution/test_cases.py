import pandas as pd

from scenebench_assets.config import load_project
from scenebench_assets.execution.report import cases, section
from scenebench_assets.pipeline.build import build_tables
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.published import published
from scenebench_assets.report import copies
from scenebench_assets.report.site import write_report
from scenebench_assets_tests.execution.helpers import BOWLS, episodes, write_lines


def reported(root, results, settings=""):
    write_lines(root / "results.jsonl", results)
    (root / "scenebench.toml").write_text(f'[exec]\nresults = "results.jsonl"\n{settings}')
    project = load_project(root)
    assert all(attempt.published for attempt in build_tables(project).values())
    tables = published(Freshness(project))
    return tables, section(tables)


def filtered(own, filters):
    def has(given, value):
        return value in given if isinstance(given, tuple) else value == given

    return [case for case in own.cases() if all(has(case.facets[name], value) for name, value in filters.items())]


def test_a_pairs_links_lead_to_the_queries_that_it_counts(tmp_path):
    results = [*episodes("a", [1, 1, 1, 0, 0, 1]), *episodes("b", [1, 0, 0, 1, 0])]
    tables, own = reported(tmp_path, results)
    pairs = next(block for block in own.blocks if block.name == "exec_pairs")
    (pair,) = pairs.frame.to_dict("records")
    found = {text: [case.title for case in filtered(own, filters)] for text, filters in pairs.links(pair).items()}
    assert found == {"A fails, B succeeds": ["q3, a"], "B fails, A succeeds": ["q1, b", "q2, b"]}
    assert (pair["n_only_b"], pair["n_only_a"]) == (1, 2)
    assert filtered(own, {"cell": "a", "outcome": "failure"})[0].details == {
        "Cells that fail": "a",
        "Cells that succeed": "b",
    }
    link = f"?exec.track={pair['track']}&amp;exec.cell=a&amp;exec.outcome=failure&amp;exec.solved+by=b#exec-cases"
    assert f'<a href="{link}" title="A fails, B succeeds">1</a>' in write_report(tables, [own]).read_text()


def test_unpaired_trials_say_nothing_of_other_cells(tmp_path):
    _, own = reported(tmp_path, [*episodes("a", [1, 0]), *episodes("b", [0, 1])], "paired = false")
    pairs = next(block for block in own.blocks if block.name == "exec_pairs")
    assert pairs.links(pairs.frame.to_dict("records")[0]) == {}
    assert [case.details for case in own.cases()] == [{}] * 4


def test_a_case_gives_each_answers_result_and_the_error(tmp_path):
    write_lines(tmp_path / "queries.jsonl", [BOWLS])
    results = [
        {"query_id": "bowls", "cell": "a", "answer_id": "on_table", "reached": True, "lifted": False},
        {"query_id": "bowls", "cell": "b", "error": "the simulator crashed"},
    ]
    tried, crashed = reported(tmp_path, results, 'queries = "queries.jsonl"')[1].cases()
    assert tried.details["Answers"] == "on_table (to lift): reached\non_floor (to reach): not reached"
    assert (tried.facets["stratum"], tried.details["Cells that have no score"]) == (("floor",), "b")
    assert (crashed.details["Error"], "Answers" in crashed.details) == ("the simulator crashed", False)


def test_videos_are_copied_failures_first_and_the_others_say_why_not(tmp_path, monkeypatch):
    monkeypatch.setattr(copies, "MOST_BYTES", 15)
    names = ["won.mp4", "lost.mp4", "gone.mp4", "secret.txt"]
    for name in {*names} - {"gone.mp4"}:
        (tmp_path / name).write_text(name.ljust(10))
    results = [row | {"video": name} for row, name in zip(episodes("a", [1, 0, 0, 0]), names, strict=True)]
    won, lost, gone, secret = reported(tmp_path, results)[1].cases()
    assert lost.media[0].path.is_relative_to(tmp_path / "out/report")
    assert lost.media[0].path.read_text() == "lost.mp4  "
    for case, why in ((won, "at most"), (gone, "No such file"), (secret, "only MP4")):
        assert not case.media and why in case.details["Video"]

    reported(tmp_path, episodes("a", [1]))[1].cases()
    assert not lost.media[0].path.exists()


def test_a_long_list_keeps_whole_queries_and_says_that_it_is_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(cases, "MOST_CASES", 11)
    tables, own = reported(tmp_path, [*episodes("a", [1] * 20), *episodes("b", [0] * 20)])
    assert pd.Series([case.title.split(",")[0] for case in own.cases()]).value_counts().tolist() == [2] * 5
    assert "These are 10 of 40 trials" in write_report(tables, [own]).read_text()
