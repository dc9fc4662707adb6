"""The `[world_model]` section."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self

import pandas as pd
from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt, model_validator

from scenebench_assets.core.settings import LaneSettings, ProjectPath, Renames
from scenebench_assets.models import cosmos
from scenebench_assets.models.judge import JudgeSettings
from scenebench_assets.world_model.model_settings import (
    Box,
    CosmosModelSettings,
    ModelSettings,
    PythonSettings,
    RecordedSettings,
)

ONLY_MODEL, ONLY_VIEW = "model", "all"
"""What the tables call a model and a view that the settings do not name."""


def _name(text: str) -> str:
    if not text or text != text.strip() or not text.isprintable():
        raise ValueError("a name must be printable text, with no space at either end")
    return text


_Name = Annotated[str, AfterValidator(_name)]


def _distinct(values: list[int]) -> list[int]:
    if not values or len(set(values)) < len(values):
        raise ValueError("this needs one value at least, and none twice")
    return values


def _is_one_clip(model: Any) -> bool:
    """For a model's section, which may not have been validated yet."""
    given = model if isinstance(model, dict) else getattr(model, "__dict__", {})
    return given.get("kind") == "recorded" and not any(mark in str(given.get("videos")) for mark in ("{n}", "{n:"))


class WorldModelSettings(LaneSettings):
    """Replays real episodes' actions through a world model, and compares what it draws with what happened."""

    episodes: ProjectPath
    """A table of episodes, a RoboLab output folder or a LeRobot dataset."""
    outcomes: ProjectPath | None = None
    """For a LeRobot dataset that records no success: a table of `episode_id` (its index) and `success`."""
    cameras: tuple[str, ...] | None = None
    """In a RoboLab or LeRobot folder: one camera, or the wrist, left and right ones. Default: DROID's three."""
    real_crop: Box | None = None
    """The x, y, width and height of the truth in its video. Default: the whole frame."""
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
    """The conditions: chunks imagined before a real frame is fed in again. Recorded videos without `{n}` need neither
    `n` nor `chunk`: each is then one open-loop clip."""
    chunk: int = Field(16, ge=0, le=100_000)
    """Steps that one call of the model predicts."""
    steps: int = Field(128, ge=0, le=100_000)
    """Steps in a window, after its conditioning frame. For open-loop clips the default is 0, their usual length."""
    fps: float = Field(15, gt=0, le=1000)
    """Steps a second."""
    video_fps: float | None = Field(None, gt=0)
    """The real videos' frame rate, where it is not `fps`. Each step then gets the latest frame at or before it."""
    action_fps: float | None = Field(None, gt=0)
    """The rate of the recorded poses, where it is a multiple of `fps`."""
    seeds: Annotated[list[Annotated[int, Field(ge=0, lt=2**32)]], AfterValidator(_distinct)] = [0]
    """The model's seeds. With several, their spread is reported."""
    view: Box | None = None
    """The x, y, width and height to score, inside any crop. Default: the whole frame."""
    views: dict[_Name, Box] = {}
    """In place of `view`: several by name, such as one a camera. Each gets a score, and other tables their mean."""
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
    backend: ModelSettings | None = None
    """Where one model's predictions come from. Without this or `models`, only dropped verdicts are summarized."""
    models: dict[_Name, ModelSettings] = {}
    """In place of `backend`: models to compare, by name. Each takes what `[world_model.backend]` takes."""
    judge: JudgeSettings | None = None
    """A vision-language model that gives each rollout a verdict. Dropped labels take precedence."""
    columns: Renames = {}
    """Our column names, mapped to those of the episode table and the label files."""

    @property
    def backends(self) -> dict[str, ModelSettings]:
        return {ONLY_MODEL: self.backend} if self.backend else self.models

    @property
    def model_names(self) -> list[str]:
        return list(self.models) or [ONLY_MODEL]

    @property
    def generates(self) -> bool:
        return any(not isinstance(model, RecordedSettings) for model in self.backends.values())

    @property
    def has_cosmos(self) -> bool:
        return any(isinstance(model, CosmosModelSettings) for model in self.backends.values())

    def fitted(self, table: pd.DataFrame, column: str = "steps") -> Self:
        """With the length of open-loop clips, from one of the lane's tables, where it was left to the files."""
        if self.steps or table.empty:
            return self
        return self.model_copy(update=dict.fromkeys(("steps", "chunk"), int(table[column].max())))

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

    @model_validator(mode="before")
    @classmethod
    def _open_loop(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.keys() & {"n", "chunk"}:
            return given
        named = given.get("models")
        models = named.values() if named and isinstance(named, dict) else [given.get("backend")]
        if all(map(_is_one_clip, models)):
            steps = given.get("steps", 0)
            return given | {"n": [1], "steps": steps, "chunk": steps if type(steps) is int and steps > 0 else 0}
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        is_clip = self.backends and not self.generates and self.n == [1] and self.chunk == self.steps
        faults = {
            "give `backend` for one model, or `models` for several, and not both": self.backend and self.models,
            "give `view` or `views`, and not both": self.view and self.views,
            "`cameras` is one camera, or three: wrist, left and right": len(self.cameras or "1") not in (1, 3),
            "`action_fps` must be a multiple of `fps`": self.action_fps
            and abs(self.action_stride * self.fps - self.action_fps) > 1e-3 * self.action_fps,
            "`steps` and `chunk` must be 1 or more": not (self.steps and self.chunk) and not is_clip,
            "`steps` must be a multiple of `chunk`": self.generates and self.chunk and self.steps % self.chunk,
            f"Cosmos predicts {cosmos.CHUNK} steps a call, so `chunk` must be that": self.chunk != cosmos.CHUNK
            and self.has_cosmos,
            "`control` needs the cosmos or the python backend": self.control and not self.generates,
            "`judge` needs a backend, whose final frames it looks at": self.judge and not self.backends,
        }
        if problems := [*(problem for problem, found in faults.items() if found), *self._model_problems()]:
            raise ValueError(". ".join(problems))
        return self

    def section(self, model: str) -> str:
        return f"models.{model}" if self.models else "backend"

    def _model_problems(self) -> Iterator[str]:
        functions = [model.function.name for model in self.models.values() if isinstance(model, PythonSettings)]
        if len(set(functions)) < len(functions):
            yield "each Python model needs a `function` of its own, since a function is not told its `checkpoint`"
        servers = {(one.model, one.url) for one in self.models.values() if isinstance(one, CosmosModelSettings)}
        if len(dict(servers)) < len(servers):
            yield "two Cosmos servers need two `model` names, under which their chunks are cached"
        for name, model in self.backends.items():
            section = self.section(name)
            if isinstance(model, RecordedSettings):
                if len(self.n) > 1 and not model.names("n"):
                    yield f"`{section}.videos` needs `{{n}}`, or `n` must be a single condition"
                if len(self.seeds) > 1 and not model.names("seed"):
                    yield f"`{section}.videos` needs `{{seed}}` with several seeds"
            if isinstance(model, CosmosModelSettings) and abs(self.fps / model.trained_fps - 1) > 0.01:
                yield (
                    f"`{section}` was trained on {model.trained_fps:g} steps a second, so at `fps = {self.fps:g}` its "
                    f"moves would have the wrong size. Set `fps = {model.trained_fps:g}`, with `video_fps` for slower "
                    "videos, or `trained_fps` for a checkpoint that was trained at another rate"
                )
