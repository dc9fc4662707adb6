"""`out/report/`: a static site that works from a file, and holds nothing of the machine that made it."""

from collections.abc import Sequence
from importlib.resources import files as package_files
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from markupsafe import Markup

from scenebench_assets.core.digests import digest
from scenebench_assets.core.files import keep_only, write
from scenebench_assets.core.published import Published
from scenebench_assets.report import cells, origins
from scenebench_assets.report.cases import case_scripts, media_url
from scenebench_assets.report.content import FigureBlock, Section
from scenebench_assets.report.figures import figure


def write_report(tables: Published, sections: Sequence[Section]) -> Path:
    """Write `index.html` and `assets/`. `media/` beside them is the lanes'."""
    folder = tables.out / "report"
    scrub = origins.scrubber(tables)
    assets: dict[str, bytes] = {}

    def asset(name: str, content: bytes) -> str:
        stem, suffix = name.rsplit(".", 1)
        assets[url := f"assets/{stem}-{digest(content)[:16]}.{suffix}"] = content
        return url

    def static(name: str) -> str:
        return asset(name, package_files("scenebench_assets.report").joinpath("static", name).read_bytes())

    def figure_url(block: FigureBlock) -> str:
        return asset(f"{block.name}.svg", figure(tables, block, "svg"))

    lanes: dict[str, dict[str, Any]] = {}
    for section in sections:
        if cases := section.cases():
            script, scripts = case_scripts(tables, section.lane, cases, scrub)
            assets |= scripts
            lanes[section.lane] = {"script": script, "count": len(cases)}

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader("scenebench_assets.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: scrub(value) if isinstance(value, str) and not isinstance(value, Markup) else value,
    )
    pages.tests |= {"missing": pd.isna}
    pages.globals |= {"cells": cells, "origins": origins, "tables": tables, "static": static}
    pages.globals |= {"figure_url": figure_url, "media_url": lambda media: media_url(tables, media)}
    # Browsers share one storage between all local files, so saved labels are kept apart by the project's place.
    page = pages.get_template("index.html").render(
        sections=sections, lanes=lanes, project=digest(str(tables.root))[:16]
    )
    kept = [write(folder / name, content) for name, content in assets.items()]
    index = write(folder / "index.html", page)
    keep_only(folder / "assets", kept)
    return index
