"""What the verdicts add up to, for each condition."""

from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import TableResult
from scenebench_assets.stats.proportions import clustered_wilson
from scenebench_assets.world_model.claims import trusted
from scenebench_assets.world_model.horizon import imagined_s
from scenebench_assets.world_model.per_model import joined, split
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.verdicts import source_of

_RATES = {
    "state_match": ("n_match", "n_judged"),
    "outcome_accuracy": ("n_match", "n_decidable"),
    "failure_match": ("n_failure_match", "n_failures"),
    "success_match": ("n_success_match", "n_successes"),
    "failure_accuracy": ("n_failure_match", "n_failure_decidable"),
    "false_success_rate": ("n_false_success", "n_failures"),
    "precision": ("n_detected", "n_flagged"),
    "recall": ("n_detected", "n_failure_decidable"),
}


def wm_summary(settings: WorldModelSettings, verdicts: pd.DataFrame) -> TableResult:
    """From `wm_verdicts`. Intervals are Wilson's, widened where seeds share an episode or raters are split."""
    return joined({name: _summary(settings.fitted(verdicts), own) for name, own in split(verdicts).items()})


def wm_summary_dynamic(settings: WorldModelSettings, verdicts: pd.DataFrame) -> TableResult:
    """A model that predicts no change gets a static failure right for free."""
    return joined({name: _dynamic(settings.fitted(verdicts), own) for name, own in split(verdicts).items()})


def _summary(settings: WorldModelSettings, verdicts: pd.DataFrame) -> TableResult:
    frame = pd.DataFrame(_condition(settings, n, verdicts[verdicts["n"] == n]) for n in settings.n)
    facts = {"label_source": source_of(verdicts), "trusted_horizon_s": trusted(frame, settings.min_accuracy).held_s}
    return TableResult(frame, facts=facts)


def _dynamic(settings: WorldModelSettings, verdicts: pd.DataFrame) -> TableResult:
    (_, failure), dynamic = _outcomes(verdicts), verdicts["dynamic"]
    built = _summary(settings, verdicts[~failure | dynamic.fillna(False)])
    for name, left_out in {"n_static": ~dynamic.fillna(True), "n_motion_unknown": dynamic.isna()}.items():
        built.frame[name] = [int((failure & left_out & (verdicts["n"] == n)).sum()) for n in settings.n]
    return built


def _outcomes(rollouts: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Which are of a success, and which of a failure. One without an outcome is of neither."""
    return rollouts["success"].fillna(False).astype(bool), ~rollouts["success"].fillna(True).astype(bool)


def _condition(settings: WorldModelSettings, n: int, planned: pd.DataFrame) -> dict[str, Any]:
    planned = planned.reset_index(drop=True)
    judged = planned[planned["source"].notna()]
    readings = _counts(judged.explode("readings"))
    agreed, possible = readings.groupby(level=0).all(), readings.groupby(level=0).any()
    # A split counts for what all its readings agree on, and leaves a denominator only if all are `object_lost`.
    counted = agreed.assign(**possible[["n_decidable", "n_failure_decidable"]])
    row = {
        "n": n,
        "horizon_s": imagined_s(settings, n, settings.steps),
        "source": source_of(planned),
        "n_planned": len(planned),
        "n_tied": int((planned["status"] == "tied").sum()),
        "n_unjudged": int((planned["status"] == "unjudged").sum()),
        "n_failed": int((planned["status"] == "failed").sum()),
        "n_human": int((judged["source"] == "human").sum()),
        "n_episodes": judged["episode_id"].nunique(),
        **{str(name): int(cases.sum()) for name, cases in counted.items()},
    }
    for name, (hit, among) in _RATES.items():
        miss = (readings[among] & ~readings[hit]).groupby(level=0)
        as_counted = counted[hit], counted[among] & ~counted[hit]
        least, most = (agreed[hit], miss.any()), (possible[hit], miss.all())
        lows, highs = zip(*(_interval(judged, *way) for way in (as_counted, least, most)), strict=True)
        rate = float(counted.loc[counted[among], hit].mean())
        # A reading that leaves the denominator empty rules nothing out.
        low, high = np.nan_to_num(np.min(lows), nan=0), np.nan_to_num(np.max(highs), nan=1)
        if np.isnan(rate):
            low = high = np.nan
        row |= {name: rate, f"{name}_ci_low": low, f"{name}_ci_high": high}
    return row | _trust_bounds(planned, agreed)


def _counts(readings: pd.DataFrame) -> pd.DataFrame:
    """Which counts each reading of a rollout would add to."""
    verdict, (success, failure) = readings["readings"], _outcomes(readings)
    match, decidable = verdict == "match", verdict != "object_lost"
    drawn_as_failed = ((success | failure) & (verdict == "under_commit")) | (failure & match)
    counts = {
        "n_judged": verdict.notna(),
        "n_match": match,
        "n_no_outcome": ~success & ~failure,
        "n_failures": failure,
        "n_failure_match": failure & match,
        "n_successes": success,
        "n_success_match": success & match,
        "n_decidable": decidable,
        "n_failure_decidable": failure & decidable,
        "n_false_success": failure & (verdict == "over_commit"),
        "n_detected": failure & drawn_as_failed,
        "n_flagged": drawn_as_failed,
    }
    return pd.DataFrame(counts)


def _trust_bounds(planned: pd.DataFrame, agreed: pd.DataFrame) -> dict[str, float]:
    """Each bound takes the rollouts that are in doubt the way that is least favourable to a claim resting on it."""
    match = agreed["n_match"].reindex(planned.index, fill_value=False)
    decidable = agreed["n_decidable"].reindex(planned.index, fill_value=True)
    may_match = match | (planned["status"] != "judged")
    return {
        "trust_ci_low": _interval(planned, match, ~match)[0],
        "trust_ci_high": _interval(planned, may_match, decidable & ~may_match)[1],
    }


def _interval(rollouts: pd.DataFrame, hits: pd.Series, misses: pd.Series) -> tuple[float, float]:
    """A rollout that is neither a hit nor a miss is outside the rate."""
    episodes = pd.factorize(rollouts["episode_id"])[0]
    return clustered_wilson(np.bincount(episodes, hits), np.bincount(episodes, hits | misses))
