"""From result rows as they were given to rows that can be scored, and what is suspect in them."""

from collections.abc import Sequence

import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.execution import suspects
from scenebench_assets.execution.cell_names import SEED_COLUMNS
from scenebench_assets.execution.counts import OUTCOMES, as_trials, repeated_counts, split_counts, with_ids
from scenebench_assets.execution.inputs import is_set, refuse_blanks
from scenebench_assets.execution.matching import RUN
from scenebench_assets.execution.meanings import crashes, restarted_episodes, with_episodes
from scenebench_assets.execution.plans import NO_DUPLICATES
from scenebench_assets.execution.results import RESULT_FIELDS, Results
from scenebench_assets.execution.schemas import TRACKS
from scenebench_assets.execution.settings import RateUnit
from scenebench_assets.formats.cells import Field, convert, normalized
from scenebench_assets.formats.tables import row_error

HAS_RESULTS = Check("has_results", "block", "The results path holds at least one result.")


def prepared(
    results: Results,
    stands_alone: bool,
    strata: Sequence[str],
    metrics: Sequence[str],
    n_trials: int | None,
    rate_unit: RateUnit | None,
) -> TableResult:
    """A row for each trial or answer, or none where a blocking check fails.

    `stands_alone` says that there are neither queries nor predictions, so that the ids are the results' own.
    """
    strata, metrics = [*map(normalized, strata)], [*map(normalized, metrics)]
    rows = results.rows
    # Over all files at once, so that seconds in one are not compared with minutes in another.
    for name in sorted(set(metrics).intersection(rows) - {field.name for field in RESULT_FIELDS}):
        wanted = Field(name, "number", blanks=True, unit=True)
        values = convert(rows[wanted.name], wanted, lambda index, problem: row_error(results.rows.loc[index], problem))
        rows = rows.assign(**{wanted.name: values})
    if rows.empty:
        advice = "" if stands_alone else ". Until the plans have been run, leave `results` out of [exec]"
        return _withheld(HAS_RESULTS.failed(f"there are no results: the files have no rows{advice}"))
    counts = split_counts(rows, n_trials, rate_unit, strata)
    if not (twice := repeated_counts(counts.rows, metrics)).empty:
        problem = "counts that no column tells apart. Remove one, or add a column or a {name} in the path that does"
        return _withheld(NO_DUPLICATES.none_of(twice[["cell", "_file", "_row"]], problem))
    rows = as_trials(counts, metrics)
    if not set(rows["track"].dropna().unique()) <= set(TRACKS):
        refuse_blanks(rows, ["track"])
    if stands_alone:
        for name in reversed(results.path_strata):
            rows["query_id"] = rows[name] + "/" + rows["query_id"]
    errors = crashes(rows)
    if rows[OUTCOMES].isna().all(axis=None) and errors.isna().all():
        names = "`success`, `n_success`, `success_rate`, `reached`, `distance_m`, `position` or `lifted`"
        return _withheld(HAS_RESULTS.failed(f"no row has {names}. Name yours in [exec.columns] or [exec.wide]"))
    episodes = rows[~rows["from_counts"] & rows["answer_id"].isna()]
    outcomes = [
        HAS_RESULTS.passed(),
        counts.fit,
        suspects.timeout_successes(episodes),
        suspects.one_seed(episodes, results.path_others, strata),
        suspects.uneven_episodes(rows) if stands_alone and rows["success"].any() else suspects.EVEN_EPISODES.passed(),
        suspects.repeated_runs(episodes, counts.rows, metrics),
    ]
    counters = None
    if not results.episodes_mapped:
        rows = with_episodes(rows)
        counters = restarted_episodes(rows, results.path_strata if rows["query_id"].notna().any() else strata)
    pooled = [
        *results.path_others,
        *(name for name in SEED_COLUMNS if name in counts.rows and len(counts.rows)),
    ]
    facts = {
        "lost": list(results.lost),
        "pooled": results.pooled,
        "pooled_over": [name for name in dict.fromkeys(pooled) if name not in strata and _varies(rows, name)],
        "errors_that_are_measurements": int((is_set(rows["error"]) & errors.isna()).sum()),
        "episodes_restart": counters is not None,
        "blank_counts": counts.n_blank,
        "has_counts": not counts.rows.empty,
    }
    rows = rows.assign(error=errors, episode_id=rows["episode_id"] if counters is None else counters)
    return TableResult(with_ids(rows, strata, results.path_others) if stands_alone else rows, outcomes, facts)


def _withheld(outcome: CheckResult) -> TableResult:
    return TableResult(pd.DataFrame(), [outcome])


def _varies(rows: pd.DataFrame, name: str) -> bool:
    """Whether one run holds several values of the column."""
    return bool(rows.groupby(RUN, dropna=False)[name].nunique().max() > 1)
