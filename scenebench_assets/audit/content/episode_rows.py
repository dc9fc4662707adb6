"""What the content checks add to the rows of `audit_episodes`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from scenebench_assets.audit.channels import ENOUGH_FRAMES, Layout
from scenebench_assets.audit.content.checks import Content, check_content
from scenebench_assets.audit.content.peers import Peers, peers_of
from scenebench_assets.audit.content.twins import Glance, differ, glance
from scenebench_assets.audit.faults import FAULTS, Finding
from scenebench_assets.audit.stored_stats import Stored, stats_findings
from scenebench_assets.core.file_scans import scan_files
from scenebench_assets.core.work import WorkContext

type Rows = Mapping[int, dict[str, Any]]
"""By episode index."""


def add_content(
    rows: Rows, scans: Rows, layout: Layout, fps: float, root: Path, work: WorkContext
) -> tuple[list[Finding], Peers]:
    """Adds each episode's findings and columns to `rows`. Returns the whole source's findings, and its profiles."""
    profiles = {index: scans[index].get("profile", {}) for index in rows}
    peers = peers_of(profiles, {index: "\n".join(row["l3_texts"]) for index, row in rows.items()}, layout, fps)
    content = check_content(peers)
    _tell_renderings_apart(content, rows, root, work)
    moving = set(peers.episodes[peers.spans.any(axis=1) & (peers.lengths >= ENOUGH_FRAMES)].tolist())
    for index, row in rows.items():
        flags = content.flags.get(index, [])
        row["findings"] += [Finding(flag.check, flag.detail, row["data"]) for flag in flags]
        why = content.unchecked.get(index, f"not {ENOUGH_FRAMES} finite rows of the usual width")
        row["trim_start"], row["trim_end"] = content.trims.get(index, (0, 0))
        row |= {
            "is_moving": index in moving,
            "unchecked": [f"rows: {why}"] if why else [],
            "shown_check": flags[0].check if flags else None,
            "shown_channel": flags[0].channel if flags else None,
            "shown_frame": flags[0].frame if flags else None,
            "duplicate_of": next((flag.twin for flag in flags if flag.twin is not None), None),
        }
    return content.of_source, peers


def check_stats(rows: Rows, scans: Rows, peers: Peers, stored: Stored) -> list[Finding]:
    """The findings about stored statistics. `rows` must hold only each episode's own findings, and not its source's."""
    # Without the episodes that could not be read, the true statistics are not known.
    if not len(peers) or peers.lengths.sum() < 0.99 * sum(row["length"] for row in rows.values()):
        return []
    episodes = peers.episodes.tolist()
    sound = [all(FAULTS[found.check].severity == "warn" for found in rows[index]["findings"]) for index in episodes]
    profiles = [scans[index]["profile"] for index in episodes]
    outside = np.array([profile["outside"] for profile in profiles]) if "outside" in profiles[0] else None
    return list(stats_findings(stored, peers, np.array(sound), outside))


def _tell_renderings_apart(content: Content, rows: Rows, root: Path, work: WorkContext) -> None:
    """The same rows under other pictures are augmentation, and so no error."""
    pairs = [
        (index, at, flag.twin)
        for index, flags in content.flags.items()
        for at, flag in enumerate(flags)
        if flag.check == "duplicate_episode" and flag.twin is not None
        if rows[index]["cameras"] and rows[index]["cameras"][:1] == rows[flag.twin]["cameras"][:1]
    ]
    if not pairs:
        return
    episodes = sorted({episode for index, _, twin in pairs for episode in (index, twin)})
    jobs = [_middle(rows[index], root) for index in episodes]
    results = scan_files(glance, jobs, work, "audit_twins", "Comparing duplicates", scope=[jobs[0].path])
    seen = dict(zip(episodes, results, strict=True))
    for index, at, twin in pairs:
        if differ(seen[index], seen[twin]):
            detail = f"its state and action equal those of episode {twin}, and its picture differs. Likely augmentation"
            content.flags[index][at] = content.flags[index][at]._replace(check="near_duplicate", detail=detail)


def _middle(row: dict[str, Any], root: Path) -> Glance:
    frame, path = row["length"] // 2, row["videos"][0]
    time_s = row["video_starts_s"][0] + frame / row["fps"]
    return Glance(str(root / path), row["cameras"][0], row["episode_index"], frame, time_s)
