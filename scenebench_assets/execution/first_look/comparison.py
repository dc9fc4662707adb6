"""`scenebench compare`: the lane's findings on some files, with nothing written."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets import execution
from scenebench_assets.core.checks import CheckResult
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import nameable
from scenebench_assets.execution.first_look.columns import Guess
from scenebench_assets.execution.first_look.finding import result_sets
from scenebench_assets.execution.first_look.guessing import as_document, guessed, tried
from scenebench_assets.execution.first_look.section import as_toml
from scenebench_assets.execution.report import section_of
from scenebench_assets.execution.report.track import tracks_of
from scenebench_assets.formats.lerobot_eval import DESCRIPTIONS
from scenebench_assets.report.content import Section, TableBlock

_SHOWN_PAIRS = 6


def compare(paths: Sequence[Path], options: dict[str, Any]) -> tuple[Section, list[CheckResult], str]:
    """The section to print, the warnings, and the settings as TOML. `options` are settings that the user gave."""
    files = list(
        dict.fromkeys(Path(os.path.normpath(nameable(file).absolute())) for path in paths for file in _files(path))
    )
    here = Path.cwd()
    root = (
        here
        if all(file.is_relative_to(here) for file in files)
        else Path(os.path.commonpath([file.parent for file in files]))
    )
    guesses, named = guessed(files, root)
    guesses = [guess for guess in guesses if guess.table or guess.key not in options]
    guesses += [Guess("", key, value) for key, value in options.items()]
    try:
        settings, scores = tried(as_document(guesses), named, root)
    except InputError as error:
        if option := next((name for name in ("n_trials", "rate_unit") if f"`{name}" in str(error)), None):
            raise InputError(f"{error}. Here that is the option --{option.replace('_', '-')}") from error
        raise
    rows, paired = scores.frame, settings.paired
    built = {
        "exec_summary": execution.summarize(rows, paired=paired),
        "exec_pairs": execution.compare_cells(rows, paired=paired),
    }
    if settings.strata:
        built["exec_stratum_pairs"] = execution.compare_within_strata(rows, paired=paired)
        built["exec_grid"] = execution.build_grid(
            rows, *(each.frame for each in built.values()), found_order=scores.facts["order"]
        )
    if settings.metrics:
        built["exec_metrics"] = execution.average_metrics(rows)
        built["exec_metric_pairs"] = execution.compare_metrics(rows, paired=paired)
    if settings.reference_track:
        built["exec_track_agreement"] = execution.compare_tracks(built["exec_summary"].frame, settings.reference_track)
    frames = {name: table.frame for name, table in built.items()}
    section = section_of(tracks_of(frames, scores.facts, pd.DataFrame({"track": []}), settings.reference_track))
    blocks = [
        replace(block, headline=True)
        if isinstance(block, TableBlock) and block.name == "exec_stopping" and len(block.frame) <= _SHOWN_PAIRS
        else block
        for block in section.blocks
    ]
    warnings = [outcome for table in (scores, *built.values()) for outcome in table.outcomes if not outcome.passed]
    return replace(section, blocks=blocks), warnings, as_toml([guess for guess in guesses if guess.key != "results"])


def _files(path: Path) -> list[Path]:
    if path.is_dir():
        if sets := result_sets(path):
            return sets[0]
        raise InputError("no file in this folder seems to hold results", path)
    if not path.is_file():
        raise InputError("there is no such file", path)
    return [] if path.name == DESCRIPTIONS else [path]
