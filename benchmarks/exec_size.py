"""`[exec]` through the command line, at its typical size (353 queries × 11 cells) and at ten times that.

Then on 2,000 small result files and on 20,000, beside a run on eight of them.
"""

import itertools
import json
import random
from functools import partial
from pathlib import Path

from harness import measure, run, run_project, scaling

QUERIES = 353
EPISODES_A_FILE = 20


def small_files(root: Path, cells: int, tasks: int, seeds: int) -> Path:
    """Synthetic results in LeRobot's layout, a file for each cell, task and training seed."""
    rng = random.Random(0)
    for cell, task, seed in itertools.product(range(cells), range(tasks), range(seeds)):
        episodes = [
            {"episode_ix": at, "max_reward": rng.random(), "success": rng.random() < 0.6, "seed": 1000 + at}
            for at in range(EPISODES_A_FILE)
        ]
        (folder := root / f"runs/policy{cell}/task{task}/seed{seed}").mkdir(parents=True)
        (folder / "eval_info.json").write_text(json.dumps({"per_episode": episodes, "aggregated": {}}, indent=2))
    pattern = "runs/{cell}/{task}/seed{training_seed}/eval_info.json"
    (root / "scenebench.toml").write_text(f'[exec]\nresults = "{pattern}"\nstrata = ["task"]\n')
    return root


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
    tasks = max(2, round(40 * scale))
    few, *many = (
        measure(partial(run_project, small_files(scratch / f"files{at}", *shape)))
        for at, shape in enumerate([(2, 2, 2), (10, tasks, 5), (20, 5 * tasks, 5)])
    )
    print(f"Eight small files: {few}")
    scaling(f"{50 * tasks:,} small files", *many)


if __name__ == "__main__":
    run(main)
