import itertools

import numpy as np
import pytest
import scipy
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.contingency_tables import StratifiedTable

from scenebench_assets.stats.exact import sign_flip, stratified_fisher
from scenebench_assets.stats.gaps import Arms, paired_gap, unpaired_gap
from scenebench_assets.stats.proportions import mcnemar

STUDIES = 2000
# Two standard errors of a 5% rate over that many studies.
NOISE = 0.01


def outcomes(rng, rate, correlation, sizes):
    """A row a study. Two queries of one episode have this correlation."""
    chances = np.full((STUDIES, len(sizes)), rate)
    if correlation:
        weight = 1 / correlation - 1
        chances = rng.beta(weight * rate, weight * (1 - rate), chances.shape)
    return rng.random((STUDIES, sum(sizes))) < np.repeat(chances, sizes, axis=1)


def paired(a, b, sizes):
    return paired_gap(a.astype(np.int8) - b, np.ones_like(a), np.repeat(np.arange(len(sizes)), sizes))


def arms(won, sizes, strata=0):
    ids = np.broadcast_arrays(np.arange(len(won))[:, None], strata, np.repeat(np.arange(len(sizes)), sizes))
    return Arms.of(won.ravel(), *(each.ravel() for each in ids), shape=(len(won), np.max(strata) + 1))


def called_and_covered(gap, truth):
    low, high = gap.interval()
    assert ((gap.p_value < 0.05) == ((low > 0) | (high < 0))).all()
    assert ((low <= gap.estimate) & (gap.estimate <= high)).all()
    return np.mean(gap.p_value < 0.05), np.mean((low <= truth) & (truth <= high))


@given(st.lists(st.integers(-6, 6), min_size=1, max_size=9))
def test_sign_flip_counts_every_swap_of_whole_episodes(nets):
    totals = np.array(list(itertools.product((1, -1), repeat=len(nets)))) @ nets
    assert sign_flip(np.array(nets)) == pytest.approx(np.mean(np.abs(totals) >= abs(sum(nets))))


@given(st.lists(st.integers(0, 40), min_size=4, max_size=4))
def test_one_stratum_gives_fishers_test(counts):
    wins_a, losses_a, wins_b, losses_b = counts
    expected = scipy.stats.fisher_exact([[wins_a, losses_a], [wins_b, losses_b]]).pvalue
    assert stratified_fisher([(wins_a, wins_a + losses_a, wins_b, wins_b + losses_b)]) == pytest.approx(expected)


def test_several_strata_agree_with_the_cochran_mantel_haenszel_test_on_large_counts():
    strata = [(220, 400, 190, 400), (90, 300, 130, 500), (400, 500, 235, 300)]
    table = StratifiedTable([[[a, n - a], [b, m - b]] for a, n, b, m in strata])
    assert stratified_fisher(strata) == pytest.approx(table.test_null_odds(correction=True).pvalue, rel=0.1)


@pytest.mark.parametrize("sizes", [[10] * 30, [10] * 8, [30, 1, 2, 5, 12] * 3, [1] * 20])
@pytest.mark.parametrize("correlation", [0, 0.1, 0.5])
@pytest.mark.parametrize("rates", [(0.5, 0.5), (0.9, 0.9), (0.8, 0.5)])
def test_false_gaps_and_coverage(sizes, correlation, rates):
    rng = np.random.default_rng(0)
    a, b = (outcomes(rng, rate, correlation, sizes) for rate in rates)
    for gap in (paired(a, b, sizes), unpaired_gap(arms(a, sizes), arms(b, sizes))):
        called, covered = called_and_covered(gap, rates[0] - rates[1])
        assert covered >= 0.95 - NOISE
        assert rates[0] != rates[1] or called <= 0.05 + NOISE


def test_episodes_cost_little_power_where_their_queries_are_not_alike():
    rng, sizes = np.random.default_rng(0), [10] * 30
    a, b = (outcomes(rng, rate, 0, sizes) for rate in (0.6, 0.5))
    blind = np.mean(mcnemar((a & ~b).sum(axis=1), (b & ~a).sum(axis=1)) < 0.05)
    assert called_and_covered(paired(a, b, sizes), 0.1)[0] > blind - 0.06 > 0.55


def test_another_mix_of_strata_makes_no_gap():
    rng, sizes = np.random.default_rng(0), [1] * 50
    mixes = np.repeat([0, 1], [40, 10]), np.repeat([0, 1], [10, 40])
    a, b = (arms(rng.random((STUDIES, 50)) < np.array([0.9, 0.2])[mix], sizes, mix) for mix in mixes)
    assert called_and_covered(unpaired_gap(a, b), 0)[0] <= 0.05


def test_every_paired_table_of_30_queries_has_an_interval_that_agrees_with_its_test():
    tables = [[1] * a + [-1] * b + [0] * (30 - a - b) for a in range(31) for b in range(31 - a)]
    gap = paired_gap(np.array(tables), np.ones((len(tables), 30), bool), np.arange(30))
    assert 0 < called_and_covered(gap, 0)[0] < 1
