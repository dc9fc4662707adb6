"""Listing the episodes of a table, a RoboLab output folder or a LeRobot dataset, without opening their videos."""

from pathlib import Path

from scenebench_assets.formats import lerobot
from scenebench_assets.formats.tables import read_table
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.sources.lerobot_dataset import lerobot_recordings
from scenebench_assets.world_model.sources.recording import Recording
from scenebench_assets.world_model.sources.robolab_folder import robolab_recordings
from scenebench_assets.world_model.sources.table import FIELDS, recordings_in
from scenebench_assets.world_model.study import Study

__all__ = ["FIELDS", "Recording", "find_recordings", "listing_files", "recordings_in"]


def _is_lerobot(path: Path) -> bool:
    return (path / "meta").is_dir()


def _is_robolab(path: Path) -> bool:
    marks = ("episode_results.json*", "env_cfg.json", "*/env_cfg.json")
    return path.is_dir() and any(any(path.glob(mark)) for mark in marks)


def listing_files(settings: WorldModelSettings) -> list[Path | None]:
    """The paths and globs that `find_recordings` reads."""
    path = settings.episodes
    if _is_lerobot(path):
        return [*lerobot.metadata_folders(path), settings.outcomes or path / "data"]
    return [path / "episode_results.json*", path / "*" / "env_cfg.json"] if _is_robolab(path) else [path]


def find_recordings(study: Study) -> list[Recording]:
    """All that `episodes` names. `success` is None for one that never finished."""
    path = study.settings.episodes
    if _is_lerobot(path):
        return lerobot_recordings(study)
    if _is_robolab(path):
        return robolab_recordings(study)
    return recordings_in(read_table(path, FIELDS, study.settings.columns, encoding=study.settings.encoding), study)
