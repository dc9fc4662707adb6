"""The settings that some result files most likely need."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from pydantic import ValidationError

from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.execution.cell_names import distinct_names
from scenebench_assets.execution.first_look import columns
from scenebench_assets.execution.first_look.columns import Guess
from scenebench_assets.execution.first_look.finding import parts_of
from scenebench_assets.execution.first_look.layout import Piece, is_dated, levels_of, pattern_of
from scenebench_assets.execution.scores import scored
from scenebench_assets.execution.settings import ExecSettings
from scenebench_assets.formats import robotwin
from scenebench_assets.formats.path_columns import Named
from scenebench_assets.formats.tables import typed_files

_STRATA = ("suite", "task", "condition", "group", *(f"group_{number}" for number in range(2, 40)))


def guessed(files: Sequence[Path], root: Path) -> tuple[list[Guess], Named]:
    """For files below `root`. Also the columns that their paths then give."""
    rows = typed_files(parts_of(files), [], {}, ()).drop(columns="_row")
    if (outcomes := columns.outcome_settings(rows.drop(columns="_file"))) is None:
        found = some((name for name in rows if not name.startswith("_")), 12) or "none"
        advice = "`scenebench init` writes a project, in which [exec.columns] can name yours"
        raise InputError(f"no column seems to hold outcomes. The columns are: {found}. {advice}", files[0])
    is_robotwin, is_wide = robotwin.is_results_file(files[0]), any(guess.table == "wide" for guess in outcomes)
    own_cell = columns.cell_column(rows)
    has_cells = is_wide or bool(own_cell and rows[own_cell].nunique() > 1)
    levels = _levels(files, root)
    pieces = [piece for level in levels for piece in level]
    _assign_roles(pieces, levels, _by_file(rows, files), has_cells, is_robotwin)
    in_path = {piece.role: piece.values for piece in pieces if piece.role not in ("", "*")}
    named = {path: {name: values[at] for name, values in in_path.items()} for at, path in enumerate(files)}
    rows = rows.assign(
        **{name: rows["_file"].map(dict(zip(map(str, files), in_path[name], strict=True))) for name in in_path}
    )

    meanings = ", ".join(f"{{{name}}} is {some(dict.fromkeys(values), 3)}" for name, values in in_path.items())
    guesses = [Guess("", "results", pattern_of(levels), meanings)]
    path_strata = [name for name in in_path if name not in ("cell", "track", "training_seed")]
    across = [guess.key for guess in outcomes if guess.table == "across" and guess.key != "track"]
    if strata := [*path_strata, *across] or columns.own_strata(rows):
        guesses.append(Guess("", "strata", strata, "the grid's columns"))
    if "success" in rows and (metrics := columns.metrics(rows)):
        guesses.append(Guess("", "metrics", metrics, "averaged beside success"))
    guesses += [
        *(columns.robotwin_trials(rows) if is_robotwin else ()),
        *outcomes,
        *columns.word_settings(rows, outcomes),
    ]
    cell = "cell" if "cell" in in_path else own_cell
    if cell not in (None, "cell") and not is_wide:
        parts = columns.finer_cells(rows, str(cell))
        guesses.append(Guess("columns", "cell", parts if len(parts) > 1 else cell, "the policies to compare"))
        rows = rows.assign(**{str(cell): rows[parts].agg("/".join, axis=1)}) if len(parts) > 1 else rows
    guesses += columns.identity_settings(rows, rows[cell] if cell else pd.Series("", rows.index), path_strata)
    return [*guesses, *_reference(rows, guesses)], named


def _levels(files: Sequence[Path], root: Path) -> list[list[Piece]]:
    """Files that lie unequally deep have no pattern, only names."""
    if len({len(path.parts) for path in files}) == 1:
        return levels_of(files, root)
    paths = [path.with_suffix("").parts for path in files]
    return [[Piece([*map(distinct_names(paths).__getitem__, paths)])]]


def _by_file(rows: pd.DataFrame, files: Sequence[Path]) -> pd.DataFrame:
    """The first row of each file, without the values that vary within it."""
    groups = rows.groupby("_file")
    return groups.first().where(groups.nunique() == 1).reindex([*map(str, files)])


def _assign_roles(
    pieces: list[Piece], levels: list[list[Piece]], constants: pd.DataFrame, has_cells: bool, is_robotwin: bool
) -> None:
    own_cell = columns.cell_column(constants) if has_cells else None
    for piece in pieces:
        if piece.role in constants or (piece.is_open and own_cell and _one_to_one(piece.values, constants[own_cell])):
            piece.role = "*"
        for name in (*columns.SUITES, "task", "task_name"):
            if piece.is_open and name in constants and _one_to_one(piece.values, constants[name]):
                # LeRobot's files have no `suite` of their own to disagree with.
                may_be_suite = "suite" not in constants or "task_group" in constants
                role = name if piece.values == constants[name].tolist() else "suite" if may_be_suite else "group"
                piece.role = "*" if any(other.role == role for other in pieces) else role
    candidates = [piece for piece in pieces if piece.is_open]
    if is_robotwin and len(levels) >= 6 and candidates[:1] == levels[-6]:
        # It writes <task>/<policy>/<config>/<checkpoint>/<time>/.
        levels[-6][0].role, levels[-5][0].role = "task", "cell"
    elif not has_cells:
        likely = [piece for piece in candidates if piece.may_be_policies or len(candidates) > 1]
        runs = [piece for piece in pieces if is_dated(piece) and not candidates]
        for piece in [max(likely, key=lambda piece: piece.likeness)] if likely else runs[-1:]:
            piece.role = "cell"
    taken = {*constants, *(piece.role for piece in pieces)}
    free = (name for name in _STRATA if name not in taken)
    for piece in pieces:
        if piece.is_open:
            piece.role = next(free)


def _one_to_one(values: list[str], own: pd.Series) -> bool:
    return bool(own.notna().all()) and len(set(zip(values, own, strict=True))) == len(set(values)) == own.nunique()


def _reference(rows: pd.DataFrame, guesses: list[Guess]) -> list[Guess]:
    source = next((guess.value for guess in guesses if guess.key == "track"), "track")
    tracks = (
        list(source) if isinstance(source, dict) else list(rows[source].dropna().unique()) if source in rows else []
    )
    real = [name for name in tracks if name.lower().startswith("real") and len(tracks) > 1]
    return [Guess("", "reference_track", name, "the others are compared with it") for name in real[:1]]


def as_document(guesses: Sequence[Guess]) -> dict[str, Any]:
    document: dict[str, Any] = {}
    for guess in guesses:
        table = document
        for name in filter(None, guess.table.split(".")):
            table = table.setdefault(name, {})
        table[guess.key] = guess.value
    return document


def tried(document: dict[str, Any], files: Named | None, root: Path) -> tuple[ExecSettings, TableResult]:
    """The scores under these settings. Raises `InputError` where there are none."""
    try:
        settings = ExecSettings.model_validate(document, context={"root": root})
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from error
    scores = scored(settings, files, root)
    if scores.frame.empty:
        raise InputError(next(outcome.message for outcome in scores.outcomes if not outcome.passed))
    return settings, scores
