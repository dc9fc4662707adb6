"""From labels on a sample to shares of all windows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.audit.labels import CATEGORIES, SUSPECT
from scenebench_assets.audit.screening.schemas import KEY, NOT_SCREENED, UNJUDGED
from scenebench_assets.core.checks import Built
from scenebench_assets.stats.ppi import corrected_share, labels_needed
from scenebench_assets.stats.survey import Share, stratified_share


def estimate_shares(
    sample: pd.DataFrame, screening: pd.DataFrame, labels: pd.DataFrame, target_width: float = 0.05
) -> Built:
    """Shares by the model, and as corrected by people, overall and by source. The frames are the lane's tables."""
    by_people = labels[[*KEY, "category", "in_estimate"]].rename(columns={"category": "people"})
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
    return Built(table, facts={"screened": bool((windows["status"] != NOT_SCREENED).any())})


def _by_model(windows: pd.DataFrame) -> Iterator[dict[str, Any]]:
    answers, weights = windows["category"].fillna(windows["status"]), windows["weight"].to_numpy()
    if (answers == NOT_SCREENED).all():
        yield _row("model", NOT_SCREENED, answers, Share(1.0, 1.0, 1.0))
        return
    for category in (*CATEGORIES, UNJUDGED):
        share = stratified_share((answers == category).to_numpy(), weights, windows["stratum"].to_numpy())
        yield _row("model", category, answers, share)


def _corrected(windows: pd.DataFrame, target_width: float) -> Iterator[dict[str, Any]]:
    people = windows["people"].where(windows["in_estimate"])
    undecided = (windows["in_estimate"] & people.isna()).to_numpy()
    weights = windows["weight"].to_numpy()
    for category in CATEGORIES if people.notna().any() else ():
        truth = _indicator(people, category)
        design = _indicator(windows["predicted"], category), weights, windows["stratum"].to_numpy()
        share = corrected_share(truth, *design)
        needed = labels_needed(share, int(people.count()), weights, target_width)
        if undecided.any():
            # Ties and skips fall on the hard cases, so the interval must hold whichever way they would have gone.
            without, within = (corrected_share(np.where(undecided, answer, truth), *design) for answer in (0, 1))
            share = replace(share, low=min(share.low, without.low), high=max(share.high, within.high))
        counts = {"n_undecided": int(undecided.sum()), "labels_needed": needed}
        yield _row("human_corrected", category, people.dropna(), share) | counts


def _indicator(answers: pd.Series, category: str) -> np.ndarray:
    return np.where(answers.isna(), np.nan, answers == category)


def _row(basis: str, category: str, answers: pd.Series, share: Share) -> dict[str, Any]:
    n = int((answers == category).sum())
    return {
        "category": category,
        "basis": basis,
        "n": n,
        "n_total": len(answers),
        "n_undecided": 0,
        "sample_share": n / len(answers),
        "weighted_share": share.value,
        "ci_low": float(share.low),
        "ci_high": float(share.high),
        "labels_needed": None,
    }
