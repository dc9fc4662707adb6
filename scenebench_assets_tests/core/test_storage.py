import gzip
import os
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pandera.pandas as pa
import pytest
from pandera.errors import SchemaErrors

from scenebench_assets.core import digests
from scenebench_assets.core.cache import Cache
from scenebench_assets.core.files import replacing, write
from scenebench_assets.core.schema import Table, validated


class Rates(Table):
    n: int
    rate: float = pa.Field(ge=0, nullable=True)
    seen: bool


@pytest.mark.parametrize("change", [{"n": 1.7}, {"rate": np.inf}, {"rate": -1.0}, {"seen": ""}, {"seen": None}])
def test_nothing_is_coerced_into_passing(change):
    good = {"n": 1, "rate": 0.5, "seen": True}
    assert len(validated(Rates, pd.DataFrame([good]))) == 1
    with pytest.raises(SchemaErrors):
        validated(Rates, pd.DataFrame([good | change]))


def test_a_write_that_fails_leaves_the_old_file_and_no_scratch(tmp_path):
    path = write(tmp_path / "table.csv", "old")
    with pytest.raises(OSError), replacing(path) as scratch:
        scratch.write_text("half")
        raise OSError
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-3], lambda data: b"", lambda data: data.replace(b"rep", b"xxx")]
)
def test_a_damaged_cache_entry_is_a_miss(tmp_path, damage):
    cache, key = Cache(tmp_path), digests.digest("request")
    cache.put(key, b"reply")
    assert cache.get(key) == b"reply"
    (entry,) = tmp_path.rglob("*.gz")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cache.get(key) is None


def test_stored_cache_entries_keep_their_keys_and_layout(tmp_path):
    """Rollouts and model replies cost GPU hours: a change here needs a migration."""
    key = digests.digest(b"frame", {"seed": 0, "n": [1.5]})
    assert key == "399c745cb90143fd2930632acd6da8d6bf5731d859f3bda3d5efcd2a6aa252f4"
    write(tmp_path / key[:2] / f"{key}.gz", gzip.compress(b'{"verdict": "match"}'))
    assert Cache(tmp_path).get_json(key) == {"verdict": "match"}


def padded(path, text, size):
    path.write_text(text)
    os.truncate(path, size)
    return path


@pytest.mark.parametrize("size", [4, 65 << 20])
def test_a_fingerprint_sees_a_change_that_keeps_size_and_time(tmp_path, size):
    path = padded(tmp_path / "a.csv", "old", size)
    os.utime(path, (0, 0))
    before, changed = digests.fingerprint([path]), path.stat().st_ctime_ns
    while path.stat().st_ctime_ns == changed:
        padded(path, "new", size)
        os.utime(path, (0, 0))
    assert digests.fingerprint([path]) != before and before.startswith("sha256:" if size == 4 else "stat:")


def test_a_stamp_tells_apart_two_files_of_one_size_and_time(tmp_path, monkeypatch):
    one, other = (write(tmp_path / name / "traj.h5", name) for name in "ab")
    real = os.stat

    def in_one_tick(path, **options):
        return SimpleNamespace(st_size=1, st_mtime_ns=0, st_ctime_ns=0, st_ino=real(path, **options).st_ino)

    with monkeypatch.context() as patched:
        patched.setattr(os, "stat", in_one_tick)
        assert digests.stamp(one) != digests.stamp(other)


class Tagged(Table):
    tags: list[str]


@pytest.mark.parametrize("tags", ["ab", [1], None])
def test_a_list_column_holds_lists_of_its_type(tags):
    assert len(validated(Tagged, pd.DataFrame({"tags": [["a"], []]}))) == 2
    with pytest.raises(SchemaErrors):
        validated(Tagged, pd.DataFrame({"tags": [["a"], tags]}))


@pytest.mark.parametrize("size", [4, 65 << 20])
def test_a_watched_fingerprint_stands_only_for_undisturbed_files(tmp_path, size):
    path = tmp_path / "inputs" / "a.csv"
    path.parent.mkdir()
    padded(path, "same", size)
    os.utime(path, (0, 0))
    recorded = digests.watched_fingerprint(path)
    assert recorded() == digests.fingerprint([path])
    padded(path, "same", size)
    assert recorded() != digests.fingerprint([path])
    path.parent.rename(tmp_path / "moved")
    path.parent.write_text("no longer a folder")
    assert recorded() != digests.fingerprint([path])
