"""`out/report/`: a static site that works from a file, and holds nothing of the machine that made it."""

import re
from collections.abc import Sequence
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from scenebench_assets.core.digests import digest
from scenebench_assets.core.files import write
from scenebench_assets.core.own_files import OwnFiles, begins_with, recorded
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report import cells, history, origins
from scenebench_assets.report.cases import case_scripts, media_url
from scenebench_assets.report.content import Case, FigureBlock, Review, Section, TableBlock
from scenebench_assets.report.figures import figure
from scenebench_assets.report.scrubbing import Scrub, scrubber

_ROWS = 300
_HIDDEN_BANNER = b'<p class="banner error" id="behind" hidden'


def write_report(tables: Published, sections: Sequence[Section]) -> Path:
    """Write `index.html` and `assets/`. `media/` beside them is the lanes'. What was reported goes into history."""
    folder = tables.out / "report"
    scrub = scrubber(tables)
    assets: dict[str, bytes] = {}

    def asset(name: str, content: bytes) -> str:
        stem, suffix = name.rsplit(".", 1)
        assets[url := f"assets/{stem}-{digest(content)[:16]}.{suffix}"] = content
        return url

    def static(name: str) -> str:
        return asset(name, package_files("scenebench_assets.report").joinpath("static", name).read_bytes())

    def figure_url(block: FigureBlock) -> str:
        return asset(f"{block.name}.svg", figure(tables, block, "svg"))

    cases = {section.lane: section.cases() for section in sections}
    lanes = {}
    for section in sections:
        if listed := cases[section.lane]:
            script, scripts = case_scripts(tables, section.lane, listed, scrub)
            assets |= scripts
            lanes[section.lane] = {"script": script, "count": len(listed), "review": _task(section.review, listed)}

    pages = _templates(scrub)
    pages.globals |= {"tables": tables, "static": static, "figure_url": figure_url}
    pages.globals["case_ids"] = lambda section, block: _case_ids(block, section.review, cases[section.lane])
    # Browsers share one storage between all local files, so saved labels are kept apart by the project's place.
    project = digest(str(tables.root))[:16]
    page = pages.get_template("index.html").render(sections=sections, lanes=lanes, project=project)
    # With no record yet, the scripts of the last report are known by their names alone.
    strays = () if recorded(folder) else folder.glob("assets/*")
    *_, index = OwnFiles(folder, _looks_ours).replace({**assets, "index.html": page}, strays)
    for section in sections:
        history.record(tables, section)
    return index


def mark_report_behind(out: Path) -> None:
    """Show the banner that the page holds hidden."""
    if _looks_ours(index := out / "report" / "index.html") and _HIDDEN_BANNER in (page := index.read_bytes()):
        write(index, page.replace(_HIDDEN_BANNER, _HIDDEN_BANNER.removesuffix(b" hidden"), 1))


def _looks_ours(path: Path) -> bool:
    if path.name == "index.html":
        return begins_with(path, b'<span class="brand">scenebench</span>', within=1 << 16)
    return bool(re.fullmatch(r"\w+-[0-9a-f]{16}\.(js|css|svg)", path.name))


def _templates(scrub: Scrub) -> jinja2.Environment:
    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("scenebench_assets.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: scrub(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    pages.policies["json.dumps_kwargs"] = {"sort_keys": False}
    pages.tests["missing"] = pd.isna
    pages.filters |= {"thousands": "{:,}".format, "kind": lambda block: type(block).__name__}
    pages.globals |= {"cells": cells, "origins": origins, "media_url": media_url, "ROWS": _ROWS}
    return pages


def _task(review: Review | None, cases: Sequence[Case]) -> dict[str, Any] | None:
    count = sum(case.to_review for case in cases)
    if review is None or not count:
        return None
    return {"question": review.question, "column": review.column, "meanings": review.meanings, "count": count}


def _case_ids(block: TableBlock, review: Review | None, cases: Sequence[Case]) -> list[str | None]:
    """The case that each shown row is about, in a table that has the lane's label keys."""
    rows = block.frame.iloc[:_ROWS]
    if review is None or not set(review.keys) <= set(rows):
        return [None] * len(rows)
    ids = {tuple(case.key.get(key) for key in review.keys): case.id for case in cases}
    return [ids.get(key) for key in rows[list(review.keys)].itertuples(index=False, name=None)]
