"""The tables of `[visibility]`. `strategy` and `loc` are aliases, as pandera and pandas have taken those names."""

import pandas as pd
import pandera.pandas as pa

from scenebench_assets.core.schema import Table
from scenebench_assets.labels.schemas import Answer


class TrackedPixels(Table):
    """One row a query: how many pixels its largest answer has in the query frame."""

    query_id: str = pa.Field(description="The query.")
    episode_id: str = pa.Field(description="Its episode, as the queries name it.")
    episode: str = pa.Field(description="The same, with what tells apart ids that restart. Intervals cluster by it.")
    question: str = pa.Field(nullable=True, description="What the query asks, for raters to read.")
    answers: list[str] = pa.Field(description="The objects that answer it.")
    kind: str = pa.Field(nullable=True, description="Its kind, such as target or distractor.")
    is_last_event: pd.BooleanDtype = pa.Field(nullable=True, description="It asks about the episode's last event.")
    hidden: bool = pa.Field(description="Its answers are hidden, and have no pixels by definition.")
    query_frame: pd.Int64Dtype = pa.Field(ge=0, nullable=True, description="The frame asked for. Blank: the end.")
    frame: pd.Int64Dtype = pa.Field(ge=0, nullable=True, description="The last computed frame at or before that.")
    n_frames: pd.Int64Dtype = pa.Field(ge=1, nullable=True, description="Frames in the trajectory.")
    answer_id: str = pa.Field(nullable=True, description="The answer with the most pixels in that frame.")
    pixels: pd.Int64Dtype = pa.Field(ge=0, nullable=True, description="Its pixels. Blank for a hidden query.")
    seen: pd.BooleanDtype = pa.Field(nullable=True, description="The machine label: at least `threshold_px` pixels.")

    class Config:
        name = "tracked_pixels"
        unique = ["query_id"]


class VisibilityFrames(Table):
    """One row for each query that is not hidden: the picture of its query frame."""

    query_id: str = pa.Field(description="The query.")
    image: str = pa.Field(nullable=True, description="The JPEG's name in `out/report/media/visibility/`.")
    thumbnail: str = pa.Field(nullable=True, description="Its coarse grey levels, which labels are tied to.")
    problem: str = pa.Field(nullable=True, description="Why there is no picture.")

    class Config:
        name = "visibility_frames"
        unique = ["query_id"]


class VisibilityScores(Table):
    """One row for each score of a known query."""

    query_id: str = pa.Field(description="The query.")
    memory: str = pa.Field(alias="strategy", description="The memory strategy.")
    model: str = pa.Field(description="The model that answered.")
    score: float = pa.Field(alias="loc", ge=0, le=1, description="The localization score.")

    class Config:
        name = "visibility_scores"
        unique = ["query_id", "strategy", "model"]


class VisibilityLabels(Table):
    """One row for each query of the main table. Hidden queries, and those people left undecided, are not here."""

    query_id: str = pa.Field(description="The query.")
    seen: bool = pa.Field(description="An answer is in view in the query frame.")
    pixels: int = pa.Field(ge=0, description="The pixels of its largest answer, whichever the source.")
    source: str = pa.Field(isin=["pixels", "official"], description="`pixels` (machine labels) or `official`.")

    class Config:
        name = "visibility_labels"
        unique = ["query_id"]


class _PerStrategy(Table):
    model_group: str = pa.Field(description="The models that are averaged.")
    memory: str = pa.Field(alias="strategy", description="The memory strategy.")


class _Cell(_PerStrategy):
    seen: bool = pa.Field(description="Whether these are the seen or the unseen queries.")
    n: int = pa.Field(ge=0, description="Queries that have a score.")
    mean: float = pa.Field(alias="loc", ge=0, le=1, nullable=True, description="The plain mean of the models' means.")
    delta: float = pa.Field(ge=-1, le=1, nullable=True, description="Less the baseline's, on queries that both have.")
    delta_ci_low: float = pa.Field(nullable=True, description="Its paired 95% interval, clustered by episode.")
    delta_ci_high: float = pa.Field(nullable=True, description="Its upper bound. Both are blank under two episodes.")
    loc_ci_low: float = pa.Field(ge=0, nullable=True, description="The 95% interval of `loc`, clustered by episode.")
    loc_ci_high: float = pa.Field(le=1, nullable=True, description="Its upper bound.")
    n_paired: int = pa.Field(ge=0, description="Queries that `delta` rests on.")
    n_models: int = pa.Field(ge=0, description="Models of the group that have a score here.")
    n_missing: int = pa.Field(ge=0, description="Scores that are lacking, of one for each query and model.")
    too_small: bool = pa.Field(description="A model's mean or difference rests on under 30 queries: do not cite it.")


class VisibilityAblation(_Cell):
    """One row for each model group, strategy and side (seen or unseen)."""

    class Config:
        name = "visibility_ablation"
        unique = ["model_group", "strategy", "seen"]


class VisibilityBreakdowns(_Cell):
    """The main table's cells on subsets of its queries or models, and on the hidden queries (never seen)."""

    breakdown: str = pa.Field(
        isin=["kind", "last_event", "model", "hidden", "sensitivity"],
        description="`kind`, `last_event`, `model`, `hidden` or `sensitivity`. For `model`, a group is one model.",
    )
    level: str = pa.Field(description="The kind, or `yes` or `no` for the last event. Otherwise `all`.")

    class Config:
        name = "visibility_breakdowns"
        unique = ["breakdown", "level", "model_group", "strategy", "seen"]


class VisibilityGain(_PerStrategy):
    """One row for each model group and strategy but the baseline: is its gain larger on unseen queries?"""

    n_seen: int = pa.Field(ge=0, description="Seen queries that both it and the baseline have a score for.")
    n_unseen: int = pa.Field(ge=0, description="Such unseen queries.")
    delta_seen: float = pa.Field(nullable=True, description="Its gain over the baseline on the seen queries.")
    delta_unseen: float = pa.Field(nullable=True, description="Its gain on the unseen queries.")
    gap: float = pa.Field(nullable=True, description="`delta_unseen` less `delta_seen`.")
    ci_low: float = pa.Field(nullable=True, description="The 95% interval of `gap`, clustered by episode.")
    ci_high: float = pa.Field(nullable=True, description="Its upper bound. Both need two episodes on each side.")
    p: float = pa.Field(ge=0, le=1, nullable=True, description="Of no gap. Under 0.05 where the interval is without 0.")
    p_holm: float = pa.Field(ge=0, le=1, nullable=True, description="`p`, Holm-corrected over the group's strategies.")
    too_small: bool = pa.Field(description="Either side is too small to cite, or a model has only one side.")
    verdict: str = pa.Field(
        isin=["larger", "smaller", "undecided"],
        description="The gain on unseen queries is `larger` or `smaller` by `p_holm`, or that is `undecided`.",
    )

    class Config:
        name = "visibility_gain"
        unique = ["model_group", "strategy"]


class VisibilityThresholds(VisibilityGain):
    """`visibility_gain` under the machine labels of other pixel thresholds. People's labels play no part."""

    threshold_px: int = pa.Field(ge=1, description="A query is seen from this many pixels.")

    class Config:
        name = "visibility_thresholds"
        unique = ["threshold_px", "model_group", "strategy"]


class VisibilityReview(Answer):
    """One answer on a query: each dropped label, and the pixel label of each query that has one."""

    query_id: str = pa.Field(description="The query.")
    seen: str = pa.Field(description="The answer.")

    class Config:
        name = "visibility_review"
