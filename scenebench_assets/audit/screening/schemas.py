"""The tables of model labels, people's labels and estimated shares."""

import pandas as pd
import pandera.pandas as pa

from scenebench_assets.audit.labels import CATEGORIES, SPEC
from scenebench_assets.core.schema import Table
from scenebench_assets.labels.schemas import Answer

KEY = SPEC.key_names
UNJUDGED, NOT_SCREENED = "unjudged", "not_screened"


class _Window(Table):
    window_id: str = pa.Field(description="The window's id in this sample.")
    source: str = pa.Field(description="The dataset.")
    episode_index: int = pa.Field(ge=0, description="The episode, as its dataset numbers it.")
    start_frame: int = pa.Field(ge=0, description="The window's current frame.")


class AuditScreening(_Window):
    """A model's label for one sampled window. These are machine labels: nothing is filtered or rewritten by them."""

    status: str = pa.Field(isin=("judged", UNJUDGED, NOT_SCREENED), description="Whether the model gave a label.")
    category: str = pa.Field(
        isin=CATEGORIES, nullable=True, description="The recheck's label, else the first pass's. Blank if neither."
    )
    first_category: str = pa.Field(isin=CATEGORIES, nullable=True, description="The first pass's label.")
    first_reason: str = pa.Field(nullable=True, description="The model's reason for it.")
    first_frames: list[int] = pa.Field(description="The episode's frame numbers that it cited.")
    recheck_category: str = pa.Field(isin=CATEGORIES, nullable=True, description="The recheck's label.")
    recheck_reason: str = pa.Field(nullable=True, description="The model's reason for it.")
    recheck_frames: list[int] = pa.Field(description="The episode's frame numbers that it cited.")
    error: str = pa.Field(nullable=True, description="Why a pass gave no label.")
    raw_replies: list[str] = pa.Field(description="The body of every reply about the window, malformed ones too.")

    class Config:
        name = "audit_screening"
        unique = KEY


class AuditLabels(_Window):
    """People's label for one sampled window, blank where there is none."""

    review_rank: int = pa.Field(ge=1, description="The window's place in the random order of review.")
    is_recheck: bool = pa.Field(description="Whether it is in the random recheck set.")
    case_digest: str = pa.Field(nullable=True, description="Of its instructions and frames, which labels are tied to.")
    category: str = pa.Field(isin=CATEGORIES, nullable=True, description="The majority's label. Blank on a tie.")
    n_votes: int = pa.Field(ge=0, description="People who labelled it.")
    most_voted: list[str] = pa.Field(description="The labels with the most votes: several on a tie.")
    in_estimate: bool = pa.Field(description="Whether it is in the labelled start of that order, which is random.")

    class Config:
        name = "audit_labels"
        unique = KEY


class AuditEstimates(Table):
    """The share of a source's windows in one category, by the model's word or as corrected by people."""

    source: str = pa.Field(description="The dataset, or `all`.")
    category: str = pa.Field(
        isin=(*CATEGORIES, UNJUDGED, NOT_SCREENED), description="A label, or `unjudged` or `not_screened`."
    )
    basis: str = pa.Field(isin=("model", "human_corrected"), description="Whose labels the row rests on.")
    n: int = pa.Field(ge=0, description="Windows in the category: by the model, or by people in the random set.")
    n_total: int = pa.Field(ge=1, description="Sampled windows, or those of the random set that people labelled.")
    n_undecided: int = pa.Field(ge=0, description="Windows of the random set that were skipped, and `n_tied`.")
    n_tied: int = pa.Field(ge=0, description="Windows on which raters tied, so that they may be in this category.")
    sample_share: float = pa.Field(ge=0, le=1, description="`n` / `n_total`. It overweights small sources.")
    weighted_share: float = pa.Field(ge=0, le=1, description="The estimated share of all the source's windows.")
    open_share: float = pa.Field(
        ge=0,
        le=1,
        description="The share that may or may not be in the category: unjudged, tied, skipped or "
        "`insufficient_evidence`.",
    )
    ci_low: float = pa.Field(ge=0, le=1, description="Lower 95% bound. It holds if no open window is in the category.")
    ci_high: float = pa.Field(ge=0, le=1, description="Upper 95% bound. It holds if every one is.")
    labels_needed: pd.Int64Dtype = pa.Field(
        ge=0,
        nullable=True,
        description="More labels in this source for `target_width`. Blank for the model, or if out of reach.",
    )

    class Config:
        name = "audit_estimates"
        unique = ["source", "category", "basis"]


class AuditReview(Answer):
    """One answer on a window: each dropped label, and the screening's label of each window that has one."""

    source: str = pa.Field(description="The dataset.")
    episode_index: pd.Int64Dtype = pa.Field(description="The episode.")
    start_frame: pd.Int64Dtype = pa.Field(description="The window's current frame.")
    category: str = pa.Field(description="The answer.")

    class Config:
        name = "audit_review"
