"""Dagster's SQLite event log, without a new engine for every event."""

import inspect
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage

_MOST_ENGINES = 32


def fits() -> bool:
    """Whether Dagster's class still has the private method that `EventLog` replaces."""
    connect = getattr(SqliteEventLogStorage, "_connect", None)
    return connect is not None and list(inspect.signature(connect).parameters) == ["self", "shard"]


class EventLog(SqliteEventLogStorage):
    """Writes the same files as Dagster's class in half the time. Recording events is most of a small run."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}
        self._connecting = threading.Lock()
        super().__init__(*arguments, **named)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._connecting:
            if shard not in self._engines:
                if len(self._engines) == _MOST_ENGINES:
                    self._close_engines()
                with super()._connect(shard) as first:  # Makes the tables of a new shard.
                    url = first.engine.url
                # The UI follows a run by watching its file, which SQLite writes only when the last connection closes.
                pool = sqlalchemy.QueuePool if shard == "index" else sqlalchemy.NullPool
                self._engines[shard] = sqlalchemy.create_engine(url, poolclass=pool, connect_args={"timeout": 30})
            with self._engines[shard].begin() as connection:
                yield connection

    def _close_engines(self) -> None:
        while self._engines:
            self._engines.popitem()[1].dispose()

    def dispose(self) -> None:
        self._close_engines()
        super().dispose()
