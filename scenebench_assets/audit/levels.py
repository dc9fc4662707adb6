"""Level ablation: how far predicted end-effector positions stray when levels of the instruction are hidden."""

import re

import numpy as np
import pandas as pd
import pandera.pandas as pa

from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.schema import Table
from scenebench_assets.formats.cells import alike_names
from scenebench_assets.formats.tables import Field, row_error, typed
from scenebench_assets.stats.means import mean_interval, p_value
from scenebench_assets.stats.proportions import holm

ROLLOUTS = ("single_window", "autoregressive")
_PREDICTED = [f"pred_{axis}_m" for axis in "xyz"]
_TRUE = [f"true_{axis}_m" for axis in "xyz"]
_POINT = ["rollout", "episode_id", "trajectory_id", "arm", "step"]
_SAME_TRUTH_M = 1e-3
_REACH_M = 20

FIELDS = (
    Field("mask_mode", "name", required=True),
    Field("rollout", "choice", required=True, choices=ROLLOUTS, synonyms={"true_feedback": "single_window"}),
    Field("trajectory_id", "name", required=True),
    Field("step", "integer", required=True),
    Field("episode_id", "name"),
    Field("arm", "name"),
    *(Field(name, "number", required=True, blanks=True) for name in _PREDICTED),
    *(Field(name, "number", required=True) for name in _TRUE),
)
SAME_POINTS = Check("same_points", "warn", "Every mask mode has a prediction for every point of its kind of rollout.")
IN_METRES = Check("in_metres", "warn", f"The true positions are mostly within {_REACH_M} of the origin, as metres are.")


class LevelAblation(Table):
    """Position error for one mask mode and kind of rollout."""

    rollout: str = pa.Field(isin=ROLLOUTS, description="Single windows with true feedback, or autoregressive.")
    mask_mode: str = pa.Field(description="The levels that the model was shown.")
    reference: str = pa.Field(description="The mode that `delta_mm` is against: the one that shows the most levels.")
    n_trajectories: int = pa.Field(ge=0, description="Trajectories with a prediction.")
    n_points: int = pa.Field(ge=0, description="Predicted positions.")
    n_missing: int = pa.Field(ge=0, description="Points of this kind of rollout that the mode has no prediction for.")
    rmse_mm: float = pa.Field(ge=0, nullable=True, description="Root mean squared 3-D distance from the truth.")
    ci_low: float = pa.Field(ge=0, nullable=True, description="Lower 95% bound, clustered by episode or trajectory.")
    ci_high: float = pa.Field(ge=0, nullable=True, description="Upper 95% bound.")
    rmse_axis_mm: float = pa.Field(ge=0, nullable=True, description="The RMSE of one coordinate: `rmse_mm` / √3.")
    delta_mm: float = pa.Field(nullable=True, description="RMSE less the reference's, on the points that both have.")
    delta_ci_low: float = pa.Field(nullable=True, description="Lower 95% bound of that paired difference.")
    delta_ci_high: float = pa.Field(nullable=True, description="Upper 95% bound.")
    n_paired: int = pa.Field(ge=0, description="The episodes, or else trajectories, that the difference rests on.")
    p_holm: float = pa.Field(
        ge=0, le=1, nullable=True, description="Its paired t-test, Holm-adjusted over this kind of rollout's modes."
    )

    class Config:
        name = "level_ablation"
        unique = ["rollout", "mask_mode"]


def ablate_levels(positions: pd.DataFrame) -> TableResult:
    """XYZ RMSE for each mask mode, from one row for each mode and step with the columns of `FIELDS`."""
    points = typed(positions, FIELDS).fillna({"arm": "", "episode_id": ""})
    _refuse_contradictions(points)
    points["squared_mm"] = np.square(1000 * (points[_PREDICTED].to_numpy() - points[_TRUE].to_numpy())).sum(axis=1)
    modes = list(points["mask_mode"].unique())
    rows = []
    for rollout in ROLLOUTS:
        errors = points[points["rollout"] == rollout].pivot(index=_POINT, columns="mask_mode", values="squared_mm")
        given = [mode for mode in modes if mode in errors]
        reference = max(given, key=_levels_shown, default="")
        names = {"rollout": rollout, "reference": reference}
        rows += [names | {"mask_mode": mode} | _scores(errors[mode], errors[reference]) for mode in given]
    table = pd.DataFrame(rows)
    tested = table[table["mask_mode"] != table["reference"]].dropna(subset="p")
    table["p_holm"] = tested.groupby("rollout")["p"].transform(lambda p: holm(p.to_numpy()))
    short = table.loc[table["n_missing"] > 0, ["rollout", "mask_mode", "n_missing"]]
    distance = np.median(np.linalg.norm(points[_TRUE], axis=1))
    units = f"the median true position is {distance:,.0f} from the origin. Is it in millimetres rather than metres?"
    lacking = "mask modes that lack some predictions, so that their RMSE is over other points"
    same_points = SAME_POINTS.none_of(short, lacking)
    if alike := alike_names(modes):
        same_points = SAME_POINTS.failed(f"{' and '.join(alike[0])} differ only in case, and count as two modes", short)
    outcomes = [
        same_points,
        IN_METRES.failed(units) if distance > _REACH_M else IN_METRES.passed(),
    ]
    return TableResult(table.drop(columns="p"), outcomes)


def _levels_shown(mode: str) -> int:
    return 3 if mode.lower() in ("full", "all") else len(set(re.findall("l[123]", mode.lower())))


def _refuse_contradictions(points: pd.DataFrame) -> None:
    if points.empty:
        raise InputError("[audit] level_ablation has no rows")
    if (repeated := points.duplicated(["mask_mode", *_POINT])).any():
        raise row_error(points[repeated].iloc[0], "this step is given twice. Two arms need an `arm` column")
    first = points.groupby(_POINT)[_TRUE].transform("first")
    if (differs := ((points[_TRUE] - first).abs() > _SAME_TRUTH_M).any(axis=1)).any():
        raise row_error(points[differs].iloc[0], "the true position differs from another mask mode's for this step")


def _scores(squared: pd.Series, reference: pd.Series) -> dict[str, float]:
    known, paired = squared.dropna(), (squared - reference).dropna()
    rmse, low, high = np.sqrt(np.clip(mean_interval(known, _clusters(known)), 0, None))
    # √a - √b = (a - b)/(√a + √b), which carries the paired interval of squared errors over to the RMSE.
    both = squared[paired.index].mean() ** 0.5 + reference[paired.index].mean() ** 0.5
    delta, delta_low, delta_high = np.divide(mean_interval(paired, _clusters(paired)), both or 1)
    n_paired = _clusters(paired).nunique()
    return {
        "n_trajectories": known.index.droplevel(["arm", "step"]).nunique(),
        "n_points": len(known),
        "n_missing": len(squared) - len(known),
        "rmse_mm": rmse,
        "ci_low": low,
        "ci_high": high,
        "rmse_axis_mm": rmse / np.sqrt(3),
        "delta_mm": delta,
        "delta_ci_low": delta_low,
        "delta_ci_high": delta_high,
        "n_paired": n_paired,
        "p": p_value(delta, delta_high - delta, n_paired),
    }


def _clusters(errors: pd.Series) -> pd.Index:
    episodes = errors.index.get_level_values("episode_id")
    return episodes.where(episodes != "", errors.index.get_level_values("trajectory_id"))
