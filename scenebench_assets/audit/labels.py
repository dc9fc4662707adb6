"""What a label on a window is, whether a person or a model gives it."""

import pandas as pd

from scenebench_assets.formats.tables import Field
from scenebench_assets.labels.drops import LabelSpec
from scenebench_assets.labels.evidence import case_digests, thumbnails_of

MEANINGS = {
    "no_issue": "the frames agree with the instructions",
    "atomic_suspect": "the frames contradict the atomic action or the sub-task: another motion, object or arm",
    "needs_longer_evidence": "only the goal is in doubt, and a short window need not finish it",
    "insufficient_evidence": "the frames do not show enough to tell",
}
CATEGORIES = tuple(MEANINGS)
SUSPECT = "atomic_suspect"

SPEC = LabelSpec(
    "audit",
    keys=(
        Field("source", required=True),
        Field("episode_index", "integer", required=True),
        Field("start_frame", "integer", required=True),
    ),
    value=Field("category", "choice", required=True, blanks=True, choices=CATEGORIES),
)


def with_evidence(
    sample: pd.DataFrame, windows: pd.DataFrame, strips: pd.DataFrame | None, horizon: int
) -> pd.DataFrame:
    """The sample with a `case_digest`: of a window's instructions and length, and of its frames. Blank if unread."""
    rebuilt = windows[windows["is_rebuilt"]]
    facts = rebuilt[["l1", "l2", "l3"]].assign(horizon=horizon)
    digests = case_digests(facts, thumbnails_of(rebuilt["window_id"], strips))
    return sample.merge(rebuilt[SPEC.key_names].assign(case_digest=digests), how="left")
