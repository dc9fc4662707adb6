import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from scenebench_assets.stats.means import mean_interval, sum_of_means


def test_without_clusters_it_is_students_interval():
    values = np.random.default_rng(0).exponential(size=17)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values) == pytest.approx((values.mean(), expected.low, expected.high))


def test_equal_clusters_agree_with_statsmodels():
    clusters = np.repeat(range(15), 6)
    values = np.random.default_rng(1).exponential(size=90) + np.sin(clusters)
    fit = sm.OLS(values, np.ones(90)).fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
    assert mean_interval(values, [f"e{c}" for c in clusters]) == pytest.approx((fit.params[0], *fit.conf_int()[0]))


def test_a_difference_of_means_agrees_with_leaving_each_cluster_out():
    rng = np.random.default_rng(1)
    clusters, side = np.r_[0:8, 0:8, rng.geometric(0.4, 60) % 8], np.r_[[0] * 8, [1] * 8, rng.integers(2, size=60)]
    values = rng.exponential(size=76) + np.sin(clusters)

    def contrast(kept):
        return kept * np.where(side, 1 / (kept & (side == 1)).sum(), -1 / (kept & (side == 0)).sum())

    whole = contrast(clusters >= 0)
    shifts = np.sqrt(7 / 8) * np.array([contrast(clusters != left) - whole for left in range(8)])
    covariance = shifts @ shifts.T
    totals, counts = ([np.bincount(clusters, x * (side == at)) for at in (0, 1)] for x in (values, 1))
    estimate = sum_of_means(np.array(totals), np.array(counts), np.array([-1, 1]))
    expected = whole @ values, np.linalg.norm(shifts @ values), np.trace(covariance) ** 2 / np.square(covariance).sum()
    assert (estimate.value, estimate.error, estimate.df) == pytest.approx(expected)
    assert estimate.p == pytest.approx(2 * stats.t.sf(abs(expected[0]) / expected[1], expected[2]))


@pytest.mark.parametrize("sizes", [[1, 2, 2, 3, 5, 6, 9, 12, 20, 30], [60] + [3] * 19, [4, 9, 25]])
def test_intervals_cover_on_unequal_clusters(sizes):
    rng, clusters = np.random.default_rng(0), np.repeat(range(len(sizes)), sizes)
    samples = rng.normal(size=(2000, len(sizes)))[:, clusters] + rng.normal(size=(2000, len(clusters)))
    _, low, high = np.transpose([mean_interval(values, clusters) for values in samples])
    assert np.mean((low < 0) & (high > 0)) > 0.94


def test_copies_within_a_cluster_add_no_certainty():
    values = [0.1, 0.9, 0.4, 0.3]
    assert mean_interval(np.repeat(values, 5), np.repeat(range(4), 5)) == pytest.approx(mean_interval(values))


@pytest.mark.parametrize(("values", "clusters"), [([0.5], None), ([0.25, 0.75], ["a", "a"])])
def test_one_cluster_has_a_mean_and_no_bounds(values, clusters):
    assert mean_interval(values, clusters) == pytest.approx((0.5, math.nan, math.nan), nan_ok=True)


def test_no_values_have_no_mean():
    assert np.isnan(mean_interval([], [])).all()
