"""Scene pairs: windows that look alike and have different atomic actions."""

import os
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pandera.pandas as pa

from scenebench_assets.audit.batches import frame_keys, in_batches
from scenebench_assets.audit.frames import window_frames
from scenebench_assets.audit.screening.settings import ScreeningSettings
from scenebench_assets.audit.shortcuts.pairs import candidates, most_similar
from scenebench_assets.core.checks import Built, Check
from scenebench_assets.core.digests import digest, fingerprint
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.paths import expand
from scenebench_assets.core.schema import Table
from scenebench_assets.core.work import Work
from scenebench_assets.models.dino import embed
from scenebench_assets.models.judge import jpeg

_IMAGES_AT_ONCE = 32
_PICTURE_PX = 480
_SIDE = ["window_id", "episode_index", "start_frame", "l1", "image"]

COMPARED = Check("scenes_compared", "warn", "The encoder loaded, and every window that could be in a pair has a frame.")


class ScenePairs(Table):
    """Two windows of one source whose current frames look alike, from different episodes, with the same leading verb
    and different atomic actions. They are candidates to look at, not counterfactuals."""

    rank: int = pa.Field(ge=1, unique=True, description="1 for the most similar pair.")
    source: str = pa.Field(description="The dataset of both.")
    verb: str = pa.Field(description="The leading verb of both atomic actions.")
    similarity: float = pa.Field(ge=-1, le=1, description="The cosine of the two frames' embeddings.")
    window_id_a: str = pa.Field(description="The first window.")
    episode_index_a: int = pa.Field(description="Its episode.")
    start_frame_a: int = pa.Field(description="Its current frame.")
    l1_a: str = pa.Field(description="Its atomic action.")
    image_a: str = pa.Field(nullable=True, description="That frame as a JPEG, relative to `scenebench.toml`.")
    window_id_b: str = pa.Field(description="The second window.")
    episode_index_b: int = pa.Field(description="Its episode.")
    start_frame_b: int = pa.Field(description="Its current frame.")
    l1_b: str = pa.Field(description="Its atomic action.")
    image_b: str = pa.Field(nullable=True, description="That frame as a JPEG, relative to `scenebench.toml`.")

    class Config:
        name = "scene_pairs"


def encoder_folder(settings: ScreeningSettings, root: Path) -> Path | None:
    """None where `scene_encoder` is a Hugging Face name."""
    folder = root / Path(settings.scene_encoder).expanduser()
    return folder if folder.is_dir() else None


def find_scene_pairs(
    windows: pd.DataFrame,
    settings: ScreeningSettings,
    root: Path = Path(),
    work: Work | None = None,
    pictures: Path | None = None,
) -> Built:
    """Search the rows of `audit_windows`, whose paths are relative to `root`. Frames are saved under `pictures`."""
    work, wanted = work or Work(), candidates(windows)
    facts = {"encoder": Path(settings.scene_encoder).name, "n_candidates": len(wanted), "n_compared": 0}
    try:
        vectors = _embeddings(wanted, settings, root, work)
    except InputError as error:
        # The rest of the audit needs no download, so a machine without the model still gets it.
        problem = (
            f"{str(error).rstrip('.')}. Set `scene_encoder` to a folder that holds the model, or `scene_pairs = 0`"
        )
        return Built(pd.DataFrame(), [COMPARED.failed(problem)], facts, reusable=False)
    has_vector = wanted["window_id"].isin(vectors)
    compared = wanted[has_vector]
    best = most_similar(compared, np.array([vectors[name] for name in compared["window_id"]]), settings.scene_pairs)
    files = _save_frames(compared.iloc[np.union1d(best["a"], best["b"])], root, work, pictures) if pictures else {}
    compared = compared.assign(
        image=compared["window_id"].map({name: os.path.relpath(path, root) for name, path in files.items()})
    )
    a, b = (compared.iloc[best[side]].reset_index(drop=True) for side in "ab")
    table = pd.concat(
        [a[["source", "verb"]], best["similarity"], a[_SIDE].add_suffix("_a"), b[_SIDE].add_suffix("_b")], axis=1
    )
    outcome = COMPARED.none_of(wanted.loc[~has_vector, ["window_id", "source"]], "windows left out for want of a frame")
    return Built(
        table.assign(rank=table.index + 1), [outcome], facts | {"n_compared": len(compared)}, list(files.values())
    )


def _embeddings(windows: pd.DataFrame, settings: ScreeningSettings, root: Path, work: Work) -> dict[str, np.ndarray]:
    """By `window_id`, for the windows whose current frame decodes. Cached ones need neither the video nor torch."""
    cache, folder = work.cache("scene_embeddings"), encoder_folder(settings, root)
    encoder = digest(fingerprint(expand(folder)) if folder else settings.scene_encoder, settings.scene_px)
    keys = {
        name: digest(encoder, key) for name, key in zip(windows["window_id"], frame_keys(windows, root), strict=True)
    }
    vectors = {name: np.frombuffer(data, np.float32) for name, key in keys.items() if (data := cache.get(key))}
    encode = partial(embed, str(folder or settings.scene_encoder), side_px=settings.scene_px)
    for batch, label in in_batches(windows[~windows["window_id"].isin(vectors)], "Embedding scenes"):
        decoded = window_frames(batch, [0], root, work, longest_side=2 * settings.scene_px)
        frames = {window.window_id: window.value[0] for window in decoded if not window.error}
        images = list(frames.values())
        chunks = [images[at : at + _IMAGES_AT_ONCE] for at in range(0, len(images), _IMAGES_AT_ONCE)]
        embedded = (vector for chunk in work.map(encode, chunks, label, most=1) for vector in chunk)
        for name, vector in zip(frames, embedded, strict=True):
            vectors[name] = vector
            cache.put(keys[name], vector.tobytes())
    return vectors


def _save_frames(windows: pd.DataFrame, root: Path, work: Work, folder: Path) -> dict[str, Path]:
    """Named by content, so that the table is the same in a copy of the project."""
    cache = work.cache("scene_pictures")
    keys = dict(zip(windows["window_id"], frame_keys(windows, root), strict=True))
    pictures = {name: picture for name, key in keys.items() if (picture := cache.get(key))}
    absent = windows[~windows["window_id"].isin(list(pictures))]
    for window in window_frames(absent, [0], root, work, longest_side=_PICTURE_PX):
        if not window.error:
            pictures[window.window_id] = jpeg(window.value[0], _PICTURE_PX)
            cache.put(keys[window.window_id], pictures[window.window_id])
    return {name: write(folder / f"{digest(picture)[:16]}.jpg", picture) for name, picture in pictures.items()}
