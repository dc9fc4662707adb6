"""The base of every `scenebench.toml` section."""

import difflib
import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
    model_validator,
)


def _from_root(path: Path, info: ValidationInfo) -> Path:
    root = (info.context or {}).get("root", Path.cwd())
    return Path(os.path.normpath(root / path.expanduser()))


def _to_root(path: Path, info: SerializationInfo) -> str:
    return os.path.relpath(path, (info.context or {}).get("root"))


ProjectPath = Annotated[Path, AfterValidator(_from_root), PlainSerializer(_to_root, when_used="json")]
"""A path, glob or `{template}`: relative to `scenebench.toml` in the file, absolute in memory."""

Renames = dict[str, str | list[str]]
"""`[<lane>.columns]`: our column name to the user's, or to several of theirs that are joined."""


class Settings(BaseModel):
    """A section of `scenebench.toml`. Each field's docstring is its entry in the settings reference."""

    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _refuse_slips(cls, given: Any) -> Any:
        known = list(cls.model_fields)
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                close = difflib.get_close_matches(str(key).lower(), known, n=1)
                hint = f"Did you mean `{close[0]}`?" if close else f"The settings here are: {', '.join(known)}."
                raise ValueError(f"there is no setting `{key}`. {hint}")
            # pydantic would read `true` as 1.
            kind = cls.model_fields[key].annotation
            if isinstance(given[key], bool) and any(part in (int, float) for part in (kind, *get_args(kind))):
                raise ValueError(f"`{key}` is a number, not true or false")
        return given


class LaneSettings(Settings):
    """A lane's own section."""

    encoding: str | None = None
    """The code page of this lane's tables that are not UTF-8. Default: the `encoding` at the top of the file."""

    def only(self, names: Collection[str]) -> Self:
        """A copy in which reading any other setting raises `AttributeError`."""
        copy = self.model_copy()
        for name in type(self).model_fields.keys() - names:
            del vars(copy)[name]
        return copy
