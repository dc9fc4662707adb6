"""Columns that bear one of our names and often mean something else: `error`, `reached` and `episode_id`."""

from collections.abc import Sequence

import pandas as pd
import scipy

from scenebench_assets.core.checks import Check, CheckResult
from scenebench_assets.execution.cell_names import TASK_COLUMNS
from scenebench_assets.execution.inputs import is_set, refuse
from scenebench_assets.execution.verdicts import FEWEST_EPISODES
from scenebench_assets.formats.cells import texts
from scenebench_assets.stats.gaps import ALPHA

ARRIVAL = ["reached", "distance_m", "position"]
_MEASURE = r"(?i)[+\-−]?(?:(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?|inf)\s*(?:[cm]?m|deg|rad|°|%)?"
EPISODE_COLUMNS = ("episode", "episode_index", "episode_idx", "episode_name", "ep")
_NUMBERED = r"(?i)^(?:ep|episode|trial|rollout)?[ _-]?(\d{1,9})$"

ENOUGH_EPISODES = Check("enough_episodes", "warn", "Many queries do not rest on a handful of numbered episodes.")


def crashes(rows: pd.DataFrame) -> pd.Series:
    """The `error` of each run that ended in one. A measurement, such as a position error of 0.012, is none.

    Whole numbers are flags or exit codes, unless a run that went well has one other than 0 or 1.
    """
    errors = rows["error"].where(is_set(rows["error"]))
    numbers = errors[errors.str.fullmatch(_MEASURE)]
    went_well = rows[["success", "reached", "lifted"]].fillna(False).any(axis=1)
    codes = numbers.str.fullmatch(r"-?\d+(?:\.0)?") & (numbers.isin(["1", "1.0"]) | ~went_well[numbers.index])
    if not codes.all():
        errors = errors.mask(errors.index.isin(numbers.index))
    if errors.notna().all():
        problem = (
            "every row has an `error`, even this one, which went well: {error}. Leave it blank where there was none"
        )
        refuse(rows[went_well], f"{problem}, or rename the column")
    return errors


def without_queries(rows: pd.DataFrame) -> tuple[pd.DataFrame, bool]:
    """The rows as they count where no queries file says what was asked, and whether reaching was all of it.

    It was, where results tell of arrivals and of nothing more. Beside `success` or `lifted`, an arrival is one step.
    """
    arrival, outcome = (rows[names].notna().any(axis=1) for names in (ARRIVAL, ["success", "lifted"]))
    if not outcome.any():
        return rows, bool(arrival.any())
    judged = outcome.groupby([rows["track"], rows["cell"]], dropna=False).transform("any")
    problem = "{cell} says where the robot arrived, but gives no `success` or `lifted`, as other cells do. Add one"
    refuse(rows[arrival & ~judged & rows["cell"].notna() & rows["reached"].fillna(True)], problem)
    if rows["lifted"].isna().all():
        return rows.assign(**{name: rows[name].mask(arrival) for name in ARRIVAL}), False
    return rows, False


def with_episodes(rows: pd.DataFrame) -> pd.DataFrame:
    """A column such as `episode` stands in for `episode_id`. Ignoring it would take its queries for independent."""
    name = next((name for name in EPISODE_COLUMNS if name in rows), None)
    if name is None or rows["episode_id"].notna().any():
        return rows
    return rows.assign(episode_id=texts(rows[name]))


def enough_episodes(scores: pd.DataFrame) -> CheckResult:
    """Numbers that restart within a column which we do not know for a task's look like a few large episodes."""
    episodes, n_queries = scores["episode_id"].dropna().drop_duplicates(), scores["query_id"].nunique()
    if 0 < len(episodes) < FEWEST_EPISODES and n_queries >= 10 * len(episodes) and episodes.str.match(_NUMBERED).all():
        return ENOUGH_EPISODES.failed(
            f"{n_queries:,} queries share {len(episodes)} episodes, so the intervals rest on {len(episodes)} units. If "
            'the numbers start again in each task, add `episode_id = ["your task column", "your episode column"]` '
            "under [exec.columns]"
        )
    return ENOUGH_EPISODES.passed()


def restarted_episodes(rows: pd.DataFrame, more_tasks: Sequence[str] = ()) -> pd.Series | None:
    """`episode_id` with its task before it, where it is a counter that starts again in each task. Otherwise None.

    `more_tasks` are other columns that name a task.
    """
    episodes = rows["episode_id"].dropna()
    digits = episodes.str.extract(_NUMBERED)[0]
    if digits.empty or digits.isna().any():
        return None
    numbers = digits.astype(int)
    tasks = _tasks(rows.loc[episodes.index], numbers, more_tasks)
    if tasks is None:
        return None
    runs = numbers.groupby(tasks).agg(["min", "max", "nunique"])
    # A few tasks may have lost their first episode, and any may have lost others.
    counted = (runs["min"] == numbers.min()) & (runs["max"] <= 2 * runs["nunique"])
    if len(runs) < 2 or counted.mean() < 0.75:
        return None
    # A few kinds of query, asked in each of many numbered scenes, fill the same grid. Only the outcomes differ.
    if len(runs) <= numbers.nunique() and _alike_across_tasks(rows.loc[episodes.index], tasks, numbers):
        return None
    return (tasks + "/" + episodes).reindex(rows.index)


def _alike_across_tasks(rows: pd.DataFrame, tasks: pd.Series, numbers: pd.Series) -> bool:
    """Whether a cell's queries with one episode number succeed and fail together more than chance would have them."""
    won = rows["success"].fillna(rows["lifted"]).fillna(rows["reached"]).fillna(False).astype(float)
    cells = rows["cell"].fillna("")
    residuals = won - won.groupby([cells, tasks]).transform("mean")
    within_tasks = residuals.groupby([cells, tasks, numbers]).sum()
    across_tasks = residuals.groupby([cells, numbers]).sum()
    freedom = len(across_tasks) - cells.nunique()
    if not within_tasks.any():
        return False
    design_effect = (across_tasks**2).sum() / (within_tasks**2).sum()
    return bool(scipy.special.chdtrc(freedom, design_effect * freedom) < ALPHA)


def _tasks(rows: pd.DataFrame, numbers: pd.Series, more_tasks: Sequence[str]) -> pd.Series | None:
    """From the columns that name a task, or else from query ids such as `pour/3` that end in the episode's number."""
    names = dict.fromkeys([*TASK_COLUMNS, *more_tasks])
    if given := [rows[name].fillna("") for name in names if name in rows and rows[name].nunique() > 1]:
        first, *rest = given
        return first.str.cat(rest, sep="/") if rest else first
    parts = rows["query_id"].str.extract(r"^(.*\D)(\d{1,9})$")
    # Many episodes that each ask for the same few things have such ids too.
    if (parts[1].astype(float) == numbers).all() and parts[0].nunique() > numbers.nunique():
        return parts[0]
    return None
