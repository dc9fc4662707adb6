"""Small results for very many files, remembered between runs by what each file and its job looked like."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import batched
from typing import Any

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.work import Work

_RULES = 1
"""Raise this when a scan would give another result for the same file."""
_SAVE_EVERY_S = 60


def remembered(
    cache: Cache,
    keys: Collection[str],
    compute: Callable[[list[str]], Iterable[tuple[str, Any]]],
    holds: Callable[[Any], bool] = bool,
) -> dict[str, Any]:
    """A JSON value for each key. `compute` is given the keys with none yet, or none that still `holds`.

    A value with an `error` is not kept. The others share one cache entry, since an entry each would cost more than
    most of them take to compute.
    """
    entry = digest(_RULES)
    stored = cache.get_json(entry) or {}
    known = {key: stored[key] for key in keys if key in stored and holds(stored[key])}
    if missing := [key for key in dict.fromkeys(keys) if key not in known]:
        saved = time.monotonic()
        for done, (key, value) in enumerate(compute(missing), 1):
            known[key] = value
            if done == len(missing) or time.monotonic() - saved > _SAVE_EVERY_S:
                cache.put_json(entry, {key: value for key, value in known.items() if "error" not in value})
                saved = time.monotonic()
    return known


def scan_files(
    function: Callable[[Any], dict[str, Any]],
    jobs: Sequence[Any],
    work: Work,
    cache: str,
    label: str,
    *,
    batch: int = 16,
    processes: bool = False,
    most: int | None = None,
) -> list[dict[str, Any]]:
    """`function` of each job, a dataclass with a `path`, unless neither job nor file has changed since last time."""
    keys = [digest([job, stamp(job.path)])[:32] for job in jobs]
    by_key = dict(zip(keys, jobs, strict=True))

    def compute(missing: list[str]) -> Iterable[tuple[str, Any]]:
        size = max(1, min(batch, len(missing) // 16))
        batches = list(batched((by_key[key] for key in missing), size, strict=False))
        # Starting processes does not pay for the few files of a rerun.
        worth = processes and 4 * len(missing) > len(jobs)
        results = work.map(partial(_each, function), batches, label, processes=worth, most=most)
        return zip(missing, (result for part in results for result in part), strict=True)

    known = remembered(work.cache(cache), keys, compute)
    return [known[key] for key in keys]


def _each(function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    return [function(job) for job in jobs]
