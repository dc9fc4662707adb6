"""Signs that an evaluation script went wrong. Each is a warning, as only the author can know."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult
from scenebench_assets.core.errors import some
from scenebench_assets.execution.cell_names import SEED_COLUMNS, TASK_COLUMNS
from scenebench_assets.execution.inputs import first_given, is_set
from scenebench_assets.execution.matching import RUN
from scenebench_assets.execution.mix import TOLERANCE
from scenebench_assets.execution.trials import numbered

NO_TIMEOUT_SUCCESSES = Check("no_timeout_successes", "warn", "No episode that the time limit cut off is a success.")
VARIED_SEEDS = Check("varied_seeds", "warn", "The episodes of a task were not all run from one seed.")
EVEN_EPISODES = Check("even_episodes", "warn", "Unequal numbers of episodes move no rate by over a point.")
NO_REPEATED_RUNS = Check("no_repeated_runs", "warn", "No two runs agree on every trial, beyond what chance allows.")
SUSPECT_CHECKS = (NO_TIMEOUT_SUCCESSES, VARIED_SEEDS, EVEN_EPISODES, NO_REPEATED_RUNS)

_CUT_OFF = ("truncated", "timeout", "timed_out", "time_out", "time_limit_truncated")
_REASONS = ("error", "reason", "end_reason", "termination", "termination_reason", "done_reason", "status")
_STEPS = ("steps", "n_steps", "num_steps", "episode_steps", "episode_length", "length")
_STEP_LIMITS = ("max_steps", "max_episode_steps", "step_limit", "time_limit", "horizon")
_ENVIRONMENTS = ("env_id", "env_index", "env_idx", "env", "worker")
_MEASURES = (*_STEPS, "sum_reward", "max_reward", "reward", "return", "elapsed_sec", "duration", "time")
_PLACE = ["_file", "_row"]
_COINCIDENCE = 0.001


def _first(rows: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    """The first of these columns that has any value, or else blanks."""
    name = first_given(rows, names)
    return rows[name] if name else pd.Series(None, rows.index, "str")


def _groups(rows: pd.DataFrame, names: Sequence[str]) -> pd.Series:
    """A number for each combination of those of the columns that are there."""
    present = [name for name in dict.fromkeys(names) if name in rows]
    return rows.groupby(present, dropna=False, sort=False).ngroup() if present else pd.Series(0, rows.index)


def _tasks(rows: pd.DataFrame, strata: Sequence[str] = ()) -> pd.Series:
    return _groups(rows, [*(name for name in TASK_COLUMNS if name not in ("env_id", "instruction")), *strata])


def timeout_successes(rows: pd.DataFrame) -> CheckResult:
    """Some benchmarks run every episode to the limit, and judge it there. Their failures show it."""
    steps, limit = (pd.to_numeric(_first(rows, names), errors="coerce") for names in (_STEPS, _STEP_LIMITS))
    if steps.notna().any():
        # Where no limit is given, episodes that pile up at a suite's round maximum show it.
        suites = _groups(rows, ["suite", "benchmark"])
        longest = steps.groupby(suites).transform("max")
        piled = (steps == longest).groupby(suites).transform("sum") > 2
        # Lengths vary, where a column of training steps holds a few values.
        shorter = steps.where(steps < longest).groupby(suites)
        varied = shorter.transform("nunique") >= shorter.transform("count").clip(1, 10)
        limit = limit.fillna(longest.where(piled & varied & (longest % 10 == 0)))
    cut_off = is_set(_first(rows, _CUT_OFF)) | (steps >= limit)
    for name in filter(rows.columns.__contains__, _REASONS):
        cut_off |= rows[name].str.contains(r"(?i)^(?:time[ _-]?(?:out|limit)|timed[ _-]?out|truncated|max_steps)")
    won, cells = rows["success"].fillna(False).astype(bool), _groups(rows, RUN)
    by_design = cut_off.groupby(cells).transform("all") & ~won.groupby(cells).transform("all")
    found = rows[won & cut_off & ~is_set(_first(rows, ["terminated"])) & ~by_design]
    problem = f"of {won.sum():,} successes, those that the time limit cut off"
    return NO_TIMEOUT_SUCCESSES.none_of(found.filter(["cell", *_CUT_OFF, *_STEPS, *_REASONS, *_PLACE]), problem)


def one_seed(rows: pd.DataFrame, in_path: Sequence[str], strata: Sequence[str]) -> CheckResult:
    """A seed in the path is that of a whole evaluation, from which each episode's own is drawn."""
    seeds = _first(rows, [name for name in SEED_COLUMNS if name not in (*in_path, *strata)])
    seeds = seeds.where(seeds != rows["training_seed"]).dropna()
    if seeds.empty:
        return VARIED_SEEDS.passed()
    seeded = rows.filter(dict.fromkeys([*RUN, *TASK_COLUMNS, *strata, "query_id", *_PLACE])).loc[seeds.index]
    by_task = seeds.groupby([_groups(seeded, RUN), _tasks(seeded, strata)])
    # A few seeds, each with many episodes, are most often those of training runs.
    found = seeded[by_task.transform("size") >= 3 * by_task.transform("nunique")]
    if found.empty:
        return VARIED_SEEDS.passed()
    count = seeds[found.index].nunique()
    return VARIED_SEEDS.failed(
        f"{len(found):,} episodes of {some(found['cell'].dropna().unique(), 3)} were run from "
        f"{'one seed' if count == 1 else f'only {count:,} seeds'}, so they may repeat one another, and the intervals "
        f'be too narrow. If `{seeds.name}` is of the training run, add `training_seed = "{seeds.name}"` under '
        "[exec.columns]",
        found[["cell", "query_id", *_PLACE]],
    )


def uneven_episodes(rows: pd.DataFrame) -> CheckResult:
    """Parallel environments that stop at a total finish more of their short episodes, which are often successes."""
    won, cells, problems = rows["success"].fillna(False).astype(float), _groups(rows, ["track", "cell"]), []
    units = {"task": _tasks(rows), "environment": _first(rows, _ENVIRONMENTS), "seed": rows["training_seed"]}
    for kind, unit in units.items():
        each = won.groupby([cells, unit]).agg(["mean", "size", "sum"]).groupby(level=0)
        sizes, even = each["size"].agg(["min", "max"]), each["mean"].mean()
        pooled = each["sum"].sum() / each["size"].sum()
        for cell in even.index[(even - pooled).abs() > TOLERANCE + 1e-12]:
            name, (fewest, most) = rows.loc[(cells == cell).idxmax(), "cell"], sizes.loc[cell]
            problems.append(
                f"{name} has {fewest:,} to {most:,} episodes for each {kind}: {pooled[cell]:.1%} in all, but "
                f"{even[cell]:.1%} with each {kind} counted equally"
            )
    return EVEN_EPISODES.failed("; ".join(problems[:3])) if problems else EVEN_EPISODES.passed()


def repeated_runs(trials: pd.DataFrame, counts: pd.DataFrame, metrics: Sequence[str]) -> CheckResult:
    """Whole runs are compared, and then each run's files, of which one may be a copy."""
    measures = [*metrics, *_MEASURES]
    for rows, values, tasks in (
        (trials, ["success", *measures], _tasks),
        (counts, ["n_success", "n_trials", *measures], lambda rows: _groups(rows, [])),
    ):
        order = rows.loc[rows[values[0]].notna(), "query_id"].sort_values(kind="stable").index
        outcomes = _groups(rows, values)[order], tasks(rows)[order]
        for unit in (RUN, [*RUN, "_file"]):
            if copies := _copies(_groups(rows, unit)[order], *outcomes):
                first = [rows.loc[index] for index in copies[0][1][:2]]
                one, other = (
                    " ".join([*row[["cell", "training_seed"]].dropna(), f"({row['_file']})"]) for row in first
                )
                return NO_REPEATED_RUNS.failed(
                    f"{one} and {other} agree on all {copies[0][0]:,} rows, as one run under two names would. Sets of "
                    f"such runs: {len(copies):,}"
                )
    return NO_REPEATED_RUNS.passed()


def _copies(units: pd.Series, values: pd.Series, tasks: pd.Series) -> list[tuple[int, list[int]]]:
    """For each set of units that are too much alike: their number of rows, and the first row of each."""
    if units.nunique() < 2:
        return []
    marks = pd.util.hash_pandas_object(
        pd.DataFrame({"value": values, "at": units.groupby(units).cumcount()}), index=False
    )
    # Two rows of one task agree by chance as often as the squares of its values' shares add up to.
    task = numbered(units.to_numpy() * (tasks.max() + 1) + tasks.to_numpy())
    value = numbered(task * (values.max() + 1) + values.to_numpy())
    chances = np.log(np.bincount(task, np.bincount(value)[value]) / np.bincount(task) ** 2)[task]
    each = pd.DataFrame({"mark": marks, "chance": chances, "first": units.index}).groupby(units)
    found = each.agg(mark=("mark", "sum"), chance=("chance", "sum"), first=("first", "first"), n=("mark", "size"))
    rivals = found.groupby("n")["n"].transform("size")
    found = found[np.exp(found["chance"]) * rivals * (rivals - 1) / 2 < _COINCIDENCE]
    alike = found[found.duplicated("mark", keep=False)].groupby("mark", sort=False)
    return [(int(group["n"].iloc[0]), group["first"].tolist()) for _, group in alike]
