"""The columns of a file in `labels/visibility/`."""

from scenebench_assets.formats.cells import FALSE, TRUE, Field, normalized
from scenebench_assets.labels.drops import LabelSpec

MEANINGS = {
    "yes": "at least one of the objects can be made out in this frame",
    "no": "none of them can be made out",
    "unsure": "the frame does not tell, so the query is left out",
}
_SYNONYMS = {
    **{normalized(word): "yes" for word in (*TRUE, "seen", "visible")},
    **{normalized(word): "no" for word in (*FALSE, "unseen", "not seen", "not visible")},
    **dict.fromkeys(("not_sure", "uncertain", "unclear"), "unsure"),
}

SPEC = LabelSpec(
    lane="visibility",
    keys=[Field("query_id", required=True)],
    value=Field("seen", "choice", required=True, blanks=True, choices=tuple(MEANINGS), synonyms=_SYNONYMS),
)
