"""A seeded case for glide-py, a second implementation of stratified PPI++."""

import numpy as np


def case():
    random = np.random.RandomState(5)
    strata = np.repeat([0, 1, 2], [6000, 3000, 3000])
    truth = random.rand(len(strata)) < np.array([0.1, 0.3, 0.2])[strata]
    predicted = random.rand(len(strata)) < np.where(truth, 0.85, np.array([0.15, 0.05, 0.1])[strata])
    return np.where(random.rand(len(strata)) < 0.1, truth, np.nan), predicted * 1.0, strata


def by_glide():
    from glide.estimators import StratifiedPPIMeanEstimator

    interval = StratifiedPPIMeanEstimator().estimate(*case()).confidence_interval
    return float(interval.mean), float(interval.lower_bound), float(interval.upper_bound)
