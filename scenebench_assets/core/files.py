"""Writing files so that a reader, or a crash, never meets half of one."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, suffix: str | None = None) -> Iterator[Path]:
    """Yield a scratch path, by default with the same suffix, which replaces `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{uuid.uuid4().hex}{suffix or path.suffix}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write(path: Path, content: bytes | str) -> Path:
    """Publish a file by rename. Text is written as UTF-8."""
    with replacing(path, ".tmp") as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
    return path
