"""A lane's cases as scripts for the page, since a page opened from a file may not fetch JSON.

One small script lists the cases for the explorer. Their words load with the first search, and the rest is in parts
that load when one of their cases is shown.
"""

from collections.abc import Sequence
from functools import cache
from itertools import batched
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import orjson

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, file_digest, stamp
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Case, Media
from scenebench_assets.report.scrubbing import Scrub

_PART, _LINE = 200, 120


def media_url(tables: Published, media: Media) -> str:
    # On text, since pathlib takes seconds over the pictures of 20,000 cases.
    return quote(str(media.path).removeprefix(f"{tables.root}/out/report/"))


def _media_file(tables: Published, media: Media) -> Path:
    return tables.out / "report" / media.path


def case_scripts(tables: Published, lane: str, cases: Sequence[Case], scrub: Scrub) -> tuple[str, dict[str, bytes]]:
    """The name of the script that lists the cases, and every script by name."""
    scripts: dict[str, bytes] = {}
    scrub = cache(scrub)

    def script(value: object) -> str:
        data = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
        # Named by content, so a page never mixes two runs. A string parses much faster than an object literal.
        name = f"assets/{lane}-{digest(data)[:16]}.js"
        scripts[name] = b"document.currentScript.data = JSON.parse(%b);\n" % orjson.dumps(data.decode())
        return name

    def scrubbed(given: dict[str, str]) -> list[tuple[str, str]]:
        return [(scrub(heading), scrub(str(text))) for heading, text in given.items()]

    def whole(case: Case) -> dict[str, Any]:
        return {
            # What a rater judges is shown to the letter, even where it looks like a path.
            "texts": [(heading, str(text)) for heading, text in case.texts.items()],
            "details": scrubbed(case.details),
            "media": [(media_url(tables, media), media.caption) for media in case.media],
            "curves": [(scrub(name), np.asarray(curve, np.float32)) for name, curve in case.curves.items()],
        }

    parts = [script([*map(whole, part)]) for part in batched(cases, _PART, strict=False)]
    words = script(
        ["\n".join([*map(str, case.texts.values()), *map(scrub, map(str, case.details.values()))]) for case in cases]
    )
    versions = _versions(tables, lane, [case for case in cases if case.to_review])

    def for_review(case: Case) -> dict[str, Any]:
        return {"key": case.key | case.evidence, "version": versions[case.id], "rank": case.review_rank}

    listed = [
        {
            "id": case.id,
            "picture": _cover(tables, case),
            "line": str(next(iter(case.texts.values()), ""))[:_LINE],
            "facets": scrubbed(case.facets),
            **(for_review(case) if case.to_review else {}),
        }
        for case in cases
    ]
    return script({"cases": listed, "words": words, "parts": parts, "partSize": _PART}), scripts


def _cover(tables: Published, case: Case) -> str | None:
    return next((media_url(tables, media) for media in case.media if media.path.suffix != ".mp4"), None)


def _versions(tables: Published, lane: str, cases: Sequence[Case]) -> dict[str, str]:
    """A digest of all that a rater sees of each case. A label saved in the browser holds for that version alone."""
    memory, key = Cache(tables.out / "cache" / "report"), digest("media", lane)
    known = memory.get_json(key) or {}
    stamps = {path: stamp(path) for case in cases for path in (_media_file(tables, media) for media in case.media)}
    names = {path: f"{path} {mark}" for path, mark in stamps.items() if mark != "missing"}
    contents = {name: known.get(name) or file_digest(path) for path, name in names.items()}
    if contents != known:
        memory.put_json(key, contents)

    def version(case: Case) -> str:
        seen = [contents.get(names.get(_media_file(tables, media), "")) for media in case.media]
        return digest(case.key, case.texts, seen)[:16]

    return {case.id: version(case) for case in cases}
