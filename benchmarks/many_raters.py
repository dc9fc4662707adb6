"""What 200 raters' label files add to a whole run of the demo's visibility lane."""

import re
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import measure, run, run_project

from scenebench_assets.visibility import demo

LIMIT_S = 5.0


def drop(root: Path, raters: int, seed: int) -> None:
    """Each labels every query, and is wrong on a tenth."""
    truth, rng = pd.read_csv(root / "example_labels/visibility/official.csv"), np.random.default_rng(seed)
    (folder := root / "labels/visibility").mkdir(parents=True, exist_ok=True)
    for rater in range(raters):
        seen = truth["seen"].mask(rng.random(len(truth)) < 0.1, truth["seen"].map({"yes": "no", "no": "yes"}))
        times = pd.Timestamp("2027-01-01", tz="UTC") + pd.to_timedelta(rng.integers(10**9, size=len(truth)), "ms")
        rows = truth[["query_id"]].assign(seen=seen, rater=f"synthetic {rater}", labelled_at=times, exported_as=seen)
        rows.to_csv(folder / f"{rater}.csv", index=False)
    # A run waits for a folder that has just changed.
    time.sleep(1)


def main(scratch: Path, scale: float) -> None:
    (scratch / "scenebench.toml").write_text(re.sub(r"(?m)^videos.*$", "", demo.write(scratch)))
    run_project(scratch)
    seconds = {}
    for raters in (1, int(200 * scale)):
        times = []
        for seed in range(3):
            drop(scratch, raters, seed)
            times.append(measure(partial(run_project, scratch)).seconds)
        seconds[raters] = min(times)
        print(f"A run after a drop by {raters}, best of 3: {seconds[raters]:.1f} s")
    added = seconds[raters] - seconds[1]
    print(f"They add {added:.1f} s | must be under {LIMIT_S:g} s: {'met' if added < LIMIT_S else 'MISSED'}")


if __name__ == "__main__":
    run(main)
