"""What an output came from, told without anything that belongs to one machine."""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

from scenebench_assets.core.published import Published

SIGNATURE = "Written by scenebench"
"""In each file of `out/paper/`, or for a CSV in its JSON. Any other file there is the user's, and is never removed."""
SYNTHETIC = "Synthetic data: these numbers describe no real robot or model."

_URL = re.compile(r"\b[a-zA-Z][a-zA-Z0-9+]{1,15}://[^\s'\"<>]*[^\s'\"<>.,;:)]")
_ADDRESS = r"(?:\d{1,3}(?:\.\d{1,3}){3}|localhost)"
# A path that climbs out of the project spells out the machine's folders, just as an absolute one does.
_FOLDERS = re.compile(r"(?<![^\s'\"`(\[=,:])(?:(?:~|\.\.)?/(?:[^/\s'\"<>]+/)+|\.\./|[A-Z]:\\(?:[^\\\s]+\\)*)")


def scrubber(tables: Published) -> Callable[[str], str]:
    """A function that takes URLs, the names of the project's servers and outside folders out of a text."""
    settings = json.dumps([provenance.settings for provenance in tables.provenance.values()])
    hosts = {urlsplit(url).hostname or "" for url in _URL.findall(settings)} - {""}
    # A host called `judge` is also a word, so alone it is replaced only before a port.
    names = [re.escape(host) + r"(?=:\d)" * host.isalpha() for host in sorted(hosts, key=len, reverse=True)]
    server = re.compile(rf"\b(?:{'|'.join([*names, _ADDRESS + r'(?=:[0-9])'])})(?::\d+)?\b", re.IGNORECASE)
    root = f"{tables.root}/"

    def scrub(text: str) -> str:
        if "/" in text or "\\" in text:
            text = _FOLDERS.sub("…/", _URL.sub("[address]", text.replace(root, "")))
        return server.sub("[address]", text) if hosts or ":" in text else text

    return scrub


def flat_settings(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each setting that has a value, under its dotted name."""
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from flat_settings(value, f"{prefix}{name}.")
        elif value is not None and value != []:
            yield prefix + name, json.dumps(value, ensure_ascii=False)


def inputs(tables: Published, name: str) -> dict[str, str]:
    """The fingerprint of everything that a table read, itself or through the tables upstream of it.

    Our own caches are no inputs: what they hold depends on earlier runs.
    """
    found = {path: mark for path, mark in tables.provenance[name].inputs.items() if not path.startswith("out/")}
    for parent in tables.provenance[name].upstream:
        if parent in tables:
            found = inputs(tables, parent) | found
    return found


def header(tables: Published, source: str, notes: list[str]) -> list[str]:
    """The lines of a file's header comment. Fingerprints made from file times differ between copies, so stay out."""
    lines = [f"{SIGNATURE}, and replaced by every run.", *[SYNTHETIC] * tables.synthetic, *notes]
    lines.append(f"Table: {source} sha256:{tables.provenance[source].digest[:16]}")
    scrub = scrubber(tables)
    read = [(scrub(path), mark) for path, mark in inputs(tables, source).items() if mark.startswith("sha256:")]
    lines += [f"Input: {path} {mark[:23]}" for path, mark in sorted(read)]
    lines.append("Settings: " + "; ".join(f"{key} = {value}" for key, value in flat_settings(tables.settings(source))))
    return [" ".join(scrub(line).split()) for line in lines]
