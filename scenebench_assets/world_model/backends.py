"""The models that generate chunks. Each returns an MP4 whose frame 0 is the conditioning frame."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import ServiceError
from scenebench_assets.core.work import WorkContext
from scenebench_assets.models import cosmos
from scenebench_assets.models.http import Server, ServerError
from scenebench_assets.models.origins import Origin, origin
from scenebench_assets.world_model.calls import Request
from scenebench_assets.world_model.model_settings import PythonSettings
from scenebench_assets.world_model.python_model import python_model
from scenebench_assets.world_model.study import LOCAL, Study


class Model(Protocol):
    @property
    def identity(self) -> str:
        """Changes whenever the same request could give another chunk."""

    def predict(self, key: str, request: Request) -> bytes:
        """Raises `InputError` for whatever keeps this chunk from being made."""

    def release(self, key: str) -> None:
        """Called once the chunk has been stored or refused."""


@dataclass(frozen=True)
class _Cosmos:
    settings: cosmos.CosmosSettings
    client: cosmos.Cosmos
    fps: float
    origin: Origin

    @property
    def identity(self) -> str:
        """How replies are encoded is no part of it, so a chunk is used however it came."""
        asked = cosmos.form(self.settings, np.zeros((cosmos.CHUNK, 10)), 0, None, self.fps, lossless=False)
        return digest(asked, *self.origin.shelf, *filter(None, [self.settings.version]))

    def predict(self, key: str, request: Request) -> bytes:
        fields = cosmos.form(self.settings, request.actions, request.seed, request.instruction, self.fps)
        try:
            mp4 = self.client.generate(key, request.frame, fields)
        except ServerError as error:
            raise ServiceError(str(error)) from error
        self.origin.record()
        return mp4

    def release(self, key: str) -> None:
        self.client.release(key)


@contextmanager
def model_of(study: Study, work: WorkContext = LOCAL, is_first: bool = False) -> Iterator[Model | None]:
    """Of a study of one model, or None for recorded videos. `is_first` says that no chunk is cached yet."""
    backend = study.backend
    if isinstance(backend, PythonSettings):
        yield python_model(study, backend, work, is_first)
    elif isinstance(backend, cosmos.CosmosSettings):
        # Unlike the chunks, the jobs are only ever those of a server.
        servers, jobs = study.proper.cache("cosmos_servers"), study.proper.cache("jobs")
        answers = origin(backend, f"world_model.{study.section}", servers, jobs, study.root, "wm_rollouts")
        with Server(backend) as server:
            client = cosmos.Cosmos(backend, server, study.cache("jobs"))
            yield _Cosmos(backend, client, study.settings.fps, answers)
            if left := client.delete_leftovers():
                work.progress.say(f"Jobs that the server would not delete yet, which the next run tries again: {left}")
    else:
        yield None
