"""Dagster's SQLite event log, without a new engine for every event."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Self

import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.event_log.sqlite.sqlite_event_log import INDEX_SHARD_NAME


class EventLog(SqliteEventLogStorage):
    """The same files as Dagster's own class writes, in half the time. Recording events is most of a small run."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        self._engine = lru_cache(8)(self._new_engine)
        super().__init__(*arguments, **named)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def _new_engine(self, shard: str) -> sqlalchemy.Engine:
        with super()._connect(shard) as connection:  # Makes the tables of a new shard.
            url = connection.engine.url
        # The UI follows a run by watching its file, which SQLite only writes when the last connection closes.
        pool = sqlalchemy.QueuePool if shard == INDEX_SHARD_NAME else sqlalchemy.NullPool
        return sqlalchemy.create_engine(url, poolclass=pool, connect_args={"timeout": 30})

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        engine = self._engine(shard)
        with self._db_lock, engine.begin() as connection:
            yield connection

    def dispose(self) -> None:
        self._engine(INDEX_SHARD_NAME).dispose()
        super().dispose()
