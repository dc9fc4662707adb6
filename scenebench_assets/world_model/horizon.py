"""How error grows with the time imagined, against persistence."""

import math

import numpy as np
import pandas as pd
import scipy

from scenebench_assets.core.checks import TableResult
from scenebench_assets.stats.means import cluster_margin, mean_interval
from scenebench_assets.world_model.claims import FEWEST_EPISODES, beats_persistence
from scenebench_assets.world_model.metrics import MEASURES
from scenebench_assets.world_model.per_model import joined, split
from scenebench_assets.world_model.settings import WorldModelSettings


def imagined_s(settings: WorldModelSettings, n: int, step: int) -> float:
    """The horizon of a frame: the time since condition `n` was last given a real one."""
    return (step - settings.anchor(n, step)) / settings.fps


def improvement(model: np.ndarray, persistence: np.ndarray) -> tuple[float, float, float]:
    """One less the ratio of two paired means, with its 95% interval. NaN where nothing ever moved.

    The interval spans the delta method's and Fieller's. The first is far too narrow where a few episodes hold most of
    the motion, and the second where the model's error has a floor. A lower bound that does not exist is NaN.
    """
    if not persistence.any():
        return math.nan, math.nan, math.nan
    ratio = float(model.sum() / persistence.sum())
    if len(model) < 2:
        return 1 - ratio, math.nan, math.nan
    margin = cluster_margin((model - ratio * persistence) / persistence.sum())
    least, most = _fieller(model, persistence)
    low = 1 - max(most, ratio + margin) if math.isfinite(most) else math.nan
    # Where little moves, the delta method's margin outgrows any ratio, even of a model that is plainly worse.
    certain = _fieller(model, persistence, 0.999)[0] if len(model) >= FEWEST_EPISODES else 0.0
    return 1 - ratio, low, 1 - max(min(least, ratio - margin), certain)


def _fieller(model: np.ndarray, persistence: np.ndarray, level: float = 0.95) -> tuple[float, float]:
    """The least and greatest ratio r of 0 or more at which a paired t-test accepts `model` = r × `persistence`."""
    count, means = len(model), np.array([model.mean(), persistence.mean()])
    spread = np.cov(model, persistence) * scipy.special.stdtrit(count - 1, (1 + level) / 2) ** 2 / count
    # It accepts where a r² − 2 b r + c ≤ 0.
    (c, b), (_, a) = np.outer(means, means) - spread
    root = math.sqrt(max(b * b - a * c, 0))
    return float(c / (b + root)) if c > 0 else 0.0, float((b + root) / a) if a > 0 else math.inf


def wm_horizon(settings: WorldModelSettings, metrics: pd.DataFrame, n_planned: int | None = None) -> TableResult:
    """From a frame like `wm_frame_metrics`. `n_planned` counts the episodes that failed as well."""
    settings = settings.fitted(metrics, "step")
    return joined({name: _of_model(settings, own, n_planned) for name, own in split(metrics).items()})


def _of_model(settings: WorldModelSettings, metrics: pd.DataFrame, n_planned: int | None) -> TableResult:
    if metrics.empty:
        return TableResult(pd.DataFrame(), facts={"lpips_net": settings.lpips_net, "beats_persistence_s": None})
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
                "horizon_s": imagined_s(settings, n, step),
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
    beaten_s = beats_persistence(open_loop(frame, settings.chunk)).held_s
    return TableResult(frame, facts={"lpips_net": settings.lpips_net, "beats_persistence_s": beaten_s})


def open_loop(table: pd.DataFrame, chunk: int) -> pd.DataFrame:
    """The rows of `wm_horizon` for the longest condition, up to its first re-grounding."""
    return table[(table["n"] == table["n"].max()) & (table["step"] <= table["n"] * chunk)]
