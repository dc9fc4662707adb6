"""Each sampled window as a case for the explorer and for review mode."""

from collections import defaultdict
from typing import Any

import pandas as pd

from scenebench_assets.audit.labels import SPEC, with_evidence
from scenebench_assets.audit.schemas import WINDOW_KEY
from scenebench_assets.audit.screening.question import LEVEL_NAMES
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Case, Media

_JOINED = {
    "audit_windows": [*LEVEL_NAMES, "camera", "state_names", "state_curve"],
    "audit_strips": ["image", "ticks"],
    "audit_screening": [
        *("status", "category", "error"),
        *(f"{stage}_{part}" for stage in ("first", "recheck") for part in ("category", "reason", "frames")),
    ],
}
_MOST_FINDINGS = 5

type Place = tuple[str | None, int | None, str | None]
"""What a finding is about: a source, an episode of it, or a window."""


def cases(tables: Published) -> list[Case]:
    if "audit_sample" not in tables:
        return []
    windows = tables["audit_sample"]
    for name, columns in _JOINED.items():
        if fits(tables, name):
            windows = windows.merge(tables[name][["window_id", *columns]], on="window_id", how="left")
    if fits(tables, "audit_windows"):
        strips = tables["audit_strips"] if fits(tables, "audit_strips") else None
        windows = with_evidence(windows, tables["audit_windows"], strips, tables.settings("audit_windows")["horizon"])
    if "audit_labels" in tables:
        people = tables["audit_labels"].query("n_votes > 0").fillna({"category": "tie"})
        windows = windows.merge(people[[*WINDOW_KEY, "category"]].rename(columns={"category": "people"}), how="left")
    found: dict[Place, list[dict[str, Any]]] = defaultdict(list)
    for finding in _records(tables["audit_findings"]) if fits(tables, "audit_findings") else ():
        window = finding["window_id"]
        found[(None, None, window) if window else (finding["source"], finding["episode_index"], None)].append(finding)
    return [_case(tables, window, found) for window in _records(windows)]


def fits(tables: Published, name: str) -> bool:
    """A table left from another sample means other windows by the same ids, so a rater would label the wrong one."""
    if name not in tables:
        return False
    return all(
        parent in tables and tables.provenance[parent].digest == digest and fits(tables, parent)
        for parent, digest in tables.provenance[name].upstream.items()
    )


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    names = list(frame)
    columns = [frame[name].to_numpy(object, na_value=None) for name in names]
    return [dict(zip(names, values, strict=True)) for values in zip(*columns, strict=True)]


def _case(tables: Published, window: dict[str, Any], found: dict[Place, list[dict[str, Any]]]) -> Case:
    source, episode, start = (window[name] for name in WINDOW_KEY)
    places: list[Place] = [(None, None, window["window_id"]), (source, episode, None), (source, None, None)]
    groups = [found[place] for place in places if place in found]
    findings = [finding for group in groups for finding in group[:_MOST_FINDINGS]]
    severities = {finding["severity"] for finding in findings}
    details = {"Window": f"{source}, episode {episode}, frame {start}"}
    if findings:
        lines = [f"{one['check']}: {one['detail']}" + (f" ({one['path']})" if one["path"] else "") for one in findings]
        if (more := sum(map(len, groups)) - len(findings)) > 0:
            lines.append(f"and {more:,} more")
        details["What was found"] = "\n".join(lines)
    for stage, heading in (("first", "Model's first pass"), ("recheck", "Model's recheck")):
        if category := window.get(f"{stage}_category"):
            reason, cited = window[f"{stage}_reason"], ", ".join(map(str, window[f"{stage}_frames"]))
            details[heading] = category + (f": {reason}" if reason else "") + (f" (frames {cited})" if cited else "")
    if window.get("error"):
        details["Screening error"] = window["error"]
    facets = {
        "Source": source,
        "Machine label": window.get("category") or window.get("status", "not_screened").replace("_", " "),
        "People's label": window.get("people") or "none",
        "Findings": min(severities, default="none"),
        "Recheck set": "yes" if window["is_recheck"] else "no",
    }
    media = []
    if window.get("image"):
        numbers = ", ".join(str(start + tick) for tick in window["ticks"])
        media = [Media(tables.root / window["image"], f"Frames {numbers}. The window starts at frame {start}.")]
    names, values = window.get("state_names") or [], window.get("state_curve") or []
    ticks = len(values) // max(len(names), 1)
    return Case(
        window["window_id"],
        {"source": source, "episode_index": episode, "start_frame": start},
        media,
        {heading: window.get(level) or "(none)" for level, heading in LEVEL_NAMES.items()},
        {name: values[at * ticks : (at + 1) * ticks] for at, name in enumerate(names)},
        facets,
        details,
        to_review=window["is_recheck"] and "l1" in window,
        evidence={SPEC.evidence: window[SPEC.evidence]} if window.get(SPEC.evidence) else {},
        review_rank=window["review_rank"],
    )
