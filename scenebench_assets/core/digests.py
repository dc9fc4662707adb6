"""Short names for contents, used as cache keys and in provenance."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

import orjson

from scenebench_assets.core.paths import expand, fixed_folder, spelled

_HASHED_BYTES = 64 << 20
_MODEL_INPUTS = (".mp4", ".pt", ".pth", ".safetensors")


def digest(*parts: object) -> str:
    """The SHA-256 of bytes and of JSON-like values, numpy arrays included."""
    hashed = hashlib.sha256()
    for part in parts:
        options = orjson.OPT_SORT_KEYS | orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
        data = part if isinstance(part, bytes) else orjson.dumps(part, option=options)
        hashed.update(b"%d:" % len(data))
        hashed.update(data)
    return hashed.hexdigest()


def file_digest(path: Path) -> str:
    """The SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp(path: Path | str) -> str:
    """Changes whenever a file does, without reading it. For files whose hashing costs as much as the work."""
    try:
        status = _status(path)
    except FileNotFoundError:
        return "missing"
    # Files of one size that were copied within a clock tick have equal times, which renaming their folders keeps.
    # What a model makes of videos, weights and tensors costs too much to lose where inodes change between mounts.
    return _stamp(status) if str(path).endswith(_MODEL_INPUTS) else f"{_stamp(status)}-{status.st_ino}"


def stamps(paths: Sequence[Path]) -> list[str]:
    """Equal before and after reading the files, these show that nothing wrote to them meanwhile."""
    try:
        return [_stamp(_status(path)) for path in paths]
    except OSError as error:
        return [f"unreadable:{error.errno}"]


def _status(path: Path | str) -> os.stat_result:
    """A path that goes on inside a file, as an HDF5 group's does, has that file's."""
    try:
        return os.stat(path)  # noqa: PTH116 (making a Path takes longer than this)
    except NotADirectoryError:
        return _status(Path(path).parent)


def _stamp(status: os.stat_result) -> str:
    # The change time catches a replacement that kept the modification time, as `cp -p` and rsync do.
    return f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"


def fingerprint(paths: Sequence[Path], base: Path | None = None) -> str:
    """One digest for a set of files: of their contents up to 64 MiB in all, and of their stamps beyond that.

    Each file counts with its path below `base`, or else with its name alone.
    """
    above = f"{base}{os.sep}"
    try:
        found = [path.stat() for path in paths]
        small = sum(status.st_size for status in found) <= _HASHED_BYTES
        marks = map(file_digest, paths) if small else map(_stamp, found)
        names = [spelled(str(path).removeprefix(above) if base else path.name) for path in paths]
        return ("sha256:" if small else "stat:") + digest([*zip(names, marks, strict=True)])
    except OSError as error:
        # Whoever reads the file reports the cause. Here it only has to differ from the readable state.
        return f"unreadable:{error.errno}"


def input_fingerprint(pattern: Path) -> str:
    """Of the files that a path, folder, glob or template names, and of the folders that they lie in below it."""
    return fingerprint(expand(pattern), fixed_folder(pattern))


def watched_fingerprint(pattern: Path) -> Callable[[], str]:
    """Take an `input_fingerprint` before reading the files, and call the result afterwards for the one to record.

    A file that is copied over itself keeps its content's fingerprint, although it may have been read in part.
    """
    paths = expand(pattern)
    before, mark = stamps(paths), fingerprint(paths, fixed_folder(pattern))
    if mark.startswith("stat:"):
        paths, before = [], []  # It holds the stamps already, and the list may be very long.
    return lambda: mark if stamps(paths) == before else "changed while it was read"
