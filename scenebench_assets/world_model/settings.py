"""The `[world_model]` section."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from scenebench_assets.core.settings import LaneSettings, ProjectPath, Renames, Settings
from scenebench_assets.core.user_code import FunctionName
from scenebench_assets.models import cosmos
from scenebench_assets.models.cosmos import CosmosSettings
from scenebench_assets.models.judge import JudgeSettings


def _distinct(values: list[int]) -> list[int]:
    if not values or len(set(values)) < len(values):
        raise ValueError("this needs one value at least, and none twice")
    return values


class RecordedSettings(Settings):
    """Predicted videos that were made elsewhere."""

    kind: Literal["recorded"]
    """Chooses this backend."""
    videos: ProjectPath
    """A template with `{episode_id}`, `{n}` and `{seed}`. One that has a single value may be left out."""


class PythonSettings(Settings):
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


class WorldModelSettings(LaneSettings):
    """Replays real episodes' actions through a world model, and compares what it draws with what happened."""

    episodes: ProjectPath
    """A table of episodes, a RoboLab output folder or a LeRobot dataset."""
    outcomes: ProjectPath | None = None
    """For a LeRobot dataset that records no success: a table of `episode_id` (its index) and `success`."""
    cameras: tuple[str, ...] | None = None
    """In a RoboLab or LeRobot folder: one camera, or the wrist, left and right ones. Default: DROID's three."""
    composite_width: int = Field(640, ge=64, le=4096, multiple_of=32)
    """Three cameras become one frame this wide: the wrist view at 16:9, above the other two at half its size."""
    sample_size: PositiveInt | None = None
    """Episodes to select, balanced by outcome and task. Default: all."""
    sample_seed: NonNegativeInt = 0
    """Seeds the selection, and the control's choice of another episode."""
    steps_before_close: NonNegativeInt | None = None
    """Start a window that has no `start_frame` this many steps before the gripper first closes. Default: at step 0."""
    gripper_closed: Literal["high", "low"] | None = None
    """Which end of the gripper signal means closed. Default: `low` in ten-column action rows, otherwise `high`."""
    n: Annotated[list[PositiveInt], AfterValidator(_distinct), AfterValidator(sorted)] = [1, 2, 4, 8]
    """The conditions: chunks imagined before a real frame is fed in again."""
    chunk: int = Field(16, ge=1, le=1024)
    """Steps that one call of the model predicts."""
    steps: int = Field(128, ge=1, le=100_000)
    """Steps in a window, after its conditioning frame."""
    fps: float = Field(15, gt=0, le=1000)
    """Steps a second."""
    video_fps: float | None = Field(None, gt=0)
    """The real videos' frame rate, where it is not `fps`. Each step then gets the latest frame at or before it."""
    action_fps: float | None = Field(None, gt=0)
    """The rate of the recorded poses, where it is a multiple of `fps`."""
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], AfterValidator(_distinct)] = [0]
    """The model's seeds. With several, their spread is reported."""
    view: tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt] | None = None
    """The x, y, width and height to score. Default: the whole frame."""
    lpips_net: Literal["alex", "vgg"] = "alex"
    """The LPIPS backbone. It is named on every output, since the two are not comparable."""
    lpips_weights: ProjectPath | None = None
    """A `.pth` or `.safetensors` file of torchvision's weights for that backbone, in place of the download."""
    control: bool = False
    """Also replay each episode with another's actions, to show whether the model listens to them."""
    min_accuracy: float = Field(0.9, gt=0, le=1)
    """A horizon is trusted if outcome accuracy is shown to be this or more, there and at each shorter one."""
    dynamic_motion_m: float = Field(0.02, gt=0)
    """An episode is dynamic if an object moves this far within the window."""
    dynamic_change: float = Field(0.05, gt=0, le=1)
    """With no record of objects or events, it is dynamic if this share of the view ever differs from step 0."""
    backend: Annotated[RecordedSettings | PythonSettings | CosmosSettings, Field(discriminator="kind")] | None = None
    """Where predictions come from. Without one, only dropped verdicts are summarized."""
    judge: JudgeSettings | None = None
    """A vision-language model that gives each rollout a verdict. Dropped labels take precedence."""
    columns: Renames = {}
    """Our column names, mapped to those of the episode table and the label files."""

    @property
    def generates(self) -> bool:
        return isinstance(self.backend, PythonSettings | CosmosSettings)

    @property
    def action_stride(self) -> int:
        return round((self.action_fps or self.fps) / self.fps)

    @property
    def frames_per_step(self) -> float:
        return (self.video_fps or self.fps) / self.fps

    @property
    def chunk_ends(self) -> list[int]:
        return [*range(self.chunk, self.steps, self.chunk), self.steps]

    def anchor(self, n: int, step: int) -> int:
        """The last real frame that condition `n` was given before it predicted `step`."""
        return (step - 1) // (n * self.chunk) * n * self.chunk

    def horizon_s(self, n: int) -> float:
        return min(n * self.chunk, self.steps) / self.fps

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        template = str(self.backend.videos) if isinstance(self.backend, RecordedSettings) else "{n}{seed}"
        faults = {
            "`cameras` is one camera, or three: wrist, left and right": len(self.cameras or "1") not in (1, 3),
            "`action_fps` must be a multiple of `fps`": self.action_fps
            and abs(self.action_stride * self.fps - self.action_fps) > 1e-3 * self.action_fps,
            "`steps` must be a multiple of `chunk`": self.generates and self.steps % self.chunk,
            f"Cosmos predicts {cosmos.CHUNK} steps a call, so `chunk` must be that": self.chunk != cosmos.CHUNK
            and isinstance(self.backend, CosmosSettings),
            "`backend.videos` needs `{n}`, or `n` must be a single condition": len(self.n) > 1
            and "{n}" not in template
            and "{n:" not in template,
            "`backend.videos` needs `{seed}` with several seeds": len(self.seeds) > 1 and "{seed" not in template,
            "`control` needs the cosmos or the python backend": self.control and not self.generates,
            "`judge` needs a backend, whose final frames it looks at": self.judge and not self.backend,
        }
        if problems := [problem for problem, found in faults.items() if found]:
            raise ValueError(". ".join(problems))
        return self
