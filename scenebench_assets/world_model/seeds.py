"""The spread between seeds, and whether it signals failure."""

import math
from functools import partial

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.digests import digest
from scenebench_assets.core.work import WorkContext
from scenebench_assets.stats.proportions import Z_95
from scenebench_assets.world_model.metrics import Comparer, Frame
from scenebench_assets.world_model.per_model import joined, split
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.study import LOCAL, Study, TableRow, rows
from scenebench_assets.world_model.verdicts import source_of


def wm_seed_spread(study: Study, rollouts: pd.DataFrame, work: WorkContext = LOCAL) -> TableResult:
    """Final frames are compared on each scored view."""
    return joined({name: _spreads(study.fitted(rollouts), own, work) for name, own in split(rollouts).items()})


def _spreads(study: Study, rollouts: pd.DataFrame, work: WorkContext) -> TableResult:
    groups = {key: rows(group[group["error"].isna()]) for key, group in rollouts.groupby(["episode_id", "n"])}
    frame = pd.DataFrame(list(groups), columns=["episode_id", "n"]).assign(
        n_seeds=[len(group) for group in groups.values()],
        spread=list(work.map(partial(_mean_spread, study), list(groups.values()), "Seed spread", most=1)),
        lpips_net=study.settings.lpips_net,
    )
    return TableResult(frame, facts={"lpips_net": study.settings.lpips_net})


def _mean_spread(study: Study, rollouts: list[TableRow]) -> float:
    return float(np.mean([_spread(own, rollouts) for own in study.by_view().values()]))


def _spread(study: Study, rollouts: list[TableRow]) -> float:
    if len(rollouts) < 2:
        return math.nan
    comparer, cache = Comparer(study.settings), study.cache("spread")
    key = digest(comparer.identity, study.settings.view, [rollout.rollout for rollout in rollouts])
    if (spread := cache.get_json(key)) is None:
        height, last = min(rollout.height_px for rollout in rollouts), study.settings.steps
        finals = [
            Frame.of(study.viewed(frame, height)) for one in rollouts for frame in predicted_frames(study, one, last)
        ]
        distances = []
        for place, first in enumerate(finals[:-1], 1):
            # Keeping only a few frames' features bounds memory however many seeds there are.
            found = comparer.lpips(first, finals[place:], finals[-4:])
            distances += [found[second] for second in finals[place:]]
        cache.put_json(key, spread := float(np.mean(distances)))
    return spread


def auroc(positive: np.ndarray, negative: np.ndarray) -> tuple[float, float, float]:
    """The Mann-Whitney estimate, with Newcombe's (2006) score interval, which does not collapse at 0 or 1."""
    first, second = len(positive), len(negative)
    if not (first and second):
        return math.nan, math.nan, math.nan
    area = float((np.sign(positive[:, None] - negative).mean() + 1) / 2)
    true = np.append(np.linspace(0, 1, 10_001), area)
    excess = ((first + second) / 2 - 1) * ((1 - true) / (2 - true) + true / (1 + true))
    plausible = true[np.abs(true - area) <= Z_95 * np.sqrt(true * (1 - true) * (1 + excess) / (first * second))]
    return area, float(plausible.min()), float(plausible.max())


def wm_seed_signal(spread: pd.DataFrame, verdicts: pd.DataFrame) -> TableResult:
    """From `wm_seed_spread` and `wm_verdicts`."""
    judged = split(verdicts)
    return joined({name: _signal(own, judged[name]) for name, own in split(spread).items()})


def _signal(spread: pd.DataFrame, verdicts: pd.DataFrame) -> TableResult:
    # One wrong seed makes the model wrong, but it is right only once every seed is known to be.
    unknown = 0.5
    wrong = (verdicts["verdict"] != "match").astype(float).where(verdicts["verdict"].notna(), unknown)
    marked = verdicts.assign(episode_failed=1.0 - verdicts["success"].astype(float), model_wrong=wrong)
    targets = ["episode_failed", "model_wrong"]
    cases = spread.join(marked.groupby(["episode_id", "n"])[targets].max(), on=["episode_id", "n"])
    records = []
    for n, group in cases.groupby("n"):
        for target in targets:
            positive, negative = (group.loc[group[target] == value, "spread"].dropna() for value in (1, 0))
            records.append(
                {
                    "n": n,
                    "target": target,
                    "n_positive": len(positive),
                    "n_negative": len(negative),
                    "n_unknown": len(group) - len(positive) - len(negative),
                    "spread_positive": positive.mean(),
                    "spread_negative": negative.mean(),
                    **dict(
                        zip(
                            ("auroc", "ci_low", "ci_high"), auroc(positive.to_numpy(), negative.to_numpy()), strict=True
                        )
                    ),
                }
            )
    return TableResult(pd.DataFrame(records), facts={"label_source": source_of(verdicts)})
