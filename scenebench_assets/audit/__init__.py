"""Is the training data what we think it is?"""

from scenebench_assets.audit.caches import check_caches
from scenebench_assets.audit.episodes import scan_sources
from scenebench_assets.audit.findings import audit_data
from scenebench_assets.audit.frames import window_frames
from scenebench_assets.audit.levels import ablate_levels
from scenebench_assets.audit.sampling import draw_sample
from scenebench_assets.audit.screening.estimates import estimate_shares
from scenebench_assets.audit.screening.review import label_windows
from scenebench_assets.audit.screening.screen import import_screening, screen_windows
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.audit.shortcuts.scenes import find_scene_pairs
from scenebench_assets.audit.shortcuts.texts import count_l1_texts

__all__ = [
    "AuditSettings",
    "ablate_levels",
    "audit_data",
    "check_caches",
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
