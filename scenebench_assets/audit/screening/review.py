"""People's labels on the sampled windows, and which of them are a random set."""

import numpy as np
import pandas as pd

from scenebench_assets.audit.labels import SPEC
from scenebench_assets.audit.screening.schemas import KEY
from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.labels.drops import LabelSet, label_set
from scenebench_assets.labels.evidence import CURRENT, all_current, within

FEWEST_LABELS = 10
_SKIPPED_SHARE = 0.05

KNOWN_WINDOWS = Check("known_windows", "warn", "Every label is on a window of this sample.")
RANDOM_ORDER = Check("random_order", "warn", "Labels in the recheck set follow its random order, so all are used.")
CHECKS = (KNOWN_WINDOWS, CURRENT, RANDOM_ORDER)
UNKNOWN = "the window is not in the sample"


def outside(rows: pd.DataFrame, sample: pd.DataFrame) -> pd.DataFrame:
    """The rows whose window is not in the sample."""
    return rows[~pd.MultiIndex.from_frame(rows[KEY]).isin(pd.MultiIndex.from_frame(sample[KEY]))]


def label_windows(sample: pd.DataFrame, labels: LabelSet | pd.DataFrame) -> TableResult:
    """Each sampled window with people's majority label. Where both have a `case_digest`, it must be the same case."""
    sample = sample.assign(case_digest=sample.get(SPEC.evidence)).astype({SPEC.evidence: "str"})
    labels = label_set(labels, SPEC) if isinstance(labels, pd.DataFrame) else labels
    labels, unused = within(labels, sample, UNKNOWN)
    table = sample.merge(labels.decided(), on=KEY, how="left").astype(sample.dtypes[KEY].to_dict())
    table["n_votes"] = table["n_votes"].fillna(0).astype("int64")
    leaders = labels.leaders().groupby(KEY)["category"].agg(sorted).to_dict()
    table["most_voted"] = [leaders.get(key, []) for key in table[KEY].itertuples(index=False, name=None)]
    order = table[table["is_recheck"]].sort_values("review_rank")
    voted = order["n_votes"] > 0
    length = _labelled_start(voted.to_numpy())
    table["in_estimate"] = table.index.isin(order.index[:length])

    waiting, open_cases = order[length:][voted[length:]], order[~voted]
    in_order = RANDOM_ORDER.passed()
    if short := labels_short(table):
        in_order = RANDOM_ORDER.failed(
            f"the {len(waiting):,} labels in the recheck set follow its random order, and human_corrected uses them "
            f"after {short:,} more. Go on in review mode, or by review_rank: {open_cases['window_id'].iloc[0]} is next"
        )
    elif len(waiting):
        in_order = RANDOM_ORDER.failed(
            f"labels in the recheck set that human_corrected leaves out, as they may be hand-picked: {len(waiting):,}. "
            f"It uses the labelled start of the random order, {FEWEST_LABELS} windows at least. Go on in review mode, "
            f"or by review_rank: {open_cases['window_id'].iloc[0]} is next",
            waiting[["window_id", *KEY, "review_rank"]],
        )
    unknown = unused[unused["reason"] == UNKNOWN]
    facts = {
        "label_digest": labels.digest,
        "label_files": list(labels.files),
        "n_labelled": int((table["n_votes"] > 0).sum()),
        "n_unknown": len(unknown),
        "n_model_votes": int((labels.votes["rater_kind"] == "model").sum()),
    }
    known = KNOWN_WINDOWS.none_of(unknown[[*KEY, "_file", "_row"]], "labels on windows that are not in the sample")
    return TableResult(table, [known, all_current(labels, unused), in_order], facts)


def labels_short(table: pd.DataFrame) -> int:
    """How many more labels an unbroken start of the random order needs to be used. 0 for any other labels."""
    voted = (table[table["is_recheck"]].sort_values("review_rank")["n_votes"] > 0).to_numpy()
    done = int(voted.sum())
    return max(min(FEWEST_LABELS, len(voted)) - done, 0) if done and voted[:done].all() else 0


def _labelled_start(voted: np.ndarray) -> int:
    """How far into the random order people have got.

    Any start of that order is a random set, and any other selection may be hand-picked. A few skipped windows are
    let through if an unbroken run follows them, which hand-picking does not produce, or the order ends.
    """
    done, lengths = np.cumsum(voted), np.arange(1, len(voted) + 1)
    unbroken = done - np.pad(done, (FEWEST_LABELS, 0))[: len(done)] == FEWEST_LABELS
    ends = (unbroken | (lengths == len(voted))) & (lengths - done <= _SKIPPED_SHARE * lengths)
    return int(lengths[ends].max(initial=0))
