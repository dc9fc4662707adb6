"""Remembering what the disk showed, for a watcher that must not keep it busy."""

import time
from collections.abc import Callable, Hashable
from typing import Any

_REST = 300
"""A look stands for this many times the CPU time that it took, so a large dataset's stands for minutes."""


class Looks:
    """Each look stands until `expire`, and a slow one for longer."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, tuple[float, Any]] = {}

    def at[Seen](self, key: Hashable, look: Callable[[], Seen]) -> Seen:
        if key not in self._seen:
            began = time.thread_time()
            seen = look()
            self._seen[key] = time.monotonic() + _REST * (time.thread_time() - began), seen
        return self._seen[key][1]

    def expire(self) -> None:
        now = time.monotonic()
        self._seen = {key: look for key, look in self._seen.items() if look[0] > now}
