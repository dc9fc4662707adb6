"""What a label on a window is, whether a person or a model gives it."""

from scenebench_assets.formats.tables import Field
from scenebench_assets.labels.drops import LabelSpec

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
