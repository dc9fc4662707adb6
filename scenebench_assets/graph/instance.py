"""The project's own Dagster instance, which command-line runs and the UI share."""

import shutil
from importlib import import_module
from importlib.resources import files
from pathlib import Path

import dagster as dg
import platformdirs
import yaml

from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import replacing, write
from scenebench_assets.core.work import Progress
from scenebench_assets.pipeline.build import locked
from scenebench_assets.pipeline.project import Project

# Dagster finds its settings by a glob and its databases by a URL, and escapes neither. With one of these in the path
# it ignores the settings, which turn telemetry off, or writes its history into another folder.
_SYNTAX = set("[*?%")


def dagster_home(project: Project) -> Path:
    """Set up under another name, so that a run killed meanwhile leaves no half-made database."""
    with locked(project, "dagster", Progress()):
        out = _plain_path(project.out)
        home, draft = out / "dagster", out / "state" / "dagster"
        if not home.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
            _write_settings(draft)
            with dg.DagsterInstance.from_config(str(draft)) as instance:
                # Each storage makes its database on first use.
                _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
            draft.rename(home)
        _write_settings(home)
    return home


def _plain_path(folder: Path) -> Path:
    """The folder itself, or a link to it in the user's cache where Dagster would misread its path."""
    if _SYNTAX.isdisjoint(str(folder)):
        return folder
    link = platformdirs.user_cache_path("scenebench") / "links" / digest(str(folder))[:16]
    if not _SYNTAX.isdisjoint(str(link)):
        raise InputError("Dagster misreads [ * ? and % in a path. Set XDG_CACHE_HOME to a folder without them", link)
    with replacing(link) as scratch:
        scratch.symlink_to(folder, target_is_directory=True)
    return link


def _write_settings(home: Path) -> None:
    """They name the folder itself, so a project that was moved or copied needs them again."""
    place = {"base_dir": str(home / "history" / "runs")}
    events = {"module": "scenebench_assets.graph.event_log", "class": "EventLog", "config": place}
    shipped = files(__package__).joinpath("dagster.yaml").read_text()
    write(
        home / "dagster.yaml", shipped + yaml.safe_dump({"event_log_storage": events}) if _event_log_fits() else shipped
    )


def _event_log_fits() -> bool:
    """Ours rests on parts that are private to Dagster. Where they have changed, its own writes the same files."""
    try:
        return import_module("scenebench_assets.graph.event_log").fits()
    except ImportError:
        return False
