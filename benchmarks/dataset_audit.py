"""The structural audit of a LeRobot dataset of a million frames, against lerobot-doctor on the checks that both have.

Each starts a fresh interpreter. lerobot-doctor is taken from $LEROBOT_DOCTOR or the PATH. It probes a sample of the
videos, where scenebench checks every frame time of each. The command is a whole audit with a sample of 100:
it also starts Dagster, decodes those windows and writes the report, but leaves out what the videos show.
"""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from audit_inputs import LENGTH, write_source
from harness import compare, measure, report, run

from scenebench_assets.demo.lerobot import as_column
from scenebench_assets.formats.lerobot_rows import numbers

FRAMES = 1_000_000
SHARED_CHECKS = "metadata,temporal,actions,videos,consistency"
SETTINGS = '[audit]\nsample_size = 100\nscene_pairs = 0\nvideo_content = false\n[audit.sources]\nset = "set"\n'
SCAN = """
import sys
from scenebench_assets.audit import AuditSettings, scan_sources
print(*scan_sources(AuditSettings(sources={"set": sys.argv[1]})).frame["checks"].explode().dropna())
"""


def plant_a_nan(folder: Path) -> None:
    path = min(folder.glob("data/*/*.parquet"))
    table = pq.read_table(path)
    action = numbers(table, "action").copy()
    action[5, 0] = np.nan
    pq.write_table(table.set_column(table.schema.get_field_index("action"), "action", as_column(action)), path)


def output(command: list[str | Path]) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout


def as_function(project: Path) -> list[str]:
    return output([sys.executable, "-c", SCAN, project / "set"]).split()


def as_command(project: Path) -> list[str]:
    shutil.rmtree(project / "out", ignore_errors=True)
    output([Path(sys.executable).with_name("scenebench"), "run", project])
    return pq.read_table(project / "out/tables/audit_findings.parquet")["check"].to_pylist()


def main(scratch: Path, scale: float) -> None:
    doctor = os.environ.get("LEROBOT_DOCTOR") or shutil.which("lerobot-doctor")
    for version in ("v2.1", "v3.0"):
        project, n_episodes = scratch / version, max(2, round(FRAMES * scale / LENGTH))
        write_source(project / "set", version, n_episodes)
        plant_a_nan(project / "set")
        (project / "scenebench.toml").write_text(SETTINGS)
        command = [doctor, "check", project / "set", "--checks", SHARED_CHECKS, "--json"]
        theirs = measure(partial(output, command), repeat=3) if doctor else None
        for name, ours in (("scan_sources", as_function), ("scenebench run", as_command)):
            work = f"Structural audit of {n_episodes * LENGTH:,} frames, {version}, by {name}"
            mine = measure(partial(ours, project), repeat=3)
            if theirs is None:
                report(f"{work} (no baseline: lerobot-doctor is not installed)", mine)
            else:
                compare(work, mine, theirs, mine.value == ["non_finite"] and "1 NaN" in theirs.value, must=1, goal=2)


if __name__ == "__main__":
    run(main)
