"""The columns that a table's path gives, as `runs/{cell}/seed{training_seed}/results.csv` does."""

import fnmatch
import glob
import re
from collections.abc import Iterable
from pathlib import Path

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.core.paths import PLACEHOLDER, fixed_folder, is_clutter, spelled
from scenebench_assets.formats.cells import normalized

type Named = dict[Path, dict[str, str]]
"""For each file, the value of each of the path's columns."""

_TOKEN = re.compile(rf"{PLACEHOLDER.pattern}|(?<![^/])\*\*(?:/|$)|\*+|\[!?\]?[^\]]*\]|.", re.DOTALL)


def names_in(pattern: Path) -> list[str]:
    return list(dict.fromkeys(normalized(name) for name, _ in PLACEHOLDER.findall(_rest(pattern))))


def named_files(pattern: Path, files: Iterable[Path]) -> Named:
    """Those of the files that fit the pattern. A name that stands in it twice must have one value."""
    names = names_in(pattern)
    if not names:
        return {path: {} for path in files}
    start, found = len(fixed_folder(pattern).parts), {}
    shortest, longest = (_expression(_rest(pattern), names, lazy) for lazy in ("?", ""))
    for path in files:
        text = "/".join(path.parts[start:])
        if (one := shortest.fullmatch(text)) and (other := longest.fullmatch(text)):
            for name, first, second in zip(names, one.groups(), other.groups(), strict=True):
                if first != second:
                    remedy = "Spell out more of the name around it, or give each column a folder"
                    raise InputError(f"{{{name}}} could be {first!r} or {second!r}. {remedy}", path)
            found[path] = dict(zip(names, one.groups(), strict=True))
    return found


def unmatched_part(pattern: Path) -> str:
    """For a pattern that matches no file: the first of its parts that matches nothing, and what is there instead."""
    base, above = fixed_folder(pattern), ["."]
    parts = pattern.relative_to(base).parts
    for depth, part in enumerate(parts, 1):
        found = glob.glob(PLACEHOLDER.sub("?*", "/".join(parts[:depth])), root_dir=base, recursive=True)  # noqa: PTH207
        if not found and depth == 1 and not PLACEHOLDER.search(part):
            # What else the folder holds may be no business of the report's readers. Nor may an outside folder's
            # name, which the report hides where it is written as a path.
            return f"`{base / part}/` matches nothing" if len(parts) > 1 else f"`{part}` matches nothing"
        if not found:
            folders = sorted(base / name for name in above if (base / name).is_dir())[:20]
            there = {spelled(path.name) for folder in folders for path in folder.iterdir() if not is_clutter(path.name)}
            return f"`{part}` matches nothing there" + (f", only {some(sorted(there))}" if there else "")
        above = found
    return "it names folders only, or files that are no input" if parts else "the folder is empty"


def _rest(pattern: Path) -> str:
    """What exists as written is no pattern."""
    return "" if pattern.is_file() else pattern.relative_to(fixed_folder(pattern)).as_posix()


def _expression(pattern: str, names: list[str], lazy: str) -> re.Pattern[str]:
    seen = set()

    def translate(match: re.Match[str]) -> str:
        token = match.group()
        if match[1]:
            group = f"column{names.index(normalized(match[1]))}"
            if group in seen:
                return f"(?P={group})"
            seen.add(group)
            return f"(?P<{group}>[^/]+{lazy})"
        if token == "**/":
            return f"(?:[^/]+/)*{lazy}"
        if token == "**" and pattern[: match.start()][-1:] in ("/", ""):
            return ".*"
        if token.startswith("*"):
            return f"[^/]*{lazy}"
        return re.sub(r"\\[zZ]$", "", fnmatch.translate(token))

    return re.compile(_TOKEN.sub(translate, pattern), re.DOTALL)
