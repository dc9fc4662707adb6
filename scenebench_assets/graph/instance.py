"""The project's own Dagster instance, which command-line runs and the UI share."""

import shutil
from importlib.resources import files
from pathlib import Path

import dagster as dg
import yaml

from scenebench_assets.config import Project
from scenebench_assets.core.files import write
from scenebench_assets.core.work import Progress
from scenebench_assets.graph.build import locked


def dagster_home(project: Project) -> Path:
    """Set up under another name, so that a run killed meanwhile leaves no half-made database."""
    home, draft = project.out / "dagster", project.out / "state" / "dagster"
    with locked(project, "dagster", Progress()):
        if not home.is_dir():
            shutil.rmtree(draft, ignore_errors=True)
            _write_settings(draft)
            with dg.DagsterInstance.from_config(str(draft)) as instance:
                # Each storage makes its database on first use.
                _ = instance.run_storage, instance.event_log_storage, instance.schedule_storage
            draft.rename(home)
        _write_settings(home)
    return home


def _write_settings(home: Path) -> None:
    """They name the folder itself, so a project that was moved or copied needs them again."""
    place = {"base_dir": str(home / "history" / "runs")}
    events = {"module": "scenebench_assets.graph.event_log", "class": "EventLog", "config": place}
    shipped = files(__package__).joinpath("dagster.yaml").read_text()
    write(home / "dagster.yaml", shipped + yaml.safe_dump({"event_log_storage": events}))
