"""A generated audit of 34 sources and 17 million windows, through the command, at that size and at ten times it.

It samples 20,000 windows from a trainer's table, compares state and text, decodes their frames and scans 76,000 caches
of 1 MiB. To fit a disk, videos are hard links, and so are the caches, to 1,500 files. No model runs,
and videos are not decoded whole.
"""

import os
import shutil
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pyarrow
import pyarrow.parquet as pq
from audit_inputs import LENGTH, states, task, write_source
from harness import Timing, measure, report, run, run_project, scaling

from scenebench_assets.audit import AuditSettings, draw_sample
from scenebench_assets.audit.rendering import text_sha256
from scenebench_assets.demo.lerobot import as_column
from scenebench_assets_tests.graph.test_live import IDLE, eventually, sensor_says, ui

SOURCES, WINDOWS, SAMPLE, CACHES, DISTINCT_CACHES = 34, 17_000_000, 20_000, 76_000, 1500
IDLE_S = 300
PER_EPISODE = LENGTH - 32
NAMES = [f"source_{number:02d}" for number in range(SOURCES)]
SETTINGS = """\
[audit]
sample_size = {sample}
windows = "index/*.parquet"
scene_pairs = 0
video_content = false
[audit.text]
renderings = {{ goal = "{{l3}}" }}
cache = "caches/{{sha256}}.pt"
scan = "all"
[audit.sources]
"""


def link_videos(source: str, target: str) -> None:
    (os.link if source.endswith(".mp4") else shutil.copy)(source, target)


def write_windows(path: Path, source: str, n_episodes: int) -> None:
    def rows(episodes: np.ndarray) -> pyarrow.Table:
        at = np.repeat(np.arange(len(episodes)), PER_EPISODE)
        state = np.vstack([states(episode)[:PER_EPISODE] for episode in episodes])
        columns = {"episode_index": episodes[at], "start_frame": np.tile(np.arange(PER_EPISODE), len(episodes))}
        texts = {"source": pyarrow.array([source]).take(at * 0), "l3": pyarrow.array(map(task, episodes)).take(at)}
        return pyarrow.table(columns | texts | {"state": as_column(state)})

    path.parent.mkdir(exist_ok=True)
    with pq.ParquetWriter(path, rows(np.arange(1)).schema) as writer:
        for first in range(0, n_episodes, 1000):
            writer.write_table(rows(np.arange(first, min(first + 1000, n_episodes))))


def write_caches(folder: Path, count: int) -> None:
    import torch

    folder.mkdir()
    texts = [*map(task, range(500)), *map(str, range(count - 500))]
    paths = [folder / f"{text_sha256(text)}.pt" for text in texts]
    cache = {"context": torch.randn(128, 4096).bfloat16(), "mask": torch.arange(128) < 9}
    for at, path in enumerate(paths):
        torch.save(cache, path) if at < DISTINCT_CACHES else os.link(paths[at % DISTINCT_CACHES], path)


def write_project(project: Path, size: float) -> None:
    """One source in eleven is v2.1, with a file for each episode, and the others are v3.0."""
    n_episodes = int(np.ceil(WINDOWS * size / SOURCES / PER_EPISODE))
    for number, name in enumerate(NAMES):
        if number < 2:
            write_source(project / name, ("v3.0", "v2.1")[number], n_episodes)
        else:
            shutil.copytree(project / NAMES[number % 11 == 1], project / name, copy_function=link_videos)
        write_windows(project / "index" / f"{name}.parquet", name, n_episodes)
    write_caches(project / "caches", round(CACHES * size))
    sources = "".join(f'{name} = "{name}"\n' for name in NAMES)
    (project / "scenebench.toml").write_text(SETTINGS.format(sample=max(SOURCES, round(SAMPLE * size))) + sources)


def draw(n_episodes: int) -> int:
    keys = pd.MultiIndex.from_product([NAMES, range(n_episodes)], names=["source", "episode_index"])
    settings = AuditSettings(sources=dict.fromkeys(NAMES, "unused"))
    return draw_sample(settings, keys.to_frame(index=False).assign(length=LENGTH)).facts["n_population"]


def within(timing: Timing, seconds: float, mb: float) -> str:
    return f"under {seconds} s and {mb:,} MB: {'met' if timing.seconds < seconds and timing.peak_mb < mb else 'MISSED'}"


def idle_shares(project: Path) -> Iterator[str]:
    """The sensor runs in the code server. The time is long enough for it to look at the datasets again."""
    with ui(project) as (url, process):
        eventually(lambda: sensor_says(url) == IDLE)
        servers = {("sensor", "daemon", "web server")[at]: one for at, one in enumerate(process.children())}

        def cpu_s(server: psutil.Process) -> float:
            return sum(sum(one.cpu_times()[:2]) for one in (server, *server.children(recursive=True)))

        before = {name: cpu_s(server) for name, server in servers.items()}
        time.sleep(IDLE_S)
        yield from [f"{name} {(cpu_s(server) - before[name]) / IDLE_S:.1%}" for name, server in servers.items()]


def main(scratch: Path, scale: float) -> None:
    drawn = measure(partial(draw, WINDOWS // SOURCES // PER_EPISODE + 1))
    report(f"Drawing {SAMPLE:,} of {drawn.value:,} windows ({within(drawn, 5, 500)})", drawn)
    timings = []
    for size in (scale, 10 * scale):
        write_project(project := scratch / "project", size)
        timings.append(first := measure(partial(run_project, project)))
        target = f" ({within(first, 300, 4000)})" if size == 1 else ""
        report(f"Audit of {round(WINDOWS * size):,} windows{target}", first)
        if size <= 1:
            report("The same again, with nothing changed", measure(partial(run_project, project)))
            changed = min((project / NAMES[1]).glob("data/*/*.parquet"))
            pq.write_table(pq.read_table(changed), changed, compression="zstd")
            report("The same again, with one episode's file rewritten", measure(partial(run_project, project)))
            print("An idle UI, as a share of one core: " + ", ".join(idle_shares(project)), flush=True)
        shutil.rmtree(project)
    scaling("Audit", *timings)


if __name__ == "__main__":
    run(main)
