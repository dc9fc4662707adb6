"""What a lane's costly functions are lent: caches, workers and a way to show progress."""

import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.compute import ComputeSettings, executor, in_order

_WORTH_PROCESSES_S = 2
"""Starting them takes about a second."""


class Progress:
    """Shows nothing. The command line and the Dagster UI each have their own."""

    def say(self, message: str) -> None:
        """Tell the user something worth knowing now, such as how many requests will be made."""

    def track[Item](self, items: Iterable[Item], label: str, total: int) -> Iterator[Item]:
        """Pass items through, saying now and then how many are done."""
        said = time.monotonic()
        for done, item in enumerate(items, 1):
            if time.monotonic() - said > 10:
                said = time.monotonic()
                self.say(f"{label}: {done:,} of {total:,}")
            yield item

    @contextmanager
    def step(self, name: str) -> Iterator[None]:
        """Surrounds the building of one asset."""
        yield


@dataclass(frozen=True)
class WorkContext:
    """`WorkContext()` suits a notebook: local workers, no cache, no output."""

    cache_folder: Path | None = None
    compute: ComputeSettings = field(default_factory=ComputeSettings)
    progress: Progress = field(default_factory=Progress)

    def cache(self, name: str) -> Cache:
        return Cache(self.cache_folder / name if self.cache_folder else None)

    @contextmanager
    def scratch(self, name: str) -> Iterator[Path]:
        """An empty folder beside the caches, where a cluster's workers see it. What a killed run left goes first."""
        parent = None
        if self.cache_folder:
            shutil.rmtree(parent := self.cache_folder.absolute() / "scratch" / name, ignore_errors=True)
            parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder:
            yield Path(folder)

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Collection[Item],
        label: str,
        *,
        gil_s: float = 0,
        threads: bool = True,
        most: int | None = None,
    ) -> Iterator[Result]:
        """Results in the order of `items`, from local workers or the cluster.

        The function and items must pickle: pass a `Cache`, never this object. `gil_s` is about how long
        all the items hold the GIL, which decides whether processes are started. Without `threads`, a process works on
        one item at a time. Ask for `most=1` where one item already uses every core.
        """
        processes = gil_s > _WORTH_PROCESSES_S
        if not processes and not threads:
            most = 1
        if items:
            with executor(self.compute, processes=processes, most=most) as (pool, workers):
                yield from self.progress.track(in_order(pool, function, items, 4 * workers), label, len(items))

    def requests[Item, Result](
        self, function: Callable[[Item], Result], items: Collection[Item], label: str, concurrency: int
    ) -> Iterator[Result]:
        """Like `map`, for calls to a server: they stay on this machine, with its keys, `concurrency` at a time."""
        if items:
            with ThreadPoolExecutor(concurrency) as pool:
                yield from self.progress.track(in_order(pool, function, items, 4 * concurrency), label, len(items))
