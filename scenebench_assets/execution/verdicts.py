"""The two claims of `[exec]`: that a gap is real, and that a cell is the best."""

from dataclasses import dataclass

import pandas as pd

from scenebench_assets.core.errors import some
from scenebench_assets.stats.gaps import ALPHA

# A two-sided exact test on five paired episodes cannot go below 2 / 2⁵.
FEWEST_EPISODES = 6


def is_real(p_holm: pd.Series) -> pd.Series:
    """Whether each gap is real. Holm's p is never below the plain one, so a real gap's interval leaves out zero."""
    return p_holm < ALPHA


def holds_when_scored(pairs: pd.DataFrame) -> pd.Series:
    """Whether each gap is real, in the same direction, both with errors and missing results and without."""
    return pairs["significant"] & is_real(pairs["p_holm_scored"]) & (pairs["gap"] * pairs["gap_scored"] > 0)


def _would_decide(needed: pd.Series, unit: str, otherwise: str) -> str:
    """No number of trials decides a gap of zero."""
    return (
        otherwise if needed.isna().any() else f"About {needed.max():,} {unit} a cell would decide a gap of this size."
    )


@dataclass(frozen=True)
class Best:
    cell: str | None
    """None while it is undecided."""
    doubt: str = ""
    """Why it is undecided, and what would decide it."""


def best_cell(overall: pd.DataFrame, pairs: pd.DataFrame) -> Best:
    """From one track's `all` rows of `exec_summary`, in their order, and its rows of `exec_pairs`.

    Every cell must have a rank. The best is first, and has a real gap over each of the others that is not made of
    errors or missing results.
    """
    leader, *rivals = overall["cell"]
    if not rivals:
        return Best(leader)
    own = pairs[(pairs["cell_a"] == leader) | (pairs["cell_b"] == leader)]
    own = own.set_axis(pd.Index(own["cell_b"].where(own["cell_a"] == leader, own["cell_a"])))
    same_queries = "Running the same queries in every cell could decide it."
    if ahead := list(own.index[own["significant"] & (own["better"] != leader)]):
        return Best(None, f"{leader} loses to {some(ahead, 3)} on the trials that they have in common. {same_queries}")
    if apart := [cell for cell in rivals if cell not in own.index]:
        return Best(None, f"{leader} has no comparison with {some(apart, 3)}. {same_queries}")
    if overall["rank"].isna().any():
        return Best(None, f"the cells did not run the same mix of queries. {same_queries}")
    if level := list(own.index[~own["significant"]]):
        needed = own.loc[level]
        if (needed["test"] == "welch_seeds").any():
            remedy = _would_decide(needed["seeds_needed"], "training seeds", "More training seeds could decide it.")
        elif own["n_common"].any() and overall["n_episodes"].iloc[0] < FEWEST_EPISODES:
            remedy = f"More episodes could decide it: a paired test needs {FEWEST_EPISODES} at least."
        else:
            remedy = _would_decide(needed["n_needed"], "trials", "More episodes could decide it.")
        return Best(None, f"{leader} cannot be told apart from {some(level, 3)}. {remedy}")
    if fragile := list(own.index[~holds_when_scored(own)]):
        problem = f"{leader}'s lead over {some(fragile, 3)} is not shown once errors and missing results are left out"
        return Best(None, f"{problem}. Scoring those queries could decide it.")
    if (overall["rank"] == 1).sum() != 1:
        return Best(None, f"no cell ranks first alone. {same_queries}")
    return Best(leader)
