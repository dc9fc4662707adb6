"""Opening a source of any kind: a LeRobot folder, HDF5 files, or a dataset on the Hub."""

from pathlib import Path

from scenebench_assets.audit.settings import AuditSettings, SourceSettings
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.work import Progress
from scenebench_assets.formats import lerobot
from scenebench_assets.formats.hdf5_sets import hdf5_files, read_hdf5_info, read_hdf5_set
from scenebench_assets.formats.hub import HubAddress, download
from scenebench_assets.formats.lerobot import Dataset, Info


def fetch(settings: AuditSettings, progress: Progress) -> None:
    """Downloads the sources that are on the Hub, unless they are here."""
    for source in settings.sources.values():
        revision_of(source, progress)


def revision_of(source: SourceSettings, progress: Progress | None = None) -> str | None:
    """The commit of a source on the Hub, which is downloaded if need be."""
    return download(HubAddress.parse(source.hub), source.path, (progress or Progress()).say) if source.hub else None


def read_source(source: SourceSettings) -> Dataset:
    return read_hdf5_set(source.path, source.fps) if _is_hdf5(source) else lerobot.read_dataset(source.path)


def info_of(source: SourceSettings) -> Info:
    return read_hdf5_info(source.path, source.fps) if _is_hdf5(source) else lerobot.read_info(source.path)


def metadata_of(source: SourceSettings) -> list[Path]:
    """All that `read_source` reads, or would if it were there."""
    return lerobot.metadata_folders(source.path) if _has_info(source) else [source.path]


def _has_info(source: SourceSettings) -> bool:
    return (source.path / "meta/info.json").is_file()


def _is_hdf5(source: SourceSettings) -> bool:
    revision_of(source)
    if _has_info(source):
        if source.fps:
            raise InputError("`fps` is for HDF5 sources. This one's is in meta/info.json", source.path)
        return False
    if not hdf5_files(source.path):
        raise InputError(
            "this is not a LeRobot dataset: it has no meta/info.json. Nor does it name HDF5 files", source.path
        )
    return True
