"""A lane's cases as scripts for the page, since a page opened from a file may not fetch JSON.

One small script lists the cases for the explorer. Their words load with the first search, review mode's part with
that mode, and the rest is in parts that load when one of their cases is shown.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import batched, count
from typing import Any
from urllib.parse import quote

import numpy as np
import orjson

from scenebench_assets.core.digests import digest
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Case, Media, Review
from scenebench_assets.report.review_mode import dropped_votes, given_answers, review_data
from scenebench_assets.report.scrubbing import Scrub

_PART, _LINE = 200, 120
_VIDEO = re.compile(r"\.(mp4|webm)$", re.IGNORECASE)


def media_url(tables: Published, media: Media) -> str:
    # On text, since pathlib takes seconds over the pictures of 20,000 cases.
    return quote(str(media.path).removeprefix(f"{tables.root}/out/report/"))


def is_video(media: Media) -> bool:
    return bool(_VIDEO.search(str(media.path)))


def case_scripts(
    tables: Published, lane: str, cases: Sequence[Case], review: Review | None, scrub: Scrub
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """What the page is told of the lane's cases, and every script by name."""
    scripts: dict[str, bytes] = {}
    scrub = cache(scrub)

    def script(value: object) -> str:
        data = orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY)
        # Named by content, so a page never mixes two runs. A string parses much faster than an object literal.
        name = f"assets/{lane}-{digest(data)[:16]}.js"
        scripts[name] = b"document.currentScript.data = JSON.parse(%b);\n" % orjson.dumps(data.decode())
        return name

    votes = dropped_votes(tables, review, cases) if review else []
    answers = given_answers(votes)
    wholes = [_whole(tables, case, answers.get(case.id), scrub) for case in cases]
    listed = {
        "ids": [case.id for case in cases],
        "titles": [case.title for case in cases],
        "pictures": [_cover(tables, case) for case in cases],
        "lines": [str(next(iter(case.texts.values()), ""))[:_LINE] for case in cases],
        "facets": _facets(cases, scrub),
    }
    return {
        "count": len(cases),
        "list": script(listed),
        "words": script(_words(cases, wholes, scrub)),
        "parts": [script(part) for part in batched(wholes, _PART, strict=False)],
        "partSize": _PART,
        "review": review and review_data(tables, lane, review, cases, votes, script),
    }, scripts


def _whole(tables: Published, case: Case, answers: str | None, scrub: Scrub) -> dict[str, Any]:
    def shown(media: Media) -> dict[str, Any]:
        video = {"panels": media.panels, "enlarged": list(media.enlarged)} if is_video(media) else None
        return {"src": media_url(tables, media), "caption": media.caption, "video": video}

    details = [(scrub(heading), scrub(str(text))) for heading, text in case.details.items()]
    return {
        # What a rater judges is shown to the letter, even where it looks like a path. So are raters' names.
        "texts": [(heading, str(text)) for heading, text in case.texts.items()],
        "details": [*details, ("Each rater's answer", answers)] if answers else details,
        "media": [*map(shown, case.media)],
        "moreMedia": [*map(shown, case.more_media)],
        "curves": [(scrub(name), np.asarray(curve, np.float32)) for name, curve in case.curves.items()],
    }


def _cover(tables: Published, case: Case) -> str | None:
    return next((media_url(tables, media) for media in case.media if not is_video(media)), None)


def _numbering() -> defaultdict[Any, int]:
    """Gives each key the next number when it is first looked up."""
    return defaultdict(count().__next__)


def _several(value: str | tuple[str, ...]) -> tuple[str, ...]:
    return value if isinstance(value, tuple) else (value,)


def _facets(cases: Sequence[Case], scrub: Scrub) -> list[dict[str, Any]]:
    """Of each facet: its values, the sets of them that occur, and which of those each case has."""
    facets = []
    for name in dict.fromkeys(name for case in cases for name in case.facets):
        sets, values = _numbering(), _numbering()
        of = [sets[case.facets.get(name, ())] for case in cases]
        members = [[values[scrub(str(value))] for value in _several(one) if value] for one in sets]
        on_card = any(isinstance(one, str) for one in sets)
        facets.append({"name": scrub(name), "values": list(values), "sets": members, "of": of, "onCard": on_card})
    return facets


def _words(cases: Sequence[Case], wholes: Sequence[dict[str, Any]], scrub: Scrub) -> dict[str, Any]:
    """Each distinct text, folded as the page folds a search, and the texts of each case."""
    texts = _numbering()

    def own(case: Case, whole: dict[str, Any]) -> list[str]:
        values = [scrub(value) for value in case.facets.values() if isinstance(value, str)]
        return [case.id, case.title, *values, *(text for _, text in (*whole["texts"], *whole["details"]))]

    of = [[texts[text] for text in own(*pair) if text] for pair in zip(cases, wholes, strict=True)]
    return {"texts": [unicodedata.normalize("NFKC", text).lower() for text in texts], "of": of}
