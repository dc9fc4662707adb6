"""What every source of episodes gives."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.world_model.actions import (
    Motion,
)
from scenebench_assets.world_model.study import Study


@dataclass(frozen=True)
class Recording:
    """Where one episode's files are."""

    episode_id: str
    success: bool | None
    task: str | None = None
    instruction: str | None = None
    start_frame: int | None = None
    dynamic: bool | None = None
    events_moved: bool | None = None
    videos: Sequence[Path] = ()
    video_start_s: Sequence[float] = ()
    tiles: Sequence[int] = ()
    cameras: Sequence[str] = ()
    """In a LeRobot dataset, the feature of each of `videos`, which may be a Parquet file of images."""
    length: int | None = None
    """Its frames, where a video may hold other episodes too."""
    fps: float | None = None
    motion: Callable[[], Motion] | None = None
    files: Sequence[Path] = ()
    """Those that `motion` reads."""
    problem: str | None = None


def chosen_cameras(study: Study, present: Sequence[str], usual: Sequence[str], path: Path) -> Sequence[str]:
    """Those that the settings name. Otherwise the usual three, or the only one."""
    wanted = study.settings.cameras or (present if len(present) == 1 else usual)
    if missing := [name for name in wanted if name not in present]:
        raise InputError(
            f"there is no camera {some(missing)}. Set `cameras` to one of {some(present, 10)}, or to the wrist, left "
            "and right ones, which a Cosmos composite needs",
            path,
        )
    return wanted
