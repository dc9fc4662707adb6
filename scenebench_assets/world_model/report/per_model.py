"""One model's share of the tables, and several models' parts of the report as one."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Block, Column, FigureBlock, Filters, GridBlock, SectionDraft, TableBlock
from scenebench_assets.world_model.settings import ONLY_MODEL
from scenebench_assets.world_model.tables import lane

MODEL = Column("model", "Model", "name")
_EACH = "Each model: "


@dataclass(frozen=True)
class OfModel:
    """The tables as if the study had this model alone, and had given the length of its clips."""

    tables: Published
    model: str = ONLY_MODEL

    def __contains__(self, name: str) -> bool:
        return name in self.tables

    def __getitem__(self, name: str) -> pd.DataFrame:
        table = self.tables[name]
        return table[table["model"] == self.model] if "model" in table else table

    def facts(self, name: str) -> dict[str, Any]:
        facts = self.tables.facts(name)
        return facts | facts.get("models", {}).get(self.model, {})

    def settings(self, name: str) -> dict[str, Any]:
        settings = self.tables.settings(name)
        if not settings["steps"] and "wm_episodes" in self:
            settings = settings | dict.fromkeys(("steps", "chunk"), int(self["wm_episodes"]["steps"].max()))
        return settings | {"backend": settings["models"].get(self.model, settings["backend"])}


def named_models(tables: Published | OfModel) -> list[str]:
    """Those of `models`, also as a stale table had them."""
    present = [table for table in lane.tables if table in tables]
    return list(dict.fromkeys(name for table in present for name in tables.settings(table)["models"]))


def for_each_model(tables: Published, make: Callable[[OfModel], SectionDraft]) -> SectionDraft:
    """A table gains a column, and a sentence or a number its model's name. What holds for all is said once."""
    if not (names := named_models(tables)):
        return make(OfModel(tables))
    parts = {name: make(OfModel(tables, name)) for name in names}
    blocks: dict[str, dict[str, Any]] = {}
    for name, part in parts.items():
        for block in part.blocks:
            blocks.setdefault(block.name, {})[name] = block
    return SectionDraft(
        _lines({name: part.findings for name, part in parts.items()}, _EACH),
        [_merged(alike) for alike in blocks.values()],
        {f"{name} {key}": text for name, part in parts.items() for key, text in part.numbers.items()},
        _lines({name: part.methods for name, part in parts.items()}),
        _lines({name: part.limits for name, part in parts.items()}, _EACH),
    )


def _lines(said: Mapping[str, Sequence[str]], of_all: str = "") -> list[str]:
    """`of_all` opens a line that is the same for every model, so that a count in it is not taken for their sum."""
    lines = (
        f"{of_all}{line}" if all(line in others for others in said.values()) else f"{name}: {line}"
        for name, own in said.items()
        for line in own
    )
    return list(dict.fromkeys(lines))


def _interleaved(grids: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The models' rows of one episode stand together."""
    named = [grid.add_suffix(f", {name}", axis=0) for name, grid in grids.items()]
    places = np.concatenate([np.arange(len(grid)) for grid in named])
    return pd.concat(named).iloc[places.argsort(kind="stable")]


def _merged(blocks: Mapping[str, Any]) -> Block:
    first = next(iter(blocks.values()))
    caption = " ".join(_lines({name: re.split(r"(?<=\.) ", block.caption) for name, block in blocks.items()}))
    if isinstance(first, GridBlock):
        frame, cases = (
            _interleaved({name: getattr(one, part) for name, one in blocks.items()}) for part in ("frame", "cases")
        )
        categories = max((block.categories for block in blocks.values()), key=len)
        return replace(first, caption=caption, frame=frame, cases=cases, categories=categories)
    frame = pd.concat([block.frame.assign(model=name) for name, block in blocks.items()], ignore_index=True)
    if isinstance(first, FigureBlock):
        return replace(first, caption=caption, frame=frame)
    assert isinstance(first, TableBlock)

    def links(row: dict[str, Any]) -> dict[str, Filters]:
        return (
            {text: filters | {"model": row["model"]} for text, filters in first.links(row).items()}
            if first.links
            else {}
        )

    columns = [MODEL, *max((block.columns for block in blocks.values()), key=len)]
    notes = _lines({name: block.notes for name, block in blocks.items()}, _EACH)
    return replace(first, caption=caption, frame=frame, columns=columns, notes=notes, links=first.links and links)
