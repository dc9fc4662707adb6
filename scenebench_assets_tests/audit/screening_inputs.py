"""Small samples and videos for the tests of screening, estimates and scene pairs."""

import numpy as np
import pandas as pd

from scenebench_assets.formats.video import write_video

LENGTH, FPS, HORIZON = 60, 10, 32


def sample_of(sizes, populations=None, recheck=0):
    """`sizes` windows from each source, one an episode."""
    sample = pd.DataFrame(
        {"source": source, "episode_index": episode, "start_frame": 10, "weight": (populations or sizes)[source] / size}
        for source, size in sizes.items()
        for episode in range(size)
    )
    rank = np.random.default_rng(0).permutation(len(sample)) + 1
    ids = [f"w{row:05}" for row in sample.index]
    return sample.assign(window_id=ids, review_rank=rank, is_recheck=rank <= recheck)


def windows_of(sample, root, texts, picture=lambda episode, frame: np.full((32, 48, 3), 4 * frame, np.uint8)):
    """The sample as `audit_windows`. By default a frame's brightness is four times its number."""
    videos = [f"{row.source}_{row.episode_index}.mp4" for row in sample.itertuples()]
    for video, episode in zip(videos, sample["episode_index"], strict=True):
        write_video(root / video, (picture(episode, frame) for frame in range(LENGTH)), FPS, crf=1)
    return sample[["window_id", "source", "episode_index", "start_frame"]].assign(
        is_rebuilt=True,
        l1=texts,
        l2="clear the table",
        l3="tidy the kitchen",
        l1_ticks_left=40,
        length=LENGTH,
        fps=float(FPS),
        camera="front",
        video=videos,
        video_time_s=sample["start_frame"] / FPS,
    )


def repeated(windows, times):
    """Each row under so many ids, to fill several batches without more videos."""
    copies = (windows.assign(window_id=windows["window_id"] + f"_{copy}") for copy in range(times))
    return pd.concat(copies, ignore_index=True)


def failed(built):
    return [outcome.check.name for outcome in built.outcomes if not outcome.passed]
