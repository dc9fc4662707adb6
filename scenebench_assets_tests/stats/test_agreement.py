import math

import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa as reference

from scenebench_assets.stats.agreement import cohens_kappa


def test_kappa_and_its_interval_agree_with_statsmodels_on_many_cases():
    counts = np.array([[400, 30, 12], [45, 150, 9], [20, 6, 80]])
    theirs = reference(counts)
    kappa, low, high = cohens_kappa(counts)
    assert kappa == pytest.approx(theirs.kappa)
    assert (low, high) == pytest.approx((theirs.kappa_low, theirs.kappa_upp), abs=0.006)


def test_a_few_perfect_answers_leave_a_wide_interval():
    kappa, low, high = cohens_kappa(np.diag([5, 5, 0]))
    assert (kappa, high) == (1, 1)
    assert low < 0.6


@pytest.mark.parametrize("counts", [[[7, 0], [0, 0]], [[0, 0], [0, 0]]])
def test_kappa_is_undefined_without_two_answers(counts):
    assert all(map(math.isnan, cohens_kappa(np.array(counts))))


@pytest.mark.parametrize(
    ("shares", "n"),
    [
        ([[0.48, 0.02], [0.02, 0.48]], 30),
        ([[0.9, 0.04], [0.02, 0.04]], 100),
        ([[0.7, 0.05, 0.02], [0.03, 0.1, 0.01], [0.02, 0.01, 0.06]], 128),
    ],
)
def test_the_interval_covers_the_true_kappa(shares, n):
    shares = np.array(shares)
    truth = reference(shares * 1000).kappa
    drawn = np.random.default_rng(1).multinomial(n, shares.ravel(), 400).reshape(-1, *shares.shape)
    assert np.mean([low <= truth <= high for _, low, high in map(cohens_kappa, drawn)]) > 0.92
