"""A synthetic project with two lanes, small enough to work its tables out by hand."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import h5py
import pandas as pd

from scenebench_assets import api
from scenebench_assets.core.files import write

COMMAND = str(Path(sys.executable).with_name("scenebench"))
EXEC = '[exec]\nresults = "results.csv"\n'
VISIBILITY = """[visibility]
queries = "queries.jsonl"
scores = "scores.csv"
trajectories = "episodes/{episode_id}/traj.h5"
camera = "cam"
"""
QUERIES = 8
SEEN_BY_PIXELS = 4


class SmallProject:
    def __init__(self, root):
        self.root, self.out = root, root / "out"
        self.write("scenebench.toml", EXEC + VISIBILITY)
        self.results(successes=3)
        queries = [{"query_id": f"q{i}", "episode_id": f"house/e{i}", "answers": ["cup"]} for i in range(QUERIES)]
        self.write("queries.jsonl", "\n".join(map(json.dumps, queries)))
        scores = [f"q{i},blind,m,0.1\nq{i},memory,m,{0.2 + i / 10}\n" for i in range(QUERIES)]
        self.write("scores.csv", "query_id,strategy,model,loc\n" + "".join(scores))
        for i in range(QUERIES):
            self.pixels(i, 100 * (i < SEEN_BY_PIXELS))

    def write(self, name, content):
        return write(self.root / name, content)

    def results(self, successes):
        self.write("results.csv", "query_id,cell,success\n" + "".join(f"q{i},a,{i < successes}\n" for i in range(5)))

    def pixels(self, episode, count):
        path = self.root / f"episodes/house/e{episode}/traj.h5"
        path.parent.mkdir(parents=True, exist_ok=True)
        with h5py.File(path, "w") as file:
            file["obs/extra/tracked_obj_pixels/cup/cam"] = [count]

    @staticmethod
    def label_text(seen):
        return "query_id,seen\n" + "".join(f"q{i},{'yes' if i < seen else 'no'}\n" for i in range(QUERIES))

    def drop(self, seen=None, text=None):
        """Label the first `seen` queries as seen."""
        return self.write_earlier("labels/visibility/official.csv", text or self.label_text(seen))

    def write_earlier(self, name, content):
        """The file is dated back, so that no run waits for it to settle."""
        path = self.write(name, content)
        os.utime(path, (time.time() - 10,) * 2)
        return path

    def run(self, select=None):
        return api.run(self.root, select)

    def command(self, name, *arguments, **options):
        return subprocess.run([COMMAND, name, self.root, *arguments], capture_output=True, text=True, **options)

    def table(self, name):
        return pd.read_parquet(self.out / "tables" / f"{name}.parquet")

    def n_seen(self):
        return self.table("visibility_ablation").query("seen")["n"].iloc[0]

    def paper(self):
        return {path.name: path.read_bytes() for path in (self.out / "paper").glob("[!.]*")}

    def marked_behind(self):
        """The outputs that say that a run did not finish."""
        marks = {
            "paper": ("paper/STALE.txt", "did not finish"),
            "report": ("report/index.html", 'id="behind">'),
            "checks.json": ("checks.json", "run_finished"),
            "checks.xml": ("checks.xml", "run_finished"),
        }
        files = {name: (self.out / path, mark) for name, (path, mark) in marks.items()}
        return {name for name, (path, mark) in files.items() if path.exists() and mark in path.read_text()}

    def versions(self):
        """Tells a table that was written again from one that was not."""
        return {path.stem: path.stat().st_mtime_ns for path in (self.out / "tables").glob("*.parquet")}
