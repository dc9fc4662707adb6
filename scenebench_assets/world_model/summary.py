"""What the verdicts add up to, for each condition."""

from typing import Any

import pandas as pd

from scenebench_assets.core.checks import Built
from scenebench_assets.stats.proportions import clustered_wilson
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.verdicts import source_of


def wm_summary(settings: WorldModelSettings, verdicts: pd.DataFrame) -> Built:
    """From `wm_verdicts`. Intervals are Wilson's, widened where seeds share an episode."""
    frame = pd.DataFrame(_condition(settings, n, verdicts[verdicts["n"] == n]) for n in settings.n)
    facts = {"label_source": source_of(verdicts), "trusted_horizon_s": trusted_horizon_s(frame, settings.min_accuracy)}
    return Built(frame, facts=facts)


def wm_summary_dynamic(settings: WorldModelSettings, verdicts: pd.DataFrame) -> Built:
    """A model that predicts no change gets a static failure right for free."""
    failure, dynamic = ~verdicts["success"], verdicts["dynamic"]
    built = wm_summary(settings, verdicts[~failure | dynamic.fillna(False)])
    for name, left_out in {"n_static": ~dynamic.fillna(True), "n_motion_unknown": dynamic.isna()}.items():
        built.frame[name] = [int((failure & left_out & (verdicts["n"] == n)).sum()) for n in settings.n]
    return built


def trusted_horizon_s(table: pd.DataFrame, level: float) -> float | None:
    """The longest horizon whose outcome accuracy, and that of every shorter one with verdicts, reaches `level`."""
    judged = table[table["n_judged"] > 0]
    held = judged.loc[(judged["outcome_accuracy"] >= level).cummin().astype(bool), "horizon_s"]
    return float(held.max()) if len(held) else None


def _condition(settings: WorldModelSettings, n: int, planned: pd.DataFrame) -> dict[str, Any]:
    judged = planned[planned["verdict"].notna()]
    verdict, success = judged["verdict"], judged["success"]
    failure, match, decidable = ~success, verdict == "match", verdict != "object_lost"
    false_success = failure & (verdict == "over_commit")
    drawn_as_failed = (verdict == "under_commit") | (failure & match)
    counts = {
        "n_human": judged["source"] == "human",
        "n_match": match,
        "n_failures": failure,
        "n_failure_match": failure & match,
        "n_successes": success,
        "n_success_match": success & match,
        "n_decidable": decidable,
        "n_failure_decidable": failure & decidable,
        "n_false_success": false_success,
        "n_detected": failure & drawn_as_failed,
        "n_flagged": drawn_as_failed,
    }
    rates = {
        "state_match": match,
        "outcome_accuracy": match[decidable],
        "failure_match": match[failure],
        "success_match": match[success],
        "failure_accuracy": match[failure & decidable],
        "false_success_rate": false_success[failure],
        "precision": failure[drawn_as_failed],
        "recall": drawn_as_failed[failure & decidable],
    }
    row = {
        "n": n,
        "horizon_s": settings.horizon_s(n),
        "source": source_of(planned),
        "n_planned": len(planned),
        "n_judged": len(judged),
        "n_unjudged": int(planned["status"].isin(["unjudged", "tied"]).sum()),
        "n_failed": int((planned["status"] == "failed").sum()),
        "n_episodes": judged["episode_id"].nunique(),
        **{name: int(cases.sum()) for name, cases in counts.items()},
    }
    for name, hits in rates.items():
        by_episode = hits.groupby(judged["episode_id"])
        low, high = clustered_wilson(by_episode.sum(), by_episode.size())
        row |= {name: float(hits.mean()), f"{name}_ci_low": low, f"{name}_ci_high": high}
    return row
