"""The settings of `[audit]` that concern models and labels."""

from typing import Self

from pydantic import Field, model_validator

from scenebench_assets.core.settings import LaneSettings, ProjectPath
from scenebench_assets.models.judge import JudgeSettings


class ScreeningSettings(LaneSettings):
    screening: ProjectPath | None = None
    """Model labels made elsewhere: `source`, `episode_index`, `start_frame`, `category`, and optionally `reason`."""
    judge: JudgeSettings | None = None
    """A vision-language model that screens each sampled window. Without it or `screening`, nothing is screened."""
    target_width: float = Field(0.05, gt=0, lt=1)
    """The width wanted of a human-corrected interval, end to end. The report says how many more labels it needs."""
    scene_pairs: int = Field(200, ge=0, le=10_000)
    """How many pairs of similar scenes with different atomic actions to retrieve. 0 turns the search off."""
    scene_encoder: str = "facebook/dinov2-small"
    """The DINO model that compares scenes: a Hugging Face name, or a folder."""
    scene_px: int = Field(224, ge=28, le=1024)
    """The side that frames are resized to for that model. Time grows with its square."""
    level_ablation: ProjectPath | None = None
    """Predicted and true end-effector positions under each mask mode, one row a step: `mask_mode`, `rollout`,
    `trajectory_id`, `step`, `pred_x_m` to `pred_z_m`, `true_x_m` to `true_z_m`, optionally `arm`, `episode_id`."""

    @model_validator(mode="after")
    def _one_source_of_model_labels(self) -> Self:
        if self.screening and self.judge:
            raise ValueError("set `screening` or `[audit.judge]`, not both: a rate must come from one model")
        return self
