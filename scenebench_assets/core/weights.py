"""The weight files that a setting names or the user's code spells out, found without running it."""

import ast
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import expand

# Not .npy, .json or .txt, which a model may write as it runs: each run would then discard the last one's answers.
WEIGHTS = (".pt", ".pth", ".ckpt", ".safetensors", ".bin", ".onnx", ".msgpack")
_MARKS_A_MODEL = ("config.json", "model_index.json")


def checkpoint_files(checkpoint: Path) -> list[Path]:
    if not (named := expand(checkpoint)):
        raise InputError("`checkpoint` names no file", checkpoint)
    return named


def spelled_weights(sources: Iterable[Path], root: Path) -> list[Path]:
    """The weight files and Hugging Face folders whose paths some modules spell. Compiled code may read them unseen."""
    found: set[Path] = set()
    for source in sources:
        texts = {node.value for node in syntax_nodes(source) if isinstance(node, ast.Constant)}
        for text in (text for text in texts if isinstance(text, str) and text.strip("./")):
            # Most strings are no paths, and some are too long to be one.
            with suppress(OSError, RuntimeError):
                for path in (folder / Path(text).expanduser() for folder in (root, source.parent)):
                    is_model = any((path / mark).is_file() for mark in _MARKS_A_MODEL)
                    found.update(expand(path) if is_model or path.is_file() else ())
    return sorted(path for path in found if path.suffix in WEIGHTS)


def syntax_nodes(source: Path) -> list[ast.AST]:
    """A module that does not parse is reported when it is imported."""
    try:
        return list(ast.walk(ast.parse(source.read_bytes())))
    except OSError, SyntaxError, ValueError:
        return []
