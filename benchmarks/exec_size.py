"""`[exec]` through the command line, at its typical size (353 queries × 11 cells) and at ten times that."""

from functools import partial
from pathlib import Path

from harness import measure, run, run_project, scaling

QUERIES = 353


def main(scratch: Path, scale: float) -> None:
    # At the top of the file, this would add pandas to the measured process that only waits for the command.
    from scenebench_assets.execution import demo as execution

    timings = []
    for times in (1, 10):
        root = scratch / f"x{times}"
        settings = execution.write(root, max(6, round(QUERIES * times * scale)))
        (root / "scenebench.toml").write_text(settings)
        timings.append(measure(partial(run_project, root)))
    scaling("Execution scoring, from files to plans, tables, paper and report", *timings)


if __name__ == "__main__":
    run(main)
