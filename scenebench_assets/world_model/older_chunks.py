"""Chunks that were stored before editions were recorded, under a digest of the files that the code spells out."""

import ast
import importlib.util
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from scenebench_assets.core.digests import digest, file_digest
from scenebench_assets.core.editions import Edition, Editions
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.user_code import UserFunction
from scenebench_assets.core.weights import checkpoint_files, spelled_weights, syntax_nodes
from scenebench_assets.world_model import footage
from scenebench_assets.world_model.calls import Request
from scenebench_assets.world_model.episodes import wm_episodes
from scenebench_assets.world_model.model_settings import PythonSettings
from scenebench_assets.world_model.samples import Chunk
from scenebench_assets.world_model.study import Study, TableRow, rows


def older_chunks(study: Study, backend: PythonSettings, editions: Editions) -> tuple[Edition, Chunk] | None:
    """An edition for them and one of them, if there are any and they have no edition yet."""
    if not study.cache_folder("adopted").exists():
        return None
    function = backend.function
    source, *imported = modules = _own_modules(function)
    plain = digest(function.name, file_digest(source), backend.version)
    weights = checkpoint_files(backend.checkpoint) if backend.checkpoint else spelled_weights(modules, function.root)
    others = [*map(editions.content, [*imported, *weights])]
    identity = plain if others in ([], study.cache("adopted").get_json(plain)) else digest(plain, others)
    if any(edition.name == identity for edition in editions.all()):
        return None
    episodes = wm_episodes(study).frame
    for episode in rows(episodes[episodes["error"].isna()]):
        # An episode whose video has gone bad fails its own rollout later.
        with suppress(InputError):
            if chunk := max(_stored(study, identity, episode), key=lambda one: one.interest, default=None):
                read = editions.contents([path for path in (*imported, *weights) if path.is_relative_to(function.root)])
                return Edition(name=identity, read=read), chunk
    return None


def _stored(study: Study, identity: str, episode: TableRow) -> Iterator[Chunk]:
    """An episode's chunks that start from a real frame, as far as they go."""
    settings, cache = study.settings, study.cache("chunks")
    actions = np.reshape(episode.actions, (settings.steps, -1))
    for start, frame in zip(range(settings.steps), study.real_frames(episode), strict=False):
        if settings.anchor(settings.n[0], start + 1) == start:
            taken = actions[start : start + settings.chunk]
            requests = [Request(frame, taken, seed, episode.instruction) for seed in settings.seeds]
            found = [(request, mp4) for request in requests if (mp4 := cache.get(request.key(identity)))]
            if not found:
                return
            request, mp4 = found[0]
            yield Chunk(request, np.array(list(footage.decode(mp4))[1:]))


def _own_modules(function: UserFunction) -> list[Path]:
    """The function's module, and all that it imports from its own package or from beside `scenebench.toml`."""
    first, home = function.module, function.package().parent
    found, waiting = {first: function.source()}, [first]
    while waiting:
        for name in _imports(module := waiting.pop(), found[module]):
            parts = name.split(".")
            base = (home if parts[0] == first.split(".")[0] else function.root).joinpath(*parts)
            for path in (base / "__init__.py", base.with_suffix(".py")):
                if name not in found and path.is_file():
                    found[name] = path
                    waiting.append(name)
    return list(found.values())


def _imports(module: str, source: Path) -> Iterator[str]:
    """Every name that may be a module, with the packages above it."""
    package, names = module if source.stem == "__init__" else module.rpartition(".")[0], [module]
    for node in syntax_nodes(source):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{origin}.{alias.name}" for alias in node.names]
    return (name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1))
