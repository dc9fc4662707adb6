"""Small studies whose frames carry their own numbers."""

import json

import numpy as np
import pandas as pd

from scenebench_assets.core.files import write
from scenebench_assets.core.schema import validated
from scenebench_assets.world_model import Study, WorldModelSettings, schemas, wm_episodes, wm_rollouts
from scenebench_assets.world_model.footage import encode_losslessly

CALLS = []
"""The first action and the seed of each call to the model `follow`."""
STOP_AT = []
"""The model `interrupted` stops the run once, after this many calls."""


def numbered(count, episode=0, size=(32, 32)):
    """Red and green are the frame's number, and blue is the episode's."""
    return [np.full((*size, 3), (step, step, episode), np.uint8) for step in range(count)]


def textured(count, seed=0, size=(32, 32)):
    """A pattern that slides one pixel a step."""
    pattern = np.random.default_rng(seed).integers(0, 255, (size[0] // 4, size[1] // 4, 3), np.uint8)
    return [np.roll(pattern.repeat(4, 0).repeat(4, 1), step, axis=1) for step in range(count)]


def save(path, frames):
    """Lossless, at 15 fps."""
    return write(path, encode_losslessly(frames))


def python(function):
    return {"kind": "python", "function": f"{function.__module__}:{function.__name__}"}


def write_episodes(root, count=1, frames=numbered, length=17, actions=None, **columns):
    """Even episodes succeed. By default, action k is k and an open gripper."""
    for number in range(count):
        save(root / f"real/e{number}.mp4", frames(length, number))
        rows = actions(number) if actions else np.column_stack([np.arange(length - 1), np.zeros(length - 1)])
        np.save(root / f"real/e{number}.npy", rows)
    names = pd.Series([f"e{number}" for number in range(count)])
    files = {"video": "real/" + names + ".mp4", "actions": "real/" + names + ".npy"}
    table = pd.DataFrame({"episode_id": names, "success": names.index % 2 == 0, **files, **columns})
    table.to_csv(root / "episodes.csv", index=False)


def study(root, **settings):
    given = {"episodes": "episodes.csv", "chunk": 2, "steps": 16} | settings
    return Study(WorldModelSettings.model_validate(given, context={"root": root}), root)


def episodes_of(study):
    return validated(schemas.WmEpisodes, wm_episodes(study).frame)


def rolled_out(study):
    episodes = episodes_of(study)
    return episodes, validated(schemas.WmRollouts, wm_rollouts(study, episodes).frame)


def failed(built):
    return {outcome.check.name: outcome.message for outcome in built.outcomes if not outcome.passed}


def write_project(root, **settings):
    def value(given):
        if isinstance(given, dict):
            return "{" + ", ".join(f"{json.dumps(name)} = {value(inner)}" for name, inner in given.items()) + "}"
        return json.dumps(given, default=str)

    given = {"episodes": "episodes.csv", "chunk": 2, "steps": 16} | settings
    write(
        root / "scenebench.toml",
        "[world_model]\n" + "".join(f"{key} = {value(one)}\n" for key, one in given.items() if one is not None),
    )
    return root


def table(root, name):
    return pd.read_parquet(root / "out" / "tables" / f"{name}.parquet")


def write_untrained_alexnet(path):
    """For tests of what is scored against what, and for timing. Its values mean nothing."""
    from safetensors.numpy import save_file

    shapes = {0: (64, 3, 11, 11), 3: (192, 64, 5, 5), 6: (384, 192, 3, 3), 8: (256, 384, 3, 3), 10: (256, 256, 3, 3)}
    rng, state = np.random.default_rng(0), {}
    for place, shape in shapes.items():
        state[f"features.{place}.weight"] = rng.normal(0, np.prod(shape[1:]) ** -0.5, shape).astype(np.float32)
        state[f"features.{place}.bias"] = rng.normal(0.05, 0.05, shape[0]).astype(np.float32)
    save_file(state, path)
    return path
