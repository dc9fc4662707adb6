"""`scenebench.toml` as pydantic models, and the project folder around it."""

import os
import re
import tomllib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError, model_validator

from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.core.compute import ComputeSettings
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.layout import FILE_NAME, label_folder
from scenebench_assets.core.paths import nameable
from scenebench_assets.core.settings import Settings
from scenebench_assets.core.store import Store
from scenebench_assets.execution.settings import ExecSettings
from scenebench_assets.formats.text import UNDECODED, has_undecoded, read_text, undecoded_error
from scenebench_assets.visibility.settings import VisibilitySettings
from scenebench_assets.world_model.settings import WorldModelSettings

LANES = ("exec", "visibility", "audit", "world_model")


class Config(Settings):
    """The whole file. A lane is on when its section is there."""

    encoding: str | None = None
    """The code page of this file and of tables, where they are not UTF-8, such as `"cp949"` or `"cp1252"`."""
    synthetic: bool = False
    """Marks every output as made from synthetic data."""
    exec: ExecSettings | None = None
    visibility: VisibilitySettings | None = None
    audit: AuditSettings | None = None
    world_model: WorldModelSettings | None = None
    compute: ComputeSettings = ComputeSettings()

    @model_validator(mode="before")
    @classmethod
    def _hand_down_encoding(cls, given: Any) -> Any:
        """As a lane's own setting it is recorded with the lane's tables, so a change makes them stale."""
        if not isinstance(given, dict):
            return given
        top = _code_page(given.get("encoding"))
        lanes = {lane: given[lane] for lane in LANES if isinstance(given.get(lane), dict)}
        return given | {lane: own | {"encoding": _code_page(own.get("encoding", top))} for lane, own in lanes.items()}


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
        config = Config.model_validate(_read_toml(path), context={"root": root})
    except ValidationError as error:
        raise InputError("\n".join(_explain(problem) for problem in error.errors()), path) from error
    if not any(getattr(config, lane) for lane in LANES):
        raise InputError(f"no lane is on. Add one of the sections {', '.join(f'[{lane}]' for lane in LANES)}", path)
    return Project(root, config)


def _code_page(name: Any) -> str | None:
    with suppress(LookupError, TypeError, ValueError):
        if name is None or b"a,1\n".decode(name, "surrogateescape") == "a,1\n":
            return name
    hint = 'Use a name such as "cp949", "gbk" or "cp1252". UTF-16 is told by its byte-order mark'
    raise ValueError(f"encoding: {name!r} is not a code page. {hint}")


def _read_toml(path: Path) -> dict[str, Any]:
    """The file may be in the code page that it names itself. Its comments may be in any."""
    text = read_text(path)
    if has_undecoded(text):
        # Only what is above the first section, as the rest may not parse before it is decoded.
        named = _toml(re.split(r"(?m)^[ \t]*\[", text)[0], path).get("encoding")
        try:
            text = read_text(path, _code_page(named))
        except ValueError as error:
            raise InputError(str(error), path) from error
    document, lines = _toml(text, path), text.split("\n")
    for at, line in enumerate(lines if has_undecoded(document) else []):
        # A line's bytes are in a comment unless other bytes there would change a setting.
        changed = [*lines[:at], UNDECODED.sub("?", line), *lines[at + 1 :]]
        if has_undecoded(line) and _toml("\n".join(changed), path) != document:
            raise undecoded_error("this setting", path, at + 1)
    return document


def _toml(text: str, path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        if isinstance(error, tomllib.TOMLDecodeError) and has_undecoded(error.doc.split("\n")[error.lineno - 1]):
            raise undecoded_error("this is not valid TOML, and its text", path, error.lineno) from error
        raise InputError(f"not valid TOML: {error}", path) from error


def _explain(problem: Any) -> str:
    setting = ".".join(str(part) for part in problem["loc"])
    message = "this setting is required" if problem["type"] == "missing" else problem["msg"]
    return f"{setting}: " * bool(setting) + message.removeprefix("Value error, ")
