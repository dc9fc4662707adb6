"""The checks on what videos show: false alarms on real datasets, hits on damaged copies, and the time of a pass.

Give the folders of LeRobot v2 datasets as arguments. The default is the G1 set in ../shared/data.
"""

import argparse
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import av
import numpy as np
import pandas as pd
from video_damage import Videos, linked_copy

from scenebench_assets.audit import AuditSettings, check_videos, scan_sources
from scenebench_assets.audit.faults import FAULTS
from scenebench_assets.core.compute import ComputeSettings
from scenebench_assets.core.work import WorkContext

G1 = Path(__file__).resolve().parents[2] / "shared/data/lerobot/g1_v21"
DAMAGED_SHARE = 0.2
FROZEN, SHIFTED = {"frozen_video", "frozen_other_camera"}, {"video_shift", "video_lag"}
DAMAGE: dict[str, tuple[int, Callable[..., None], set[str]]] = {
    "exchanged, cut to length": (2, Videos.exchange, {"wrong_video"}),
    "exchanged, stretched": (2, lambda videos, a, b: videos.exchange(a, b, stretch=True), {"wrong_video"}),
    "shifted 0.2 s": (1, lambda videos, episode: videos.shift(episode, 0.2), SHIFTED),
    "shifted 0.5 s": (1, lambda videos, episode: videos.shift(episode, -0.5), SHIFTED),
    "shifted 2 s": (1, lambda videos, episode: videos.shift(episode, 2), SHIFTED),
    "BGR": (1, Videos.to_bgr, {"bgr_video"}),
    "mirrored": (1, Videos.mirror, {"turned_video"}),
    "turned 180°": (1, Videos.turn, {"turned_video"}),
    "cameras exchanged": (1, Videos.exchange_cameras, {"exchanged_cameras"}),
    "frozen 2 s": (1, lambda videos, episode: videos.freeze(episode, 2), FROZEN),
    "frozen throughout": (1, Videos.freeze, FROZEN),
    "4 KiB of zeros": (1, Videos.corrupt, {"unreadable_file"}),
}
"""How many episodes each takes, how it is done, and the checks that name it."""


def audit(folder: Path, scratch: Path) -> tuple[pd.DataFrame, float]:
    """`audit_videos` by episode, and the CPU time that it took."""
    settings, work = AuditSettings(sources={"set": folder}), WorkContext(scratch / "cache", ComputeSettings(workers=1))
    episodes = scan_sources(settings, scratch, work).frame
    start = time.process_time()
    built = check_videos(episodes, settings, scratch / "pictures", scratch, work)
    return built.frame.set_index("episode_index"), time.process_time() - start


def bare_decode_s(folder: Path) -> float:
    start = time.process_time()
    for path in folder.rglob("*.mp4"):
        with av.open(str(path)) as container:
            container.streams.video[0].codec_context.thread_count = 1
            for _ in container.decode(video=0):
                pass
    return time.process_time() - start


def alarms(rows: pd.DataFrame) -> Counter[str]:
    worst = Counter(min(FAULTS[check].severity for check in checks) for checks in rows["checks"] if checks)
    return worst + Counter(episodes=len(rows), checked=int(rows["is_checked"].sum()))


def measure(dataset: Path, scratch: Path, rounds: int) -> dict[str, Counter[str]]:
    """Each round does each kind of damage once, to a random camera, with a fifth of the episodes damaged at a time."""
    folder, random = linked_copy(dataset, scratch / "set"), np.random.default_rng(0)
    clean, seconds = audit(folder, scratch)
    if any(folder.rglob("*.mp4")):
        bare_s = bare_decode_s(folder)
        shutil.rmtree(scratch / "cache/audit_video_verdicts")
        decoding = (seconds - audit(folder, scratch)[1]) / bare_s
        print(
            f"{dataset.name}: {seconds:.1f} CPU s, {seconds / bare_s:.2f} × a bare decode, {decoding:.2f} for the pass"
        )
    for index, row in clean[clean["checks"].map(len) > 0].iterrows():
        print(f"  as published, episode {index}: {row['checks']} {row['details']}", flush=True)
    counts = {"as published": alarms(clean)} | {name: Counter() for name in (*DAMAGE, "left alone")}
    videos = Videos(folder)
    cameras = videos.cameras
    planned = [name for name in DAMAGE if cameras and (len(cameras) > 1 or name != "cameras exchanged")] * rounds
    sound = [
        index
        for index, row in clean.iterrows()
        if not row["checks"] and all(videos.path(index, camera).exists() for camera in cameras)
    ]
    while planned:
        free, damaged = random.permutation(sound).tolist(), {}
        while planned and len(damaged) < DAMAGED_SHARE * len(sound):
            n, damage, _ = DAMAGE[name := planned.pop()]
            episodes = [free.pop() for _ in range(n)]
            damage(Videos(folder, str(random.choice(cameras))), *episodes)
            damaged |= dict.fromkeys(episodes, name)
        rows, _ = audit(folder, scratch)
        for index, name in damaged.items():
            counts[name] += alarms(rows.loc[[index]]) + Counter(
                named=bool(DAMAGE[name][2] & set(rows["checks"][index]))
            )
            for camera in cameras:
                path = videos.path(index, camera)
                path.unlink()
                path.symlink_to((dataset / path.relative_to(folder)).resolve())
        counts["left alone"] += alarms(rows.loc[free])
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", nargs="*", type=Path, default=[G1])
    parser.add_argument("--scale", type=float, default=1.0, help="share of the four rounds of damage to do")
    arguments = parser.parse_args()
    for dataset in arguments.datasets:
        with tempfile.TemporaryDirectory(prefix="scenebench-") as scratch:
            counts = measure(dataset, Path(scratch), round(4 * arguments.scale))
        table = pd.DataFrame(counts.values(), list(counts), ["episodes", "checked", "error", "warn", "named"])
        print(table.fillna(0).astype(int).query("episodes > 0").to_string(), flush=True)


if __name__ == "__main__":
    main()
