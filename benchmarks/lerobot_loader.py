"""Each layout that the audit says LeRobot's loader would misread: what that loader does, and who reports it.

$LEROBOT_PYTHON is the interpreter of an environment with `lerobot[dataset]`. The dataset is synthetic: four episodes
of 20 frames. A sample is wrong if its actions, instruction or pictures differ from those of the undamaged set.
"""

import os
import shutil
import subprocess
from pathlib import Path

import doctor
from audit_content import findings
from harness import run

from scenebench_assets_tests.audit.datasets import write_source
from scenebench_assets_tests.audit.traps import TRAPS


def main(scratch: Path, scale: float) -> None:
    sound = write_source(scratch)
    copies = {name: shutil.copytree(sound, scratch / str(at)) for at, name in enumerate(["undamaged", *TRAPS])}
    for name, (_, plant) in TRAPS.items():
        plant(copies[name])
    effects = ["was not run, as LEROBOT_PYTHON is not set"] * len(copies)
    if python := os.environ.get("LEROBOT_PYTHON"):
        command = [python, Path(__file__).with_name("lerobot_samples.py"), sound, *copies.values()]
        offline = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(scratch / "home")}
        effects = subprocess.run(command, env=offline, capture_output=True, text=True, check=True).stdout.splitlines()
    known = doctor.complaints(sound)
    for (name, folder), effect in zip(copies.items(), effects, strict=True):
        ours = sorted({check for _, check in findings(folder)})
        theirs = sorted({what for _, what in doctor.complaints(folder) - known}) if doctor.COMMAND else "not installed"
        print(f"{name}: LeRobot {effect} | scenebench {ours} | lerobot-doctor {theirs}")


if __name__ == "__main__":
    run(main)
