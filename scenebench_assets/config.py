"""Reading `scenebench.toml`, whose sections are the lanes' settings."""

import re
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import ValidationError, create_model

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.layout import FILE_NAME
from scenebench_assets.core.paths import nameable
from scenebench_assets.formats.text import UNDECODED, has_undecoded, read_text, undecoded_error
from scenebench_assets.lanes import LANES
from scenebench_assets.pipeline.lane import Lane
from scenebench_assets.pipeline.project import Project, ProjectSettings

_LAST_GOOD = "out/state/last_good.toml"


@cache
def settings_model(lanes: tuple[Lane, ...] = LANES) -> type[ProjectSettings]:
    """Of the whole file, with a section for each lane."""
    sections: dict[str, Any] = {lane.name: (lane.settings | None, None) for lane in lanes}
    return create_model("Config", __base__=ProjectSettings, __doc__=ProjectSettings.__doc__, **sections)


def load_project(folder: Path | str, lanes: Sequence[Lane] = LANES) -> Project:
    """Read the project in `folder`. Raises `InputError` with every setting that is wrong."""
    root = project_root(folder)
    if not (root / FILE_NAME).is_file():
        raise InputError(f"there is no {FILE_NAME} here. `scenebench init` writes one", root)
    return _load(root, root / FILE_NAME, lanes)


def last_good_project(folder: Path | str) -> tuple[Project, str | None]:
    """For a server that must outlive a typo: under the last settings that it could read, and what is wrong now."""
    root = project_root(folder)
    try:
        project = load_project(root)
    except InputError as error:
        if not (root / _LAST_GOOD).is_file():
            raise
        return _load(root, root / _LAST_GOOD, LANES), str(error)
    with suppress(OSError):
        write(root / _LAST_GOOD, (root / FILE_NAME).read_bytes())
    return project, None


def project_root(folder: Path | str) -> Path:
    root = nameable(Path(folder).expanduser().resolve())
    return root.parent if root.name == FILE_NAME else root


def _load(root: Path, path: Path, lanes: Sequence[Lane]) -> Project:
    given, names = _read_toml(path), [lane.name for lane in lanes]
    try:
        # As a lane's own setting, the encoding is in the recipes of the lane's tables.
        top = _code_page(given.get("encoding"))
        for own in (given[name] for name in names if isinstance(given.get(name), dict)):
            own["encoding"] = _code_page(own.get("encoding", top))
        config = settings_model(tuple(lanes)).model_validate(given, context={"root": root})
    except ValidationError as error:
        raise InputError("\n".join(_explain(problem) for problem in error.errors()), path) from error
    except ValueError as error:
        raise InputError(str(error), path) from error
    if not any(getattr(config, name) for name in names):
        raise InputError(f"no lane is on. Add one of the sections {', '.join(f'[{name}]' for name in names)}", path)
    return Project(root, config, lanes)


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
    message = message.removeprefix("Value error, ")
    return f"{setting}: {message}" if setting else message
