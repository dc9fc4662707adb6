"""Results of costly work, stored by a digest of their inputs."""

import gzip
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from scenebench_assets.core.files import write


@dataclass(frozen=True)
class Cache:
    """One gzip file an entry, safe to share between processes and machines. Without a folder nothing is kept.

    gzip is here for its checksum: a damaged entry reads as a miss, and the work is done again.
    """

    folder: Path | None = None

    def get(self, key: str) -> bytes | None:
        if self.folder is None:
            return None
        try:
            stored = _entry(self.folder, key).read_bytes()
            return gzip.decompress(stored) if stored else None
        except FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error:
            return None

    def put(self, key: str, data: bytes, level: int = 0) -> None:
        if self.folder is not None:
            write(_entry(self.folder, key), gzip.compress(data, level, mtime=0))

    def get_json(self, key: str) -> Any:
        data = self.get(key)
        return None if data is None else orjson.loads(data)

    def put_json(self, key: str, value: object, level: int = 1) -> None:
        """JSON has no NaN or infinity: they come back as None."""
        self.put(key, orjson.dumps(value, option=orjson.OPT_SERIALIZE_NUMPY), level)


def _entry(folder: Path, key: str) -> Path:
    return folder / key[:2] / f"{key}.gz"
