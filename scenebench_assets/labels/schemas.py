"""The tables that set people's labels beside the machine's."""

import pandas as pd
import pandera.pandas as pa

from scenebench_assets.core.schema import NAME, Table


class _Answer(Table):
    rater: str = pa.Field(metadata=NAME, description="Who answered. Empty where a label file names nobody.")
    rater_kind: str = pa.Field(
        isin=("human", "model", "machine"), description="`human` or `model` from a file, or the lane's own `machine`."
    )
    unused: str = pa.Field(nullable=True, description="Why the label no longer fits and is not used. Blank if it is.")
    file: str = pa.Field(nullable=True, description="The label file, within the lane's label folder.")
    row: pd.Int64Dtype = pa.Field(nullable=True, description="Its row in that file.")


class VisibilityReview(_Answer):
    """One answer on a query: each dropped label, and the pixel label of each query that has one."""

    query_id: str = pa.Field(description="The query.")
    seen: str = pa.Field(description="The answer.")

    class Config:
        name = "visibility_review"


class AuditReview(_Answer):
    """One answer on a window: each dropped label, and the screening's label of each window that has one."""

    source: str = pa.Field(description="The dataset.")
    episode_index: pd.Int64Dtype = pa.Field(description="The episode.")
    start_frame: pd.Int64Dtype = pa.Field(description="The window's current frame.")
    category: str = pa.Field(description="The answer.")

    class Config:
        name = "audit_review"


class WmReview(_Answer):
    """One answer on a rollout: each dropped verdict, and the judge's verdict of each rollout that has one."""

    episode_id: str = pa.Field(description="The episode.")
    n: pd.Int64Dtype = pa.Field(description="Chunks imagined before a real frame is fed in again.")
    seed: pd.Int64Dtype = pa.Field(description="The rollout's seed.")
    verdict: str = pa.Field(description="The answer.")

    class Config:
        name = "wm_review"
