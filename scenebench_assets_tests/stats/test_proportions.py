import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from scenebench_assets.stats.proportions import clustered_wilson, holm, mcnemar, wilson


@given(st.integers(0, 500), st.integers(0, 500))
def test_wilson_and_mcnemar_agree_with_scipy(hits, misses):
    if hits + misses:
        test = stats.binomtest(hits, hits + misses)
        assert wilson(hits, hits + misses) == pytest.approx(test.proportion_ci(method="wilson"), abs=1e-12)
        assert mcnemar(np.array(hits), np.array(misses)) == pytest.approx(test.pvalue)


def test_holm_agrees_with_statsmodels():
    p_values = np.array([0.04, 0.001, 0.011, 0.01, 0.6, 0.04, 0.9])
    assert holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_no_data_gives_no_interval_and_no_evidence():
    assert np.isnan([wilson(0, 0), clustered_wilson([0], [0]), clustered_wilson([], [])]).all()
    assert mcnemar(np.array(0), np.array(0)) == 1


def test_the_effective_size_comes_from_statsmodels_cluster_variance():
    rng = np.random.default_rng(3)
    groups = rng.integers(40, size=400)
    wins = (rng.random(400) < rng.beta(2, 2, 40)[groups]).astype(float)
    fit = sm.OLS(wins, np.ones(400)).fit(cov_type="cluster", cov_kwds={"groups": groups})
    rate = wins.mean()
    size = rate * (1 - rate) / fit.bse[0] ** 2 * (stats.norm.ppf(0.975) / stats.t.ppf(0.975, 39)) ** 2
    found = clustered_wilson(np.bincount(groups, wins), np.bincount(groups))
    assert found == pytest.approx(proportion_confint(rate * size, size, method="wilson"), abs=1e-3)


@pytest.mark.parametrize(("hits", "like"), [([0] * 8, (0, 8)), ([5] * 8, (8, 8)), ([2], (0.4, 1)), ([5, 0], (1, 2))])
def test_where_the_data_cannot_show_the_correlation_each_cluster_counts_once(hits, like):
    assert clustered_wilson(hits, [5] * len(hits)) == pytest.approx(wilson(*like))


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 9)), min_size=1, max_size=30))
def test_clustering_never_narrows_the_interval(clusters):
    hits, sizes = np.array([(min(hit, size), size) for hit, size in clusters]).T
    (low, high), plain = clustered_wilson(hits, sizes), wilson(hits.sum(), sizes.sum())
    assert 0 <= low <= plain[0] + 1e-12
    assert plain[1] - 1e-12 <= high <= 1


@pytest.mark.parametrize(("clusters", "rate"), [(4, 0.5), (10, 0.9), (60, 0.3), (60, 0.97)])
def test_clustered_intervals_cover_correlated_queries(clusters, rate):
    rng = np.random.default_rng(clusters)
    sizes = rng.integers(2, 15, (2000, clusters))
    hits = rng.binomial(sizes, rng.beta(3 * rate, 3 * (1 - rate), sizes.shape))
    low, high = np.array(list(map(clustered_wilson, hits, sizes, strict=False))).T
    assert 0.93 < np.mean((low <= rate) & (rate <= high)) < 0.995
