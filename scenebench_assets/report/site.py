"""`out/report/`: a static site that works from a file, and holds nothing of the machine that made it."""

import re
from collections.abc import Sequence
from functools import partial
from importlib.resources import files as package_files
from pathlib import Path
from urllib.parse import urlencode

import jinja2
import pandas as pd
from markupsafe import Markup, escape

from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import sentences
from scenebench_assets.core.files import write
from scenebench_assets.core.own_files import OwnFiles, begins_with, recorded
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report import cells, history, origins
from scenebench_assets.report.cases import case_scripts, is_video, media_url
from scenebench_assets.report.content import Case, FigureBlock, Filters, Review, Section, TableBlock
from scenebench_assets.report.figures import figure
from scenebench_assets.report.scrubbing import Scrub, scrubber

_ROWS = 300
_BANNER = re.compile(r'<p class="banner error" id="behind"[^>]*>.*?</p>', re.DOTALL)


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

    def figure_url(block: FigureBlock, narrow: bool = False) -> str:
        return asset(f"{block.name}.svg", figure(tables, block, "svg", narrow=narrow))

    cases = {section.lane: section.cases() for section in sections}
    lanes = {}
    for section in sections:
        if listed := cases[section.lane]:
            lanes[section.lane], scripts = case_scripts(tables, section.lane, listed, section.review, scrub)
            assets |= scripts

    pages = _templates(scrub)
    pages.globals |= {"tables": tables, "lanes": lanes, "static": static, "figure_url": figure_url}
    pages.globals["case_ids"] = lambda section, block: _case_ids(block, section.review, cases[section.lane])
    # Browsers share one storage between all local files, so saved labels are kept apart by the project's place.
    project = digest(str(tables.root))[:16]
    titles = {section.lane: section.title for section in sections}
    page = pages.get_template("index.html").render(sections=sections, titles=titles, project=project)
    # With no record yet, the scripts of the last report are known by their names alone.
    strays = () if recorded(folder) else folder.glob("assets/*")
    *_, index = OwnFiles(folder, _looks_ours).replace({**assets, "index.html": page}, strays)
    for section in sections:
        history.record(tables, section)
    return index


def mark_report_behind(out: Path, notice: str) -> None:
    """Put the notice in the banner, and show the marks that the page holds hidden."""
    if _looks_ours(index := out / "report" / "index.html"):
        page = index.read_bytes().decode()
        banner = (
            f'<p class="banner error" id="behind"><strong>This report may be out of date.</strong> {escape(notice)}</p>'
        )
        marked = _BANNER.sub(lambda _: banner, page, count=1).replace(" data-behind hidden>", " data-behind>")
        if marked != page:
            write(index, marked)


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
    pages.filters |= {"thousands": "{:,}".format, "sentences": sentences, "kind": lambda block: type(block).__name__}
    pages.globals |= {"cells": cells, "origins": origins, "media_url": media_url, "ROWS": _ROWS}
    pages.globals |= {"filtered_url": partial(_filtered_url, scrub)}
    pages.tests["video"] = is_video
    return pages


def _filtered_url(scrub: Scrub, lane: str, filters: Filters) -> str:
    return f"?{urlencode({f'{lane}.{name}': scrub(value) for name, value in filters.items()})}#{lane}-cases"


def _case_ids(block: TableBlock, review: Review | None, cases: Sequence[Case]) -> list[str | None]:
    """The case that each shown row is about, in a table that has the lane's label keys."""
    rows = block.frame.iloc[:_ROWS]
    if review is None or not set(keys := review.spec.key_names) <= set(rows):
        return [None] * len(rows)
    ids = {tuple(case.key.get(key) for key in keys): case.id for case in cases}
    return [ids.get(key) for key in rows[keys].itertuples(index=False, name=None)]
