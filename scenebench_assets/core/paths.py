"""Globs, path templates, and ids that become parts of paths."""

import glob
import hashlib
import itertools
import os
import re
from collections.abc import Collection, Iterable
from functools import cache
from pathlib import Path

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.layout import FILE_NAME, OUTPUTS
from scenebench_assets.core.own_files import recorded

PLACEHOLDER = re.compile(r"\{(\w+)(?::([^{}]*))?\}")
_UNFINISHED = (".part", ".partial", ".crdownload", ".download", ".tmp", ".swp", "~")


def is_clutter(name: str) -> bool:
    """Whether a file is a dotfile, an office lock file or an unfinished download, and so never an input."""
    name = name.lower()
    return name.startswith((".", "~$")) or name.endswith(_UNFINISHED) or name in ("thumbs.db", "desktop.ini")


def expand(pattern: Path) -> list[Path]:
    """The sorted files that a path, folder, glob or `{template}` names. Folders are read to any depth.

    No wildcard matches what scenebench wrote.
    """
    if pattern.is_file():
        return [pattern]
    base = fixed_folder(pattern)
    rest = "**/*" if base == pattern else PLACEHOLDER.sub("*", str(pattern.relative_to(base)))
    # Unlike Path.glob, this follows linked folders and leaves dot folders out.
    names = glob.glob(re.sub(r"(?<=[^/*])\*\*+|\*\*+(?=[^/*])", "*", rest), root_dir=base, recursive=True)  # noqa: PTH207
    paths = (base / name for name in _without_outputs(sorted(names), base))
    return [path for path in paths if not is_clutter(path.name) and path.is_file()]


def _without_outputs(names: list[str], base: Path) -> list[str]:
    """Leaves out a project's output folders below `base`, and files on record as ours, wherever a link put them."""

    @cache
    def ours_in(folder: str) -> Collection[str]:
        place = Path(base, folder)
        if place.name == "out" and (place.parent / FILE_NAME).is_file():
            return OUTPUTS
        return {name for name, _ in recorded(place)}

    @cache
    def inside_ours(folder: str) -> bool:
        return bool(folder) and is_ours(folder)

    def is_ours(name: str) -> bool:
        folder, _, last = name.rpartition(os.sep)
        return inside_ours(folder) or last in ours_in(folder)

    return [name for name in names if not is_ours(name)]


def fixed_folder(pattern: Path) -> Path:
    """Where a pattern's wildcards begin. What exists is literal, so a project may live in `runs [final]`."""
    return next(folder for folder in (pattern, *pattern.parents) if folder.is_dir())


def spelled(name: Path | str) -> str:
    """A file's name as text, with escapes for bytes that are not, as from a ZIP file made in another encoding."""
    return str(name).encode(errors="backslashreplace").decode()


def nameable(path: Path) -> Path:
    """The path, if a table can hold it. Folder and file names become ids, so escapes will not do there."""
    if spelled(path) != str(path):
        raise InputError("a name in this path is not UTF-8. Rename it", spelled(path))
    return path


def deeper_globs(template: Path, paths: Iterable[Path | str]) -> list[Path]:
    """Globs for those filled paths that a template does not match, because their ids hold a `/`."""
    fixed = list(itertools.takewhile(lambda part: not PLACEHOLDER.search(part), template.parts))
    deeper = {(len(path.parts), path.suffix) for path in map(Path, paths) if len(path.parts) > len(template.parts)}
    return [Path(*fixed, *"*" * (depth - len(fixed) - 1), f"*{suffix}") for depth, suffix in sorted(deeper)]


def fill(template: Path | str, **values: str | int) -> Path:
    """Put ids into a path template of the user's. An id that would leave its folder is refused."""

    def substitute(match: re.Match[str]) -> str:
        name, spec = match.groups()
        if name not in values:
            return match.group()
        try:
            text = format(values[name], spec or "")
        except ValueError as error:
            raise InputError(f"{match.group()} cannot be filled with {values[name]!r}: {error}", template) from error
        if "\0" in text or {"", ".", ".."} & set(re.split(r"[/\\]", text)):
            raise InputError(f"{name} {text!r} cannot be part of a path, as it would leave its folder", template)
        return text

    return Path(PLACEHOLDER.sub(substitute, str(template)))


def file_stem(name: str) -> str:
    """A name for a file of ours. Plain ids stay as they are, and others get a digest so that no two collide."""
    if re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.@=+-]{0,119}", name):
        return name
    readable = re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:80]
    return f"{readable}~{hashlib.sha256(name.encode()).hexdigest()[:12]}"
