import json

import pytest

from scenebench_assets import execution
from scenebench_assets.execution.verdicts import best_cell
from scenebench_assets_tests.execution.helpers import failed, frame, pairs, scores, trials


def judged(results, **settings):
    """Each cell's overall rank, with 0 for a blank, the failed checks and the verdict."""
    built = execution.summarize(scores(results, **settings), paired=settings.get("paired", True))
    overall = built.frame.query("stratum == 'all'")
    assert overall["rank"].isna().equals(overall["rank_strict"].isna())
    ranks = dict(zip(overall.cell, overall["rank"].fillna(0), strict=True))
    return ranks, failed(built), best_cell(overall, pairs(results, **settings))


def suites(cell, **counts):
    return [row for suite, (wins, n) in counts.items() for row in trials(cell, wins, n, suite, suite=suite)]


@pytest.mark.parametrize("strata", [[], ["suite"]])
def test_a_run_of_only_its_best_libero_suite_is_not_ranked(tmp_path, shared_data, strata):
    for path in (shared_data / "libero_pi05").glob("*.json"):
        suite = json.loads(path.read_text())
        (tmp_path / "whole").mkdir(exist_ok=True)
        (tmp_path / "whole" / path.name).write_text(json.dumps(suite))
        if "object" in path.name:
            suite["tasks"][0]["episodes"][0]["success"] = suite["tasks"][0]["episodes"][1]["success"] = False
            (tmp_path / "partial").mkdir()
            (tmp_path / "partial" / path.name).write_text(json.dumps(suite))
    results = execution.read_results(tmp_path, {"suite": "benchmark"})
    ranks, warnings, best = judged(results, strata=strata)
    assert (ranks, best.cell) == ({"whole": 1, "partial": 0}, None)
    assert ("lacks 3 of the 4 strata" if strata else "lacks 1,500 of the 2,000 queries") in warnings["same_mix"]


@pytest.mark.parametrize("strata", [[], ["suite"]])
def test_a_cell_that_loses_on_the_common_queries_is_not_the_best(strata):
    results = suites("A", hard=(2, 20), easy=(80, 80)) + suites("B", hard=(14, 20))
    ranks, warnings, best = judged(results, strata=strata)
    assert (ranks, list(warnings), best.cell) == ({"A": 1, "B": 0}, ["same_mix"], None)
    assert best.doubt.startswith("A loses to B")
    pair = pairs(results, strata=strata).iloc[0]
    assert (pair.cell_a, pair.gap, pair.better, pair.n_left_out) == ("A", pytest.approx(-0.6), "B", 80)


def test_a_cell_keeps_its_rank_within_a_stratum_that_it_ran():
    results = suites("A", hard=(2, 20), easy=(80, 80)) + suites("B", hard=(14, 20))
    rows = execution.summarize(scores(results, strata=["suite"])).frame.query("stratum == 'suite=hard'")
    assert rows[["cell", "rank"]].to_numpy().tolist() == [["B", 1], ["A", 2]]


@pytest.mark.parametrize(("hard", "rank"), [((10, 20), 0), ((24, 48), 1)])
def test_a_rank_is_blank_where_the_reference_mix_moves_the_rate_by_over_a_point(hard, rank):
    whole = [row for cell in "ab" for row in suites(cell, easy=(40, 50), hard=(20, 50))]
    assert judged(whole + suites("c", easy=(45, 50), hard=hard), strata=["suite"])[0]["c"] == rank


def test_another_mix_that_moves_nothing_keeps_its_rank():
    results = suites("a", x=(25, 50), y=(25, 50)) + suites("b", x=(40, 50), y=(8, 10))
    assert judged(results, strata=["suite"])[:2] == ({"b": 1, "a": 2}, {})


def test_the_reference_is_the_commonest_mix_among_the_cells_that_cover_most():
    usual = [row for cell in "ab" for row in suites(cell, easy=(18, 20), hard=(4, 20))]
    narrow = [row for cell in "xyz" for row in suites(cell, easy=(20, 20))]
    ranks = judged(usual + narrow + suites("large", easy=(90, 100), hard=(4, 20)), strata=["suite"])[0]
    assert ranks == {"a": 1, "b": 1, "large": 0, "x": 0, "y": 0, "z": 0}


@pytest.mark.parametrize("strata", [[], ["suite"]])
@pytest.mark.parametrize("queries_an_episode", [1, 5])
def test_one_lost_episode_blanks_nothing(strata, queries_an_episode):
    rows = frame(suites("a", easy=(10, 10), hard=(2, 10)) + suites("b", easy=(5, 10), hard=(0, 10)))
    rows["episode_id"] = [f"house{i % 20 // queries_an_episode}" for i in range(40)]
    assert judged(rows.iloc[:-queries_an_episode], strata=strata)[:2] == ({"a": 1, "b": 2}, {})


def test_unpaired_cells_of_different_sizes_are_ranked():
    for ids, paired in (("b", True), ("a", False)):
        ranks, warnings, best = judged(trials("a", 17, 20, "a") + trials("b", 14, 40, ids), paired=paired)
        assert (ranks, warnings, best.cell) == ({"a": 1, "b": 2}, {}, "a")


def test_cells_that_ran_different_tasks_are_not_ranked_together():
    ranks, _, best = judged(trials("a", 20, 20, "a", task="open") + trials("b", 2, 30, "b", task="fold"))
    assert (ranks, best.cell) == ({"b": 1, "a": 0}, None)


@pytest.mark.parametrize(
    ("results", "doubt"),
    [
        (trials("a", 1, 1) + trials("b", 0, 1), "a paired test needs 6"),
        (trials("a", 20, 20) + trials("b", 18, 20) + trials("c", 2, 20), "a cannot be told apart from b."),
        (trials("a", 20, 20) + trials("b", 20, 20), "a cannot be told apart from b."),
        (trials("a", 20, 20) + trials("b", 0, 20, error="timeout"), "once errors and missing results are left out"),
        (trials("a", 50, 100) + trials("b", 0, 20), "did not run the same mix"),
    ],
)
def test_the_best_is_undecided_without_a_real_gap_over_every_other_cell(results, doubt):
    best = judged(results)[2]
    assert best.cell is None
    assert doubt in best.doubt


def tasks(cell, prefix="", **counts):
    return [
        row for task, (wins, n) in counts.items() for row in trials(cell, wins, n, prefix + task, task=task, suite="s")
    ]


def test_unpaired_cells_are_compared_within_tasks_where_their_mixes_differ():
    results = tasks("A", "a", easy=(72, 80), hard=(2, 20)) + tasks("B", "b", easy=(20, 20), hard=(24, 80))
    _, warnings, best = judged(results)
    pair = pairs(results).iloc[0]
    assert (list(warnings), best.cell, pair.cell_a, pair.test) == (["same_mix"], None, "A", "stratified_exact")
    assert pair.gap == pytest.approx(-0.15)


def test_strata_do_not_hide_tasks_that_a_cell_has_not_run():
    results = tasks("A", easy=(32, 40)) + tasks("B", easy=(40, 40), hard=(20, 80))
    assert judged(results, strata=["suite"])[0] == {"B": 1, "A": 0}
