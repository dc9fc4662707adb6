"""The one kind of error that users are shown without a traceback."""

from collections.abc import Iterable
from pathlib import Path


class InputError(Exception):
    """Something that the user can fix: a file, a setting or a server. The message says what, and where."""

    def __init__(self, problem: str, path: Path | str | None = None, row: int | None = None) -> None:
        place = f"{path}, row {row}" if row is not None else path
        super().__init__(problem if path is None else f"{place}: {problem}")


class ServiceError(InputError):
    """A server that is down or a download that failed, so that the same input may pass later."""


def some(names: Iterable[object], limit: int = 5) -> str:
    """List the first few of many names in a message: `a, b, c and 12 more`."""
    listed = [str(name) for name in names]
    rest = len(listed) - limit
    return ", ".join(listed[:limit]) + (f" and {rest:,} more" if rest > 0 else "")


def sentences(messages: Iterable[str]) -> str:
    """Several messages on one line, each with its full stop."""
    texts = (" ".join(message.split()) for message in messages)
    return " ".join(text if text.endswith((".", "?", ":")) else f"{text}." for text in texts if text)
