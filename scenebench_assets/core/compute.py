"""The one `concurrent.futures` seam: where heavy per-item work runs."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager

from pydantic import Field

from scenebench_assets.core.errors import InputError, ServiceError
from scenebench_assets.core.settings import Settings


class ComputeSettings(Settings):
    """Where file scans, frame extraction, embeddings and LPIPS run. No table depends on it."""

    workers: int | None = Field(None, ge=1)
    """Items worked on at once. Default: the cores of this machine, or the threads of the cluster."""
    scheduler: str | None = Field(None, pattern=r"^(tcp|tls)://")
    """A Dask scheduler whose workers see the project at the same path. Needs the `cluster` extra."""


@contextmanager
def executor(settings: ComputeSettings, *, processes: bool, most: int | None) -> Iterator[tuple[Executor, int]]:
    """Yield an executor and how many items it works on at once. `most` caps that on this machine only."""
    if settings.scheduler:
        with _cluster(settings.scheduler) as (pool, threads):
            yield pool, settings.workers or threads
        return
    import loky

    workers = min(settings.workers or loky.cpu_count(), most or sys.maxsize)
    if processes and workers > 1:
        yield loky.get_reusable_executor(workers), workers
    else:
        with ThreadPoolExecutor(workers) as pool:
            yield pool, workers


@contextmanager
def _cluster(address: str) -> Iterator[tuple[Executor, int]]:
    try:
        import distributed
    except ImportError as error:
        raise InputError("[compute] scheduler needs the `cluster` extra: pip install '.[cluster]'") from error
    try:
        client = distributed.Client(address, timeout=15, set_as_default=False)
    except OSError as error:
        raise ServiceError(f"[compute] scheduler: no Dask scheduler answers at {address}") from error
    with client:
        try:
            client.wait_for_workers(1, timeout=600)
        except TimeoutError as error:
            raise ServiceError(f"[compute] scheduler: no worker joined {address} within 10 minutes") from error
        yield client.get_executor(pure=False, retries=2), sum(client.nthreads().values())


def in_order[Item, Result](
    pool: Executor, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Like `Executor.map`, but only `ahead` items are under way at once, so memory does not grow with their number."""
    pending: deque[Future[Result]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) >= ahead:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()
