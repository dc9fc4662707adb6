"""How a lane declares itself and its tables."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from importlib.resources import files
from pathlib import Path
from types import ModuleType
from typing import Any, Literal

from scenebench_assets.core.checks import SCHEMA, Check, TableResult
from scenebench_assets.core.digests import digest
from scenebench_assets.core.layout import label_folder
from scenebench_assets.core.schema import Table, table_name
from scenebench_assets.core.settings import LaneSettings

type Build = Callable[..., TableResult]
_SHARED = ("core", "formats", "labels", "models", "pipeline", "stats")


@dataclass(frozen=True)
class TableSpec:
    """All that a lane says about one of its tables. `Lane.table` describes the parts."""

    lane: Lane = field(repr=False)
    name: str
    model: type[Table]
    build: Build
    checks: Sequence[Check]
    settings: Sequence[str]
    when: Callable[[Any], object]
    costly: bool | Callable[[Any], object]
    upstream: Sequence[str]


@dataclass(eq=False)
class Lane:
    """One section of `scenebench.toml`, and the package that holds all there is to it.

    Besides its tables, the package has `template.toml` for `scenebench init`, `report` with `section(tables)`, and
    `demo` with `write(root)`. Those are loaded only where they are used.
    """

    name: str
    settings: type[LaneSettings]
    package: str
    has_labels: bool = False
    """Whether it reads `labels/<name>/`."""
    has_first_look: bool = False
    """Whether its `first_look` can `suggest` a section for a folder's files, and `compare` files with no project."""
    tables: dict[str, TableSpec] = field(default_factory=dict)

    def table(
        self,
        model: type[Table],
        checks: Sequence[Check] = (),
        *,
        settings: Sequence[str] = (),
        when: Callable[[Any], object] = lambda settings: True,
        costly: bool | Callable[[Any], object] = False,
        upstream: Sequence[str] | None = None,
    ) -> Callable[[Build], Build]:
        """Declare a table, after those that it is built from. Its function takes a `Step`, then those tables by name.

        `settings` are the ones that it reads: it is given no others, and no other can put it out of date.
        `when` says whether the settings call for the table. One that is off reaches its children as None.
        `costly` is for one that calls a model or the user's code, or reads datasets, trajectories or videos.
        `upstream` names the tables for a function that takes them as `**tables`.
        """

        def declare(build: Build) -> Build:
            parents = list(inspect.signature(build).parameters)[1:] if upstream is None else upstream
            name = table_name(model)
            self.tables[name] = TableSpec(self, name, model, build, [SCHEMA, *checks], settings, when, costly, parents)
            return build

        return declare

    def part(self, name: Literal["report", "demo", "first_look"]) -> ModuleType:
        return import_module(f"{self.package}.{name}")

    @property
    def template(self) -> str:
        return files(self.package).joinpath("template.toml").read_text(encoding="utf-8")

    @cached_property
    def code(self) -> str:
        """A digest of the code that computes its tables: its own, less its report and demo, and what lanes share."""
        own = Path(str(files(self.package)))
        parts = {path: path.relative_to(own).with_suffix("").parts[0] for path in own.rglob("*.py")}
        sources = [path for path, part in sorted(parts.items()) if part not in ("report", "demo", "first_look")]
        sources += sorted(path for name in _SHARED for path in (Path(__file__).parents[1] / name).rglob("*.py"))
        return digest(*(path.read_bytes() for path in sources))


def make_label_folders(root: Path, lanes: Sequence[Lane]) -> None:
    for lane in lanes:
        if lane.has_labels:
            label_folder(root, lane.name).mkdir(parents=True, exist_ok=True)
