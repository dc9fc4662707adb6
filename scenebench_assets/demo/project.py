"""The synthetic project as a whole."""

from collections.abc import Sequence
from pathlib import Path

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.layout import FILE_NAME
from scenebench_assets.pipeline.lane import Lane, make_label_folders

_NOTE = "SYNTHETIC.md"
_HEADER = """\
# The scenebench demo. Every input here is synthetic, and no number says anything about a real robot or model.
synthetic = true
"""


def write_demo(root: Path, lanes: Sequence[Lane]) -> None:
    """Write the inputs, unless they are there already: edits and dropped labels are the user's to keep."""
    if (root / _NOTE).exists() and (root / FILE_NAME).exists():
        return
    if root.is_file() or (root.is_dir() and any(root.iterdir()) and not (root / _NOTE).exists()):
        raise InputError("the demo needs a new or empty folder, so that it overwrites nothing", root)
    write(root / _NOTE, "`scenebench demo` drew or generated every file in this folder. None of it is real data.\n")
    sections = [lane.part("demo").write(root.resolve()).strip() for lane in lanes]
    make_label_folders(root, lanes)
    # Last, so that an interrupted demo is written again.
    write(root / FILE_NAME, "\n\n".join([_HEADER.strip(), *sections]) + "\n")
