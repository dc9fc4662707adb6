"""Prediction-powered shares: a model's labels on a whole sample, corrected by true labels on a random part of it."""

import math

import numpy as np

from scenebench_assets.stats.proportions import Z_95
from scenebench_assets.stats.survey import Share, stratified_share, stratified_variance

_LABELS_A_STRATUM = 10
_EMPTY_BY_CHANCE = 5
_NO_ANSWER = -1


def corrected_share(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> Share:
    """Stratified PPI++ (Fisch et al., 2024) for a yes-or-no label, where it is the same as post-stratifying by the
    model's answer. Both arrays hold 1, 0, or NaN for no label. The true labels must be a simple random subsample.

    It departs from the paper in three ways. Strata carry design weights. Strata with few labels are pooled. And the
    interval joins one score interval for each of the model's answers (Zou's MOVER), since the normal one collapses
    when people have not yet caught the model out.
    """
    labelled = ~np.isnan(truth)
    value, below, above, fitted = 0.0, 0.0, 0.0, np.empty(len(truth))
    unchecked_below, unchecked_above = 0.0, 0.0
    for answer, given in _by_answer(predicted, labelled):
        part = float(weights[given].sum() / weights.sum())
        if (given & labelled).any():
            rate = _true_share(truth[given], weights[given], strata[given])
            below += (part * (rate.value - rate.low)) ** 2
            above += (part * (rate.high - rate.value)) ** 2
        else:
            # An answer that nobody checked may be wrong throughout. That is no random error, so it adds in full.
            rate = Share(float(np.nanmean(truth)) if answer == _NO_ANSWER else answer, 0, 1)
            unchecked_below += part * rate.value
            unchecked_above += part * (1 - rate.value)
        value += part * rate.value
        fitted[given] = rate.value
    # The share of each answer is itself estimated, from the whole sample.
    sampling = Z_95**2 * stratified_variance(fitted, weights, strata)
    value = min(value, 1.0)
    low = value - math.sqrt(below + sampling) - unchecked_below
    high = value + math.sqrt(above + sampling) + unchecked_above
    return Share(value, max(0.0, low), min(1.0, high))


def corrected_shares(truth: np.ndarray, predicted: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """The estimates of `corrected_share` for exclusive categories, which add up to 1.

    `truth` is units × categories, with rows that add up to 1 or are NaN. `predicted` numbers the categories from 0.
    Correcting each category by its own yes-or-no answer would not add up, so all are post-stratified by the same
    answers. Take each interval from `corrected_share`: MOVER covers too little over many answers with few labels each.
    """
    labelled, totals = ~np.isnan(truth[:, 0]), np.zeros(truth.shape[1])
    for answer, given in _by_answer(predicted, labelled):
        if (given & labelled).any():
            carried, _ = _carried(labelled[given], weights[given], strata[given])
            totals += carried @ truth[given & labelled]
        elif answer == _NO_ANSWER:
            totals += weights[given].sum() * truth[labelled].mean(axis=0)
        else:
            totals[int(answer)] += weights[given].sum()
    return totals / totals.sum()


def labels_needed(
    share: Share, n_labelled: int, weights: np.ndarray, width: float, fixed_width: float = 0.0
) -> int | None:
    """About how many more random labels narrow an interval to `width`. None where all the sample's would not.

    `fixed_width` is the part of the interval that is no sampling error, and that more labels leave as it is.
    """
    if share.high - share.low <= width:
        return 0
    if fixed_width >= width:
        return None
    now, width = (share.high - share.low - fixed_width) ** 2, width - fixed_width
    spread = share.value * (1 - share.value) * np.sum(weights * (weights - 1)) / weights.sum() ** 2
    with_all = (2 * Z_95) ** 2 * float(spread)
    if with_all >= width**2 or n_labelled == len(weights):
        return None
    # What the squared width has above `with_all` falls in step with 1/labels - 1/sample.
    gap = (1 / n_labelled - 1 / len(weights)) * (width**2 - with_all) / (now - with_all)
    return max(1, math.ceil(1 / (gap + 1 / len(weights))) - n_labelled)


def _by_answer(predicted: np.ndarray, labelled: np.ndarray) -> list[tuple[float, np.ndarray]]:
    """Each of the model's answers, and the units that got it."""
    unanswered = np.isnan(predicted)
    if not (unanswered & labelled).any() and unanswered.mean() * labelled.sum() > _EMPTY_BY_CHANCE:
        # The model answered for the labelled units and, beyond chance, not for the rest: it cannot speak for those.
        unanswered = np.ones(len(predicted), bool)
    answers = np.where(unanswered, _NO_ANSWER, predicted)
    return [(answer, answers == answer) for answer in np.unique(answers).tolist()]


def _true_share(truth: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> Share:
    """Among units that got one answer."""
    labelled = ~np.isnan(truth)
    return stratified_share(truth[labelled], *_carried(labelled, weights, strata))


def _carried(labelled: np.ndarray, weights: np.ndarray, strata: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The labelled units' weights and groups, with each group's whole weight carried by its labelled units."""
    groups = _pooled(strata, labelled)
    totals = np.bincount(groups, weights)
    weights, groups = weights[labelled], groups[labelled]
    return weights * totals[groups] / np.bincount(groups, weights)[groups], groups


def _pooled(strata: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Strata with too few labels become one group, which takes in the next smallest if it still has too few."""
    present, strata = np.unique(strata, return_inverse=True)
    counts = np.bincount(strata[labelled], minlength=len(present))
    thin = counts < _LABELS_A_STRATUM
    if thin.any() and counts[thin].sum() < _LABELS_A_STRATUM:
        thin[np.where(thin, np.inf, counts).argmin()] = True
    return np.where(thin[strata], 0, strata + 1)
