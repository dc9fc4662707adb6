"""LPIPS at 640×360, against the lpips package called pair by pair.

Both sides decode the same rollouts. The package scores every prediction, and each distinct persistence frame once:
5 pairs a step on the unrelated predictions, and 6.5 on the sweep. AlexNet is untrained here, which timing cannot tell.
"""

import functools
import shutil
import time
from functools import partial
from pathlib import Path

import numpy as np
from harness import compare, measure, report, run

from scenebench_assets.demo import scene
from scenebench_assets.world_model import Study, wm_frame_metrics
from scenebench_assets.world_model.metrics import Comparer, Frame, step_frames
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.study import rows
from scenebench_assets_tests.models.lpips_package import reference
from scenebench_assets_tests.world_model import studies

CASES = {
    "four unrelated predictions": ({"n": [8], "seeds": [0, 1, 2, 3]}, 3, 4),
    "N = 1, 2, 4, 8 sweep": ({"n": [1, 2, 4, 8]}, 4, 5),
}
package = functools.cache(reference)


def drifts(frame, actions, seed):
    noise = np.random.default_rng(seed).normal(0, 3, frame.shape)
    return [np.clip(np.roll(frame, 2, axis=1) + noise, 0, 255).astype(np.uint8)]


def dims(frame, actions):
    return [(np.roll(frame, 1, axis=1) * 0.98).astype(np.uint8)]


def steps_of(study: Study):
    episodes, rollouts = studies.rolled_out(study)
    predicted = [(rollout.n, predicted_frames(study, rollout)) for rollout in rows(rollouts)]
    return step_frames(study.settings, study.real_frames(rows(episodes)[0]), predicted)


def ours(study: Study) -> list[float]:
    comparer, values = Comparer(study.settings), []
    for moment in steps_of(study):
        frames = [*moment.predicted, *dict.fromkeys(moment.persistence)]
        values += map(comparer.lpips(moment.real, frames, moment.recurring).get, frames)
    return values


def pair_by_pair(study: Study) -> list[float]:
    lpips = package(study.settings.lpips_net, study.settings.lpips_weights)
    return [
        lpips(moment.real.pixels, frame.pixels)
        for moment in steps_of(study)
        for frame in (*moment.predicted, *dict.fromkeys(moment.persistence))
    ]


def warm_ours(study: Study) -> None:
    moment = next(steps_of(study))
    Comparer(study.settings).lpips(moment.real, [Frame.of(moment.real.pixels // 2)])


def warm_package(study: Study) -> None:
    moment = next(steps_of(study))
    package(study.settings.lpips_net, study.settings.lpips_weights)(moment.real.pixels, moment.real.pixels // 2)


def whole_table(study: Study) -> None:
    wm_frame_metrics(study, *studies.rolled_out(study))


def second_model(scratch: Path) -> None:
    """Under one condition, each from an empty cache."""
    models = {name: {"kind": "python", "function": f"{Path(__file__).stem}:{name}"} for name in ("drifts", "dims")}
    timings = []
    for count in (1, 2):
        shutil.rmtree(scratch / "out" / "cache" / "wm_metrics", ignore_errors=True)
        chosen = dict(list(models.items())[:count])
        study = studies.study(scratch, chunk=1, steps=8, n=[8], lpips_net="vgg", models=chosen)
        episodes, rollouts = studies.rolled_out(study)
        warm_ours(study)
        start = time.process_time()
        wm_frame_metrics(study, episodes, rollouts)
        timings.append(time.process_time() - start)
    print(f"LPIPS-vgg, a second model adds {timings[1] / timings[0] - 1:.2f} of the first's {timings[0]:.1f} CPU s")


def main(scratch: Path, scale: float) -> None:
    size = (max(64, round(640 * scale**0.5)), max(36, round(360 * scale**0.5)))
    frames = [scene.render(one, size=size).rgb for one in scene.pick_and_place(0, steps=27).scenes[::3]]
    studies.write_episodes(scratch, frames=lambda *_: frames, length=len(frames))
    nets = {"vgg": {}, "alex": {"lpips_weights": studies.write_untrained_alexnet(scratch / "alexnet.safetensors")}}
    backend = {"kind": "python", "function": f"{Path(__file__).stem}:drifts"}
    for net, weights in nets.items():
        for name, (design, must, goal) in CASES.items():
            study = studies.study(scratch, chunk=1, steps=8, lpips_net=net, backend=backend, **design, **weights)
            studies.rolled_out(study)
            fast = measure(partial(ours, study), partial(warm_ours, study), repeat=3)
            slow = measure(partial(pair_by_pair, study), partial(warm_package, study), repeat=3)
            gap = np.abs(np.subtract(fast.value, slow.value)).max()
            targets = (must, goal) if net == "vgg" else ()
            compare(f"LPIPS-{net} at {size[0]}×{size[1]}, {name} (within {gap:.0e})", fast, slow, gap < 1e-4, *targets)
        timing = measure(partial(whole_table, study), partial(warm_ours, study))
        report(f"LPIPS-{net}, the sweep's wm_frame_metrics with PSNR and SSIM", timing)
    second_model(scratch)


if __name__ == "__main__":
    run(main)
