"""The error for a binary file that does not open."""

from contextlib import suppress
from pathlib import Path

from scenebench_assets.core.errors import InputError

_POINTER = b"version https://git-lfs"


def damaged(problem: str, path: Path | str) -> InputError:
    """`problem`, unless the file is what cloning a data set without Git LFS leaves in its place."""
    with suppress(OSError), Path(path).open("rb") as file:
        if file.read(len(_POINTER)) == _POINTER:
            problem = "this is a Git LFS pointer, not the file itself. Run `git lfs pull` in its repository"
    return InputError(problem, path)
