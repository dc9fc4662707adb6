"""What `workspace.yaml` loads: the project that SCENEBENCH_PROJECT names, or else the demo."""

import os
from pathlib import Path

from scenebench_assets.config import last_good_project
from scenebench_assets.core.layout import DEMO_FOLDER, FILE_NAME, PROJECT_VARIABLE
from scenebench_assets.graph.definitions import build_definitions
from scenebench_assets.lanes import LANES


def _folder() -> Path:
    if named := os.environ.get(PROJECT_VARIABLE):
        return Path(named)
    if not (DEMO_FOLDER / FILE_NAME).exists():
        from scenebench_assets.demo.project import write_demo

        write_demo(DEMO_FOLDER, LANES)
    return DEMO_FOLDER


_project, _problem = last_good_project(_folder())
defs = build_definitions(_project, problem=_problem)
