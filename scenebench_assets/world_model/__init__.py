"""How long can a world model imagine before it is wrong?

Each function returns a `TableResult`, whose `frame` is the table of the same name.
"""

from scenebench_assets.world_model.comparison import wm_comparison
from scenebench_assets.world_model.control import wm_control
from scenebench_assets.world_model.episodes import wm_episodes
from scenebench_assets.world_model.horizon import wm_horizon
from scenebench_assets.world_model.judging import wm_judged
from scenebench_assets.world_model.metrics import wm_frame_metrics
from scenebench_assets.world_model.rollouts import wm_rollouts
from scenebench_assets.world_model.seeds import wm_seed_signal, wm_seed_spread
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.study import Study
from scenebench_assets.world_model.summary import wm_summary, wm_summary_dynamic
from scenebench_assets.world_model.verdicts import wm_verdicts
from scenebench_assets.world_model.videos import wm_videos
from scenebench_assets.world_model.views import wm_views

__all__ = [
    "Study",
    "WorldModelSettings",
    "wm_comparison",
    "wm_control",
    "wm_episodes",
    "wm_frame_metrics",
    "wm_horizon",
    "wm_judged",
    "wm_rollouts",
    "wm_seed_signal",
    "wm_seed_spread",
    "wm_summary",
    "wm_summary_dynamic",
    "wm_verdicts",
    "wm_videos",
    "wm_views",
]
