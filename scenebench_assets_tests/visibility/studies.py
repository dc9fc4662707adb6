"""Small visibility studies, as frames and as project folders."""

import json

import h5py
import numpy as np
import pandas as pd

from scenebench_assets.formats.trajectories import PIXELS_PATH

TOML = """
[visibility]
queries = "queries.jsonl"
scores = "scores/*.csv"
trajectories = "episodes/{episode_id}.h5"
camera = "exo"
"""


def padded(rows, width=200):
    """Rows as a simulator saves them: JSON cut or padded to `width`, and empty for None."""
    texts = [b"" if row is None else row if isinstance(row, bytes) else json.dumps(row).encode() for row in rows]
    return np.array(texts, f"S{width}").view(np.uint8).reshape(len(rows), width)


def write_h5(path, datasets):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, data in datasets.items():
            file[name] = data
    return path


def write_counts(path, rows, width=200):
    return write_h5(path, {PIXELS_PATH: padded(rows, width)})


def pixel_table(counts, episodes=None, **columns):
    """`tracked_pixels` at a threshold of 50, for queries q000, q001… A count of None is a hidden query."""
    pixels = pd.array(counts, "Int64")
    ids = [f"q{number:03d}" for number in range(len(counts))]
    table = {"query_id": ids, "episode_id": ids if episodes is None else [f"e{name}" for name in episodes]}
    table |= {"hidden": pixels.isna(), "pixels": pixels, "seen": pixels >= 50, "kind": None, "is_last_event": None}
    return pd.DataFrame(table | columns)


def score_table(pixels, runs):
    """`runs` maps `strategy@model` to a score for each query, or None."""
    frames = [
        pixels[["query_id"]].assign(strategy=run.split("@")[0], model=run.split("@")[1], loc=np.array(locs, float))
        for run, locs in runs.items()
    ]
    return pd.concat(frames, ignore_index=True).dropna()


def random_study(seed=0, n=120):
    """Skewed scores and episodes of unequal size, so that a wrong weighting or clustering shows."""
    rng = np.random.default_rng(seed)
    counts = rng.choice([0, 10, 49, 50, 120, 199, 200, 900, None], n).tolist()
    episodes = rng.geometric(0.15, n)
    columns = {"kind": rng.choice(["target", "distractor"], n), "is_last_event": rng.random(n) < 0.3}
    pixels = pixel_table(counts, episodes, **columns)
    runs = {
        f"{strategy}@{model}": (rng.beta(1, 3, n) + lift * (1 + np.sin(episodes))).clip(0, 1).round(4)
        for strategy, lift in (("blind", 0), ("memory", 0.2), ("a_map", 0.1))
        for model in ("a", "b", "c")
    }
    return pixels, score_table(pixels, runs)


def write_project(root, pixels, scores, settings=""):
    for episode, rows in pixels.dropna(subset="pixels").groupby("episode_id"):
        counts = {f"o_{row.query_id}": {"exo": int(row.pixels)} for row in rows.itertuples()}
        write_counts(root / "episodes" / f"{episode}.h5", [counts, None], width=2000)
    queries = pixels.drop(columns=["pixels", "seen"]).assign(answers=[[f"o_{name}"] for name in pixels["query_id"]])
    (root / "scores").mkdir()
    (root / "labels" / "visibility").mkdir(parents=True)
    queries.to_json(root / "queries.jsonl", orient="records", lines=True)
    scores.to_csv(root / "scores" / "all.csv", index=False)
    (root / "scenebench.toml").write_text(TOML + settings)
    return root


def failures(built):
    return {outcome.check.name: outcome.message for outcome in built.outcomes if not outcome.passed}
