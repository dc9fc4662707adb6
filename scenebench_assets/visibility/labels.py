"""The columns of a file in `labels/visibility/`, and what such a label judges."""

import pandas as pd

from scenebench_assets.formats.cells import FALSE, TRUE, Field, normalized
from scenebench_assets.labels.drops import LabelSpec
from scenebench_assets.labels.evidence import case_digests, thumbnails_of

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


def with_evidence(pixels: pd.DataFrame, frames: pd.DataFrame | None, camera: str) -> pd.DataFrame:
    """`tracked_pixels` with a `case_digest`: of a query's objects, episode, frame and camera, and of its picture."""
    facts = pixels[["episode_id", "frame"]].assign(answers=pixels["answers"].map(sorted), camera=camera)
    thumbnails = thumbnails_of(pixels["query_id"], frames)
    return pixels.assign(case_digest=case_digests(facts, thumbnails).mask(pixels["hidden"]))
