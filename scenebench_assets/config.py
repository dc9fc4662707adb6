"""`scenebench.toml` as pydantic models, and the project folder around it."""

import os
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.core.compute import ComputeSettings
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.layout import FILE_NAME, label_folder
from scenebench_assets.core.paths import nameable
from scenebench_assets.core.settings import Settings
from scenebench_assets.core.store import Store
from scenebench_assets.execution.settings import ExecSettings
from scenebench_assets.formats.text import read_parsed
from scenebench_assets.visibility.settings import VisibilitySettings
from scenebench_assets.world_model.settings import WorldModelSettings

LANES = ("exec", "visibility", "audit", "world_model")


class Config(Settings):
    """The whole file. A lane is on when its section is there."""

    synthetic: bool = False
    """Marks every output as made from synthetic data."""
    exec: ExecSettings | None = None
    visibility: VisibilitySettings | None = None
    audit: AuditSettings | None = None
    world_model: WorldModelSettings | None = None
    compute: ComputeSettings = ComputeSettings()


@dataclass(frozen=True)
class Project:
    """A folder with a `scenebench.toml`. All that scenebench writes there is under `out`."""

    root: Path
    config: Config

    @property
    def out(self) -> Path:
        return self.root / "out"

    @property
    def store(self) -> Store:
        return Store(self.out / "tables")

    def label_folder(self, lane: str) -> Path:
        return label_folder(self.root, lane)

    def settings(self, lane: str) -> Any:
        """A lane's section, or None where it is off."""
        return getattr(self.config, lane)

    def recorded_settings(self, lane: str) -> dict[str, Any]:
        return self.settings(lane).model_dump(mode="json", context={"root": self.root})

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    def shorten(self, message: str) -> str:
        """Name the project's files in a message as its settings do."""
        return message.replace(f"{self.root}{os.sep}", "")


def load_project(folder: Path | str) -> Project:
    """Read the project in `folder`. Raises `InputError` with every setting that is wrong."""
    root = nameable(Path(folder).expanduser().resolve())
    root = root.parent if root.name == FILE_NAME else root
    path = root / FILE_NAME
    if not path.is_file():
        raise InputError(f"there is no {FILE_NAME} here. `scenebench init` writes one", root)
    try:
        config = Config.model_validate(read_parsed(path, lambda text: _toml(text, path)), context={"root": root})
    except ValidationError as error:
        raise InputError("\n".join(_explain(problem) for problem in error.errors()), path) from error
    if not any(getattr(config, lane) for lane in LANES):
        raise InputError(f"no lane is on. Add one of the sections {', '.join(f'[{lane}]' for lane in LANES)}", path)
    return Project(root, config)


def _toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"not valid TOML: {error}", path) from error


def _explain(problem: Any) -> str:
    setting = ".".join(str(part) for part in problem["loc"])
    message = "this setting is required" if problem["type"] == "missing" else problem["msg"]
    return f"{setting}: " * bool(setting) + message.removeprefix("Value error, ")
