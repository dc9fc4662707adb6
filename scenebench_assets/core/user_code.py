"""Loading the `module:function` that a setting names."""

import importlib
import importlib.util
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import GetPydanticSchema, ValidationInfo
from pydantic_core import core_schema

from scenebench_assets.core.digests import file_digest
from scenebench_assets.core.errors import InputError

_IMPORTING = threading.Lock()


@dataclass(frozen=True)
class UserFunction:
    """A function of the user's, looked up beside `scenebench.toml` and then among installed packages."""

    name: str
    root: Path

    def load(self) -> Callable[..., Any]:
        """The function as its file now reads: a long-lived process imports an edited module again."""
        with _IMPORTING:
            return _load(self, file_digest(self.source()))

    def source(self) -> Path:
        """The module's file, found without running it. Results cached from the function depend on it."""
        module = self.name.split(":")[0]
        if (beside := self.root.joinpath(*module.split(".")).with_suffix(".py")).is_file():
            return beside
        with _importing(self):
            spec = importlib.util.find_spec(module)
        if spec is None or spec.origin is None:
            raise InputError(f"cannot load {self.name}: no such module beside scenebench.toml or installed")
        return Path(spec.origin)


@cache
def _load(function: UserFunction, _content: str) -> Callable[..., Any]:
    module, name = function.name.split(":")
    sys.modules.pop(module, None)
    with _importing(function):
        return getattr(importlib.import_module(module), name)


@contextmanager
def _importing(function: UserFunction) -> Iterator[None]:
    """Looks in the project first, and leaves no `__pycache__` there."""
    sys.path[:] = dict.fromkeys([str(function.root), *sys.path])
    importlib.invalidate_caches()
    before, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        yield
    except Exception as error:
        raise InputError(f"cannot load {function.name}: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = before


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
