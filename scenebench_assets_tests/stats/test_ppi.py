import numpy as np
import pytest

from scenebench_assets.stats.ppi import corrected_share, corrected_shares, labels_needed
from scenebench_assets.stats.survey import stratified_share
from scenebench_assets_tests.stats import glide_case


def test_agrees_with_glide():
    truth, predicted, strata = glide_case.case()
    ours = corrected_share(truth, predicted, np.full(len(truth), 1e6), strata)
    value, low, high = glide_case.by_glide()
    # glide tunes λ on the variance of all model labels, and post-stratifying on that of the checked ones.
    assert ours.value == pytest.approx(value, abs=0.04 * (high - low))
    assert ours.high - ours.low == pytest.approx(high - low, rel=0.03)


class Study:
    """Sources of very different sizes and fault rates, and a model that raises false alarms and misses faults."""

    def __init__(self, n_sources, rate, n=3000):
        self.random = np.random.default_rng(7)
        populations = 4e6 * 0.7 ** np.arange(n_sources) + 2000
        sizes = 30 + ((n - 30 * n_sources) * populations / populations.sum()).astype(int)
        self.strata, self.weights = np.repeat(np.arange(n_sources), sizes), np.repeat(populations / sizes, sizes)
        self.rates = rate * self.random.uniform(0.3, 2, n_sources)
        self.true_share = np.average(self.rates, weights=populations)

    def draw(self, n_labels):
        n = len(self.strata)
        truth = self.random.random(n) < self.rates[self.strata]
        predicted = self.random.random(n) < np.where(truth, 0.85, 0.12 + 0.04 * (self.strata % 3))
        return (
            np.where(self.random.permutation(n) < n_labels, truth, np.nan),
            predicted * 1.0,
            self.weights,
            self.strata,
        )


@pytest.mark.parametrize(("n_sources", "rate", "n_labels"), [(3, 0.15, 300), (34, 0.05, 1000), (34, 0.2, 150)])
def test_intervals_cover_93_to_97_percent_with_a_biased_model(n_sources, rate, n_labels):
    study = Study(n_sources, rate)
    shares = [corrected_share(*study.draw(n_labels)) for _ in range(1000)]
    model = stratified_share(*study.draw(0)[1:])
    assert model.low > study.true_share
    assert np.mean([share.value for share in shares]) == pytest.approx(study.true_share, rel=0.02)
    assert 0.93 <= np.mean([share.low <= study.true_share <= share.high for share in shares]) <= 0.97


@pytest.mark.parametrize(("n_labels", "accuracy"), [(10, 0.5), (60, 0.1), (200, 0.7)])
def test_shares_of_exclusive_categories_add_up_to_one_and_are_covered(n_labels, accuracy):
    random, rates = np.random.default_rng(3), np.array([[0.65, 0.15, 0.1, 0.1], [0.3, 0.4, 0.2, 0.1]])
    strata, weights = np.repeat([0, 1], [400, 100]), np.repeat([2000.0, 500.0], [400, 100])
    true_shares, values, covered = np.average(rates, 0, [16, 1]), [], []
    for _ in range(400):
        truth = (random.random((500, 1)) > rates.cumsum(axis=1)[strata]).sum(axis=1)
        guess = random.choice([0, 1, 2, 3, np.nan], 500, p=[0.4, 0.35, 0.15, 0.03, 0.07])
        predicted = np.where(random.random(500) < accuracy, truth, guess)
        labels = np.where(random.permutation(500)[:, None] < n_labels, np.eye(4)[truth], np.nan)
        values.append(corrected_shares(labels, predicted, weights, strata))
        answers = np.where(np.isnan(predicted)[:, None], np.nan, predicted[:, None] == np.arange(4))
        shares = [corrected_share(labels[:, at], answers[:, at], weights, strata) for at in range(4)]
        covered.append([share.low <= true <= share.high for share, true in zip(shares, true_shares, strict=True)])
    assert np.sum(values, axis=1) == pytest.approx(1)
    assert np.mean(values, axis=0) == pytest.approx(true_shares, abs=0.3 / n_labels + 0.005)
    assert np.mean(covered) >= 0.945 and np.mean(covered, axis=0).min() >= 0.92


def test_the_model_narrows_the_interval():
    truth, predicted, weights, strata = Study(3, 0.2).draw(400)
    alone, helped = (corrected_share(truth, answers, weights, strata) for answers in (predicted * np.nan, predicted))
    assert helped.high - helped.low < 0.9 * (alone.high - alone.low)


def test_fifty_agreeing_labels_do_not_prove_the_model_right():
    predicted = (np.arange(20_000) % 10 == 0) * 1.0
    truth = np.where(np.arange(20_000) < 50, predicted, np.nan)
    share = corrected_share(truth, predicted, np.full(20_000, 800.0), np.zeros(20_000, int))
    assert share.value == pytest.approx(0.1)
    assert share.low < 0.06 and share.high > 0.16


def test_a_model_that_saw_only_the_labelled_windows_is_set_aside():
    truth, predicted, weights, strata = Study(3, 0.2).draw(400)
    partial = corrected_share(truth, np.where(np.isnan(truth), np.nan, predicted), weights, strata)
    assert partial == corrected_share(truth, predicted * np.nan, weights, strata)


def test_the_labels_said_to_be_needed_reach_the_width():
    study = Study(3, 0.15)
    needed = np.median([labels_needed(corrected_share(*study.draw(200)), 200, study.weights, 0.05) for _ in range(50)])
    after = [corrected_share(*study.draw(200 + needed)) for _ in range(50)]
    assert np.median([share.high - share.low for share in after]) == pytest.approx(0.05, rel=0.06)
    assert labels_needed(after[0], 600, study.weights, 0.2) == 0
    assert labels_needed(after[0], 600, study.weights, 0.001) is None
    assert labels_needed(after[0], 600, study.weights, 0.03, fixed_width=0.03) is None
