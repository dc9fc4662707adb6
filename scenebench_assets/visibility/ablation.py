"""The result tables. Each takes `tracked_pixels` and `visibility_scores`, and all but one `visibility_labels`.

`tied` is that table's fact `tied_queries`: the intervals hold whichever side those queries are.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.visibility.claims import standing, with_verdicts
from scenebench_assets.visibility.estimates import MIN_N, ScoreArray
from scenebench_assets.visibility.scores import ModelGroups
from scenebench_assets.visibility.settings import BASELINE, SENSITIVITY_PX, THRESHOLD_PX

LARGE_ENOUGH = Check("cells_large_enough", "warn", f"Each cell of the main table rests on {MIN_N} queries or more.")

_THRESHOLD_STEPS = (1, 2, 5)
_NOT_GIVEN = "(not given)"


def visibility_ablation(
    pixels: pd.DataFrame,
    scores: pd.DataFrame,
    labels: pd.DataFrame,
    baseline: str = BASELINE,
    model_groups: ModelGroups | None = None,
    *,
    tied: Collection[str] = (),
) -> TableResult:
    """`loc` and its difference from the baseline, on seen and on unseen queries."""
    array = ScoreArray(pixels, scores, baseline, model_groups, tied)
    seen, unseen = array.sides(labels)
    table = array.cells({True: seen, False: unseen})
    small = table.loc[table["too_small"], ["model_group", "strategy", "seen", "n", "n_paired"]]
    standings = {group: standing(array, group, unseen) for group in array.groups}
    facts = {"baseline": array.baseline, "model_groups": array.groups, "unseen_standings": standings}
    return TableResult(table, [LARGE_ENOUGH.none_of(small, "cells that are too small to cite")], facts)


def visibility_gain(
    pixels: pd.DataFrame,
    scores: pd.DataFrame,
    labels: pd.DataFrame,
    baseline: str = BASELINE,
    model_groups: ModelGroups | None = None,
    *,
    tied: Collection[str] = (),
) -> TableResult:
    """Whether each strategy gains more over the baseline on unseen queries than on seen ones."""
    array = ScoreArray(pixels, scores, baseline, model_groups, tied)
    return TableResult(with_verdicts(array.gaps(*array.sides(labels))), facts={"baseline": array.baseline})


def visibility_breakdowns(
    pixels: pd.DataFrame,
    scores: pd.DataFrame,
    labels: pd.DataFrame,
    baseline: str = BASELINE,
    model_groups: ModelGroups | None = None,
    sensitivity_px: int = SENSITIVITY_PX,
    *,
    tied: Collection[str] = (),
) -> TableResult:
    """The main table by kind, by last event and by model, without the grey zone, and for the hidden queries."""
    array = ScoreArray(pixels, scores, baseline, model_groups, tied)
    seen, unseen = array.sides(labels)
    # Under pixel labels this is `threshold_px` up to `sensitivity_px`. Put this way it needs no threshold, so a label
    # file that was written from any threshold gives that threshold's table.
    grey = seen & (pixels["pixels"] < sensitivity_px).to_numpy(bool, na_value=False)
    parts = {
        ("sensitivity", "all"): array.cells({True: seen & ~grey, False: unseen}),
        ("model", "all"): array.cells({True: seen, False: unseen}, {model: [model] for model in array.models}),
    }
    last_event = pixels["is_last_event"].map({True: "yes", False: "no"})
    for name, column in (("kind", pixels["kind"]), ("last_event", last_event)):
        levels = column.astype("str").fillna(_NOT_GIVEN)
        for level in sorted(levels[seen | unseen].unique()) if column.notna().any() else ():
            parts[name, level] = array.cells({True: seen, False: unseen}, among=(levels == level).to_numpy())
    if pixels["hidden"].any():
        hidden = pixels["hidden"].to_numpy()
        parts["hidden", "all"] = array.cells({False: hidden}, among=hidden)
    table = pd.concat(parts, names=["breakdown", "level"]).reset_index(["breakdown", "level"]).reset_index(drop=True)
    changes = _largest_changes(array.cells({True: seen, False: unseen}), parts["sensitivity", "all"])
    facts = {
        "baseline": array.baseline,
        "sensitivity_px": sensitivity_px,
        "n_grey": int(grey.sum()),
        "changes": changes,
    }
    return TableResult(table, facts=facts)


def _largest_changes(main: pd.DataFrame, sensitivity: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """For `loc` and for `delta`, the cell that moves most and by how much."""
    changes = {}
    for name in ("loc", "delta"):
        moved = main[["model_group", "strategy", "seen"]].assign(change=sensitivity[name] - main[name]).dropna()
        if moved["seen"].any():
            changes[name] = moved.loc[[moved["change"].abs().idxmax()]].to_dict("records")[0]
    return changes


def visibility_thresholds(
    pixels: pd.DataFrame,
    scores: pd.DataFrame,
    baseline: str = BASELINE,
    model_groups: ModelGroups | None = None,
    threshold_px: int = THRESHOLD_PX,
) -> TableResult:
    """`visibility_gain` at `threshold_px`, and at 1, 2, 5, 10, 20… pixels up to the largest count."""
    array = ScoreArray(pixels, scores, baseline, model_groups)
    counts = pixels["pixels"].to_numpy(float, na_value=np.nan)
    ladder = (step * 10**power for power in range(8) for step in _THRESHOLD_STEPS)
    thresholds = sorted({threshold_px, *(rung for rung in ladder if (counts >= rung).any())})
    tables = [array.gaps(counts >= rung, counts < rung).assign(threshold_px=rung) for rung in thresholds]
    return TableResult(
        with_verdicts(pd.concat(tables, ignore_index=True)),
        facts={"baseline": array.baseline, "label_source": "pixels", "threshold_px": threshold_px},
    )
