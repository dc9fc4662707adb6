"""What the lanes' tables share that set people's labels beside the machine's."""

import pandas as pd
import pandera.pandas as pa

from scenebench_assets.core.schema import NAME, Table


class Answer(Table):
    """A lane adds its keys and its value."""

    rater: str = pa.Field(metadata=NAME, description="Who answered. Empty where a label file names nobody.")
    rater_kind: str = pa.Field(
        isin=("human", "model", "machine"), description="`human` or `model` from a file, or the lane's own `machine`."
    )
    unused: str = pa.Field(nullable=True, description="Why the label no longer fits and is not used. Blank if it is.")
    judged: str = pa.Field(nullable=True, description="The `case_digest` or `rollout` that the label is tied to.")
    labelled_at: str = pa.Field(nullable=True, description="When it was given, where its file says so.")
    replaces: str = pa.Field(nullable=True, description="The rater's undated answer that this one corrects.")
    file: str = pa.Field(nullable=True, description="The label file, within the lane's label folder.")
    row: pd.Int64Dtype = pa.Field(nullable=True, description="Its row in that file.")
