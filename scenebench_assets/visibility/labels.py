"""The columns of a file in `labels/visibility/`."""

from scenebench_assets.formats.cells import FALSE, TRUE, Field, normalized
from scenebench_assets.labels.drops import LabelSpec

_SYNONYMS = {
    **{normalized(word): "yes" for word in (*TRUE, "seen", "visible")},
    **{normalized(word): "no" for word in (*FALSE, "unseen", "not seen", "not visible")},
    **dict.fromkeys(("not_sure", "uncertain", "unclear"), "unsure"),
}

SPEC = LabelSpec(
    lane="visibility",
    keys=[Field("query_id", required=True)],
    value=Field("seen", "choice", required=True, blanks=True, choices=("yes", "no", "unsure"), synonyms=_SYNONYMS),
)
