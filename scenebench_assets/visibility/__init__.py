"""Does memory help when the object is out of view? Each function builds the table of its name."""

from scenebench_assets.visibility.ablation import (
    visibility_ablation,
    visibility_breakdowns,
    visibility_gain,
    visibility_thresholds,
)
from scenebench_assets.visibility.frames import visibility_frames
from scenebench_assets.visibility.pixels import tracked_pixels
from scenebench_assets.visibility.scores import visibility_scores
from scenebench_assets.visibility.swap import visibility_labels

__all__ = [
    "tracked_pixels",
    "visibility_ablation",
    "visibility_breakdowns",
    "visibility_frames",
    "visibility_gain",
    "visibility_labels",
    "visibility_scores",
    "visibility_thresholds",
]
