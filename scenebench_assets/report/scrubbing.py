"""Taking addresses and outside folders out of what is shared, and leaving the user's own names as they are."""

import os
import re
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from scenebench_assets.core.store import Store
from scenebench_assets.pipeline.published import Published

type Scrub = Callable[[str], str]

_URL = re.compile(r"\b[a-zA-Z][a-zA-Z0-9+]{1,15}://[^\s'\"<>]*[^\s'\"<>.,;:)]")
_ADDRESS = r"(?:\d{1,3}(?:\.\d{1,3}){3}|localhost)"
# A path that climbs out of the project spells out the machine's folders, just as an absolute one does.
_PATH_START = re.compile(r"(?<![^\s'\"`(\[=,:])(?:(?:~|\.\.)?/(?=[^/\s])|[A-Z]:\\)")
_PLAIN_FOLDERS = re.compile(r"(?:[^/\s'\"<>]+/)*")
# Up to six words and a slash, as in `Acme Corp/`. A count such as `3/4` is no folder.
_SPACED_FOLDER = re.compile(r"(?:[^/\s'\"<>:;,]+ ){1,5}(?!\d+/\d|and/or|~/|\.\./)[^/\s'\"<>:;,=(\[]+/")
_WINDOWS_FOLDERS = re.compile(r"(?:[^\\/:*?\"<>|\n]+\\)*")


def scrubber(tables: Published) -> Scrub:
    """A function that takes URLs, the names of the project's servers and outside folders out of a text."""
    given = set(_texts([tables.attempted, *([one.settings, *one.inputs] for one in tables.provenance.values())]))
    hosts = {urlsplit(url).hostname or "" for text in given for url in _URL.findall(text)} - {""}
    # A host called `judge` is also a word, so alone it is replaced only before a port.
    known = [re.escape(host) + (r"(?=:\d)" if host.isalpha() else "") for host in sorted(hosts, key=len, reverse=True)]
    server = re.compile(rf"\b(?:{'|'.join([*known, _ADDRESS + r'(?=:[0-9])'])})(?::\d+)?\b", re.IGNORECASE)
    named = {folder for text in given if text.startswith(("../", "/", "~/")) for folder in _place(tables, text).parents}

    @cache
    def is_folder(path: str) -> bool:
        return (place := _place(tables, path)) in named or os.path.isdir(place)  # noqa: PTH112 (it never raises)

    def hidden(text: str) -> str:
        if "/" in text or "\\" in text:
            text = "".join(_without_folders(_URL.sub("[address]", text.replace(f"{tables.root}/", "")), is_folder))
        return server.sub("[address]", text) if hosts or ":" in text else text

    @cache
    def names_at_risk() -> list[str]:
        return [name for name in _names(tables) if hidden(name) != name]

    def scrub(text: str) -> str:
        if (scrubbed := hidden(text)) == text or not (names := [name for name in names_at_risk() if name in text]):
            return scrubbed
        # Only a whole name is spared: a longer path that begins or ends with one is a path.
        either = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        parts = re.split(rf"(?<![\w/.])({either})(?![\w/])", text)
        return "".join(part if place % 2 else hidden(part) for place, part in enumerate(parts))

    return scrub


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def _place(tables: Published, path: str) -> Path:
    return Path(os.path.normpath(tables.root / os.path.expanduser(path)))  # noqa: PTH111 (it never raises)


def _names(tables: Published) -> set[str]:
    """Cells, strategies, raters and ids. Two that look like paths must not become one."""
    store = Store(tables.out / "tables")
    return {text for name, record in tables.provenance.items() for text in store.distinct(name, record.names)}


def _without_folders(text: str, is_folder: Callable[[str], bool]) -> Iterator[str]:
    done = 0
    while start := _PATH_START.search(text, done):
        end = _end_of_folders(text, start, is_folder)
        yield text[done : start.start()]
        # `/top` has no folder to hide.
        yield "/" if text[start.start() : end] == "/" else "…/"
        done = end
    yield text[done:]


def _end_of_folders(text: str, start: re.Match[str], is_folder: Callable[[str], bool]) -> int:
    """A space ends a path in a sentence, unless the path is quoted, or the space may lie in the name of a folder."""
    if start[0].endswith("\\"):
        return _past(_WINDOWS_FOLDERS, text, start.end())
    end, quote = start.end(), text[max(start.start() - 1, 0) : start.start()]
    if quote in ("'", '"', "`") and (closing := text.find(quote, end)) > 0:
        end = max(end, text.rfind("/", end, closing) + 1)
    while True:
        end = _past(_PLAIN_FOLDERS, text, end)
        further = text.find("/", end) + 1
        if further <= end + 1 or not (_is_spaced_folder(text, end) or is_folder(text[start.start() : further])):
            return end
        end = further


def _is_spaced_folder(text: str, position: int) -> bool:
    """Not where the first word is a file's name, which ends the path."""
    found = _SPACED_FOLDER.match(text, position)
    return found is not None and "." not in found[0].split()[0]


def _past(pattern: re.Pattern[str], text: str, position: int) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position
