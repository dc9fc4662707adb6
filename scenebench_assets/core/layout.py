"""The fixed names in a project folder."""

import os
import re
from pathlib import Path

FILE_NAME = "scenebench.toml"
DEMO_FOLDER = Path("data/demo")
PROJECT_VARIABLE = "SCENEBENCH_PROJECT"
"""The environment variable that names the project for `workspace.yaml`."""
OUTPUTS = ("cache", "dagster", "history", "keep", "paper", "plans", "replaced", "report", "state", "tables",
           "wm_rollouts", "wm_control_rollouts", "checks.json", "checks.xml")  # fmt: skip
"""What scenebench writes in `out/`. The user's own results may lie beside them."""


def label_folder(root: Path, lane: str) -> Path:
    return root / "labels" / lane


TIES_FOLDER = "labels/.ties"
"""What each label judged. It lies with the labels, so that it outlives `out/` and is committed with them."""
LOST_FOLDER = "labels/lost"
"""Where labels are kept that have gone from a lane's folder."""
BESIDE_LABELS = "labels/*"
"""Files that are in no lane's folder."""


class ProjectFolder:
    """The base of whatever has a project's `root`. Tables and messages name files relative to that."""

    root: Path

    @property
    def out(self) -> Path:
        return self.root / "out"

    def relative(self, path: Path) -> str:
        return os.path.relpath(path, self.root)

    def absolute(self, relative: str) -> Path:
        return Path(os.path.normpath(self.root / relative))

    def shorten(self, message: str) -> str:
        """Name the files in a message as the settings do."""
        # Innermost first, so that a file outside the project is named by way of `..`.
        for folder in (self.root, *self.root.parents[:-1]):
            short = f"{self.relative(folder)}{os.sep}".removeprefix(f".{os.sep}")
            message = short.join(re.split(rf"(?<![\w.]){re.escape(f'{folder}{os.sep}')}", message))
        return message
