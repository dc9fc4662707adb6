import math

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats

from scenebench_assets.stats.means import mean_interval


def test_without_clusters_it_is_students_interval():
    values = np.random.default_rng(0).exponential(size=17)
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_interval(values) == pytest.approx((values.mean(), expected.low, expected.high))


def test_unequal_clusters_agree_with_statsmodels():
    rng = np.random.default_rng(1)
    clusters = rng.geometric(0.2, size=90)
    values = rng.exponential(size=90) + np.sin(clusters)
    fit = sm.OLS(values, np.ones(90)).fit(cov_type="cluster", cov_kwds={"groups": clusters}, use_t=True)
    assert mean_interval(values, [f"e{c}" for c in clusters]) == pytest.approx((fit.params[0], *fit.conf_int()[0]))


def test_copies_within_a_cluster_add_no_certainty():
    values = [0.1, 0.9, 0.4, 0.3]
    assert mean_interval(np.repeat(values, 5), np.repeat(range(4), 5)) == pytest.approx(mean_interval(values))


@pytest.mark.parametrize(("values", "clusters"), [([0.5], None), ([0.25, 0.75], ["a", "a"])])
def test_one_cluster_has_a_mean_and_no_bounds(values, clusters):
    assert mean_interval(values, clusters) == pytest.approx((0.5, math.nan, math.nan), nan_ok=True)


def test_no_values_have_no_mean():
    assert np.isnan(mean_interval([], [])).all()
