"""The world-model lane at 32 and 320 episodes, from `scenebench.toml` to the report.

Frames are 32×32 and a window has 8 chunks of 2 steps, so this shows how the lane grows and not what LPIPS costs.
"""

from functools import partial
from pathlib import Path

import numpy as np
from harness import measure, report, run, scaling

from scenebench_assets.config import load_project
from scenebench_assets.core.files import write
from scenebench_assets.graph.run import materialize
from scenebench_assets_tests.world_model import studies


def fades(frame, actions):
    return [np.roll(frame, step, axis=1) // 16 * 15 for step in range(1, len(actions) + 1)]


def run_lane(root: Path) -> None:
    result = materialize(load_project(root), None)
    if not result.ok:
        raise SystemExit(f"the run failed: {result.failed}")


def project(root: Path, episodes: int) -> Path:
    studies.write_episodes(root, episodes, studies.textured)
    verdicts = "".join(f"e{number},{n},match\n" for number in range(episodes) for n in (1, 2, 4, 8))
    write(root / "labels" / "world_model" / "synthetic.csv", "episode_id,n,verdict\n" + verdicts)
    weights = studies.write_untrained_alexnet(root / "alexnet.safetensors")
    backend = {"kind": "python", "function": f"{Path(__file__).stem}:fades"}
    return studies.write_project(root, lpips_weights=weights, backend=backend)


def main(scratch: Path, scale: float) -> None:
    typical = max(2, round(32 * scale))
    roots = [project(scratch / str(times), typical * times) for times in (1, 10)]
    scaling(f"world model, {typical} episodes", *(measure(partial(run_lane, root)) for root in roots))
    report(f"world model, {10 * typical} episodes, nothing changed", measure(partial(run_lane, roots[1])))
    studies.save(roots[1] / "real" / "e0.mp4", studies.textured(17, seed=10_000))
    report(f"world model, {10 * typical} episodes, one changed", measure(partial(run_lane, roots[1])))


if __name__ == "__main__":
    run(main)
