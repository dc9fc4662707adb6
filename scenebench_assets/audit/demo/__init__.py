"""Synthetic training data for the demo's audit: three LeRobot sources, a trainer's table and its text caches."""

import tomllib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.audit.demo import screening
from scenebench_assets.audit.rendering import render, text_sha256
from scenebench_assets.audit.sampling import draw_sample
from scenebench_assets.audit.settings import LEVELS, MASK_MODES, AuditSettings
from scenebench_assets.demo import scene
from scenebench_assets.demo.lerobot import EE16_NAMES, Recording, write_lerobot, write_records
from scenebench_assets.formats.lerobot_rows import run_starts
from scenebench_assets.models.text_encoder import count_tokens

_FPS, _HORIZON, _STEPS, _SIZE = 15, 16, 72, (192, 112)
_TOKENIZER, _MAX_TOKENS, _WIDTH = "google-t5/t5-small", 64, 32
_CAMERA = "observation.images.exterior"
_SOURCES = {"kitchen": ("v3.0", 8), "workshop": ("v2.1", 5), "lab": ("v2.0", 3)}
_NAMES_ANOTHER_OBJECT = {("kitchen", 5), ("workshop", 1)}
_MILLIMETRES, _INVERTED, _GLITCH = ("kitchen", 6), ("kitchen", 2), ("kitchen", 7)
_BGR, _COPIED = ("kitchen", 4), ("workshop", 2)
_ACTIONS = {
    "approach": "reach for the {target}",
    "descend": "reach for the {target}",
    "grasp": "pick up the {target}",
    "lift": "pick up the {target}",
    "carry": "move the {target} over the {bowl}",
    "lower": "move the {target} over the {bowl}",
    "release": "drop the {target} into the {bowl}",
    "retreat": "drop the {target} into the {bowl}",
}

_SECTION = f"""\
[audit]
sample_size = 240                 # the default is 20,000
min_per_source = 40
recheck_size = 120
horizon = {_HORIZON}                      # future ticks that a window predicts
windows = "audit/windows.parquet" # the trainer's own list of windows, with the state and text that it stored
trains_on_keep_list = true        # so the faulty episodes that it leaves out do not fail the run
{{screening}}
[audit.sources]                   # LeRobot datasets, each with its own way to mark sub-tasks
kitchen = "audit/kitchen"         # v3.0: language_persistent
workshop = "audit/workshop"       # v2.1: AgiBot's action_config
lab = "audit/lab"                 # v2.0: subtask_index

[audit.text]
cache = "audit/text_cache/{{sha256}}.safetensors"  # random BF16 vectors, with true masks
tokenizer = "{_TOKENIZER}"
max_tokens = {_MAX_TOKENS}
"""


def write(root: Path) -> str:
    folder, listed = root / "audit", []
    for number, (name, (version, n_episodes)) in enumerate(_SOURCES.items()):
        episodes = [_episode(name, index, number) for index in range(n_episodes)]
        subtasks = list(dict.fromkeys(text for _, frames in episodes for text in frames["l2"].dropna()))
        for recording, frames in episodes:
            _annotate(recording, frames, version, subtasks)
        if version == "v2.0":
            entries = [{"subtask_index": at, "subtask": text} for at, text in enumerate(subtasks)]
            write_records(folder / name / "meta/subtasks.jsonl", entries)
        names = dict.fromkeys(("observation.state", "action"), EE16_NAMES)
        write_lerobot(folder / name, version, [recording for recording, _ in episodes], _FPS, names, episodes_a_file=4)
        listed += [frames[:-_HORIZON] for _, frames in episodes]
    windows = pd.concat(listed, ignore_index=True)
    windows.drop(columns="mislabelled").to_parquet(folder / "windows.parquet")
    _write_caches(folder / "text_cache", windows)
    section = tomllib.loads(_SECTION.replace("{screening}", ""))["audit"]
    sample = draw_sample(AuditSettings.model_validate(section, context={"root": root})).frame
    return _SECTION.replace("{screening}", screening.write(root, sample.merge(windows)))


def _episode(source: str, index: int, number: int) -> tuple[Recording, pd.DataFrame]:
    """Also a row for each frame, as the trainer would list the window that starts there."""
    # A source has two layouts, which its episodes share while picking different objects, as real collections do.
    layout = scene.random_scene(40 + 2 * number + index % 2, objects=4, style=scene.STYLES[number % len(scene.STYLES)])
    turn = index // 2
    things = layout.things[turn:4] + layout.things[:turn] + layout.things[4:]
    episode = scene.pick_and_place(100 * number + index, steps=_STEPS, scene=scene.Scene(things, layout.style))
    is_wrong = (source, index) in _NAMES_ANOTHER_OBJECT
    named = {"target": things[1].name if is_wrong else episode.target, "bowl": episode.destination}
    l1 = [_ACTIONS[phase].format(**named) for phase in episode.phases]
    l2 = [f"{'fetch' if text.startswith(('reach', 'pick')) else 'stow'} the {episode.target}" for text in l1]
    # The right arm is parked out of view.
    poses = [[*at.gripper, 0, 1, 0, 0, at.closed, 0.2, -0.9, 0.3, 0, 1, 0, 0, 0] for at in episode.scenes]
    state, action = _recorded(np.array(poses, np.float32), (source, index))
    frames = pd.DataFrame(
        {"source": source, "episode_index": index, "start_frame": range(_STEPS), "state": list(state)}
    )
    frames = frames.assign(l1=l1, l2=l2 if source == "kitchen" else l1, l3=episode.instruction, mislabelled=is_wrong)
    if (source, index) == ("workshop", 3):
        frames.loc[26:31, ["l1", "l2"]] = None
    pictures = [scene.render(moment, scene.CAMERAS[number % 2], _SIZE).rgb for moment in episode.scenes]
    if (source, index) == _BGR:
        pictures = [picture[..., ::-1].copy() for picture in pictures]
    columns = {"observation.state": state, "action": action}
    return Recording(episode.instruction, columns, {_CAMERA: pictures}), frames


def _recorded(state: np.ndarray, episode: tuple[str, int]) -> tuple[np.ndarray, np.ndarray]:
    """The state, and an action that leads it by two frames. A few episodes get a fault."""
    if episode == _MILLIMETRES:
        state[:, [0, 1, 2, 8, 9, 10]] *= 1000
    action = state.take(np.arange(_STEPS) + (0 if episode == _COPIED else 2), axis=0, mode="clip")
    if episode == _INVERTED:
        action[:, 7] = 1 - action[:, 7]
    if episode == _GLITCH:
        state[40, 2] += 0.2
    return state, action


def _annotate(recording: Recording, frames: pd.DataFrame, version: str, subtasks: list[str]) -> None:
    def spans(level: str) -> list[tuple[int, int, str]]:
        texts = frames[level].fillna("").to_numpy()
        starts = run_starts(texts).tolist()
        return [(at, end, texts[at]) for at, end in zip(starts, [*starts[1:], _STEPS], strict=True) if texts[at]]

    if version == "v3.0":
        entries: list[dict[str, Any]] = [
            {"role": "assistant", "content": text, "style": style, "timestamp": start / _FPS}
            | {"camera": None, "tool_calls": None}
            for level, style in (("l2", "subtask"), ("l1", "motion"))
            for start, _, text in spans(level)
        ]
        recording.columns["language_persistent"] = [entries] * _STEPS
    elif version == "v2.1":
        keys = ("start_frame", "end_frame", "action_text")
        recording.metadata["action_config"] = [dict(zip(keys, span, strict=True)) for span in spans("l2")]
    else:
        recording.columns["subtask_index"] = frames["l2"].map(subtasks.index).to_numpy(np.int64)


def _write_caches(folder: Path, windows: pd.DataFrame) -> None:
    import safetensors.torch
    import torch

    levels = windows[list(LEVELS)].drop_duplicates().to_dict("records")
    texts = sorted({text for each in levels for template in MASK_MODES.values() if (text := render(template, each))})
    folder.mkdir(parents=True, exist_ok=True)
    random = torch.Generator().manual_seed(5)
    for text, n_tokens in zip(texts, count_tokens(_TOKENIZER, texts), strict=True):
        context = torch.randn(_MAX_TOKENS, _WIDTH, generator=random).bfloat16()
        tensors = {"context": context, "mask": torch.arange(_MAX_TOKENS) < n_tokens}
        safetensors.torch.save_file(tensors, folder / f"{text_sha256(text)}.safetensors", {"synthetic": "true"})
