"""The fixed names in a project folder."""

from pathlib import Path

FILE_NAME = "scenebench.toml"
DEMO_FOLDER = Path("data/demo")
PROJECT_VARIABLE = "SCENEBENCH_PROJECT"
"""The environment variable that names the project for `workspace.yaml`."""
OUTPUTS = ("cache", "dagster", "history", "paper", "plans", "replaced", "report", "state", "tables", "wm_rollouts",
           "wm_control_rollouts", "checks.json", "checks.xml")  # fmt: skip
"""What scenebench writes in `out/`. The user's own results may lie beside them."""


def label_folder(root: Path, lane: str) -> Path:
    return root / "labels" / lane


TIES_FOLDER = "labels/.ties"
"""What each label judged. It lies with the labels, so that it outlives `out/` and is committed with them."""
