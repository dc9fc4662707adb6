"""Synthetic model labels, example labels and level-ablation positions for the demo's audit."""

from pathlib import Path

import numpy as np
import pandas as pd

from scenebench_assets.audit.labels import SUSPECT
from scenebench_assets.audit.levels import ROLLOUTS
from scenebench_assets.audit.schemas import WINDOW_KEY
from scenebench_assets.audit.settings import MASK_MODES
from scenebench_assets.core import files

_REASONS = {
    "no_issue": "Synthetic: the gripper does what the atomic action says.",
    SUSPECT: "Synthetic: the gripper seems to handle another object than the one named.",
    "needs_longer_evidence": "Synthetic: the action fits, but the window ends before the goal could be reached.",
    "insufficient_evidence": "Synthetic: the arm hides the object.",
}
_ANSWERS_IF_WRONG = (0.1, 0.8, 0.05, 0.05)
_ANSWERS_IF_RIGHT = (0.72, 0.13, 0.1, 0.05)
_ERROR_MM = {"l1": 4.0, "l2": 9.0, "l3": 16.0}

_SETTINGS = """\
screening = "audit/screening.csv"            # synthetic model labels; [audit.judge] would ask a real model
level_ablation = "audit/level_ablation.csv"  # synthetic predicted and true positions for each mask mode
target_width = 0.1                           # the width wanted of a human-corrected interval
scene_pairs = 24
scene_px = 112                               # a quarter of the default's work
"""


def write(root: Path, windows: pd.DataFrame) -> str:
    """`windows` is the sample, with `mislabelled` true where L1 contradicts the video. Returns lines for `[audit]`."""
    random = np.random.default_rng(11)
    # A model that raises false alarms, so that people's labels visibly pull its share down.
    chances = [_ANSWERS_IF_WRONG if wrong else _ANSWERS_IF_RIGHT for wrong in windows["mislabelled"]]
    screened = windows[WINDOW_KEY].assign(category=[random.choice(list(_REASONS), p=chance) for chance in chances])
    screened["reason"] = screened["category"].map(_REASONS)
    files.write(root / "audit" / "screening.csv", screened.to_csv(index=False))

    reviewed = windows[windows["is_recheck"]].sort_values("review_rank")
    answers = np.where(reviewed["mislabelled"], SUSPECT, "no_issue")
    labels = reviewed[WINDOW_KEY].assign(category=answers, rater="synthetic-example")
    files.write(root / "example_labels" / "audit" / "synthetic_review.csv", labels.to_csv(index=False))

    files.write(root / "audit" / "level_ablation.csv", _positions(random).to_csv(index=False, float_format="%.5f"))
    return _SETTINGS


def _positions(random: np.random.Generator, trajectories: int = 12, steps: int = 8) -> pd.DataFrame:
    """Error is smaller the finer the finest level shown, and builds up when a rollout feeds on itself."""
    shape = (trajectories, steps, 3)
    true = np.array([0.4, 0.0, 0.2]) + random.normal(0, 0.01, shape).cumsum(axis=1)
    places = pd.MultiIndex.from_product([range(trajectories), range(steps)], names=["trajectory_id", "step"])
    columns = [f"{side}_{axis}_m" for side in ("pred", "true") for axis in "xyz"]
    frames = {}
    for rollout in ROLLOUTS:
        for mode in MASK_MODES:
            error = random.normal(0, min(_ERROR_MM[level] for level in mode.split("_")) / 1000, shape)
            predicted = true + (error.cumsum(axis=1) if rollout == "autoregressive" else error)
            frames[mode, rollout] = pd.DataFrame(np.dstack([predicted, true]).reshape(-1, 6), places, columns)
    return pd.concat(frames, names=["mask_mode", "rollout"]).reset_index()
