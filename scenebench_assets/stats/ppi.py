"""Prediction-powered shares: a model's labels on a whole sample, corrected by true labels on a random part of it."""

import math

import numpy as np

from scenebench_assets.stats.proportions import Z_95
from scenebench_assets.stats.survey import Share, stratified_share, stratified_variance

_LABELS_A_STRATUM = 10
_EMPTY_BY_CHANCE = 5


def corrected_share(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> Share:
    """Stratified PPI++ (Fisch et al., 2024) for a yes-or-no label, where it is the same as post-stratifying by the
    model's answer. Both arrays hold 1, 0, or NaN for no label. The true labels must be a simple random subsample.

    It departs from the paper in three ways. Strata carry design weights. Strata with few labels are pooled. And the
    interval joins one score interval for each of the model's answers (Zou's MOVER), since the normal one collapses
    when people have not yet caught the model out.
    """
    labelled, answers = ~np.isnan(truth), np.nan_to_num(predicted, nan=0.5)
    unanswered = np.isnan(predicted)
    if not (unanswered & labelled).any() and unanswered.mean() * labelled.sum() > _EMPTY_BY_CHANCE:
        # The model answered for the labelled units and, beyond chance, not for the rest: it cannot speak for those.
        answers = np.zeros(len(truth))
    value, below, above, fitted = 0.0, 0.0, 0.0, np.empty(len(truth))
    for answer in np.unique(answers):
        given = answers == answer
        if (given & labelled).any():
            rate = _among(truth[given], weights[given], strata[given])
        else:
            rate = Share(float(np.nanmean(truth)) if answer == 0.5 else float(answer), 0, 1)
        part = float(weights[given].sum() / weights.sum())
        value += part * rate.value
        below += (part * (rate.value - rate.low)) ** 2
        above += (part * (rate.high - rate.value)) ** 2
        fitted[given] = rate.value
    # The share of each answer is itself estimated, from the whole sample.
    sampling = Z_95**2 * stratified_variance(fitted, weights, strata)
    value = min(value, 1.0)
    return Share(value, max(0.0, value - math.sqrt(below + sampling)), min(1.0, value + math.sqrt(above + sampling)))


def labels_needed(share: Share, n_labelled: int, weights: np.ndarray, width: float) -> int | None:
    """About how many more random labels narrow an interval to `width`. None where all the sample's would not."""
    now = (share.high - share.low) ** 2
    if now <= width**2:
        return 0
    spread = share.value * (1 - share.value) * np.sum(weights * (weights - 1)) / weights.sum() ** 2
    with_all = (2 * Z_95) ** 2 * float(spread)
    if with_all >= width**2 or n_labelled == len(weights):
        return None
    # What the squared width has above `with_all` falls in step with 1/labels - 1/sample.
    gap = (1 / n_labelled - 1 / len(weights)) * (width**2 - with_all) / (now - with_all)
    return math.ceil(1 / (gap + 1 / len(weights))) - n_labelled


def _among(truth: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> Share:
    """The true share among units that got one answer, with each group's weight carried by its labelled units."""
    labelled = ~np.isnan(truth)
    groups = _pooled(strata, labelled)
    totals = np.bincount(groups, weights)
    truth, weights, groups = truth[labelled], weights[labelled], groups[labelled]
    return stratified_share(truth, weights * totals[groups] / np.bincount(groups, weights)[groups], groups)


def _pooled(strata: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Strata with too few labels become one group, which takes in the next smallest if it still has too few."""
    present, strata = np.unique(strata, return_inverse=True)
    counts = np.bincount(strata[labelled], minlength=len(present))
    thin = counts < _LABELS_A_STRATUM
    if thin.any() and counts[thin].sum() < _LABELS_A_STRATUM:
        thin[np.where(thin, np.inf, counts).argmin()] = True
    return np.where(thin[strata], 0, strata + 1)
