"""What the models that look at windows share: naming a window's frames without decoding them, and batching."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from scenebench_assets.core.digests import digest, stamp

_BATCH = 500


def frame_keys(windows: pd.DataFrame, root: Path) -> pd.Series:
    """For each row of `audit_windows`, a digest that changes whenever its frames could have."""
    stamps = {video: stamp(root / video) for video in windows["video"].dropna().unique()}
    place = windows[["video", "camera", "episode_index", "start_frame", "video_time_s", "fps", "length"]]
    keys = [digest(stamps.get(row[0]), list(map(str, row))) for row in place.itertuples(index=False)]
    return pd.Series(keys, windows.index, object)


def in_batches(windows: pd.DataFrame, doing: str) -> Iterator[tuple[pd.DataFrame, str]]:
    """Windows in file order, few enough at a time for their frames to fit in memory, with a label for progress."""
    ordered = windows.sort_values(["video", "episode_index", "start_frame"])
    for start in range(0, len(ordered), _BATCH):
        batch = ordered.iloc[start : start + _BATCH]
        yield batch, f"{doing} {start + 1:,} to {start + len(batch):,} of {len(ordered):,}"
