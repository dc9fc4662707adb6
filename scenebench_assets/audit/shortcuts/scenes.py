"""Scene pairs: windows that look alike and have different atomic actions."""

import os
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, chain
from pathlib import Path

import numpy as np
import pandas as pd
import pandera.pandas as pa

from scenebench_assets.audit.screening.settings import ScreeningSettings
from scenebench_assets.audit.shortcuts.pairs import candidates, most_similar
from scenebench_assets.audit.stills import frame_keys, save_stills
from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.digests import digest, fingerprint
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.paths import expand
from scenebench_assets.core.schema import Table
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.frames import decode_image
from scenebench_assets.models.dino import embed

_IMAGES_AT_ONCE = 32
_PICTURE_PX = 480
_SIDE = ["window_id", "episode_index", "start_frame", "l1", "image"]

COMPARED = Check("scenes_compared", "warn", "The encoder loaded, and every window that could be in a pair has a frame.")


class ScenePairs(Table):
    """Two windows of one source whose current frames look alike, from different episodes, with the same verb
    and different atomic actions. They are candidates to look at, not counterfactuals."""

    rank: int = pa.Field(ge=1, unique=True, description="1 for the most similar pair.")
    source: str = pa.Field(description="The dataset of both.")
    verb: str = pa.Field(description="The verb of both atomic actions.")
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


@dataclass(frozen=True)
class _Stills:
    """Windows' current frames. One that was decoded for the encoder is still there if its pair is shown."""

    longest_px: int
    folder: Path
    root: Path
    work: WorkContext
    saved: dict[str, Path] = field(default_factory=dict)

    def keys(self, windows: pd.DataFrame, use: object = None) -> dict[str, str]:
        keys = (digest(key, self.longest_px, use) for key in frame_keys(windows, self.root))
        return dict(zip(windows["window_id"], keys, strict=True))

    def of(self, windows: pd.DataFrame) -> dict[str, Path]:
        new = windows[~windows["window_id"].isin(list(self.saved))]
        decoded = save_stills(new, [0], self.longest_px, self.folder, self.root, self.work)
        self.saved.update((window.window_id, window.value[0]) for window in decoded if not window.error)
        return {name: self.saved[name] for name in windows["window_id"] if name in self.saved}


def encoder_folder(settings: ScreeningSettings, root: Path) -> Path | None:
    """None where `scene_encoder` is a Hugging Face name."""
    folder = root / Path(settings.scene_encoder).expanduser()
    return folder if folder.is_dir() else None


def find_scene_pairs(
    windows: pd.DataFrame,
    settings: ScreeningSettings,
    root: Path = Path(),
    work: WorkContext | None = None,
    pictures: Path | None = None,
) -> TableResult:
    """Search the rows of `audit_windows`, whose paths are relative to `root`. Frames are saved under `pictures`."""
    work, wanted = work or WorkContext(), candidates(windows)
    facts = {"encoder": Path(settings.scene_encoder).name, "n_candidates": len(wanted), "n_compared": 0}
    with work.scratch("scene_pairs") as scratch:
        stills = _Stills(max(_PICTURE_PX, settings.scene_px), scratch, root, work)
        try:
            vectors = _embeddings(wanted, settings, stills)
        except InputError as error:
            # The rest of the audit needs no download, so a machine without the model still gets it.
            advice = "Set `scene_encoder` to a folder that holds the model, or `scene_pairs = 0`"
            return TableResult(
                pd.DataFrame(), [COMPARED.failed(f"{str(error).rstrip('.')}. {advice}")], facts, reusable=False
            )
        has_vector = wanted["window_id"].isin(vectors)
        compared = wanted[has_vector]
        best = most_similar(compared, np.array([vectors[name] for name in compared["window_id"]]), settings.scene_pairs)
        files = _save_frames(compared.iloc[np.union1d(best["a"], best["b"])], stills, pictures) if pictures else {}
    compared = compared.assign(
        image=compared["window_id"].map({name: os.path.relpath(path, root) for name, path in files.items()})
    )
    a, b = (compared.iloc[best[side]].reset_index(drop=True) for side in "ab")
    table = pd.concat(
        [a[["source", "verb"]], best["similarity"], a[_SIDE].add_suffix("_a"), b[_SIDE].add_suffix("_b")], axis=1
    )
    outcome = COMPARED.none_of(wanted.loc[~has_vector, ["window_id", "source"]], "windows left out for want of a frame")
    return TableResult(
        table.assign(rank=table.index + 1), [outcome], facts | {"n_compared": len(compared)}, list(files.values())
    )


def _embeddings(windows: pd.DataFrame, settings: ScreeningSettings, stills: _Stills) -> dict[str, np.ndarray]:
    """By `window_id`, for the windows whose current frame decodes. Cached ones need neither the video nor torch."""
    cache, folder = stills.work.cache("scene_embeddings"), encoder_folder(settings, stills.root)
    encoder = [fingerprint(expand(folder)) if folder else settings.scene_encoder, settings.scene_px]
    keys = stills.keys(windows, encoder)
    vectors = {name: np.frombuffer(data, np.float32) for name, key in keys.items() if (data := cache.get(key))}
    files = stills.of(windows[~windows["window_id"].isin(vectors)])
    chunks = list(batched(files.values(), _IMAGES_AT_ONCE, strict=False))
    encode = partial(_embed_files, str(folder or settings.scene_encoder), settings.scene_px)
    embedded = chain.from_iterable(stills.work.map(encode, chunks, "Embedding scenes", most=1))
    for name, vector in zip(files, embedded, strict=True):
        vectors[name] = vector
        cache.put(keys[name], vector.tobytes())
    return vectors


def _embed_files(encoder: str, side_px: int, paths: list[Path]) -> np.ndarray:
    return embed(encoder, [decode_image(path.read_bytes()) for path in paths], side_px)


def _save_frames(windows: pd.DataFrame, stills: _Stills, folder: Path) -> dict[str, Path]:
    """Named by content, so that the table is the same in a copy of the project."""
    cache, keys = stills.work.cache("scene_pictures"), stills.keys(windows)
    pictures = {name: picture for name, key in keys.items() if (picture := cache.get(key))}
    for name, path in stills.of(windows[~windows["window_id"].isin(list(pictures))]).items():
        pictures[name] = path.read_bytes()
        cache.put(keys[name], pictures[name])
    return {name: write(folder / f"{digest(picture)[:16]}.jpg", picture) for name, picture in pictures.items()}
