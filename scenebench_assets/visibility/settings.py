"""The `[visibility]` section."""

from typing import Annotated

from pydantic import Field

from scenebench_assets.core.settings import LaneSettings, ProjectPath, Renames
from scenebench_assets.formats.trajectories import PIXELS_PATH

BASELINE = "blind"
THRESHOLD_PX = 50
SENSITIVITY_PX = 200


class VisibilitySettings(LaneSettings):
    """Does memory help when the object is out of view?"""

    queries: ProjectPath
    """A table of `query_id`, `episode_id` and `answers`. Optional: `hidden`, `kind`, `is_last_event`, `query_frame`,
    `question`, and `trajectory` where a file holds several."""
    scores: ProjectPath
    """A table of `query_id`, `strategy`, `model` and `loc`, from 0 to 1."""
    trajectories: ProjectPath
    """Each query's HDF5 file, such as `episodes/{episode_id}/traj.h5`. Any column of the queries may be in braces."""
    camera: str = Field(min_length=1)
    """The camera whose pixels are counted."""
    pixels_path: str = Field(PIXELS_PATH, min_length=1)
    """Where the counts are in a file, from its root or its `traj_N` group."""
    videos: ProjectPath | None = None
    """That camera's video, one frame a trajectory row, such as `episodes/{episode_id}/{camera}.mp4`. The report and
    its review mode then show each query's frame."""
    baseline: str = BASELINE
    """The strategy that the others are compared with."""
    threshold_px: int = Field(THRESHOLD_PX, ge=1)
    """A query is seen when its largest answer has at least this many pixels."""
    sensitivity_px: int = Field(SENSITIVITY_PX, ge=1)
    """The sensitivity table leaves out seen queries with fewer pixels than this."""
    model_groups: dict[str, Annotated[list[str], Field(min_length=1)]] = {}
    """Models whose means are averaged, by group name. The first group leads the tables. Default: one group, `all`."""
    columns: Renames = {}
    """Our column names to yours, for the queries, the scores and the labels."""
