"""A score for each named view."""

import pandas as pd

from scenebench_assets.core.checks import TableResult
from scenebench_assets.stats.means import mean_interval
from scenebench_assets.world_model.metrics import MEASURES
from scenebench_assets.world_model.schemas import FRAME_METRICS


def wm_views(metrics: pd.DataFrame) -> TableResult:
    """From `wm_frame_metrics`, with Student's interval over episodes."""
    keys = ["model", "n", "view"]
    by_episode = metrics.groupby([*keys, "episode_id"], sort=False)[MEASURES].mean()
    records = [
        dict(zip([*keys, "mean", "ci_low", "ci_high"], (*key, *mean_interval(means[metric])), strict=True))
        | {"metric": metric, "n_episodes": len(means), "persistence": means[f"{metric}_persistence"].mean()}
        for key, means in by_episode.groupby(keys, sort=False)
        for metric in FRAME_METRICS
    ]
    return TableResult(pd.DataFrame(records))
