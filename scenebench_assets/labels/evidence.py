"""What a label judged, as one short text, and which votes still fit the case as it is today."""

import base64
import io
from dataclasses import replace

import numpy as np
import pandas as pd
from PIL import Image

from scenebench_assets.core.checks import Check, CheckResult
from scenebench_assets.core.digests import digest
from scenebench_assets.labels.drops import ROUND, LabelSet, LabelSpec
from scenebench_assets.labels.latest import latest_answers

CHANGED = "its case has changed since it was judged"
CURRENT = Check("labels_current", "warn", "No label is on a case whose texts or pictures have changed since.")

_THUMBNAIL = (8, 6)
_SAME_LEVELS = 10


def thumbnail(jpeg: bytes) -> str:
    """A picture's coarse grey levels. Unlike a digest, they outlast another encoder or a new release of a decoder."""
    grey = Image.open(io.BytesIO(jpeg)).convert("L")
    return base64.urlsafe_b64encode(grey.resize(_THUMBNAIL, Image.Resampling.BOX).tobytes()).decode()


def thumbnails_of(ids: pd.Series, pictures: pd.DataFrame | None) -> pd.Series:
    """From a table that has the ids' column and a `thumbnail`. Without one, all are blank."""
    known = {} if pictures is None or "thumbnail" not in pictures else pictures.set_index(ids.name)["thumbnail"]
    return ids.map(known).astype("str")


def case_digests(facts: pd.DataFrame, thumbnails: pd.Series) -> pd.Series:
    """For each row, a digest of what a rater is told, and the `thumbnail` of what is shown if there is one."""
    rows = facts.astype(object).where(facts.notna(), None).to_numpy().tolist()
    # The letter keeps a spreadsheet from reading it as a number.
    told = pd.Series([f"c{digest(row)[:12]}" for row in rows], facts.index, "str")
    return told + ("." + thumbnails).fillna("")


def same_case(judged: str, today: str) -> bool:
    """Pictures count only where both sides have one, so adding `videos` sets no label aside."""
    (told, _, shown), (told_today, _, shown_today) = judged.partition("."), today.partition(".")
    if told != told_today or shown == shown_today or not (shown and shown_today):
        return told == told_today
    try:
        one, other = (np.frombuffer(base64.urlsafe_b64decode(text), np.uint8) for text in (shown, shown_today))
        return bool(np.abs(one.astype(int) - other).max() <= _SAME_LEVELS)
    except ValueError:
        return False


def todays(votes: pd.DataFrame, spec: LabelSpec, cases: pd.DataFrame) -> pd.Series:
    """The evidence that each vote's case has now. Blank where there is no such case, or it has none."""
    known = cases.reindex(columns=[*spec.key_names, spec.evidence])
    known = known.astype(votes.dtypes[spec.key_names].to_dict() | {spec.evidence: "str"})
    return votes[spec.key_names].merge(known, how="left")[spec.evidence].set_axis(votes.index)


def changed(votes: pd.DataFrame, spec: LabelSpec, cases: pd.DataFrame) -> pd.Series:
    """Whether each vote names other evidence than its case has now."""
    both = pd.concat([votes[spec.evidence], todays(votes, spec, cases)], axis=1).dropna()
    differs = pd.Series([not same_case(*pair) for pair in both.to_numpy()], both.index, bool)
    return differs.reindex(votes.index, fill_value=False)


def within(labels: LabelSet, cases: pd.DataFrame, unknown: str) -> tuple[LabelSet, pd.DataFrame]:
    """The votes on these cases as they are today, and the other votes with a `reason`: `unknown` or `CHANGED`."""
    spec, votes = labels.spec, labels.votes
    known = pd.MultiIndex.from_frame(votes[spec.key_names]).isin(pd.MultiIndex.from_frame(cases[spec.key_names]))
    reason = pd.Series(None, votes.index, "str").mask(changed(votes, spec, cases), CHANGED).mask(~known, unknown)
    # Now that they are on one version of a case, a rater who answered twice is caught, and never counted twice.
    kept = latest_answers(votes[reason.isna()], spec.value.name, spec.voter).reset_index(drop=True)
    return replace(labels, votes=kept), votes.assign(reason=reason)[reason.notna()].reset_index(drop=True)


def all_current(labels: LabelSet, unused: pd.DataFrame) -> CheckResult:
    """From what `within` gives. A rater who has judged the case again is not asked to once more."""
    voter = [*labels.spec.key_names, "rater"]
    outdated = unused[unused["reason"] == CHANGED]
    again = pd.MultiIndex.from_frame(outdated[voter]).isin(pd.MultiIndex.from_frame(labels.votes[voter]))
    return set_aside(outdated[~again], labels.spec, "review these cases again")


def set_aside(outdated: pd.DataFrame, spec: LabelSpec, mend: str) -> CheckResult:
    return CURRENT.none_of(
        outdated[[*spec.key_names, "_file", "_row"]],
        f"{mend}, or give rows that you have checked again a new `{ROUND}`, such as 2. "
        "Labels not used, as what they judged has changed",
    )
