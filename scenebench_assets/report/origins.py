"""What an output came from, told without anything that belongs to one machine."""

import json
from collections.abc import Iterator
from typing import Any

from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.scrubbing import Scrub

SIGNATURE = "Written by scenebench"
"""In each file of `out/paper/`, or for a CSV in its JSON. A file without it is the user's, and is never replaced."""
SYNTHETIC = "Synthetic data: these numbers describe no real robot or model."


def flat_settings(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each setting that has a value, under its dotted name."""
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from flat_settings(value, f"{prefix}{name}.")
        elif value is not None and value != []:
            yield prefix + name, json.dumps(value, ensure_ascii=False)


def header(tables: Published, source: str, notes: list[str], scrub: Scrub) -> list[str]:
    """The lines of a file's header comment. Fingerprints made from file times differ between copies, so stay out."""
    lines = [f"{SIGNATURE}, and replaced by every run.", *([SYNTHETIC] if tables.synthetic else []), *notes]
    lines.append(f"Table: {source} sha256:{tables.provenance[source].digest[:16]}")
    read = [(scrub(path), mark) for path, mark in tables.inputs(source).items() if mark.startswith("sha256:")]
    lines += [f"Input: {path} {mark[:23]}" for path, mark in sorted(read)]
    lines.append("Settings: " + "; ".join(f"{key} = {value}" for key, value in flat_settings(tables.settings(source))))
    return [" ".join(scrub(line).split()) for line in lines]
