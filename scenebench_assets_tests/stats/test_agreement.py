import math

import numpy as np
import pytest
from statsmodels.stats.inter_rater import cohens_kappa as reference
from statsmodels.stats.inter_rater import fleiss_kappa

from scenebench_assets.stats.agreement import cohens_kappa, krippendorffs_alpha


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


def answers(rng, n, raters, shares, accuracy):
    """Counts for `n` cases, each of which has between 2 and `raters` answers that are right or else a guess."""
    truth = np.eye(len(shares))[rng.choice(len(shares), n, p=shares)]
    return rng.multinomial(rng.integers(2, raters + 1, n), accuracy * truth + (1 - accuracy) * np.array(shares))


def test_alpha_is_fleiss_kappa_corrected_for_sample_size_where_every_rater_answers():
    counts = np.random.default_rng(0).multinomial(5, [[0.7, 0.2, 0.1]] * 20 + [[0.1, 0.2, 0.7]] * 10)
    assert krippendorffs_alpha(counts)[0] == pytest.approx(1 - (1 - fleiss_kappa(counts)) * 149 / 150)


def test_alpha_is_undefined_without_two_answers():
    assert all(map(math.isnan, krippendorffs_alpha(np.array([[3, 0], [2, 0]]))))
    assert all(map(math.isnan, krippendorffs_alpha(np.zeros((0, 2), int))))


@pytest.mark.parametrize(
    ("n", "raters", "shares", "accuracy"),
    [(20, 2, [0.5, 0.5], 0.95), (60, 3, [0.8, 0.1, 0.05, 0.05], 0.8), (40, 30, [0.7, 0.3], 0.7)],
)
def test_the_interval_covers_the_true_alpha(n, raters, shares, accuracy):
    rng = np.random.default_rng(1)
    # Two answers agree beyond chance exactly when both are the truth.
    intervals = (krippendorffs_alpha(answers(rng, n, raters, shares, accuracy)) for _ in range(200))
    assert np.mean([low <= accuracy**2 <= high for _, low, high in intervals]) > 0.91
