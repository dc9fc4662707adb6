import json
import re
from pathlib import Path

import pytest

from scenebench_assets.config import load_project
from scenebench_assets.execution import demo
from scenebench_assets_tests.execution.helpers import BOWLS, write_lines


def test_libero_gives_its_published_counts_and_both_denominators(tmp_path, shared_data, run_project):
    results = shared_data / "libero_pi05" / "*.json"
    (tmp_path / "scenebench.toml").write_text(f"[exec]\nresults = '{results}'\nstrata = ['benchmark']\n")
    assert run_project(tmp_path).ok
    summary = load_project(tmp_path).store.read("exec_summary")
    suites = summary.set_index(summary.stratum.str.removeprefix("benchmark=LIBEROBenchmark_libero_"))
    assert suites.n_success.to_dict() == {"all": 1929, "spatial": 463, "object": 494, "goal": 491, "10": 481}
    spatial = suites.loc["spatial"]
    assert (spatial.cell, spatial.n_planned, spatial.n_error) == ("libero_pi05", 500, 30)
    assert (spatial.sr_c, spatial.sr_c_scored) == pytest.approx((0.926, 0.985), abs=5e-4)


def test_from_plans_to_results_to_another_radius(tmp_path, run_project):
    write_lines(tmp_path / "q.jsonl", [BOWLS])
    write_lines(tmp_path / "p.jsonl", [{"query_id": "bowls", "cell": "a@b", "targets": ["table", "rug"]}])
    start = "[exec]\nqueries = 'q.jsonl'\npredictions = 'p.jsonl'\n"

    def run(more=""):
        (tmp_path / "scenebench.toml").write_text(start + more)
        return run_project(tmp_path)

    assert run().ok
    (exported,) = (tmp_path / "out" / "plans").iterdir()
    plan_id = json.loads(exported.read_text())["plan_id"]
    assert run("results = 'r/*.jsonl'").failed[0].check == "has_results"
    assert exported.exists()

    rows = [{"answer_id": "on_table", "lifted": True}, {"answer_id": "on_floor", "distance_m": 0.7}]
    write_lines(tmp_path / "r" / "0.jsonl", [{"plan_id": plan_id, **row} for row in rows])
    for radius, rate in ((1.0, 1), (0.5, 0)):
        assert run(f"results = 'r/*.jsonl'\nreach_radius_m = {radius}").ok
        assert set(load_project(tmp_path).store.read("exec_summary").sr_c) == {rate}
    assert list(exported.parent.iterdir()) == [exported]


def test_the_demo_reaches_the_paper_and_the_report(tmp_path, run_project):
    (tmp_path / "scenebench.toml").write_text(demo.write(tmp_path, n_queries=90))
    assert run_project(tmp_path).ok
    store = load_project(tmp_path).store
    overall = store.read("exec_summary").query("stratum == 'all' and track == 'replay'")
    moved = overall[overall["rank"] != overall.rank_strict].iloc[0]
    page = (tmp_path / "out" / "report" / "index.html").read_text()
    assert f"The ranking changes: {moved.cell} from {moved.rank_strict} to {moved['rank']}" in page
    assert store.read("exec_scores").flip_reason.dropna().iloc[0] in page
    paper = {path.name for path in (tmp_path / "out" / "paper").iterdir()}
    assert {"exec_summary.tex", "exec_summary_online.tex", "exec_pairs.csv", "exec_ranking.pdf"} <= paper


def test_the_manuals_worked_example(tmp_path, run_project):
    page = (Path(__file__).parents[2] / "docs" / "exec.md").read_text()
    for name, text in re.findall(r"`([\w.]+)`:\n\n```\w+\n(.*?)```", page, re.DOTALL):
        with (tmp_path / name).open("a") as file:
            file.write(text)
    assert run_project(tmp_path, "+exec_scores").ok
    scores = load_project(tmp_path).store.read("exec_scores")
    assert (scores.success.tolist(), scores.success_strict.any()) == ([False, True, True], False)
