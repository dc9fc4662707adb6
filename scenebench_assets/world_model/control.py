"""The control: the same real frames with another episode's actions. A model that listens must then do worse."""

import math
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.work import WorkContext
from scenebench_assets.stats.means import mean_interval
from scenebench_assets.world_model.metrics import Comparer, Frame
from scenebench_assets.world_model.per_model import joined, split
from scenebench_assets.world_model.python_model import ONE_MODEL
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.rollouts import COMPLETE, rollouts_of_model
from scenebench_assets.world_model.study import LOCAL, Study, TableRow, rows

LISTENS = Check("listens_to_actions", "warn", "The model is clearly further from the truth with the wrong actions.")
CHECKS = [COMPLETE, ONE_MODEL, LISTENS]


def wm_control(study: Study, episodes: pd.DataFrame, metrics: pd.DataFrame, work: WorkContext = LOCAL) -> TableResult:
    """Two errors an episode, given `wm_episodes` and `wm_frame_metrics`, for each model that can be called."""
    scored = split(metrics)
    called = {name: own for name, own in study.by_model().items() if own.settings.generates and name in scored}
    if metrics.empty or not called:
        problem = "no model that can be called has metrics to compare with"
        return TableResult(pd.DataFrame(), [COMPLETE.passed(), ONE_MODEL.passed(), LISTENS.failed(problem)])
    return joined({name: _of_model(own, episodes, scored[name], work) for name, own in called.items()})


def _of_model(study: Study, episodes: pd.DataFrame, metrics: pd.DataFrame, work: WorkContext) -> TableResult:
    settings = study.settings
    n, seed = settings.n[-1], settings.seeds[0]
    swapped = _swapped(episodes[episodes["error"].isna()], settings.sample_seed)
    trial = replace(study, settings=settings.model_copy(update={"n": [n], "seeds": [seed]}), name="wm_control")
    made = rollouts_of_model(trial, swapped, work, is_first=False)
    by_episode = {rollout.episode_id: rollout for rollout in rows(made.frame)}
    jobs = [(episode, by_episode[episode.episode_id]) for episode in rows(swapped)]
    own = metrics[(metrics["n"] == n) & (metrics["seed"] == seed) & metrics["step"].isin(settings.chunk_ends)]
    frame = swapped[["episode_id", "actions_from"]].assign(
        lpips=swapped["episode_id"].map(own.groupby("episode_id")["lpips"].mean()).astype(float),
        lpips_swapped=list(work.map(partial(_mean_error, trial), jobs, "Control", most=1)),
        lpips_net=settings.lpips_net,
        error=[rollout.error for _, rollout in jobs],
    )
    frame.loc[frame["error"].isna() & frame["lpips"].isna(), "error"] = "its own rollout failed"
    gaps = (frame["lpips_swapped"] - frame["lpips"]).dropna()
    gap, low, high = mean_interval(gaps)
    finding = f"swapped actions change LPIPS by {gap:+.3f} [{low:+.3f}, {high:+.3f}] over {len(gaps)} episodes"
    # Float32 sums differ by about this much between batches.
    listens = LISTENS.passed(finding) if low > 1e-6 else LISTENS.failed(f"the model may ignore its actions: {finding}")
    outcomes = [listens, *(outcome for outcome in made.outcomes if outcome.check in CHECKS)]
    facts = {"n": n, "lpips_net": settings.lpips_net, "listens": listens.passed}
    return TableResult(frame, outcomes, facts, made.files, made.reusable)


def _swapped(episodes: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Each episode takes the actions of the next one, in a seeded order, whose actions differ from its own."""
    ring = sorted(rows(episodes), key=lambda episode: digest(seed, episode.episode_id))
    donors = {}
    for place, episode in enumerate(ring):
        others = (one for one in (*ring[place:], *ring[:place]) if len(one.actions) == len(episode.actions))
        donors[episode.episode_id] = next((one for one in others if one.actions != episode.actions), None)
    chosen = [donor for name in episodes["episode_id"] if (donor := donors[name])]
    if not ring or len(chosen) < len(ring):
        raise InputError("`control` needs two episodes with different actions of the same shape")
    taken = {"actions": "actions", "raw_actions": "raw_actions", "actions_from": "episode_id"}
    return episodes.assign(**{column: [getattr(one, theirs) for one in chosen] for column, theirs in taken.items()})


def _mean_error(study: Study, job: tuple[TableRow, TableRow]) -> float:
    return float(np.mean([_error(own, job) for own in study.by_view().values()]))


def _error(study: Study, job: tuple[TableRow, TableRow]) -> float:
    episode, rollout = job
    if rollout.error:
        return math.nan
    settings, comparer, cache = study.settings, Comparer(study.settings), study.cache("metrics")
    key = digest(comparer.identity, settings.view, settings.chunk, rollout.rollout)
    if (error := cache.get_json(key)) is None:
        real = study.real_frames(episode)
        next(real)
        distances = []
        for step, pair in enumerate(zip(real, predicted_frames(study, rollout), strict=True), 1):
            if step % settings.chunk == 0:
                truth, predicted = (Frame.of(study.viewed(frame, rollout.height_px)) for frame in pair)
                distances.append(comparer.lpips(truth, [predicted])[predicted])
        cache.put_json(key, error := float(np.mean(distances)))
    return error
