import numpy as np
import pytest
from scipy.stats import hypergeom

from scenebench_assets.stats.survey import stratified_share, stratified_variance, unseen_bound


def design(populations, sizes):
    return np.repeat(np.divide(populations, sizes), sizes), np.repeat(np.arange(len(sizes)), sizes)


def first(counts, sizes):
    return np.concatenate([np.arange(size) < count for count, size in zip(counts, sizes, strict=True)])


def test_share_error_and_interval_agree_with_svy():
    import polars
    import svy

    populations, sizes = [50_000, 900, 260], [600, 300, 200]
    weights, strata = design(populations, sizes)
    hits = first([45, 90, 11], sizes)
    data = polars.DataFrame({"y": hits.astype(int), "w": weights, "h": strata, "N": np.repeat(populations, sizes)})
    sample = svy.Sample(data, svy.Design(stratum="h", wgt="w", pop_size="N"))
    theirs = sample.estimation.prop("y", ci_method="wilson").estimates[1]

    ours = stratified_share(hits, weights, strata)
    assert ours.value == pytest.approx(theirs.est, rel=1e-9)
    assert stratified_variance(hits * 1.0, weights, strata) ** 0.5 == pytest.approx(theirs.se, rel=1e-9)
    assert (ours.low, ours.high) == pytest.approx((theirs.lci, theirs.uci), abs=1e-4)


@pytest.mark.parametrize(
    ("populations", "faulty", "sizes"),
    [
        ([900_000, 40_000, 500], [45_000, 8_000, 250], [800, 130, 100]),
        ([300, 200], [60, 90], [220, 150]),
        ([900_000, 40_000], [9_000, 200], [900, 140]),
    ],
)
def test_intervals_cover(populations, faulty, sizes):
    random, (weights, strata) = np.random.default_rng(1), design(populations, sizes)
    draws = random.hypergeometric(faulty, np.subtract(populations, faulty), sizes, (1500, len(sizes)))
    shares = [stratified_share(first(counts, sizes), weights, strata) for counts in draws]
    truth = sum(faulty) / sum(populations)
    assert 0.93 <= np.mean([share.low <= truth <= share.high for share in shares]) <= 0.97


def test_a_hit_in_a_small_source_does_not_lower_the_upper_bound():
    weights, strata = design([1_000_000, 200], [500, 100])
    none, one = (stratified_share(first([0, count], [500, 100]), weights, strata) for count in (0, 1))
    assert (none.value, none.low) == (0, 0)
    assert none.high == pytest.approx(1 - 0.025 ** (1 / 500), rel=1e-3)
    assert one.high > none.high


def test_a_census_has_no_width():
    share = stratified_share(first([3, 0], [10, 5]), *design([10, 5], [10, 5]))
    assert (share.low, share.value, share.high) == (0.2, 0.2, 0.2)


def test_a_stratum_of_one_adds_to_the_variance():
    assert stratified_variance(np.array([1.0, 0, 0]), *design([10, 10], [1, 2])) > 0


@pytest.mark.parametrize(
    ("populations", "sizes"), [([17_000_000, 5_000], [16_000, 4_000]), ([110], [100]), ([50], [5])]
)
def test_more_faults_than_the_bound_would_rarely_be_missed(populations, sizes):
    faults = int(unseen_bound(design(populations, sizes)[0]) * sum(populations) + 1e-6)
    assert hypergeom.pmf(0, populations[0], faults + 1, sizes[0]) <= 0.05
    assert hypergeom.pmf(0, populations[0], int(faults * 0.9), sizes[0]) > 0.05
