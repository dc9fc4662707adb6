"""What the evidence lets the lane claim: "trusted", "beats persistence", "better", and that the spread is a signal."""

import math
from dataclasses import dataclass

import pandas as pd
import scipy

from scenebench_assets.stats.proportions import Z_95
from scenebench_assets.world_model.study import TableRow, rows

_ALPHA = 0.05
FEWEST_EPISODES = 6
"""Fewer can all favour one model by chance, and the t-test would then rest wholly on their being normal."""


@dataclass(frozen=True)
class Reach:
    """Horizons are tried from the shortest, up to the first that is not cleared, so trying many costs no confidence."""

    held: TableRow | None
    """The row of the longest horizon that is cleared, as is each shorter one."""
    stop: TableRow | None
    """The row of the next horizon."""
    refuted: bool
    """Whether the claim is shown to be false at `stop`. Otherwise it is undecided there."""

    @property
    def held_s(self) -> float | None:
        return self.held.horizon_s if self.held else None


def trusted(summary: pd.DataFrame, level: float) -> Reach:
    """How long outcome accuracy is shown to be at least `level`, from `wm_summary`.

    The exact binomial test must agree with the interval, since Wilson's bounds are too bold on a handful of verdicts.
    Seeds do not stand in for episodes: these must be too many to all match, or all miss, by chance.
    """
    # Conditions that share a horizon end on one picture, so verdicts on one of them are enough.
    judged = summary["n_judged"] > 0
    table = summary[judged | ~judged.groupby(summary["horizon_s"]).transform("any")]
    matches, planned = table["n_match"], table["n_planned"]
    possible = matches + table["n_tied"] + table["n_unjudged"] + table["n_failed"]
    lost = table["n_judged"] - table["n_decidable"]
    above = (table["trust_ci_low"] >= level) & (scipy.special.bdtrc(matches - 1, planned, level) <= _ALPHA)
    below = (table["trust_ci_high"] < level) & (scipy.special.bdtr(possible, planned - lost, level) <= _ALPHA)
    episodes = table["n_episodes"]
    return _reach(table, above & (level**episodes <= _ALPHA), below & ((1 - level) ** episodes <= _ALPHA))


def episodes_to_decide(rate: float, level: float) -> int:
    """How many it takes for Wilson's interval around `rate` to leave out `level`, which it must differ from."""
    return math.ceil(Z_95**2 * level * (1 - level) / (rate - level) ** 2)


def beats_persistence(curve: pd.DataFrame) -> Reach:
    """How long the model is shown to be closer to the truth than persistence, from `open_loop`'s rows."""
    return _reach(curve, curve["ci_low"] > 0, curve["ci_high"] <= 0)


def better_model(row: TableRow) -> str | None:
    """The model that a row of `wm_comparison` shows to be better, if it shows either."""
    if row.p_holm is None or row.p_holm >= _ALPHA or row.n_episodes < FEWEST_EPISODES:
        return None
    is_lower_better = row.metric == "lpips"
    return row.model_a if (row.gap < 0) == is_lower_better else row.model_b


def spread_is_signal(row: TableRow) -> bool:
    """For a row of `wm_seed_signal`. Three episodes against three fall wholly apart by chance one time in ten."""
    orders = math.comb(row.n_positive + row.n_negative, row.n_positive)
    return bool(row.ci_low > 0.5 or row.ci_high < 0.5) and 2 / orders <= _ALPHA


def _reach(table: pd.DataFrame, cleared: pd.Series, refuted: pd.Series) -> Reach:
    held = None
    for _, horizon in table.groupby("horizon_s"):
        if len(short := horizon[~cleared[horizon.index]]):
            return Reach(held, rows(short)[0], bool(refuted[horizon.index].all()))
        held = rows(horizon)[0]
    return Reach(held, None, False)
