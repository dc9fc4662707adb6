"""Synthetic episodes for `[world_model]`, two toy models to replay them through, and machine-made verdicts."""

import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from scenebench_assets.core import files
from scenebench_assets.core.layout import label_folder
from scenebench_assets.demo import scene as tabletop
from scenebench_assets.demo.scene import Ending, Episode, Scene, Thing
from scenebench_assets.formats.video import write_video
from scenebench_assets.world_model import Study, WorldModelSettings, wm_episodes, wm_rollouts
from scenebench_assets.world_model.demo import toy_model
from scenebench_assets.world_model.labels import KEYS
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.study import rows

_STEPS, _FPS = 24, 3
_OUTCOMES: tuple[Ending, ...] = ("success", "drop", "success", "missed_grasp", "success", "drop")
_SECTION = f"""
[world_model]
episodes = "world_model/episodes.csv"  # success, three videos and a file of actions for each episode
n = [2, 8]                             # chunks imagined before a real frame is fed in again
chunk = 3
steps = {_STEPS}
fps = {_FPS}
composite_width = {toy_model.WIDTH}
view = [16, 152, 96, 64]               # the workspace in the left view: small, so that LPIPS is quick
lpips_net = "vgg"
# control = true                       # also replay each episode with another's actions
# seeds = [0, 1, 2]                    # adds the spread between seeds

[world_model.models.blurry]            # for one model, [world_model.backend] is enough
kind = "python"
function = "toy_world_model:blur"      # toy_world_model.py, beside this file

[world_model.models.physics]
kind = "python"
function = "toy_world_model:predict"
"""


def write(root: Path) -> str:
    episodes = {f"ep{seed:02d}": _episode(seed, outcome) for seed, outcome in enumerate(_OUTCOMES)}
    listed = pd.DataFrame(_record(root / "world_model", name, episode) for name, episode in episodes.items())
    files.write(root / "world_model" / "episodes.csv", listed.to_csv(index=False))
    files.write(root / "toy_world_model.py", Path(toy_model.__file__).read_bytes())

    # The run that follows finds these rollouts in its cache.
    study = Study(
        WorldModelSettings.model_validate(tomllib.loads(_SECTION)["world_model"], context={"root": root}), root
    )
    rollouts = wm_rollouts(study, wm_episodes(study).frame).frame
    verdicts = rollouts[[*KEYS, "rollout"]].assign(
        verdict=[_verdict(episodes[one.episode_id], *predicted_frames(study, one, _STEPS)) for one in rows(rollouts)]
    )
    machine = verdicts.assign(rater="synthetic colour tracker", rater_kind="model")
    files.write(label_folder(root, "world_model") / "synthetic_machine_verdicts.csv", machine.to_csv(index=False))
    # A made-up rater who is stricter about one long rollout, so that dropping this file moves a number.
    verdicts.loc[verdicts[verdicts["verdict"] == "match"]["n"].idxmax(), "verdict"] = "under_commit"
    example = verdicts.assign(rater="synthetic rater")
    files.write(root / "example_labels" / "world_model" / "synthetic_verdicts.csv", example.to_csv(index=False))
    return _SECTION


def _episode(seed: int, outcome: Ending) -> Episode:
    rng = np.random.default_rng([seed, 7])
    places = rng.permutation([(0.34, 0.13), (0.44, -0.16), (0.57, 0.08)]) + rng.uniform(-0.02, 0.02, (3, 2))
    things = [
        Thing(name, *look, (x, y, 0.0))
        for (name, look), (x, y) in zip(toy_model.THINGS.items(), places.tolist(), strict=True)
    ]
    scene = Scene(tuple(things), toy_model.STYLE)
    return tabletop.pick_and_place(
        seed, outcome, _STEPS + 1, replace(scene, things=(*things[seed // 2 % 2 :], *things[: seed // 2 % 2]))
    )


def _record(folder: Path, name: str, episode: Episode) -> dict[str, object]:
    videos = {f"{camera}_video": f"videos/{name}_{camera}.mp4" for camera in ("wrist", "left", "right")}
    for path, frames in zip(videos.values(), zip(*map(toy_model.views, episode.scenes), strict=True), strict=True):
        write_video(folder / path, frames, _FPS, crf=12)
    track = np.array([scene.gripper for scene in episode.scenes])
    actions = pd.DataFrame(np.hstack([track[:-1], np.diff(track, axis=0)]), columns=["x", "y", "z", "dx", "dy", "dz"])
    actions["closed"] = [int(scene.closed) for scene in episode.scenes[1:]]
    files.write(folder / "actions" / f"{name}.csv", actions.round(5).to_csv(index=False))
    return {
        "episode_id": name,
        "task": episode.instruction,
        "success": episode.success,
        "dynamic": episode.outcome != "missed_grasp",
        "actions": f"actions/{name}.csv",
        **videos,
    }


def _verdict(episode: Episode, final: np.ndarray) -> str:
    """Whether the target ends in the bowl, as the toy model's own colour tracker reads the predicted frame."""
    scene = toy_model.perceive(final, np.array(episode.scenes[-1].gripper), closed=False)
    if not {episode.target, episode.destination} <= {thing.name for thing in scene.things}:
        return "object_lost"
    placed = np.linalg.norm(np.subtract(scene[episode.target].position, scene[episode.destination].position)[:2]) < 0.07
    return "match" if placed == episode.success else "over_commit" if placed else "under_commit"
