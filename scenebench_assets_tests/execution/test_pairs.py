import numpy as np
import pytest
import scipy

from scenebench_assets_tests.execution.helpers import MUG, compared, episodes, failed, pairs, scores, trials


def in_episodes(cell, successes, size=10):
    return [row | {"episode_id": f"house{i // size}"} for i, row in enumerate(episodes(cell, successes))]


def test_a_lead_that_comes_from_a_few_whole_episodes_is_no_gap():
    a, b = np.repeat([1] * 4 + [0] + [1] * 25, 10), np.repeat([0] * 4 + [1] + [1] * 25, 10)
    row = pairs(in_episodes("a", a) + in_episodes("b", b)).iloc[0]
    assert (row.test, row.n_only_a, row.n_only_b, row.significant) == ("sign_flip", 40, 10, False)
    assert row.p_value == pytest.approx(scipy.stats.binomtest(1, 5).pvalue)
    assert row.gap_ci_low < 0 < row.gap
    assert pairs(episodes("a", a) + episodes("b", b)).significant[0]


def test_episodes_may_come_from_the_queries_file():
    queries = [MUG | {"query_id": f"q{i}", "episode_id": i // 10} for i in range(30)]
    row = pairs(trials("a", 30, 30) + trials("b", 0, 30), queries).iloc[0]
    assert (row.test, row.p_value) == ("sign_flip", pytest.approx(0.25))


def test_a_lead_in_most_episodes_is_real():
    row = pairs(in_episodes("a", [1, 1, 0] * 20, 3) + in_episodes("b", [1, 0, 0] * 20, 3)).iloc[0]
    assert (row.better, row.p_value) == ("a", pytest.approx(2 / 2**20))
    assert row.gap_ci_low > 0


def test_the_interval_holds_zero_beside_a_p_just_over_the_level():
    a, b = [1] * 11 + [0] * 3 + [1] * 16, [0] * 11 + [1] * 3 + [1] * 16
    row = pairs(episodes("a", a) + episodes("b", b)).iloc[0]
    assert (row.test, row.gap, row.p_value) == ("mcnemar", pytest.approx(8 / 30), pytest.approx(0.057, abs=5e-4))
    assert -0.02 < row.gap_ci_low < 0


def test_trials_with_no_id_in_common_get_fishers_test():
    built = compared(trials("a", 17, 20, "a") + trials("b", 14, 40, "b"))
    row = built.frame.iloc[0]
    assert (row.test, row.n_common, row.n_a, row.n_b, row.better) == ("fisher", 0, 20, 40, "a")
    assert (row.gap, row.p_value) == pytest.approx((0.5, scipy.stats.fisher_exact([[17, 3], [14, 26]]).pvalue))
    assert 0.2 < row.gap_ci_low < row.gap_ci_high < 0.7
    assert not failed(built)


def test_unpaired_trials_meet_within_their_strata():
    a = trials("a", 72, 80, "ae", kind="easy") + trials("a", 4, 20, "ah", kind="hard")
    b = trials("b", 18, 20, "be", kind="easy") + trials("b", 16, 80, "bh", kind="hard")
    row = pairs(a + b, strata=["kind"]).iloc[0]
    assert (row.test, row.gap, row.p_value) == ("stratified_exact", 0, pytest.approx(1))


def test_unpaired_trials_in_episodes_are_not_taken_as_independent():
    rows = in_episodes("a", [1] * 30 + [0] * 10) + in_episodes("b", [1] * 10 + [0] * 30)
    row = pairs(rows, paired=False).iloc[0]
    assert (row.test, row.gap, row.significant) == ("clustered_score", 0.5, False)


def numbered_sheet():
    """40 and 50 trials, of which 30 have the same task and number."""
    a = trials("a", 27, 30, "pour/") + trials("a", 7, 10, "stack/")
    return a + trials("b", 5, 20, "pour/") + trials("b", 10, 30, "stack/")


def test_a_paired_test_says_how_many_trials_it_leaves_out():
    built = compared(numbered_sheet())
    assert built.frame[["n_common", "n_left_out"]].to_numpy().tolist() == [[30, 30]]
    message = failed(built)["all_trials_compared"]
    assert "30 of 90 trials" in message
    assert "paired = false" in message


def test_paired_false_uses_every_trial():
    built = compared(numbered_sheet(), paired=False)
    row = built.frame.iloc[0]
    assert (row.test, row.n_a, row.n_b, row.n_left_out) == ("fisher", 40, 50, 0)
    assert row.p_value == pytest.approx(scipy.stats.fisher_exact([[34, 6], [15, 35]]).pvalue)
    assert not failed(built)


def test_paired_false_plans_no_cell_on_anothers_queries():
    queries = [MUG | {"query_id": f"q{i}"} for i in range(5)]
    found = scores(trials("a", 1, 2) + trials("b", 1, 5), queries, paired=False)
    assert found.cell.value_counts().to_dict() == {"b": 5, "a": 2}


def test_cells_with_no_stratum_in_common_are_not_compared_and_that_is_said():
    built = compared(trials("a", 9, 10, "a", suite="x") + trials("b", 1, 10, "b", suite="y"), strata=["suite"])
    assert built.frame.empty
    assert "20 of 20 trials for a and b" in failed(built)["all_trials_compared"]


def test_paired_and_unpaired_pairs_share_one_correction():
    found = pairs(trials("a", 20, 20) + trials("b", 10, 20) + trials("c", 2, 20, "other"))
    assert found.test.tolist() == ["mcnemar", "fisher", "fisher"]
    assert found.p_holm.min() == pytest.approx(3 * found.p_value.min())
