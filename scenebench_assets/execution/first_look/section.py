"""The `[exec]` section that `scenebench init` writes for the result files in its folder."""

import itertools
from pathlib import Path

import tomlkit

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.execution.first_look.columns import Guess
from scenebench_assets.execution.first_look.finding import result_sets
from scenebench_assets.execution.first_look.guessing import as_document, guessed, tried

_TRIED_SETS = 3


def suggest(folder: Path) -> tuple[str, str] | None:
    """The section, and a sentence about it. None if the folder holds no results that we know."""
    root = folder.resolve()
    found: list[tuple[list[Path], list[Guess], str | None]] = []
    sets = result_sets(root)
    for files in sets[:_TRIED_SETS]:
        try:
            guesses = guessed(files, root)[0]
        except InputError:
            continue
        problem = _problem(guesses, root)
        found.append((files, guesses, problem))
        if problem is None:
            break
    if not found:
        return None
    files, guesses, problem = found[0] if found[-1][2] else found[-1]
    notes = ["Guessed from the files in this folder. Each comment says what was assumed."]
    if others := [path.relative_to(root) for each in sets if each is not files for path in each]:
        notes.append(f"Left out, as they are laid out otherwise: {some(others, 3)}")
    summary = f"[exec] reads {guesses[0].value}. Check what was guessed, which stands in its comments."
    if problem:
        notes.append(f"It does not run yet: {problem}")
        summary = f"[exec] reads {guesses[0].value}, but does not run yet: {problem}"
    return "".join(f"## {_line(note)}\n" for note in notes) + as_toml(guesses), summary


def _problem(guesses: list[Guess], root: Path) -> str | None:
    try:
        tried(as_document(guesses), None, root)
    except InputError as error:
        return str(error).replace(f"{root}/", "")
    return None


def as_toml(guesses: list[Guess]) -> str:
    lines = []
    for table, own in itertools.groupby(sorted(guesses, key=lambda guess: guess.table), lambda guess: guess.table):
        lines.append(f"[exec.{table}]" if table else "[exec]")
        for guess in own:
            value = tomlkit.inline_table() if isinstance(guess.value, dict) else tomlkit.item(guess.value)
            if isinstance(value, dict):
                value.update(guess.value)
            comment = f"  # {_line(guess.comment)}" if guess.comment else ""
            lines.append(f"{tomlkit.key(guess.key).as_string()} = {value.as_string()}{comment}")
    return "\n".join(lines) + "\n"


def _line(text: str) -> str:
    return "".join(filter(str.isprintable, " ".join(text.split())))
