"""`scenebench init`: a project folder to fill in."""

from importlib.resources import files
from pathlib import Path

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.layout import FILE_NAME
from scenebench_assets.lanes import LANES
from scenebench_assets.pipeline.lane import make_label_folders


def init_project(folder: Path) -> tuple[Path, list[str]]:
    """The file, and a sentence about each section that was filled in from the folder's files."""
    path = folder / FILE_NAME
    if path.exists():
        raise InputError("this file exists already, and is left as it is", path)
    found = {
        lane: section for lane in LANES if lane.has_first_look and (section := lane.part("first_look").suggest(folder))
    }
    make_label_folders(folder, LANES)
    top = files(__package__).joinpath("template.toml").read_text(encoding="utf-8")
    sections = (found[lane][0] if lane in found else lane.template for lane in LANES)
    return write(path, "\n".join([top, *sections])), [sentence for _, sentence in found.values()]
