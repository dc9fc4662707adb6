"""One model's section: `[world_model.backend]`, or one of `[world_model.models]`."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from scenebench_assets.core.settings import ProjectPath, Settings
from scenebench_assets.core.user_code import FunctionName
from scenebench_assets.models.cosmos import CosmosSettings

Box = tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt]
"""x, y, width and height."""
Cause = Literal["time_shift", "space_shift", "channel_order", "colour_range", "other_episode"]


class _AnyModel(Settings):
    accept: list[Cause] = []
    """Findings of `frames_aligned` that are not to withhold this model's metrics. The report names them."""


class RecordedSettings(_AnyModel):
    """Predicted videos that were made elsewhere."""

    kind: Literal["recorded"]
    """Chooses this backend."""
    videos: ProjectPath
    """A template with `{episode_id}`, `{n}` and `{seed}`. One that has a single value may be left out."""
    crop: Box | None = None
    """The x, y, width and height of the prediction in its video. Default: the whole frame."""
    first_step: int | None = Field(None, le=1)
    """The step that a video's first frame shows: 0 for the conditioning frame, 1 for the first prediction, or -2 after
    two more frames of context. Default: 1 in a video with one frame for each step of the window or of the rest of the
    episode, otherwise 0."""

    def names(self, placeholder: str) -> bool:
        return any(f"{{{placeholder}{end}" in str(self.videos) for end in "}:")


class PythonSettings(_AnyModel):
    """A world model that is a Python function."""

    kind: Literal["python"]
    """Chooses this backend."""
    function: FunctionName
    """`module:function`, from an RGB frame and a chunk's action rows to one frame for each row. It is also given
    `seed` and `instruction` if it has parameters of those names."""
    checkpoint: ProjectPath | None = None
    """The file, folder or glob of its weights. Chunks are made again when their content changes. Without it, each run
    asks the model for a cached chunk, twice at most, to see whether it has changed."""
    version: str = ""
    """Change this text to have chunks made again for any other reason, such as a new release of a library."""


class CosmosModelSettings(_AnyModel, CosmosSettings):
    """Cosmos3 forward dynamics on a vLLM-Omni server. `url` is its address, such as `http://127.0.0.1:8000`."""


ModelSettings = Annotated[RecordedSettings | PythonSettings | CosmosModelSettings, Field(discriminator="kind")]
