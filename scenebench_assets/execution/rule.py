"""The scoring rule. Plans, replay results and online results all go through it."""

import numpy as np
import pandas as pd


def apply_rule(answers: pd.DataFrame) -> pd.DataFrame:
    """Say of each answer whether reaching it is enough (`navigate_only`) and why. Any other must be lifted.

    `navigate_only_strict` is the older rule, under which only the query could waive the lift.
    """
    of_query = {
        "belongs to a reached_only query": answers["query_scoring"] == "reached_only",
        "belongs to a query that is not pickable": ~answers["pickable"],
    }
    # An explicit `pick` is not consulted: a policy that cannot lift from the floor would otherwise turn a memory
    # score into a manipulation score.
    on_floor = answers["on_floor"] | (answers["misplaced"] == "on_floor")
    of_answer = {
        "is on the floor": on_floor,
        "has pick_fail": answers["pick_fail"],
        "is marked navigate_only": answers["scoring"] == "navigate_only",
    }
    reasons = of_query | of_answer
    why = np.select(list(reasons.values()), list(reasons), default="")
    return answers.assign(
        floor=on_floor, why=why, navigate_only=why != "", navigate_only_strict=np.isin(why, [*of_query])
    )


def satisfied(navigate_only: pd.Series, reached: pd.Series, lifted: pd.Series) -> pd.Series:
    """Whether each answer got what it needs. A query succeeds when all of its answers did."""
    return lifted | (navigate_only & reached)
