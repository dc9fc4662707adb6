"""The `[exec]` section."""

from typing import Self

from pydantic import Field, model_validator

from scenebench_assets.core.settings import LaneSettings, ProjectPath, Renames


class ExecSettings(LaneSettings):
    """Scores what the robot did. It needs `predictions`, `results` or both."""

    queries: ProjectPath | None = None
    """What was asked: `query_id` and `answers`. Results that give each episode's `success` need none."""
    predictions: ProjectPath | None = None
    """Where each cell would go: `query_id`, `cell` and `targets`. They are exported as plans to `out/plans/`."""
    results: ProjectPath | None = None
    """What happened, as tables, vla-evaluation-harness files or RoboLab output. Leave it out until plans have run."""
    reach_radius_m: float | None = Field(None, gt=0)
    """How near counts as reached. Required once a result gives a distance or position; benchmarks use 0.25 to 2."""
    strata: list[str] = []
    """Columns of the queries or results. Each of their values gets its own rows, and unpaired trials meet within it."""
    paired: bool = True
    """Equal query ids are the same trial in every cell. Set it to false where they only count each cell's trials."""
    columns: Renames = {}
    """Our column names to yours: `cell = "policy"`. A list, `query_id = ["task", "episode"]`, joins several."""

    @model_validator(mode="after")
    def _has_input(self) -> Self:
        if self.predictions is None and self.results is None:
            raise ValueError("set `predictions`, `results` or both")
        return self
