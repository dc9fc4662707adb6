"""The `[exec]` section."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from scenebench_assets.core.errors import some
from scenebench_assets.core.settings import LaneSettings, ProjectPath, Renames, Settings
from scenebench_assets.formats.cells import as_name, as_text, normalized

Word = Annotated[str, BeforeValidator(lambda given: as_name(as_text(given) or "") or "")]
"""As a table's cell would read, so that `5` and `"5"` are one."""
type RateUnit = Literal["share", "percent", "count"]


class Words(Settings):
    """What your own words mean in one yes-or-no column: `[exec.values.success]`. Letter case does not matter."""

    yes: list[Word] = []
    """Words for a success."""
    no: list[Word] = []
    """Words for a failure."""
    missing: list[Word] = []
    """Words for a trial that has no result."""

    @model_validator(mode="after")
    def _one_meaning(self) -> Self:
        yes, no, missing = ({word.casefold() for word in words} for words in (self.yes, self.no, self.missing))
        if twice := (yes & no) | (missing & (yes | no)):
            raise ValueError(f"{some(sorted(twice))} can have only one meaning")
        return self


class Gate(Settings):
    """The check `no_regression`, which fails the run unless a drop of more than `margin` is ruled out."""

    baseline: Word
    """The cell to hold up to."""
    candidate: Word
    """The cell that must not be worse."""
    margin: float = Field(0.05, ge=0, lt=1)
    """The largest drop in the success rate that you accept: 0.05 is five points."""
    track: Word | None = None
    """Default: every track on which the baseline ran."""

    @model_validator(mode="after")
    def _two_cells(self) -> Self:
        if self.baseline == self.candidate:
            raise ValueError("`baseline` and `candidate` are the same cell")
        return self


class ExecSettings(LaneSettings):
    """Scores what the robot did. It needs `predictions`, `results` or both."""

    queries: ProjectPath | None = None
    """What was asked: `query_id` and `answers`. Results that give each episode's `success` need none."""
    predictions: ProjectPath | None = None
    """Where each cell would go: `query_id`, `cell` and `targets`. They are exported as plans to `out/plans/`."""
    results: ProjectPath | None = None
    """What happened: tables, or the files of LeRobot, vla-evaluation-harness, RoboTwin or RoboLab. `{name}` in the path
    is a column. Leave it out until plans have run."""
    reach_radius_m: float | None = Field(None, gt=0)
    """How near counts as reached. Required once a result gives a distance or position; benchmarks use 0.25 to 2."""
    strata: list[str] = []
    """Columns of the queries or results. Each gets a grid with a column a value, and unpaired trials meet within it."""
    metrics: list[str] = []
    """Numeric columns to average beside success, such as a reward, a partial score or a time."""
    paired: bool = True
    """Equal query ids are the same trial in every cell. Set it to false where they only count each cell's trials."""
    n_trials: int | None = Field(None, ge=1)
    """The trials behind each count or rate, for rows that have no `n_trials` of their own."""
    rate_unit: RateUnit | None = None
    """What a bare number is in `success_rate` or a wide sheet. Needed only where the numbers leave it open."""
    reference_track: Word | None = None
    """The track that the others are compared with, such as `real`. Its tables come first."""
    columns: Renames = {}
    """Our column names to yours: `cell = "policy"`. A list, `query_id = ["task", "episode"]`, joins several."""
    values: dict[Literal["success", "reached", "lifted", "claimed_done"], Words] = {}
    """Your own words for yes and no, by column."""
    wide: dict[Word, str] = {}
    """For a sheet with one column a cell: `ours = "ours_success"`."""
    across: dict[str, list[str] | dict[Word, str]] = {}
    """For a sheet with one column a suite or track: `suite = ["spatial", "goal"]`, or `track = {real = "real_sr"}`."""
    order: dict[str, list[Word]] = {}
    """Of the grid's rows (`cell`) and of a `strata` column's values. Others follow by number, or as in the files."""
    names: dict[str, dict[Word, str]] = {}
    """What the grid prints for a `cell` or a `strata` column's value: `cell = {pi05 = "π0.5"}`."""
    gate: Gate | None = None
    """Fails the run where a candidate may be worse than a baseline."""

    @model_validator(mode="after")
    def _fits_together(self) -> Self:
        if self.predictions is None and self.results is None:
            raise ValueError("set `predictions`, `results` or both")
        if len(self.across) + bool(self.wide) > 1:
            raise ValueError("a sheet's columns can stand for one thing only: give `wide`, or one entry in `across`")
        known = {"cell", *map(normalized, self.strata)}
        for setting, given in (("order", self.order), ("names", self.names)):
            if unknown := [name for name in given if normalized(name) not in known]:
                raise ValueError(f"`{setting}` is for `cell` and the `strata` columns, and `{unknown[0]}` is neither")
        return self
