"""From labels on a sample to shares of all windows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.audit.labels import CATEGORIES, SUSPECT
from scenebench_assets.audit.screening.schemas import KEY, NOT_SCREENED, UNJUDGED
from scenebench_assets.core.checks import TableResult
from scenebench_assets.stats.ppi import corrected_share, corrected_shares, labels_needed
from scenebench_assets.stats.survey import Share, stratified_share

INSUFFICIENT = "insufficient_evidence"
_NUMBERS = {category: number for number, category in enumerate(CATEGORIES)}


def estimate_shares(
    sample: pd.DataFrame, screening: pd.DataFrame, labels: pd.DataFrame, target_width: float = 0.05
) -> TableResult:
    """Shares by the model, and as corrected by people, overall and by source. The frames are the lane's tables."""
    by_people = labels[[*KEY, "category", "most_voted", "in_estimate"]].rename(columns={"category": "people"})
    windows = sample[[*KEY, "weight"]].merge(screening, on=KEY, validate="1:1").merge(by_people, on=KEY, validate="1:1")
    if len(windows) != len(sample):
        raise ValueError("screening and labels must each have a row for every window of the sample")
    windows["stratum"] = pd.factorize(windows["source"])[0]
    # People label the recheck set, where every window gets a second pass. Elsewhere only suspects do. The correction
    # carries over only if the model's answer comes about the same way in both, so the other second passes are unused.
    windows["predicted"] = windows["category"].where(windows["first_category"] == SUSPECT, windows["first_category"])
    scopes = [("all", windows), *windows.groupby("source")] if len(windows) else []
    rows = [
        {"source": source} | row
        for source, part in scopes
        for row in (*_by_model(part), *_corrected(part, target_width))
    ]
    table = pd.DataFrame(rows).astype({"labels_needed": "Int64"}) if rows else pd.DataFrame()
    return TableResult(table, facts={"screened": bool((windows["status"] != NOT_SCREENED).any())})


def _by_model(windows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    answers, weights = windows["category"].fillna(windows["status"]), windows["weight"].to_numpy()
    if (answers == NOT_SCREENED).all():
        yield _row("model", NOT_SCREENED, answers, Share(1.0, 1.0, 1.0))
        return
    design = weights, windows["stratum"].to_numpy()
    for category in (*CATEGORIES, UNJUDGED):
        possible = [UNJUDGED] if category == UNJUDGED else [category, INSUFFICIENT, UNJUDGED]
        share, most = (stratified_share(answers.isin(names).to_numpy(), *design) for names in ([category], possible))
        yield _row("model", category, answers, *_either_way(share.value, share, most))


def _corrected(windows: pd.DataFrame, target_width: float) -> Iterator[dict[str, Any]]:
    in_estimate = windows["in_estimate"].to_numpy()
    leads = np.array([[category in most for category in CATEGORIES] for most in windows["most_voted"]])
    n_leading = np.where(in_estimate, leads.sum(axis=1), 0)
    labelled, skipped = n_leading > 0, in_estimate & (n_leading == 0)
    if not labelled.any():
        return
    weights, strata = windows["weight"].to_numpy(), windows["stratum"].to_numpy()
    predicted = windows["predicted"].map(_NUMBERS).to_numpy(float)
    # A tied window is shared equally among the labels that tied.
    values = corrected_shares(leads / np.where(labelled, n_leading, np.nan)[:, None], predicted, weights, strata)
    for category, number in _NUMBERS.items():
        # Ties and skips fall on the hard cases, so the interval must hold whichever way they would have gone.
        surely = leads[:, number] & (n_leading == 1)
        possibly = leads[:, number] | leads[:, _NUMBERS[INSUFFICIENT]] | skipped
        design = np.where(np.isnan(predicted), np.nan, predicted == number), weights, strata
        least, most = (corrected_share(np.where(in_estimate, hits, np.nan), *design) for hits in (surely, possibly))
        share, open_share = _either_way(float(values[number]), least, most)
        n_tied = int((possibly & (n_leading > 1)).sum())
        yield _row("human_corrected", category, windows.loc[labelled, "people"], share, open_share) | {
            "n_undecided": n_tied + int(skipped.sum()),
            "n_tied": n_tied,
            "labels_needed": labels_needed(share, int(in_estimate.sum()), weights, target_width, open_share),
        }


def _either_way(value: float, least: Share, most: Share) -> tuple[Share, float]:
    """`value` with an interval that holds from `least` to `most`, and how far apart those two are."""
    return Share(value, min(value, least.low), max(value, most.high)), max(0.0, most.value - least.value)


def _row(basis: str, category: str, answers: pd.Series, share: Share, open_share: float = 0.0) -> dict[str, Any]:
    n = int((answers == category).sum())
    return {
        "category": category,
        "basis": basis,
        "n": n,
        "n_total": len(answers),
        "n_undecided": 0,
        "n_tied": 0,
        "sample_share": n / len(answers),
        "weighted_share": share.value,
        "open_share": open_share,
        "ci_low": float(share.low),
        "ci_high": float(share.high),
        "labels_needed": None,
    }
