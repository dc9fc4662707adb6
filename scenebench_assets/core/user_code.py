"""Loading the `module:function` that a setting names."""

import importlib
import importlib.util
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import GetPydanticSchema, ValidationInfo
from pydantic_core import core_schema

from scenebench_assets.core.errors import InputError


@dataclass(frozen=True)
class UserFunction:
    """A function of the user's, looked up beside `scenebench.toml` and then among installed packages."""

    name: str
    root: Path

    def load(self) -> Callable[..., Any]:
        module, function = self.name.split(":")
        self._join_path()
        try:
            return getattr(importlib.import_module(module), function)
        except Exception as error:
            raise InputError(f"cannot load {self.name}: {type(error).__name__}: {error}") from error

    def source(self) -> Path:
        """The module's file, found without running it. Results cached from the function depend on it."""
        self._join_path()
        try:
            spec = importlib.util.find_spec(self.name.split(":")[0])
        except Exception as error:
            raise InputError(f"cannot load {self.name}: {type(error).__name__}: {error}") from error
        if spec is None or spec.origin is None:
            raise InputError(f"cannot load {self.name}: no such module beside scenebench.toml or installed")
        return Path(spec.origin)

    def _join_path(self) -> None:
        if str(self.root) not in sys.path:
            sys.path.insert(0, str(self.root))


def _parse(name: str, info: ValidationInfo) -> UserFunction:
    return UserFunction(name, (info.context or {}).get("root", Path.cwd()))


FunctionName = Annotated[
    UserFunction,
    GetPydanticSchema(
        lambda *_: core_schema.with_info_after_validator_function(
            _parse,
            core_schema.str_schema(pattern=r"^[\w.]+:\w+$"),
            serialization=core_schema.plain_serializer_function_ser_schema(lambda function: function.name),
        )
    ),
]
"""A setting written `module:function`."""
