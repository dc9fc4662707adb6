"""The files that a Python world model is made of, found without running it."""

import ast
import importlib.util
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from scenebench_assets.core.digests import digest, file_digest, stamp
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import expand
from scenebench_assets.world_model.settings import PythonSettings
from scenebench_assets.world_model.study import Study

# Not .npy, .json or .txt, which a model may write as it runs: each run would then discard the last one's chunks.
_WEIGHTS = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".onnx", ".msgpack")
_MARKS_A_MODEL = ("config.json", "model_index.json")


def model_identity(study: Study, backend: PythonSettings) -> str:
    """What chunks are cached under. It goes by content, so a project that was copied or touched keeps them."""
    digests, adopted = study.cache("digests"), study.cache("adopted")

    def content(path: Path) -> str:
        if (known := digests.get_json(key := digest(study.relative(path), stamp(path)))) is None:
            digests.put_json(key, known := file_digest(path))
        return known

    source, *imported = own_modules(backend).values()
    plain = digest(backend.function.name, file_digest(source), backend.version)
    others = [*map(file_digest, imported), *map(content, weight_files(backend))]
    # Chunks that were stored with no record of the other files are taken, once, to be of those as they are now.
    if not study.cache_folder("adopted").exists():
        adopted.put_json(plain, others if study.cache_folder("chunks").exists() else [])
    return plain if others in ([], adopted.get_json(plain)) else digest(plain, others)


def own_modules(backend: PythonSettings) -> dict[str, Path]:
    """The function's module, and all that it imports from its own package or from beside `scenebench.toml`."""
    first, source = backend.function.name.split(":")[0], backend.function.source()
    home = import_root(first, source)
    found, waiting = {first: source}, [first]
    while waiting:
        for name in _imports(module := waiting.pop(), found[module]):
            parts = name.split(".")
            base = (home if parts[0] == first.split(".")[0] else backend.function.root).joinpath(*parts)
            for path in (base / "__init__.py", base.with_suffix(".py")):
                if name not in found and path.is_file():
                    found[name] = path
                    waiting.append(name)
    return found


def import_root(module: str, source: Path) -> Path:
    """The folder that holds a module's top package."""
    return source.parents[module.count(".") + (source.stem == "__init__")]


def weight_files(backend: PythonSettings) -> list[Path]:
    """Those of `checkpoint`. Without it, the weight files and Hugging Face folders whose paths the modules spell."""
    if backend.checkpoint:
        if not (named := expand(backend.checkpoint)):
            raise InputError("`checkpoint` names no file", backend.checkpoint)
        return named
    found: set[Path] = set()
    for source in own_modules(backend).values():
        texts = {node.value for node in _nodes(source) if isinstance(node, ast.Constant)}
        for text in (text for text in texts if isinstance(text, str) and text.strip("./")):
            # Most strings are no paths, and some are too long to be one.
            with suppress(OSError, RuntimeError):
                for path in (folder / Path(text).expanduser() for folder in (backend.function.root, source.parent)):
                    is_model = any((path / mark).is_file() for mark in _MARKS_A_MODEL)
                    found.update(expand(path) if is_model or path.is_file() else ())
    return sorted(path for path in found if path.suffix in _WEIGHTS)


def _nodes(source: Path) -> list[ast.AST]:
    """A module that does not parse is reported when it is imported."""
    try:
        return list(ast.walk(ast.parse(source.read_bytes())))
    except SyntaxError, ValueError:
        return []


def _imports(module: str, source: Path) -> Iterator[str]:
    """Every name that may be a module, with the packages above it."""
    package, names = module if source.stem == "__init__" else module.rpartition(".")[0], [module]
    for node in _nodes(source):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                origin = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names += [f"{origin}.{alias.name}" for alias in node.names]
    return (name.rsplit(".", cut)[0] for name in names for cut in range(name.count(".") + 1))
