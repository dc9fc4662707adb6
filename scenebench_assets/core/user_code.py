"""Loading the `module:function` that a setting names.

The user's modules are kept out of `sys.modules` except while the function runs. So each import starts from the files,
whatever a notebook or another project has imported, and leaves their modules as they were.
"""

import gc
import importlib
import importlib.util
import inspect
import sys
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Annotated, Any, Self

from pydantic import GetPydanticSchema, ValidationInfo
from pydantic_core import core_schema

from scenebench_assets.core.digests import stamp
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.file_access import count_as_read, is_installed

_RUNNING = threading.RLock()
_NEVER_THE_USERS = ("__main__", "__mp_main__", "scenebench_assets")


@dataclass(frozen=True)
class UserFunction:
    """A function of the user's, looked up beside `scenebench.toml` and then among installed packages."""

    name: str
    root: Path
    run: str = ""
    """Set by `anew`."""

    @property
    def module(self) -> str:
        return self.name.split(":")[0]

    def anew(self) -> Self:
        """The function for one run. Each process imports it once more, so it reads its weights and data again."""
        return replace(self, run=uuid.uuid4().hex)

    def load(self) -> Callable[..., Any]:
        """Outside a run, it is imported again once any of its modules has been edited."""
        with _RUNNING:
            return self._imported().call

    @contextmanager
    def running(self) -> Iterator[Callable[..., Any]]:
        """The function itself, with its modules in place until the block ends. One thread runs it at a time."""
        with _RUNNING, (imported := self._imported()).in_place():
            yield imported.function

    def _imported(self) -> _Import:
        if (earlier := _imports.get(self.name)) and earlier.serves(self):
            return earlier
        is_again = self.name in _imports
        if earlier:
            # Two models may not fit on the GPU.
            earlier = _imports[self.name] = None
            gc.collect()
        try:
            imported = _Import(self)
        except InputError as error:
            if is_again:
                raise InputError(f"{error}. If it cannot be imported twice in one process, restart Python") from error
            # A package that it shares with another function may register something that cannot be registered twice.
            if not (others := [other for other in _imports.values() if other and other.can_lend_to(self)]):
                raise
            imported = _Import(self, others)
        _imports[self.name] = imported
        return imported

    def package(self) -> Path:
        """The folder of the module's top package, or the module's file if it is in none."""
        source = self.source()
        return [source, *source.parents][self.module.count(".") + (source.stem == "__init__")]

    def source(self) -> Path:
        """The module's file, found without running it."""
        top, *inner = self.module.split(".")
        if (beside := self.root.joinpath(top, *inner).with_suffix(".py")).is_file():
            return beside
        importlib.invalidate_caches()
        with _explained(self):
            spec = PathFinder.find_spec(top, [str(self.root), *sys.path])
            if spec is None or spec.origin is None:
                spec = importlib.util.find_spec(top) or spec
            for part in inner:
                spec = spec and PathFinder.find_spec(part, list(spec.submodule_search_locations or ()))
        if spec is None or spec.origin is None:
            raise InputError(f"cannot load {self.name}: no such module beside scenebench.toml or installed")
        return Path(spec.origin)


class _Import:
    """One import of a function, with the `sys.path` and the modules that it has made."""

    def __init__(self, named: UserFunction, lenders: Sequence[_Import] = ()) -> None:
        self._stamps: dict[Path, str] = {}
        self._named = named
        self._path = [str(named.root), *sys.path]
        self._modules: dict[str, ModuleType] = {}
        self._users: set[str] = set()
        self._shared: set[str] = set()
        for lender in lenders:
            self._modules |= lender._modules
            self._stamps |= lender._stamps
        count_as_read(self._stamps)
        named.source()
        importlib.invalidate_caches()
        with self.in_place(), _explained(named):
            self.function = getattr(importlib.import_module(named.module), named.name.split(":")[1])

    def serves(self, named: UserFunction) -> bool:
        return named == self._named and (bool(named.run) or self._is_unedited())

    def can_lend_to(self, named: UserFunction) -> bool:
        return named.root == self._named.root and self._is_unedited()

    def _is_unedited(self) -> bool:
        return all(stamp(path) == then for path, then in self._stamps.items())

    def call(self, *arguments: Any, **options: Any) -> Any:
        with _RUNNING, self.in_place():
            return self.function(*arguments, **options)

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Leaves no `__pycache__` in the project."""
        outer_modules, outer_path, outer_setting = self._take_out(), list(sys.path), sys.dont_write_bytecode
        sys.modules.update(self._modules)
        sys.path[:], sys.dont_write_bytecode = self._path, True
        try:
            yield
        finally:
            before, self._modules, self._path = self._modules, self._take_out(), list(sys.path)
            sys.modules.update(outer_modules)
            sys.path[:], sys.dont_write_bytecode = outer_path, outer_setting
            specs = (_spec(module) for name, module in self._modules.items() if name not in before)
            self._stamps |= {Path(spec.origin): stamp(spec.origin) for spec in specs if spec and spec.origin}

    def _take_out(self) -> dict[str, ModuleType]:
        """Remove the user's modules from `sys.modules`. Libraries stay, as few can be imported twice."""
        names = sys.modules.keys() - self._shared
        if unknown := names - self._users:
            compiled = {name for name in unknown if _is_compiled(sys.modules.get(name))}
            with_compiled = {name.partition(".")[0] for name in compiled}
            self._users |= {name for name in unknown - compiled if self._is_users(name, with_compiled)}
            self._shared |= unknown - self._users
        return {name: sys.modules.pop(name) for name in names & self._users}

    def _is_users(self, name: str, with_compiled: set[str]) -> bool:
        top = name.partition(".")[0]
        if top.startswith(_NEVER_THE_USERS):
            return name == self._named.module
        if top == self._named.module.partition(".")[0]:
            return True
        if top in self._shared or (spec := _spec(sys.modules.get(top))) is None:
            return False
        places = [spec.origin] if spec.origin and spec.has_location else list(spec.submodule_search_locations or ())
        if not places or any(map(is_installed, places)):
            return False
        return top not in with_compiled or Path(places[0]).is_relative_to(self._named.root)


_imports: dict[str, _Import | None] = {}


def _spec(module: ModuleType | None) -> ModuleSpec | None:
    """Without waking a module that is imported lazily."""
    return inspect.getattr_static(module, "__spec__", None)


def _is_compiled(module: ModuleType | None) -> bool:
    return isinstance(getattr(_spec(module), "loader", None), ExtensionFileLoader)


@contextmanager
def _explained(function: UserFunction) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise InputError(f"cannot load {function.name}: {type(error).__name__}: {error}") from error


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
