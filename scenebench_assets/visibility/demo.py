"""A synthetic scene-memory study: rendered episodes and their pixel counts, with invented scores and labels."""

import json
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd

from scenebench_assets.core import files
from scenebench_assets.demo import scene
from scenebench_assets.formats.trajectories import PIXELS_PATH
from scenebench_assets.formats.video import write_video

_EPISODES, _STEPS, _EVERY, _ROW_BYTES = 20, 26, 5, 400
_CAMERA, _SIZE = "wrist", (256, 144)
_STRATEGIES = {
    # How well it places an object that is out of view, and one that is in plain view.
    "blind": (0.16, 0.70),
    "recent_frames": (0.27, 0.79),
    "captions": (0.42, 0.72),
    "keyframes": (0.52, 0.78),
    "scene_graph": (0.66, 0.80),
}
_MODELS = {"model-a": 0.04, "model-b": 0.0, "model-c": -0.08}
_SECTION = f"""
[visibility]
queries = "visibility/queries.jsonl"
scores = "visibility/scores/*.csv"
trajectories = "visibility/episodes/{{episode_id}}/traj.h5"
videos = "visibility/episodes/{{episode_id}}/{{camera}}.mp4"  # optional: shows each query's frame in the report
camera = "{_CAMERA}"
baseline = "blind"    # the strategy without memory
threshold_px = 50     # a query is seen when its largest answer has this many pixels
sensitivity_px = 200  # a second table leaves out seen queries with fewer

[visibility.model_groups]
api = ["model-a", "model-b"]
open = ["model-c"]
"""


def write(root: Path) -> str:
    folder, rng = root / "visibility", np.random.default_rng(3)
    queries = pd.DataFrame([query for number in range(_EPISODES) for query in _episode(folder, number, rng)])
    queries.insert(0, "query_id", [f"q{number:03d}" for number in range(len(queries))])
    files.write(folder / "queries.jsonl", queries.drop(columns="pixels").to_json(orient="records", lines=True))
    _write_scores(folder / "scores", queries, rng)
    labels = _example_labels(queries[~queries["hidden"]], rng)
    files.write(root / "example_labels" / "visibility" / "official.csv", labels.to_csv(index=False))
    return _SECTION


def _episode(folder: Path, number: int, rng: np.random.Generator) -> list[dict[str, Any]]:
    """Render one episode, and return its queries with the pixels that the scores are drawn from."""
    start = scene.random_scene(700 + number, objects=5, occluder=True)
    episode = scene.pick_and_place(700 + number, "drop" if number % 2 else "success", _STEPS, start)
    views = [scene.render(moment, _CAMERA, _SIZE) for moment in episode.scenes]
    episode_id = f"ep{number:02d}"
    folder = folder / "episodes" / episode_id
    write_video(folder / f"{_CAMERA}.mp4", (view.rgb for view in views), fps=5)
    rows = np.zeros(_STEPS, f"S{_ROW_BYTES}")
    rows[::_EVERY] = [json.dumps({name: {_CAMERA: px} for name, px in view.pixels.items()}) for view in views[::_EVERY]]
    with h5py.File(folder / "traj.h5", "w") as file:
        file.create_dataset(f"traj_0/{PIXELS_PATH}", data=rows.view(np.uint8).reshape(_STEPS, -1), compression="gzip")

    def query(question: str, answers: list[str], frame: int, hidden: bool = False) -> dict[str, Any]:
        counts = views[frame - frame % _EVERY].pixels
        return {
            "episode_id": episode_id,
            "question": question,
            "answers": answers,
            "hidden": hidden,
            "kind": "target" if {episode.target, episode.destination} & set(answers) else "distractor",
            "is_last_event": episode.target in answers and frame >= episode.phases.index("lift"),
            "query_frame": frame,
            "pixels": 0 if hidden else max(counts[name] for name in answers),
        }

    things = [thing for thing in start.things if thing.shape != "box"]
    queries = [
        query(f"Where is the {thing.name}?", [thing.name], int(frame))
        for thing in things
        for frame in (rng.integers(_EVERY, 3 * _EVERY), rng.integers(3 * _EVERY, _STEPS))
    ]
    shape = things[-2].shape
    alike = [thing.name for thing in things if thing.shape == shape]
    queries.append(query(f"Where is a {shape}?", alike, _STEPS - 1))
    return queries + [
        query(f"Where is the {name} that is inside the box?", [name], _STEPS - 1, True) for name in ("key", "coin")
    ]


def _write_scores(folder: Path, queries: pd.DataFrame, rng: np.random.Generator) -> None:
    in_view = queries["pixels"] / (queries["pixels"] + 90)
    episodes = pd.factorize(queries["episode_id"])[0]
    ease = rng.normal(0, 0.08, len(queries)) + rng.normal(0, 0.04, _EPISODES)[episodes]
    for strategy, (unseen, seen) in _STRATEGIES.items():
        mean = unseen + (seen - unseen) * in_view + ease + rng.normal(0, 0.03, _EPISODES)[episodes]
        runs = [
            queries[["query_id"]].assign(strategy=strategy, model=model, loc=rng.normal(mean + skill, 0.16).clip(0, 1))
            for model, skill in _MODELS.items()
        ]
        files.write(folder / f"{strategy}.csv", pd.concat(runs).to_csv(index=False, float_format="%.3f"))


def _example_labels(queries: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """A simulated rater, who needs about 200 pixels to make an object out and now and then cannot tell."""
    seen = np.where(queries["pixels"] >= rng.lognormal(np.log(200), 0.9, len(queries)), "yes", "no").astype(object)
    seen[rng.choice(len(queries), 3, replace=False)] = "unsure"
    return queries[["query_id"]].assign(seen=seen, rater="synthetic")
