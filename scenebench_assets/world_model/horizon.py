"""How error grows with the time imagined, against persistence."""

import math

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Built
from scenebench_assets.stats.means import cluster_margin, mean_interval
from scenebench_assets.world_model.metrics import MEASURES
from scenebench_assets.world_model.settings import WorldModelSettings


def improvement(model: np.ndarray, persistence: np.ndarray) -> tuple[float, float, float]:
    """One less the ratio of two paired means, with its delta-method interval. NaN where nothing ever moved."""
    if not persistence.any():
        return math.nan, math.nan, math.nan
    ratio = float(model.sum() / persistence.sum())
    margin = cluster_margin((model - ratio * persistence) / persistence.sum())
    return 1 - ratio, 1 - ratio - margin, float(np.minimum(1 - ratio + margin, 1))


def wm_horizon(settings: WorldModelSettings, metrics: pd.DataFrame, n_planned: int | None = None) -> Built:
    """From a frame like `wm_frame_metrics`. `n_planned` counts the episodes that failed as well."""
    ends = metrics[metrics["step"].isin(settings.chunk_ends)]
    by_episode = ends.groupby(["n", "step", "episode_id"])[MEASURES].mean()
    planned, records = n_planned or metrics["episode_id"].nunique(), []
    for (n, step), group in by_episode.groupby(["n", "step"]):
        _, low, high = mean_interval(group["lpips"])
        gain = improvement(group["lpips"].to_numpy(), group["lpips_persistence"].to_numpy())
        records.append(
            {
                "n": n,
                "step": step,
                "horizon_s": (step - settings.anchor(n, step)) / settings.fps,
                "n_episodes": len(group),
                "n_failed": planned - len(group),
                **group.mean(),
                "lpips_ci_low": float(np.maximum(low, 0)),
                "lpips_ci_high": high,
                **dict(zip(("improvement", "ci_low", "ci_high"), gain, strict=True)),
                "lpips_net": settings.lpips_net,
            }
        )
    frame = pd.DataFrame(records)
    return Built(frame, facts={"lpips_net": settings.lpips_net, **_crossings(frame, settings)})


def open_loop(table: pd.DataFrame, chunk: int) -> pd.DataFrame:
    """The rows of `wm_horizon` for the longest condition, up to its first re-grounding."""
    return table[(table["n"] == table["n"].max()) & (table["step"] <= table["n"] * chunk)]


def _crossings(table: pd.DataFrame, settings: WorldModelSettings) -> dict[str, float | None]:
    """The first horizon at which the model's mean is no better than persistence, and at which that is in doubt."""
    if table.empty:
        return {"first_not_better_s": None, "first_in_doubt_s": None}
    curve = open_loop(table, settings.chunk)
    crossed = {"first_not_better_s": ~(curve["improvement"] > 0), "first_in_doubt_s": ~(curve["ci_low"] > 0)}
    return {name: float(curve.loc[at, "horizon_s"].min()) if at.any() else None for name, at in crossed.items()}
