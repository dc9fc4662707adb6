"""Small results for very many files, cached between runs by what each file and its job looked like."""

import time
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from itertools import batched, chain
from typing import Any

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.work import WorkContext

_RULES = 2
"""Raise this when a scan would give another result for the same file."""
_SAVE_EVERY_S = 60


def cached_results(
    cache: Cache,
    keys: Collection[str],
    compute: Callable[[list[str]], Iterable[tuple[str, Any]]],
    holds: Callable[[Any], bool] = bool,
    scope: Sequence[str] = (),
) -> list[Any]:
    """A JSON list or object for each key. `compute` is given the keys with none yet, or none that still `holds`.

    One with an `error` is not kept. The others of a `scope` share one cache entry, since an entry each would cost
    more than most of them take to compute.
    """
    entry = digest(_RULES, *scope)
    stored = cache.get_json(entry) or {}
    known = {key: stored[key] for key in keys if key in stored and holds(stored[key])}

    def save() -> None:
        # Packed numbers hardly shrink, and trying takes a tenth of the time of the scans that gave them.
        cache.put_json(entry, {key: value for key, value in known.items() if "error" not in value}, level=0)

    if missing := [key for key in dict.fromkeys(keys) if key not in known]:
        saved = time.monotonic()
        try:
            for key, value in compute(missing):
                known[key] = value
                if time.monotonic() - saved > _SAVE_EVERY_S:
                    save()
                    saved = time.monotonic()
        finally:
            save()
    return [known[key] for key in keys]


def scan_files(
    function: Callable[[Any], Any],
    jobs: Sequence[Any],
    work: WorkContext,
    cache: str,
    label: str,
    *,
    key: Callable[[Any], str] = lambda job: digest([job, stamp(job.path)])[:32],
    scope: Sequence[str] = (),
    batch: int = 16,
    is_batched: bool = False,
    gil_s: float = 0,
    **limits: Any,
) -> list[Any]:
    """`function` of each job, unless neither the job nor the file at its `path` has changed since last time.

    With `is_batched`, it takes several jobs and gives a result for each.
    `gil_s`, which is for all the jobs, and `limits` are as in `WorkContext.map`.
    """
    keys = [*map(key, jobs)]
    by_key = dict(zip(keys, jobs, strict=True))

    def compute(missing: list[str]) -> Iterable[tuple[str, Any]]:
        size = max(1, min(batch, len(missing) // 16))
        batches = list(batched(map(by_key.get, missing), size, strict=False))
        scan = function if is_batched else partial(_each, function)
        results = work.map(scan, batches, label, gil_s=gil_s * len(missing) / len(jobs), **limits)
        return zip(missing, chain.from_iterable(results), strict=True)

    return cached_results(work.cache(cache), keys, compute, scope=scope)


def _each(function: Callable[[Any], Any], jobs: Sequence[Any]) -> list[Any]:
    return [function(job) for job in jobs]
