"""Remembering what the disk showed, for a watcher that must not keep it busy."""

import time
from collections.abc import Callable, Hashable
from typing import Any

_REST = 100


class Looks:
    """They stand for a hundred times the CPU time that they took: a moment for labels, minutes for large datasets."""

    def __init__(self) -> None:
        self.forget()

    def at[Seen](self, key: Hashable, look: Callable[[], Seen]) -> Seen:
        if key not in self._seen:
            began = time.thread_time()
            self._seen[key] = look()
            self._until += _REST * (time.thread_time() - began)
        return self._seen[key]

    def forget_if_old(self) -> None:
        if time.monotonic() > self._until:
            self.forget()

    def forget(self) -> None:
        self._seen: dict[Hashable, Any] = {}
        self._until = time.monotonic()
