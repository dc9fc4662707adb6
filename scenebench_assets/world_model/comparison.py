"""Models against each other, on the episodes that both have. The episode is the unit, never the frame."""

from collections.abc import Callable
from itertools import combinations, product

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import TableResult
from scenebench_assets.stats.gaps import paired_gap
from scenebench_assets.stats.means import mean_interval, p_value
from scenebench_assets.stats.proportions import holm
from scenebench_assets.world_model.claims import better_model
from scenebench_assets.world_model.schemas import FRAME_METRICS, VERDICT_METRICS, WmComparison
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.study import rows
from scenebench_assets.world_model.verdicts import source_of

_ROLLOUT = ["model", "n", "episode_id", "seed"]


def wm_comparison(settings: WorldModelSettings, metrics: pd.DataFrame, verdicts: pd.DataFrame) -> TableResult:
    """From `wm_frame_metrics` and `wm_verdicts`. A metric that no model has gets no rows."""
    scores = metrics.groupby(_ROLLOUT)[list(FRAME_METRICS)].mean() if len(metrics) else pd.DataFrame()
    values = dict(scores.items()) | _matches(verdicts)
    planned, records = verdicts["episode_id"].nunique(), []
    for n, (metric, known), (first, second) in product(settings.n, values.items(), combinations(settings.models, 2)):
        if len(known):
            test = _rates if metric in VERDICT_METRICS else _means
            row = _pair(_of(known, first, n), _of(known, second, n), test, planned)
            records.append({"n": n, "metric": metric, "model_a": first, "model_b": second} | row)
    frame = pd.DataFrame(records, columns=list(WmComparison.to_schema().columns))
    tested = frame["p_value"].dropna()
    frame["p_holm"] = pd.Series(holm(tested.to_numpy(float)), tested.index)
    frame["better"] = pd.Series(map(better_model, rows(frame)), dtype="str")
    return TableResult(frame, facts={"lpips_net": settings.lpips_net, "label_source": source_of(verdicts)})


def _matches(verdicts: pd.DataFrame) -> dict[str, pd.Series]:
    """1 or 0 for each rollout that counts for a rate. A tie between raters is neither."""
    judged = verdicts[verdicts["status"] == "judged"].set_index(_ROLLOUT)["verdict"]
    match = judged.eq("match").astype(int)
    return {"state_match": match, "outcome_accuracy": match[judged != "object_lost"]}


def _of(values: pd.Series, model: str, n: int) -> pd.Series:
    """By episode and seed."""
    level = values.index.get_level_values
    return values[(level("model") == model) & (level("n") == n)].droplevel(["model", "n"])


def _pair(a: pd.Series, b: pd.Series, test: Callable[[pd.DataFrame], dict[str, float]], planned: int) -> dict:
    both = pd.concat({"a": a, "b": b}, axis=1, join="inner")
    shared, of_a, of_b = (set(one.index.get_level_values("episode_id")) for one in (both, a, b))
    counts = {"n_episodes": len(shared), "n_only_a": len(of_a - of_b), "n_only_b": len(of_b - of_a)}
    return counts | {"n_unpaired": planned - len(shared)} | (test(both) if shared else {})


def paired_means(a: np.ndarray, b: np.ndarray) -> dict[str, float]:
    """The paired t-test of two models' episode means, as columns of the table."""
    gap, low, high = mean_interval(a - b)
    return _row(a, b, low, high, p_value(gap, high - gap, len(a)))


def _means(both: pd.DataFrame) -> dict[str, float]:
    return paired_means(*both.groupby("episode_id").mean().to_numpy().T)


def _rates(both: pd.DataFrame) -> dict[str, float]:
    a, b = both.to_numpy(int).T
    episodes = pd.factorize(both.index.get_level_values("episode_id"))[0]
    gap = paired_gap((a - b)[None], np.ones((1, len(a)), bool), episodes)
    (low,), (high,) = gap.interval()
    return _row(a, b, float(low), float(high), float(gap.p_value[0]))


def _row(a: np.ndarray, b: np.ndarray, low: float, high: float, p: float) -> dict[str, float]:
    means = {"mean_a": float(a.mean()), "mean_b": float(b.mean()), "gap": float((a - b).mean())}
    return means | {"ci_low": low, "ci_high": high, "p_value": p}
