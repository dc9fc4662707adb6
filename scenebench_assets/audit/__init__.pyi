from .caches import check_caches
from .episodes import scan_sources
from .findings import audit_data
from .frames import window_frames
from .keep import choose_episodes
from .levels import ablate_levels
from .sampling import draw_sample
from .screening.estimates import estimate_shares
from .screening.review import label_windows
from .screening.screen import import_screening, screen_windows
from .settings import AuditSettings
from .shortcuts.scenes import find_scene_pairs
from .shortcuts.texts import count_l1_texts
from .video.table import check_videos

__all__ = [
    "AuditSettings",
    "ablate_levels",
    "audit_data",
    "check_caches",
    "check_videos",
    "choose_episodes",
    "count_l1_texts",
    "draw_sample",
    "estimate_shares",
    "find_scene_pairs",
    "import_screening",
    "label_windows",
    "scan_sources",
    "screen_windows",
    "window_frames",
]
