"""A record of the files that scenebench wrote in a folder, so that it replaces and deletes no others."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write

RECORD = ".written-by-scenebench"
"""In the folder itself, it follows the files into a paper's repository. `sha256sum -c` reads it."""


def _record_of(folder: Path, *, beside: bool) -> Path:
    return folder.parent / f".{folder.name}{RECORD}" if beside else folder / RECORD


def recorded(folder: Path) -> set[tuple[str, str]]:
    """The name and the digest of each file that was written there."""
    lines = []
    for beside in (False, True):
        with suppress(OSError):
            lines += _record_of(folder, beside=beside).read_text(encoding="utf-8", errors="replace").splitlines()
    entries = (line.partition("  ") for line in lines)
    return {(name, mark) for mark, _, name in entries if name and not name.startswith("/") and "../" not in name}


@dataclass(frozen=True)
class OwnFiles:
    """The files of ours in a folder that may hold the user's too."""

    folder: Path
    looks_ours: Callable[[Path], bool]
    """For a file that is not on record as it reads, such as one that was edited: whether it began as ours."""
    keep_in: Path | None = None
    """Where such a file is copied before it is replaced."""
    record_beside: bool = False
    """For a folder in which the user's program takes every file for one of a kind."""

    def replace(self, files: Mapping[str, str | bytes], strays: Iterable[Path] = ()) -> list[Path]:
        """Write these files, in order, and delete the others on record. `strays` go too, if they look ours.

        Raises `InputError`, and writes nothing, where a file of the user's has one of the names. An unchanged file
        keeps its modification time, so that make or rsync sees only what is new.
        """
        contents = {name: text.encode() if isinstance(text, str) else text for name, text in files.items()}
        before, after = recorded(self.folder), {(name, _mark(content)) for name, content in contents.items()}
        found = {name: self._mark_of(name) for name, _ in before | after}
        changed = {name for name, mark in after if found[name] != mark}
        unrecorded = sorted(name for name in changed if found[name] and (name, found[name]) not in before)
        for name in unrecorded:
            if not self.looks_ours(self.folder / name):
                problem = "scenebench needs this name, and leaves the file alone because it did not write it"
                advice = "Rename yours, or link the folder to one that holds only scenebench's files"
                raise InputError(f"{problem}. {advice}", self.folder / name)
        strays = set(strays)
        for name in unrecorded:
            if self.keep_in and self.folder / name not in strays:
                write(self.keep_in / found[name][:12] / name, (self.folder / name).read_bytes())

        # Both lists stand until the end, so a run that is killed leaves no file off the record.
        self._record(before | after)
        for name, content in contents.items():
            if name in changed:
                write(self.folder / name, content)
        obsolete = {self.folder / name for name, mark in before if found[name] == mark}
        kept = [self.folder / name for name in contents]
        for path in obsolete.union(filter(self.looks_ours, filter(Path.is_file, strays))).difference(kept):
            path.unlink(missing_ok=True)
        self._record(after)
        return kept

    def _mark_of(self, name: str) -> str:
        """Empty where there is no such file."""
        try:
            return _mark((self.folder / name).read_bytes())
        except FileNotFoundError:
            return ""

    def _record(self, entries: set[tuple[str, str]]) -> None:
        path = _record_of(self.folder, beside=self.record_beside)
        if not entries:
            path.unlink(missing_ok=True)
        elif entries != recorded(self.folder):
            write(path, "".join(f"{mark}  {name}\n" for name, mark in sorted(entries)))


def begins_with(path: Path, *marks: bytes, within: int = 200) -> bool:
    """Whether one of the marks stands near the top of a file."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        top = file.read(within)
    return any(mark in top for mark in marks)


def _mark(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
