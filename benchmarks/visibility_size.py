"""`scenebench run` on a visibility study of 526 queries × 7 strategies × 7 models, and on ten times the queries."""

from functools import partial
from pathlib import Path

from harness import measure, run, run_project, scaling

SETTINGS = """
synthetic = true
[visibility]
queries = "queries.jsonl"
scores = "scores/*.csv"
trajectories = "episodes/{episode_id}.h5"
camera = "exo_camera_1"
[visibility.model_groups]
api = ["model-0", "model-1", "model-2", "model-3"]
open = ["model-4", "model-5", "model-6"]
"""


def write_study(root: Path, count: int) -> Path:
    # Imported here, or the process that only launches the command would add them to its peak memory.
    import numpy as np
    import pandas as pd
    from pixel_counts import write_episodes

    rng = np.random.default_rng(0)
    queries = write_episodes(root / "episodes", count).assign(
        hidden=rng.random(count) < 0.1,
        kind=rng.choice(["target", "distractor"], count),
        is_last_event=rng.random(count) < 0.3,
    )
    queries.to_json(root / "queries.jsonl", orient="records", lines=True)
    (root / "scores").mkdir()
    for strategy in ["blind", *(f"memory_{number}" for number in range(6))]:
        runs = [queries[["query_id"]].assign(model=f"model-{number}", loc=rng.random(count)) for number in range(7)]
        pd.concat(runs).assign(strategy=strategy).to_csv(root / "scores" / f"{strategy}.csv", index=False)
    (root / "scenebench.toml").write_text(SETTINGS)
    return root


def main(scratch: Path, scale: float) -> None:
    roots = [write_study(scratch / str(count), round(count * scale)) for count in (526, 5260)]
    scaling("visibility, from files to report", *(measure(partial(run_project, root)) for root in roots))


if __name__ == "__main__":
    run(main)
