"""The editions of a user's function: each state of its code and files that has given answers.

Answers are cached under an edition's name. Files go by content, so a project that was copied or touched keeps its
answers, and putting earlier weights back finds theirs.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock
from pydantic import BaseModel

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, file_digest, stamp
from scenebench_assets.core.file_access import Access, is_users
from scenebench_assets.core.paths import spelled
from scenebench_assets.core.user_code import UserFunction

_HASHED_EACH_TIME_BYTES = 1 << 20
_MISSING, _UNSETTLED = "missing", "changed while it was read"


class Edition(BaseModel):
    """Files are named relative to the project."""

    name: str
    version: str = ""
    """Whatever is known of it before it is imported."""
    checkpoint: dict[str, str] | None = None
    """The content of the files that the user says are its weights."""
    read: dict[str, str] = {}
    """The content of the files that it was seen to read or import."""
    outside: dict[str, str] = {}
    """Where those outside the project were, for when the project has moved without them."""
    made: set[str] = set()
    """Files that changed during the call that read them, and so are taken for its own scratch files."""
    interest: float = -1
    """That of the sample which is kept for it, if there is one."""
    noise: list[float] = []
    """The furthest apart that two of its answers to one request were seen to be."""

    def has(self, checkpoint: dict[str, str]) -> bool:
        """Whatever its files are called."""
        return [*(self.checkpoint or {}).values()] == [*checkpoint.values()]


class _Record(BaseModel):
    editions: list[Edition] = []
    """The one that was used last comes first."""
    written: set[str] = set()

    def edition(self, name: str) -> Edition:
        """One that is gone, because the cache was cleared during a run, comes back as one that is never stored."""
        return next((one for one in self.editions if one.name == name), Edition(name=name))


@dataclass(frozen=True)
class Editions:
    """Safe to share between processes. `digests` keeps large files from being hashed twice."""

    function: UserFunction
    folder: Path
    digests: Cache

    def all(self) -> list[Edition]:
        """The one that was used last comes first."""
        return self._record().editions

    def named(self, name: str) -> Edition:
        return self._record().edition(name)

    def changed(self, edition: Edition) -> list[str]:
        """The files that it read and that are not as they were, other than those that are `gone`."""
        gone = self.gone(edition)
        kept = {name: then for name, then in edition.read.items() if name not in gone}
        return [name for name, then in kept.items() if self.content(self._located(edition, name)) != then]

    def gone(self, edition: Edition) -> set[str]:
        """Files outside the project that are no longer there. They may have been no more than a library's cache."""
        present = (name for name in edition.outside if edition.read.get(name, _MISSING) not in (_MISSING, _UNSETTLED))
        return {name for name in present if not self._located(edition, name).exists()}

    def is_users(self, path: Path) -> bool:
        """The function's own package counts even where it is installed."""
        return path.is_relative_to(self._package) or is_users(path, self.function.root)

    @cached_property
    def _package(self) -> Path:
        return self.function.package()

    def files(self, edition: Edition) -> list[Path]:
        return sorted(self._located(edition, name) for name in edition.read)

    def contents(self, paths: Sequence[Path]) -> dict[str, str]:
        """Of a checkpoint, without the files that the function writes among them."""
        written = self._record().written
        return {name: self.content(path) for path in paths if (name := self._name(path)) not in written}

    def content(self, path: Path) -> str:
        try:
            if path.stat().st_size <= _HASHED_EACH_TIME_BYTES:
                return file_digest(path)
            if (known := self.digests.get_json(key := digest(self._name(path), stamp(path)))) is None:
                self.digests.put_json(key, known := file_digest(path))
        except OSError:
            return _MISSING
        return known

    def use(self, edition: Edition) -> None:
        """Store an edition, new or changed, as the one that was used last."""
        with self._changing() as record:
            record.editions = [edition, *(other for other in record.editions if other.name != edition.name)]

    @contextmanager
    def changing(self, name: str) -> Iterator[Edition]:
        with self._changing() as record:
            yield record.edition(name)

    def add(self, name: str, access: Access) -> None:
        """Add what a call read and wrote to an edition. Do so before the call's answer is cached."""
        with self._changing() as record:
            edition = record.edition(name)
            record.written |= {self._name(path) for path in access.written if self.is_users(path)}
            for path, content in self._contents_read(access, record.written | edition.made).items():
                self._add(edition, path, content)
            for one in record.editions:
                for output in record.written | one.made:
                    one.read.pop(output, None)
                    (one.checkpoint or {}).pop(output, None)
            record.written = {output for output in record.written if (self.function.root / output).exists()}

    def reads_others(self, edition: Edition, access: Access) -> bool:
        """Whether a call read new files in place of the edition's, as code does that looks for the latest weights."""
        outputs = self._record().written | edition.made | {self._name(path) for path in access.written}
        now = {content for content in self._contents_read(access, outputs).values() if content}
        then = set(edition.read.values())
        return bool(now - then and then - now)

    def _contents_read(self, access: Access, outputs: set[str]) -> dict[Path, str | None]:
        """None for a file that the call itself seems to have made."""
        contents: dict[Path, str | None] = {}
        for path in access.read:
            if self.is_users(path) and self._name(path) not in outputs:
                contents[path] = self.content(path)
                if path.suffix == ".py" and path.exists():
                    contents[path] = _UNSETTLED if access.changed(path) else contents[path]
                elif access.made(path):
                    contents[path] = None
        return contents

    def _add(self, edition: Edition, path: Path, content: str | None) -> None:
        name = self._name(path)
        if content is None:
            if path.exists():
                edition.made.add(name)
            return
        # Answers that came from two states of one file belong to neither.
        edition.read[name] = content if edition.read.get(name, content) == content else _UNSETTLED
        if not path.is_relative_to(self.function.root):
            edition.outside[name] = spelled(path)

    def _name(self, path: Path) -> str:
        return spelled(os.path.relpath(path, self.function.root))

    def _located(self, edition: Edition, name: str) -> Path:
        near = Path(os.path.normpath(self.function.root / name))
        return near if near.exists() else Path(edition.outside.get(name, near))

    def _record(self) -> _Record:
        return _Record.model_validate(Cache(self.folder).get_json(digest(self.function.name)) or {})

    @contextmanager
    def _changing(self) -> Iterator[_Record]:
        with FileLock(self.folder / "editions.lock"):
            record = self._record()
            before = record.model_dump()
            yield record
            if record.model_dump() != before:
                Cache(self.folder).put_json(digest(self.function.name), record.model_dump(mode="json"))
