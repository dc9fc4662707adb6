"""How far a run has got, for its own steps in other processes and for the sensor."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from scenebench_assets.pipeline.project import Project

_KEPT_S = 7 * 24 * 3600


class Journal:
    """A folder with an empty file for each finished step, and a lock for each process that is at work."""

    def __init__(self, project: Project, run_id: str) -> None:
        self._folder = project.state / "runs" / run_id

    @contextmanager
    def held(self) -> Iterator[None]:
        with FileLock(self._folder / f"{os.getpid()}.lock"):
            yield

    def note(self, step: str, outcome: str) -> None:
        (self._folder / f"{step}.{outcome}").touch()

    def steps(self, outcome: str) -> set[str]:
        return {path.stem for path in self._folder.glob(f"*.{outcome}")}

    def has_begun(self) -> bool:
        return self._folder.is_dir()

    def is_live(self) -> bool:
        """The system frees the locks of a run that was killed, which Dagster shows as running for ever."""
        try:
            for path in self._folder.glob("*.lock"):
                with FileLock(path, timeout=0):
                    pass
        except Timeout:
            return True
        return False


def remove_old_journals(project: Project) -> None:
    for folder in (project.state / "runs").glob("*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _KEPT_S and not Journal(project, folder.name).is_live():
                shutil.rmtree(folder)
