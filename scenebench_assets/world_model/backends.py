"""The models that generate chunks. Each returns an MP4 whose frame 0 is the conditioning frame."""

import inspect
import sys
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.user_code import UserFunction
from scenebench_assets.models import cosmos
from scenebench_assets.models.http import Server, ServerError
from scenebench_assets.world_model import footage
from scenebench_assets.world_model.model_files import import_root, model_identity, own_modules
from scenebench_assets.world_model.settings import PythonSettings
from scenebench_assets.world_model.study import Study


@dataclass(frozen=True)
class Request:
    frame: np.ndarray
    actions: np.ndarray
    seed: int
    instruction: str | None


class Model(Protocol):
    @property
    def identity(self) -> str:
        """Changes whenever the same request could give another chunk."""

    def predict(self, key: str, request: Request) -> bytes:
        """Raises `InputError` for whatever keeps this chunk from being made."""

    def release(self, key: str) -> None:
        """Called once the chunk has been stored or refused."""


@dataclass(frozen=True)
class _Python(UserFunction):
    """A new identity is imported anew, so a notebook that still holds the old weights does not answer for it."""

    identity: str
    modules_beside: tuple[str, ...]
    several_seeds: bool

    def predict(self, key: str, request: Request) -> bytes:
        name, function = self.name, _imported(self)
        # Its annotations may name what is imported only under TYPE_CHECKING.
        parameters = inspect.signature(function, annotation_format=Format.FORWARDREF).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        offered = {"seed": request.seed, "instruction": request.instruction}
        options = {option: value for option, value in offered.items() if takes_any or option in parameters}
        if self.several_seeds and "seed" not in options:
            raise InputError(f"several `seeds` are set, and {name} has no parameter `seed`")
        try:
            frames = np.array(
                [np.array(one) for one in function(request.frame.copy(), request.actions.copy(), **options)]
            )
        except Exception as error:
            raise InputError(f"{name} raised {type(error).__name__}: {error}") from error
        steps = len(request.actions)
        if frames.dtype != np.uint8 or frames.shape[3:] != (3,) or len(frames) not in (steps, steps + 1):
            raise InputError(
                f"{name} must return {steps} RGB frames, height × width × 3 of uint8, which the conditioning frame "
                f"may precede. It returned {frames.dtype} of shape {frames.shape}"
            )
        # Frame 0 is never scored, so the first prediction can stand in for one that was left out.
        return footage.encode_losslessly([frames[0], *frames[-steps:]])

    def release(self, key: str) -> None:
        """A function keeps nothing."""


@lru_cache(1)
def _imported(model: _Python) -> Callable[..., Any]:
    """Once a run: an edit that is saved meanwhile must not be cached under the old identity."""
    for name in model.modules_beside:
        sys.modules.pop(name, None)
    return model.load()


def _python(study: Study, backend: PythonSettings) -> _Python:
    function = backend.function
    beside = tuple(name for name, path in own_modules(backend).items() if import_root(name, path) == function.root)
    return _Python(function.name, function.root, model_identity(study, backend), beside, len(study.settings.seeds) > 1)


@dataclass(frozen=True)
class _Cosmos:
    settings: cosmos.CosmosSettings
    client: cosmos.Cosmos
    fps: float

    @property
    def identity(self) -> str:
        return digest(cosmos.form(self.settings, np.zeros((cosmos.CHUNK, 10)), 0, None, self.fps))

    def predict(self, key: str, request: Request) -> bytes:
        fields = cosmos.form(self.settings, request.actions, request.seed, request.instruction, self.fps)
        try:
            return self.client.generate(key, request.frame, fields)
        except ServerError as error:
            raise InputError(str(error)) from error

    def release(self, key: str) -> None:
        self.client.release(key)


@contextmanager
def model_of(study: Study) -> Iterator[Model | None]:
    """None for recorded videos. Nothing is imported, and no server is called, until a chunk is missing."""
    backend = study.settings.backend
    if isinstance(backend, PythonSettings):
        yield _python(study, backend)
    elif isinstance(backend, cosmos.CosmosSettings):
        with Server(backend) as server:
            yield _Cosmos(backend, cosmos.Cosmos(backend, server, study.cache("jobs")), study.settings.fps)
    else:
        yield None
