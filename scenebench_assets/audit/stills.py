"""The pictures that models are shown of each window: named without decoding them, and passed on as files."""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from scenebench_assets.audit.frames import WindowFrames, window_frames
from scenebench_assets.core.digests import digest, stamps
from scenebench_assets.core.files import write
from scenebench_assets.core.work import WorkContext
from scenebench_assets.models.judge import jpeg


def frame_keys(windows: pd.DataFrame, root: Path) -> pd.Series:
    """For each row of `audit_windows`, a digest that changes whenever its frames could have."""
    states = {video: stamps([root / video])[0] for video in windows["video"].dropna().unique()}
    place = windows[["video", "camera", "episode_index", "start_frame", "video_time_s", "fps", "length"]]
    keys = [digest(states.get(row[0]), list(map(str, row))) for row in place.itertuples(index=False)]
    return pd.Series(keys, windows.index, object)


def save_stills(
    windows: pd.DataFrame, offsets: Sequence[int], longest_px: int, folder: Path, root: Path, work: WorkContext
) -> Iterator[WindowFrames]:
    """`window_frames` as JPEG files in `folder`, so that memory does not limit the windows read in one opening."""
    save = partial(_save, longest_px=longest_px, folder=folder)
    return window_frames(windows, offsets, root, work, longest_side=longest_px, then=save)


def _save(frames: list[np.ndarray], longest_px: int, folder: Path) -> list[Path]:
    """Named by content, so that overlapping windows share files."""
    pictures = [jpeg(frame, longest_px) for frame in frames]
    return [write(folder / f"{digest(picture)[:16]}.jpg", picture) for picture in pictures]
