"""Tying each result row to one track, cell, query and answer, and deciding whether the robot arrived."""

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult
from scenebench_assets.execution.inputs import coordinates, in_files_with, is_among, refuse
from scenebench_assets.execution.plans import NO_DUPLICATES, NO_ORPHANS

NO_NAN_DISTANCE = Check("no_nan_distance", "block", "No row that needs a distance has NaN or a blank in its place.")
RUN = ["track", "cell", "training_seed"]
"""While rows are scored, a blank seed is an empty text."""
TRIAL = [*RUN, "query_id"]
_SHOWN = ["query_id", "cell", "answer_id", "plan_id", "_file", "_row"]


def match_rows(
    rows: pd.DataFrame, answers: pd.DataFrame, predictions: pd.DataFrame, reach_radius_m: float | None
) -> tuple[pd.DataFrame, list[CheckResult]]:
    """The rows, one for each cell that a row speaks for, with plain boolean `reached` and `lifted`.

    `measured` marks those about one answer. The others give a query's `success`, `error` or `claimed_done`.
    """
    rows = rows.assign(track=rows["track"].fillna("replay"), training_seed=rows["training_seed"].fillna(""))
    evidence = rows[["reached", "distance_m", "position", "lifted"]].notna().any(axis=1)
    rows["measured"] = rows["answer_id"].notna() | (evidence & rows["success"].isna())
    rows["lift_given"] = rows["lifted"].notna()
    rows = rows.join(coordinates(rows[rows["measured"]]))
    refuse(rows[rows["distance_m"] < 0], "distance_m is {distance_m}, which is negative")
    rows = _with_answers(_with_cells(rows, predictions), answers)
    seeded = (rows["training_seed"] != "").groupby([rows["track"], rows["cell"]]).transform("any")
    refuse(
        rows[seeded.eq(True) & (rows["training_seed"] == "")],
        "training_seed is blank, but other rows of {cell} have one",
    )
    repeated = rows[rows.duplicated([*TRIAL, "answer_id"], keep=False) & rows["problem"].isna()]
    repeated = repeated.sort_values([*TRIAL, "answer_id"]).drop_duplicates(["_file", "_row"])
    orphans = rows.loc[rows["problem"].notna(), [*_SHOWN, "problem"]].drop_duplicates(["_file", "_row"])
    outcomes = [
        NO_DUPLICATES.none_of(repeated[_SHOWN], "results that repeat one another"),
        NO_ORPHANS.none_of(orphans, f"results that fit nothing ({'; '.join(orphans['problem'].unique())})"),
    ]
    rows, undecided = _with_arrival(rows[rows["problem"].isna()], reach_radius_m)
    problem = "results whose distance_m is NaN or blank, with no `reached` or `error` in its place"
    return rows, [*outcomes, NO_NAN_DISTANCE.none_of(undecided[_SHOWN].drop_duplicates(["_file", "_row"]), problem)]


def _with_cells(rows: pd.DataFrame, predictions: pd.DataFrame) -> pd.DataFrame:
    """A row that names a query and a cell speaks for that cell, and any other for all the cells of its plan."""
    query_of_plan = predictions.dropna(subset="plan_id").groupby("plan_id")["query_id"].first()
    rows = rows.assign(query_id=rows["query_id"].fillna(rows["plan_id"].map(query_of_plan).astype("str")))
    named = rows["query_id"].notna() & rows["cell"].notna()
    advice = "a result needs a plan_id, or a query_id and a cell. Name your columns in [exec.columns]"
    refuse(rows[~named & rows["plan_id"].isna()], advice)
    plans = predictions[["query_id", "cell", "plan_id"]].rename(columns={"plan_id": "planned"})
    own = rows[named].merge(plans, "left", ["query_id", "cell"], indicator="_predicted", validate="many_to_one")
    replayed = (own.pop("_predicted") == "both") & (own["track"] == "replay")
    checkable = (own["track"] == "replay") & own["plan_id"].notna() & (not predictions.empty)
    stale = checkable & (own["plan_id"] != own["planned"])
    claims = own[["success", "reached", "lifted"]].fillna(False).any(axis=1)
    own["problem"] = pd.Series(None, own.index, "str").mask(stale, "not this cell's plan")
    own["problem"] = own["problem"].mask(replayed & own["planned"].isna() & claims, "the cell abstained")
    shared = rows[~named].drop(columns="cell").rename(columns={"query_id": "_query"})
    shared = shared.merge(plans.dropna(), "left", left_on="plan_id", right_on="planned")
    wrong_query = shared["_query"] != shared["query_id"]
    shared["problem"] = pd.Series(None, shared.index, "str").mask(wrong_query, "not this query's plan")
    shared["problem"] = shared["problem"].mask(shared["planned"].isna(), "unknown plan")
    return pd.concat([own, shared], ignore_index=True)


def _with_answers(rows: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    sole = answers.drop_duplicates("query_id", keep=False).set_index("query_id")["answer_id"]
    rows["answer_id"] = rows["answer_id"].fillna(rows["query_id"].map(sole).where(rows["measured"]).astype("str"))
    true = answers[["query_id", "answer_id", "x", "y", "z"]]
    rows = rows.merge(true, "left", ["query_id", "answer_id"], suffixes=("", "_true"), indicator="_known")
    # `reached = false` needs no answer_id: it says the same of them all.
    says_no = rows[["answer_id", "distance_m", "x"]].isna().all(axis=1)
    says_no &= ~rows[["reached", "lifted"]].fillna(False).any(axis=1)
    problems = {
        "unknown query": ~is_among(rows["query_id"], answers["query_id"]),
        "no answer_id, and the query has several": rows["measured"] & rows["answer_id"].isna() & ~says_no,
        "not an answer of this query": rows["answer_id"].notna() & (rows["_known"] != "both"),
    }
    for problem, found in problems.items():
        rows["problem"] = rows["problem"].mask(rows["problem"].isna() & found, problem)
    return rows


def _with_arrival(rows: pd.DataFrame, reach_radius_m: float | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """A position outranks a distance, and a distance `reached`, so that a new radius rescores stored results."""
    dx, dy, dz = (rows[axis] - rows[f"{axis}_true"] for axis in "xyz")
    distance = np.sqrt(dx**2 + dy**2 + dz.fillna(0) ** 2).fillna(rows["distance_m"]).where(rows["measured"])
    reached, lifted = rows["reached"], rows["lifted"].fillna(False).astype(bool)
    if reach_radius_m is None:
        advice = "this row gives a distance, so [exec] needs reach_radius_m. Benchmarks use 0.25 to 2 m"
        refuse(rows[distance.notna()], advice)
    else:
        # The allowance keeps a point exactly on the radius inside it, however its subtraction rounds.
        reached = reached.mask(distance.notna(), distance <= reach_radius_m + 1e-9)
    silent = rows["measured"] & reached.isna() & ~lifted & rows["error"].isna()
    advice = "this row gives a position, and the answer {answer_id} of {query_id} has none to measure it against"
    refuse(rows[silent & rows["x"].notna()], advice)
    # Parquet and pandas keep no difference between NaN and a blank, so in a file of distances a blank is suspect.
    of_distances = in_files_with(rows, distance.notna())
    undecided = rows[silent & (rows["lifted"].isna() | of_distances)]
    return rows.assign(lifted=lifted, reached=reached.fillna(False).astype(bool) | lifted), undecided
