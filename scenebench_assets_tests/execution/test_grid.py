import subprocess

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scenebench_assets import execution
from scenebench_assets.core.schema import validated
from scenebench_assets.execution.schemas import ExecGrid, ExecStratumPairs
from scenebench_assets.stats.rankings import letters
from scenebench_assets_tests.execution.helpers import build, counted, failed, trials, write


def table(n=100, **cells):
    return [
        counted(cell, wins, size, suite=suite)
        for cell, row in cells.items()
        for suite, wins, size in zip(("spatial", "goal", "long"), row, np.broadcast_to(n, 3), strict=False)
        if wins is not None
    ]


def grid_of(rows, **options):
    scored = build(rows, strata=["suite"])
    steps = (execution.summarize, execution.compare_cells, execution.compare_within_strata)
    tables = [step(scored.frame).frame for step in steps]
    return execution.build_grid(scored.frame, *tables, found_order=scored.facts["order"], **options)


def grid(rows, **options):
    return validated(ExecGrid, grid_of(rows, **options).frame).set_index(["cell", "value"])


def test_bold_is_the_best_and_all_that_are_not_told_apart_from_it():
    found = grid(table(low=[40, 90], mid=[80, 91], top=[90, 92]))
    spatial, goal = (found.xs(value, level="value") for value in ("spatial", "goal"))
    assert spatial[["best", "letters"]].to_numpy().tolist() == [[False, "b"], [True, "a"], [True, "a"]]
    assert goal.best.all() and set(goal.letters) == {"a"}
    assert found.xs("average", level="value").best.tolist() == [False, True, True]


def test_the_average_counts_each_value_equally_and_needs_them_all():
    found = grid(table([1000, 20, 1], a=[900, 2], b=[900, 18], c=[990, None]))
    assert found.rate.xs("average", level="value").to_dict() == pytest.approx({"a": 0.5, "b": 0.9})
    assert found.best.xs("average", level="value").to_dict() == {"a": False, "b": True}
    assert found.loc["a", "average"].ci_high > 0.59


def test_a_pooled_lead_that_the_average_lacks_sets_nothing_in_bold_alone():
    assert grid(table([1000, 20, 1], a=[900, 8], b=[700, 12])).best.xs("average", level="value").all()


def test_paired_averages_of_unequal_columns_keep_the_power_of_pairing():
    rows = [
        row
        for cell, more in (("a", 6), ("b", 0))
        for n in (40, 60)
        for row in trials(cell, n // 2 + more, n, f"s{n}-", suite=n)
    ]
    assert grid(rows).best.xs("average", level="value").to_dict() == {"a": True, "b": False}


def test_lacking_a_hard_task_within_a_column_wins_no_average():
    tasks = {"easy": ("x", 90), "hard": ("x", 10), "other": ("y", 50)}
    rows = [counted(cell, wins, 100, suite=suite, task=task) for cell in "ab" for task, (suite, wins) in tasks.items()]
    assert grid(rows[:4] + rows[5:]).best.all()


def test_a_gap_that_is_made_of_errors_tells_nothing_apart():
    crashed = [row | {"error": "crash"} for row in trials("b", 0, 30, "r", suite="x")]
    assert grid(
        trials("a", 70, 70, suite="x") + trials("a", 30, 30, "r", suite="x") + trials("b", 70, 70, suite="x") + crashed
    ).best.all()


def test_rows_and_columns_are_in_the_users_order_or_else_the_files():
    rows = table(zeta=[1, 2, 3], alpha=[4, 5, 6], mid=[7, 8, 9])
    assert grid(rows).index.tolist()[:5] == [("zeta", name) for name in ("spatial", "goal", "long", "average")] + [
        ("alpha", "spatial")
    ]
    found = grid(rows, order={"cell": ["mid"], "Suite": ["long", "goal"]}, names={"cell": {"mid": "Ours"}})
    assert found[["cell_name", "value_name"]].to_numpy().tolist()[:3] == [
        ["Ours", "long"],
        ["Ours", "goal"],
        ["Ours", "spatial"],
    ]
    assert failed(grid_of(rows, order={"suite": ["lnog"]})) == {"known_names": "the results have no suite 'lnog'"}


def test_a_value_called_average_is_kept_apart():
    found = grid(trials("a", 1, 2, "x", suite="average") + trials("a", 2, 2, "y", suite="hard"))
    assert found.rate["a"].to_dict() == {"average (value)": 0.5, "hard": 1, "average": 0.75}


def test_a_gap_that_changes_sign_shows_within_strata():
    scores = build(table(a=[90, 30], b=[30, 90]), strata=["suite"]).frame
    within = validated(ExecStratumPairs, execution.compare_within_strata(scores).frame)
    assert within.set_index("stratum").better.to_dict() == {"suite=goal": "b", "suite=spatial": "a"}
    assert within.p_holm.iloc[0] == pytest.approx(2 * within.p_value.iloc[0])
    assert not execution.compare_cells(scores).frame.significant.item()


@given(st.lists(st.booleans(), min_size=21, max_size=21))
def test_two_share_a_letter_exactly_where_they_are_not_told_apart(flags):
    apart = np.zeros((7, 7), bool)
    apart[np.triu_indices(7, 1)] = flags
    found = letters(apart | apart.T)
    assert [[set(one).isdisjoint(other) for other in found] for one in found] == (apart | apart.T).tolist()


def test_a_tree_of_seeds_reaches_latex_with_its_names_as_text(tmp_path, run_project):
    for cell, rate in (("ours", 90), ("base", 40)):
        for suite in range(6):
            for seed in range(3 if cell == "ours" else 2):
                write(
                    tmp_path, f"r/{cell}/s_{suite}/{seed}.csv", f"n_success,n_trials\n{rate + 2 * seed - suite},100\n"
                )
    section = "results = 'r/{cell}/{suite}/{training_seed}.csv'\nstrata = ['suite']\nnames.cell.ours = 'R&D <b>'\n"
    write(tmp_path, "scenebench.toml", f"[exec]\n{section}")
    assert run_project(tmp_path).ok
    paper = tmp_path / "out" / "paper"
    assert r"| R\&D \<b\> | 3 | **92.0%** a ± 2.0 |" in (paper / "exec_grid_suite.md").read_text()
    assert r"\textbf{89.5\%}" in (paper / "exec_grid_suite.tex").read_text()
    assert "Bold marks the highest rate" in (paper / "numbers.tex").read_text()
    assert "<b>92.0%</b>" in (page := (tmp_path / "out/report/index.html").read_text()) and "R&D <b>" not in page
    body = r"\input{exec_grid_suite}\includegraphics[width=5cm]{exec_grid_suite.pdf}\sbCaptionExecGridSuite"
    start = r"\documentclass{article}\usepackage{booktabs,graphicx}\input{macros}\input{numbers}"
    source = write(tmp_path, "main.tex", start + rf"\begin{{document}}{body}\end{{document}}")
    command = ["pdflatex", "-halt-on-error", f"-output-directory={tmp_path}", source]
    assert subprocess.run(command, cwd=paper, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
