"""A world model that is the user's function."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.editions import Editions
from scenebench_assets.core.errors import some
from scenebench_assets.core.user_code import UserFunction
from scenebench_assets.core.watched_function import WatchedFunction
from scenebench_assets.core.weights import WEIGHTS
from scenebench_assets.core.work import WorkContext
from scenebench_assets.world_model import footage
from scenebench_assets.world_model.calls import Request, predicted
from scenebench_assets.world_model.model_settings import PythonSettings
from scenebench_assets.world_model.older_chunks import older_chunks
from scenebench_assets.world_model.samples import Chunk
from scenebench_assets.world_model.study import Study

ONE_MODEL = Check("one_model", "error", "No file of a Python model changed while its rollouts were made.")
REPEATS = Check("repeats_itself", "warn", "A Python model has a `checkpoint`, or answers alike when it is asked again.")
CHECKS = [ONE_MODEL, REPEATS]


@dataclass(frozen=True)
class PythonModel:
    function: WatchedFunction[Chunk]
    several_seeds: bool

    @property
    def identity(self) -> str:
        return self.function.edition

    def predict(self, key: str, request: Request) -> bytes:
        chunk = self.function.answered
        if chunk is None or chunk.request.key(self.identity) != key:
            chunk = self.function.call(lambda named: Chunk(request, predicted(named, request, self.several_seeds)))
        # Frame 0 is never scored, so the first prediction can stand in for it.
        return footage.encode_losslessly([chunk.frames[0], *chunk.frames])

    def release(self, key: str) -> None:
        """A function keeps nothing."""


_latest: dict[tuple[Path, str], WatchedFunction[Chunk]] = {}


def python_model(study: Study, backend: PythonSettings, work: WorkContext, is_first: bool) -> PythonModel:
    """The function as it now is.

    The control goes on with the model that the study proper has just used, so that its two errors are of one model.
    """
    key, proper = (study.root, backend.model_dump_json()), study.proper
    if study != proper and (function := _latest.get(key)) and _is_in_use(function):
        function = replace(function, picks_sample=False)
    else:
        editions = _editions(study, backend.function.anew())
        function = WatchedFunction(editions, proper.cache("samples"), Chunk, backend.version, backend.checkpoint)
        function = function.identified(work, is_first, partial(older_chunks, proper, backend, editions))
        _latest.clear()
        _latest[key] = function
    return PythonModel(function, len(study.settings.seeds) > 1)


def files_read(study: Study, backend: PythonSettings) -> list[Path]:
    """What the model that was used last has read or imported."""
    editions = _editions(study, backend.function)
    return [path for edition in editions.all()[:1] for path in editions.files(edition)]


def described(rollouts: TableResult, study: Study, model: object) -> TableResult:
    """With `CHECKS`, and the weights that were used. Without a `checkpoint`, each run must look at the model again."""
    if not isinstance(model, PythonModel):
        return replace(rollouts, outcomes=[*rollouts.outcomes, *(check.passed() for check in CHECKS)])
    function, editions = model.function, model.function.editions
    edition, one_model, repeats = editions.named(function.edition), ONE_MODEL.passed(), REPEATS.passed()
    if changed := function.changed():
        one_model = ONE_MODEL.failed(f"{some(changed)} changed while the model ran. Run again once it stays as it is")
    if function.checkpoint:
        weights = sorted(edition.checkpoint or ())
    else:
        weights = [study.relative(path) for path in editions.files(edition) if path.suffix in WEIGHTS and path.exists()]
        if any(edition.noise):
            repeats = REPEATS.failed(
                f"{editions.function.name} gives different answers to one request, so a small change in what it reads "
                "through compiled code or a server would go unnoticed. Set `checkpoint`, or make it follow `seed`"
            )
    # The control is built again whenever the rollouts of the study proper turn out to have changed.
    is_settled = bool(function.checkpoint) or study != study.proper
    return replace(
        rollouts,
        outcomes=[*rollouts.outcomes, one_model, repeats],
        facts=rollouts.facts | {"weight_files": weights},
        reusable=rollouts.reusable and is_settled and not changed,
    )


def _editions(study: Study, function: UserFunction) -> Editions:
    return Editions(function, study.proper.cache_folder("editions"), study.proper.cache("digests"))


def _is_in_use(function: WatchedFunction[Chunk]) -> bool:
    return [one.name for one in function.editions.all()[:1]] == [function.edition] and not function.changed()
