"""Hits and false alarms of the checks on rows, beside lerobot-doctor's on the same damaged copies of real sets.

$AUDIT_SETS names LeRobot folders, separated as in the PATH. The default is the G1 set in `../shared/data`.

False alarms are counted on each set as it is, and on random subsets of five episodes. For hits, a round draws 20
episodes, as lerobot-doctor lists no more, and writes copies in which up to three of them have one fault each. A hit is
a finding that names the episode, and that the undamaged copy does not give. For a fault of the statistics, any new
finding is a hit. Last, the G1 set gets one of each fault of a video, which `video_content` measures at length.
"""

import json
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator
from copy import deepcopy
from itertools import batched
from pathlib import Path

import doctor
import numpy as np
from audit_damage import IN_EPISODE, IN_STATS, Robot, Rows
from harness import run
from video_damage import Videos, linked_copy

from scenebench_assets.audit import AuditSettings, check_videos, scan_sources
from scenebench_assets.audit.faults import FAULTS
from scenebench_assets.demo.lerobot import Recording, write_lerobot
from scenebench_assets.formats.lerobot import read_dataset
from scenebench_assets.formats.lerobot_rows import episode_rows, read_columns, vectors

DEFAULT = Path(__file__).parents[2] / "shared/data/lerobot/g1_v21"
ROUNDS, DRAWN, SUBSETS = 4, 20, 20
COLUMNS = ("observation.state", "action")


class RealSet:
    """A set's rows. Its copies have no videos."""

    def __init__(self, folder: Path, copy: Path) -> None:
        dataset, self.copy = read_dataset(folder), copy
        columns = dataset.info.vector("observation.state", "state"), dataset.info.vector("action", "actions")
        wanted = {"episode_index", *columns[0], *columns[1]}
        tables = {path: read_columns(folder / path, wanted.__contains__) for path in {e.data for e in dataset.episodes}}
        self.episodes: list[Rows] = []
        for episode in dataset.episodes:
            rows = episode_rows(table := tables[episode.data], episode.index)[episode.index]
            state, action = (vectors(table, names)[rows].astype(np.float32) for names in columns)
            self.episodes.append((state, action))
        self.tasks, self.fps = [(episode.tasks or ["none"])[0] for episode in dataset.episodes], dataset.info.fps
        self.names = [[name for column in part for name in dataset.info.features[column].names] for part in columns]

    def gripper(self) -> list[int]:
        """The last gripper or hand that moves, by name, or else the last channel that does."""
        travel = np.median([np.ptp(state, axis=0) for state, _ in self.episodes], axis=0)
        moving, names = np.flatnonzero(travel).tolist(), [name.lower() for name in self.names[0]]
        named = [at for at in moving if len(names) == len(travel) and re.search("grip|hand", names[at])]
        return [at for at in named if ("left" in names[at]) == ("left" in names[named[-1]])] or moving[-1:]

    def written(self, drawn: np.ndarray, damaged: dict[int, Rows] | None = None) -> Path:
        shutil.rmtree(self.copy, ignore_errors=True)
        episodes = [(damaged or {}).get(at, self.episodes[index]) for at, index in enumerate(drawn)]
        recordings = [
            Recording(self.tasks[index], dict(zip(COLUMNS, rows, strict=True)))
            for index, rows in zip(drawn, episodes, strict=True)
        ]
        write_lerobot(self.copy, "v3.0", recordings, self.fps, dict(zip(COLUMNS, self.names, strict=True)))
        return self.copy


def findings(folder: Path) -> set[doctor.Complaint]:
    built = scan_sources(AuditSettings(sources={"set": folder}))
    own = built.frame.explode("checks").dropna(subset="checks")
    of_source = {(None, check) for check in built.facts["sources"]["set"]["checks"]}
    return of_source | set(zip(own["episode_index"], own["checks"], strict=True))


TOOLS = {"scenebench": findings, "lerobot-doctor": doctor.complaints}


def flagged(found: set[doctor.Complaint], severity: str) -> int:
    return len({episode for episode, check in found if episode is not None and FAULTS[check].severity == severity})


def false_alarms(real: RealSet, random: np.random.Generator) -> str:
    n = len(real.episodes)
    ours = findings(folder := real.written(np.arange(n)))
    theirs = {episode for episode, _ in doctor.complaints(folder)} - {None}
    line = f"{n} episodes: {flagged(ours, 'error')} with an error, {flagged(ours, 'warn')} with a warning"
    line += f" {sorted(Counter(check for _, check in ours).items())}"
    if doctor.COMMAND:
        line += f" | lerobot-doctor names at least {len(theirs)}"
    if n > 5:
        subsets = [findings(real.written(np.sort(random.choice(n, 5, replace=False)))) for _ in range(SUBSETS)]
        errors, warnings = (sum(flagged(found, severity) for found in subsets) for severity in ("error", "warn"))
        line += f" | in sets of five, {errors} and {warnings} of {5 * SUBSETS}"
    return line


def hits(real: RealSet, random: np.random.Generator) -> Iterator[tuple[str, dict[str, bool]]]:
    """One round: each fault once, with whether each tool found it."""
    drawn = np.sort(random.choice(len(real.episodes), min(DRAWN, len(real.episodes)), replace=False))
    robot = Robot([real.episodes[index] for index in drawn], real.fps, real.gripper(), random)
    clean = {name: tool(real.written(drawn)) for name, tool in TOOLS.items()}

    def named(folder: Path) -> dict[str, set[int | None]]:
        # What the whole set had before is not news of an episode.
        return {
            name: {episode for episode, what in tool(folder) - clean[name] if (None, what) not in clean[name]}
            for name, tool in TOOLS.items()
        }

    for faults in batched(random.permutation(list(IN_EPISODE)).tolist(), max(1, len(drawn) // 6), strict=False):
        victims = dict(zip(faults, random.choice(range(1, len(drawn)), len(faults), replace=False), strict=True))
        damaged = {at: IN_EPISODE[fault](deepcopy(robot.episodes[at]), robot) for fault, at in victims.items()}
        new = named(real.written(drawn, damaged))
        for fault, at in victims.items():
            # An action that is a copy already cannot be made one.
            if not all(map(np.array_equal, damaged[at], robot.episodes[at], strict=True)):
                yield fault, {name: at in new[name] for name in TOOLS}
    for fault, damage in IN_STATS.items():
        path = real.written(drawn) / "meta/stats.json"
        stats = json.loads(path.read_text())
        path.write_text(json.dumps(stats | {"action": stats["action"] | damage(robot)}))
        yield fault, {name: bool(found) for name, found in named(path.parents[1]).items()}


def in_videos(scratch: Path) -> str:
    videos = Videos(folder := linked_copy(DEFAULT, scratch / "filmed"))
    known = doctor.complaints(folder)
    videos.exchange(3, 8)
    videos.shift(12, 1)
    videos.to_bgr(16)
    videos.mirror(20)
    videos.turn(24)
    videos.freeze(28, 3)
    damaged, settings = {3, 8, 12, 16, 20, 24, 28}, AuditSettings(sources={"set": folder})
    ours = check_videos(scan_sources(settings).frame, settings, scratch / "pictures").frame
    named = {"scenebench": set(ours.loc[ours["checks"].map(len) > 0, "episode_index"])}
    if doctor.COMMAND:
        named["lerobot-doctor"] = {episode for episode, _ in doctor.complaints(folder) - known} - {None}
    return " | ".join(
        f"{name} {len(found & damaged)} of {len(damaged)}, and {len(found - damaged)} others"
        for name, found in named.items()
    )


def main(scratch: Path, scale: float) -> None:
    folders = [Path(name) for name in os.environ.get("AUDIT_SETS", str(DEFAULT)).split(os.pathsep)]
    by_fault: dict[str, Counter[str]] = defaultdict(Counter)
    tools = list(TOOLS)[: 2 if doctor.COMMAND else 1]

    def scored(counts: Counter[str]) -> str:
        return " | ".join(f"{name} {counts[name]} of {counts['n']}" for name in tools)

    for folder in folders:
        if not folder.is_dir():
            print(f"{folder.name}: skipped, as it is not there")
            continue
        real, random, total = RealSet(folder, scratch / "copy"), np.random.default_rng(0), Counter[str]()
        print(f"{folder.name}, clean: {false_alarms(real, random)}", flush=True)
        for _ in range(max(1, round(ROUNDS * scale))):
            for fault, found in hits(real, random):
                for counts in (total, by_fault[fault], by_fault["all"]):
                    counts.update(["n", *filter(found.get, tools)])
        print(f"{folder.name}, damaged: {scored(total)}", flush=True)
    for fault in filter(by_fault.__contains__, [*IN_EPISODE, *IN_STATS, "all"]):
        print(f"{fault}: {scored(by_fault[fault])}")
    if DEFAULT.is_dir():
        print(f"videos exchanged, shifted, in BGR, mirrored, turned or frozen: {in_videos(scratch)}")


if __name__ == "__main__":
    run(main)
