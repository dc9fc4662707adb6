import numpy as np
import pytest
import scipy

from scenebench_assets.core.errors import InputError
from scenebench_assets_tests.execution.helpers import MUG, build, counted, pairs, scores, summary, trials


def seeded(cell, percents, **more):
    return [
        row for seed, rate in enumerate(percents) for row in trials(cell, 3 * rate, 300, training_seed=seed, **more)
    ]


A, B = [62, 91, 77, 70], [81, 49, 66, 58]


def test_a_gap_within_the_spread_of_seeds_is_not_real():
    row = pairs(seeded("a", A) + seeded("b", B)).iloc[0]
    assert (row.test, row.significant, row.n_common, row.gap) == ("welch_seeds", False, 0, pytest.approx(0.115))
    assert row.gap_ci_low < 0 and row.p_value >= scipy.stats.ttest_ind(A, B, equal_var=False).pvalue
    assert 15 < row.seeds_needed < 35 and row.n_needed == 300 * row.seeds_needed


def test_a_gap_beyond_it_is():
    assert pairs(seeded("a", [90, 92, 88]) + seeded("b", [70, 73, 68])).better.item() == "a"


def test_seeds_of_one_number_are_not_paired():
    """Paired, a steady three points would be certain."""
    rows = seeded("a", [53, 73, 93, 63])
    assert pairs(rows + seeded("b", [50, 70, 90, 60])).p_value.item() > 0.5
    assert pairs(rows + seeded("b", [50, 70, 90, 60])).equals(pairs(rows + seeded("b", [90, 60, 50, 70])))


def test_five_seeds_about_a_half_get_welchs_test():
    a, b = [55, 62, 48, 58, 52], [45, 38, 52, 42, 48]
    expected = scipy.stats.ttest_ind(a, b, equal_var=False).pvalue
    assert pairs(seeded("a", a) + seeded("b", b)).p_value.item() == pytest.approx(expected, rel=0.05)


def test_the_interval_holds_students_over_the_seeds():
    row = summary(seeded("a", A)).iloc[0]
    low, high = scipy.stats.ttest_1samp(np.divide(A, 100), 0).confidence_interval()
    assert (row.n_seeds, row.seed_mean, row.seed_sd) == (4, 0.75, pytest.approx(np.std(A, ddof=1) / 100))
    assert low - 0.04 < row.ci_low <= low and row.ci_high == pytest.approx(high)


def test_seeds_that_agree_on_few_trials_prove_nothing():
    rows = [counted(cell, wins, 10, training_seed=seed) for cell, wins in (("a", 8), ("b", 7)) for seed in range(3)]
    assert pairs(rows).p_value.item() > 0.3


def test_one_checkpoint_is_taken_to_vary_as_the_other_cells_seeds_do():
    row = pairs(seeded("a", A) + trials("b", 165, 300)).iloc[0]
    assert (row.test, row.significant) == ("welch_seeds", False)
    assert pairs(seeded("a", [75]) + seeded("b", [55])).test.item() == "mcnemar"


def test_a_seed_that_lacks_the_hard_suite_makes_no_gap():
    def runs(cell, hard_seeds):
        easy = [counted(cell, 90 + seed % 2, 100, training_seed=seed, suite="easy") for seed in range(6)]
        return easy + [
            counted(cell, 20 + seed % 2, 100, training_seed=seed, suite="hard") for seed in range(hard_seeds)
        ]

    assert pairs(runs("a", 2) + runs("b", 6), strata=["suite"]).gap.item() == pytest.approx(0)


def test_fewer_seeds_are_not_another_mix():
    assert summary(seeded("a", A) + seeded("b", B[:2]))["rank"].tolist() == [1, 2]


def test_every_seed_is_planned_on_every_query():
    queries = [MUG | {"query_id": f"q{at}"} for at in range(3)]
    found = scores(trials("a", 3, 3, training_seed=1) + trials("a", 2, 2, training_seed=2), queries)
    assert found[["training_seed", "status"]].to_numpy().tolist()[-2:] == [["2", "scored"], ["2", "missing"]]


def test_a_blank_seed_among_others_is_refused():
    with pytest.raises(InputError, match="row 1: training_seed is blank"):
        build([*trials("a", 1, 1, training_seed=1), *trials("a", 1, 1, "r")])
