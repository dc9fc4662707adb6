"""What a result file's columns most likely mean. All of them are text here."""

import re
from collections.abc import Iterator, Sequence
from fractions import Fraction
from math import lcm
from typing import Any, NamedTuple

import pandas as pd

from scenebench_assets.execution.cell_names import POLICY_COLUMNS, RUN_SEEDS
from scenebench_assets.execution.inputs import first_given
from scenebench_assets.execution.settings import Words
from scenebench_assets.execution.words import guessed_words, translated

_OUTCOMES = ("success", "is_success", "succeeded", "successful", "solved", "passed", "result", "outcome")
_COUNTS = {
    "n_success": ("n_success", "successes", "n_successes", "num_successes", "num_success", "success_count"),
    "success_rate": ("success_rate", "pc_success", "sr", "rate"),
}
_TRIALS = ("n_trials", "trials", "num_trials", "n_episodes", "num_episodes", "episodes", "rollouts", "n", "total")
SUITES = ("suite", "benchmark", "task_suite")
_TASKS = ("task", "task_name", "env_name", "level", "condition", "category")
_NUMBERS = ("episode_id", "episode", "episode_idx", "episode_index", "episode_ix", "trial_id")
_METRICS = ("max_reward", "sum_reward", "reward", "return", "progress", "score", "partial_score", "time", "time_s")
KNOWN_HEADERS = {*_OUTCOMES, *_TRIALS, *SUITES, *_TASKS, *_NUMBERS, *POLICY_COLUMNS, "cell", "query_id"}.union(
    *_COUNTS.values()
)
TRACK_WORDS = re.compile(r"(?i)real([ _-]?(world|robot))?|sim(ulation|ulated)?")
SUITE_WORDS = re.compile(
    r"(?i)libero|spatial|object|goal|long|suite|task|metaworld|calvin|easy|hard|seen|clean|random"
    r"|pick|place|pour|stack|lift|push|reach|grasp|insert|fold|wipe|drawer"
)
_WIDE = re.compile(r"(.+)_success(?:es|_rate)?|success_(?!rate)(.+)")
_WIDEST_GRID = 60


class Guess(NamedTuple):
    """One line of the section."""

    table: str
    """Within `[exec]`, such as `columns`, or empty."""
    key: str
    value: Any
    comment: str = ""


def _mapped(ours: str, theirs: str, comment: str) -> list[Guess]:
    return [] if ours == theirs else [Guess("columns", ours, theirs, comment)]


def outcome_settings(rows: pd.DataFrame) -> list[Guess] | None:
    """How the rows give their outcomes, or None if they seem to give none."""
    trials = first_given(rows, _TRIALS)
    of_trials = _mapped("n_trials", trials, "the trials behind each row") if trials else []
    outcome = first_given(rows, _OUTCOMES)
    if outcome and (_is_flag(rows[outcome]) or _is_worded(rows[outcome])):
        return _mapped("success", outcome, "each trial's outcome")
    for ours, names in _COUNTS.items():
        if (name := first_given(rows, names)) and (trials or name == "success_rate"):
            return [*_mapped(ours, name, "each row's result"), *of_trials]
    found = {match[1] or match[2]: name for name in rows if (match := _WIDE.fullmatch(name))}
    if len(found) < 2 and first_given(rows, (*_TASKS, *_NUMBERS, "trial")) and not cell_column(rows):
        found = {name: name for name in rows if name not in KNOWN_HEADERS and _is_flag(rows[name])}
    if len(found) < 2 and cell_column(rows):
        # A published table, with methods down.
        rates = [name for name in rows if rows[name].dropna().str.fullmatch(r"[\d.,]+ ?%?|[-–—]").all()]
        marked = all(rows[name].str.endswith("%").any() for name in rates)
        if marked or sum(map(bool, map(SUITE_WORDS.search, rates))) > 1:
            found = {name: name for name in rates if not re.search("avg|average|mean|total", name) and name != trials}
            return [Guess("across", "suite", list(found), "one column a suite"), *of_trials] if len(found) > 1 else None
    if len(found) < 2:
        return None
    if all(map(SUITE_WORDS.search, found)):
        return [Guess("across", "stage", found, "one column a task, or a stage of one"), *of_trials]
    if all(map(TRACK_WORDS.fullmatch, found)):
        return [Guess("across", "track", found, "one column a track"), *of_trials]
    return [*(Guess("wide", cell, name, "one column a policy") for cell, name in found.items()), *of_trials]


def _is_flag(cells: pd.Series) -> bool:
    flags, unknown = translated(cells, "success", Words())
    return bool(flags.notna().any() and not unknown.any())


def _is_worded(cells: pd.Series) -> bool:
    words = cells.dropna().unique()
    return len(words) <= 15 and not any(re.search(r"\d", word) or len(word) > 30 for word in words)


def cell_column(rows: pd.DataFrame) -> str | None:
    """One that tells policies apart, or else the first that names one."""
    given = [name for name in ("cell", *POLICY_COLUMNS) if name in rows and rows[name].notna().all()]
    return next((name for name in given if rows[name].nunique() > 1), next(iter(given), None))


def finer_cells(rows: pd.DataFrame, cell: str) -> list[str]:
    """With any other column, such as `checkpoint`, that tells policies apart within one of its values and one task."""
    parts = [cell]
    for name in (name for name in POLICY_COLUMNS if name in rows and name != cell and rows[name].notna().all()):
        keys = [*parts, *(each for each in (*SUITES, *_TASKS, "training_seed", *RUN_SEEDS) if each in rows)]
        if rows.groupby(keys, dropna=False)[name].nunique().max() > 1:
            parts.append(name)
    return parts


def word_settings(rows: pd.DataFrame, outcomes: list[Guess]) -> list[Guess]:
    name = next((guess.value for guess in outcomes if guess.key == "success"), None if outcomes else "success")
    if name not in rows or not (unknown := translated(rows[name], "success", Words())[1]).any():
        return []
    sides = guessed_words(list(rows.loc[unknown, name].unique()), Words())
    return [
        Guess("values.success", side, words, "check that each word is on its side") for side, words in sides.items()
    ]


def robotwin_trials(rows: pd.DataFrame) -> list[Guess]:
    """Its script runs 100 episodes unless it was changed, which many rates may show."""
    if rows["n_trials"].notna().all():
        return []
    shares = [Fraction(rate.rstrip("%")) / 100 for rate in rows["success_rate"]]
    fewest = lcm(*(share.limit_denominator(1000).denominator for share in shares))
    if fewest != 100 and (100 % fewest or sum(0 < share < 1 for share in shares) >= 10):
        return [Guess("", "n_trials", fewest, "the fewest episodes that give these rates. RoboTwin does not say")]
    return [Guess("", "n_trials", 100, "RoboTwin's default. Its files do not say")]


def own_strata(rows: pd.DataFrame) -> list[str]:
    fitting = (name for name in (*SUITES, *_TASKS) if name in rows and 1 < rows[name].nunique() <= _WIDEST_GRID)
    return [name for name in [next(fitting, None)] if name]


def metrics(rows: pd.DataFrame) -> list[str]:
    given = (name for name in _METRICS if name in rows and rows[name].nunique() > 1)
    return [name for name in given if pd.to_numeric(rows[name].dropna(), errors="coerce").notna().all()]


def identity_settings(rows: pd.DataFrame, cells: pd.Series, in_path: Sequence[str]) -> Iterator[Guess]:
    """Tracks, seeds and ids. `cells` tells the policies apart, and `in_path` names the columns that the path gives."""
    runs = [cells, *(rows[name] for name in ("track", "training_seed") if name in rows)]
    if "track" not in rows:
        varied = (name for name in rows if name not in in_path and rows[name].nunique() == 2)
        if track := next((name for name in varied if rows[name].dropna().str.fullmatch(TRACK_WORDS).all()), None):
            runs.append(rows[track])
            yield Guess("columns", "track", track, "real and simulated trials")
    tasks = [rows[name] for name in dict.fromkeys((*SUITES, *_TASKS, "task_id", *in_path)) if name in rows]
    if "training_seed" not in rows and (seed := first_given(rows, RUN_SEEDS)):
        by_task = rows.groupby([*runs, *tasks], dropna=False)[seed]
        is_count = first_given(rows, _OUTCOMES) is None and first_given(
            rows, [name for each in _COUNTS.values() for name in each]
        )
        if 1 < by_task.nunique().max() <= 20 and (is_count or (by_task.size() >= 3 * by_task.nunique()).all()):
            runs.append(rows[seed])
            yield Guess(
                "columns", "training_seed", seed, "of training runs. If it seeds the evaluation, call it eval_seed"
            )
    if number := first_given(rows, ["query_id", *_NUMBERS]):
        own = [str(each.name) for each in tasks if each.name not in in_path and each.nunique() > 1]
        for parts in ([number], [*own, number]):
            keys = [*runs, *(rows[name] for name in (*in_path, *parts))]
            if not pd.concat(keys, axis=1, ignore_index=True).duplicated().any() and rows[parts].notna().all(axis=None):
                # Where cells ran different numbers of trials, pairing would leave some out.
                sets = rows.groupby(parts)[number].size()
                if parts != ["query_id"] and (number == "query_id" or sets.nunique() == 1):
                    yield Guess("columns", "query_id", parts, "equal ids are the same trial in every cell")
                return
