"""Seeing which files the user's code reads and writes, through Python's audit events.

Compiled readers, subprocesses and other threads raise none that are seen here.
"""

import importlib.util
import os
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from scenebench_assets.core.digests import stamp

_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
_SYSTEM = ("/dev/", "/etc/", "/proc/", "/run/", "/sys/", "/usr/", "/System/", f"{Path('~').expanduser()}{os.sep}.")
_INSTALLED = (sysconfig.get_path("stdlib") + os.sep, str(Path(__file__).parents[1]) + os.sep)


@dataclass
class Access:
    """What a block of code did with files."""

    read: dict[Path, str] = field(default_factory=dict)
    """The stamp of each file when it was first opened. One that was looked for in vain is here too."""
    written: set[Path] = field(default_factory=set)
    began_ns: int = field(default_factory=time.time_ns)

    def add(self, path: Path) -> None:
        """Count a file as read from now on."""
        with suppress(OSError, ValueError):
            if path not in self.read and (path.is_file() or not path.exists()):
                self.read[path] = stamp(path)

    def changed(self, path: Path) -> bool:
        """Whether a file that was read has changed since."""
        return stamp(path) != self.read[path]

    def made(self, path: Path) -> bool:
        """Whether a file that was read has changed since the block began, as one does that a subprocess makes."""
        return self.changed(path) or (path.exists() and path.stat().st_ctime_ns > self.began_ns)


_watched: ContextVar[Access | None] = ContextVar("watched", default=None)


@contextmanager
def watching() -> Iterator[Access]:
    """Record the files that this thread opens."""
    _listen()
    with _watched.set(access := Access()):
        yield access


def count_as_read(paths: Iterable[Path]) -> None:
    """For modules that are used without being opened."""
    if access := _watched.get():
        for path in paths:
            access.add(_absolute(path))


def is_installed(path: Path | str) -> bool:
    """Whether a file is part of Python, of scenebench or of an installed library."""
    text = str(path)
    return text.startswith(_INSTALLED) or any(f"{os.sep}{kind}-packages{os.sep}" in text for kind in ("site", "dist"))


def is_users(path: Path, root: Path) -> bool:
    """Not a library's file nor the machine's, such as those in `~/.cache`, which differ where a project is copied."""
    if is_installed(path) or (path.is_relative_to(sys.prefix) and not root.is_relative_to(sys.prefix)):
        return False
    return path.is_relative_to(root) or not str(path).startswith(_SYSTEM)


@cache
def _listen() -> None:
    """A hook cannot be removed, so there is one, which does nothing outside `watching`."""
    sys.addaudithook(_hear)


def _hear(event: str, details: tuple[Any, ...]) -> None:
    if event not in ("open", "os.rename") or (access := _watched.get()) is None:
        return
    # An error here would be raised in the user's code. A file descriptor has no path.
    with suppress(OSError, TypeError, ValueError):
        if event == "os.rename":
            access.written.add(_absolute(details[1]))
        elif details[2] & _WRITING:
            access.written.add(_absolute(details[0]))
        elif (path := _absolute(details[0])).suffix == ".pyc":
            access.add(Path(importlib.util.source_from_cache(path)))
        else:
            access.add(path)


def _absolute(name: Any) -> Path:
    """Links are kept, so that pointing `latest.pt` at another file is a change."""
    return Path(os.path.normpath(Path(os.fsdecode(name)).absolute()))
