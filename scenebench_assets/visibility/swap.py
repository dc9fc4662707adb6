"""Choosing between the pixel labels and people's. The two are never mixed."""

from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.errors import some
from scenebench_assets.labels.drops import LabelSet, label_set
from scenebench_assets.labels.evidence import CURRENT, all_current, within
from scenebench_assets.visibility.labels import SPEC

COMPLETE = Check("labels_complete", "warn", "If there are label files, people have labelled every query in scope.")
KNOWN = Check("labels_known", "warn", "Every label is for a query in the queries file.")
DECIDED = Check("labels_decided", "warn", "Raters are tied on no query.")
CHECKS = (COMPLETE, KNOWN, CURRENT, DECIDED)
_UNKNOWN = "no such query"


def visibility_labels(pixels: pd.DataFrame, labels: LabelSet | pd.DataFrame | None = None) -> TableResult:
    """People's labels once they cover every query that is not hidden, and the pixel labels until then.

    `unsure` and a tie both cover a query, and put it on neither side. Votes of a `model` rater cover nothing.
    """
    if not isinstance(labels, LabelSet):
        labels = label_set(pd.DataFrame() if labels is None else labels, SPEC)
    given, (labels, unused) = len(labels.votes), within(labels, pixels, _UNKNOWN)
    scope = pixels.loc[~pixels["hidden"], ["query_id", "seen", "pixels"]].astype({"seen": bool, "pixels": int})
    decided = labels.decided().rename(columns={"seen": "answer"})
    scope = scope.merge(decided, how="left", on="query_id")
    covered, usable = scope["n_votes"].notna(), scope["answer"].isin(["yes", "no"])
    tied = scope.loc[covered & scope["answer"].isna(), ["query_id"]]
    people = scope.assign(seen=scope["answer"] == "yes")[usable]
    official = bool(covered.all() and covered.any())
    source = "official" if official else "pixels"
    table = (people if official else scope)[["query_id", "seen", "pixels"]].assign(source=source)

    votes = labels.votes
    unknown = unused.loc[unused["reason"] == _UNKNOWN, ["query_id", "_file", "_row"]]
    facts = {
        "label_source": source,
        "label_digest": labels.digest,
        "n_in_scope": len(scope),
        "n_labelled": int(covered.sum()),
        "n_seen": int(table["seen"].sum()),
        "n_unseen": int((~table["seen"]).sum()),
        "n_hidden": int(pixels["hidden"].sum()),
        "n_unsure": int((scope["answer"] == "unsure").sum()),
        "n_tied": len(tied),
        "tied_queries": tied["query_id"].tolist() if official else [],
        "n_unknown_labels": len(unknown),
        "n_model_votes": int((votes["rater_kind"] == "model").sum()),
        "n_agree": int((people["seen"] == scope["seen"][usable]).sum()),
        "best_threshold": best_threshold(people["pixels"].to_numpy(), people["seen"].to_numpy()),
    }
    outcomes = [
        _coverage(scope[~covered], facts) if labels.files or given else COMPLETE.passed("there are no labels yet"),
        KNOWN.none_of(unknown, "labels that are not used because their query is unknown"),
        all_current(labels, unused),
        DECIDED.none_of(tied, "queries on which raters are tied, which widen the official intervals"),
    ]
    return TableResult(table.reset_index(drop=True), outcomes, facts)


def best_threshold(pixels: np.ndarray, seen: np.ndarray) -> dict[str, int] | None:
    """The lowest run of thresholds, `low_px` to `high_px`, that agrees with the most labels. None without both kinds.

    Only thresholds that call some labelled query seen are tried, so the run has an upper end.
    """
    ends = np.unique(pixels[pixels > 0])
    if seen.all() or not seen.any() or not len(ends):
        return None
    yes, no = np.sort(pixels[seen]), np.sort(pixels[~seen])
    agreeing = len(yes) - np.searchsorted(yes, ends) + np.searchsorted(no, ends)
    first = last = int(agreeing.argmax())
    while last + 1 < len(ends) and agreeing[last + 1] == agreeing[first]:
        last += 1
    low = int(ends[first - 1]) + 1 if first else 1
    return {"low_px": low, "high_px": int(ends[last]), "n_agree": int(agreeing[first]), "n": len(pixels)}


def _coverage(missing: pd.DataFrame, facts: dict[str, Any]) -> CheckResult:
    if missing.empty:
        return COMPLETE.passed(f"people have labelled all {facts['n_in_scope']:,} queries")
    by_models = f" The {votes:,} votes of model raters do not count." if (votes := facts["n_model_votes"]) else ""
    return COMPLETE.failed(
        f"people have labelled {facts['n_labelled']:,} of {facts['n_in_scope']:,} queries, so the tables keep the "
        f"pixel labels.{by_models} Missing: {some(missing['query_id'], 10)}",
        missing[["query_id"]],
    )
