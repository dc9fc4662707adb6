"""All findings in one table, and how much of the sample they touch."""

from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.audit.episodes import scan_sources, summarize_sources
from scenebench_assets.audit.faults import ALIGNMENT_ERRORS, FAULTS, is_settled
from scenebench_assets.audit.keep import choose_episodes, own_findings
from scenebench_assets.audit.sampling import draw_sample
from scenebench_assets.audit.schemas import AuditFindings
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.audit.strips import draw_strips
from scenebench_assets.audit.text_checks import check_text
from scenebench_assets.audit.video.table import check_videos
from scenebench_assets.audit.windows import rebuild_windows
from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.work import WorkContext

NO_ERRORS = Check("no_errors", "error", "No finding is an error, or with `trains_on_keep_list` none that stays in.")
NO_WARNINGS = Check("no_warnings", "warn", "There is no other finding.")
CHECKS = [NO_ERRORS, NO_WARNINGS]

_CARRIED = {"checks": "check", "paths": "path", "details": "detail"}


def audit_data(
    settings: AuditSettings, pictures: Path, root: Path = Path(), work: WorkContext | None = None
) -> dict[str, TableResult]:
    """Every table up to `audit_findings` and `audit_keep`, by name. `pictures` is a folder for the windows' strips."""
    sample, episodes = draw_sample(settings), scan_sources(settings, root, work)
    sources = summarize_sources(sample.frame, episodes.frame, episodes.facts)
    windows = rebuild_windows(sample.frame, episodes.frame, settings, root, work)
    strips = draw_strips(windows.frame, episodes.frame, settings.horizon, pictures, root, work)
    videos = check_videos(episodes.frame, settings, pictures / "videos", root, work)
    frames = (sources.frame, episodes.frame, windows.frame, strips.frame, videos.frame)
    findings = collect_findings(*frames, windows.facts["compared"], videos.facts["findings"], settings, root, work)
    tables = {"sample": sample, "episodes": episodes, "sources": sources, "windows": windows, "strips": strips}
    tables |= {
        "videos": videos,
        "findings": findings,
        "keep": choose_episodes(episodes.frame, videos.frame, findings.frame),
    }
    return {f"audit_{name}": built for name, built in tables.items()}


def collect_findings(
    sources: pd.DataFrame,
    episodes: pd.DataFrame,
    windows: pd.DataFrame,
    strips: pd.DataFrame,
    videos: pd.DataFrame,
    compared: dict[str, list[str]],
    of_cameras: list[dict[str, str]],
    settings: AuditSettings,
    root: Path = Path(),
    work: WorkContext | None = None,
) -> TableResult:
    """`audit_findings`: those that the other tables carry, and those of the text.

    `compared` is a fact of `windows`, and `of_cameras` the fact `findings` of `videos`.
    """
    in_text, facts = check_text(windows, settings.text, root, work or WorkContext())
    strips = strips.merge(windows[["window_id", "source", "episode_index"]])
    carried = [
        table[table["checks"].map(len) > 0].explode(list(_CARRIED)).rename(columns=_CARRIED)
        for table in (sources, episodes, windows, strips, videos)
    ]
    columns = list(AuditFindings.to_schema().columns)
    parts = [
        part.reindex(columns=columns).astype(object)
        for part in (*carried, pd.DataFrame(in_text), pd.DataFrame(of_cameras))
    ]
    frame = pd.concat(parts, ignore_index=True).astype(dict.fromkeys(columns, "str") | {"episode_index": "Int64"})
    frame["path"] = frame["path"].mask(frame["path"] == "")
    # A file that is damaged for an episode is so for its windows too.
    frame = frame[~_repeats_episode(frame)]
    accepted = {(name, check) for name, source in settings.sources.items() for check in source.accept}
    pairs = zip(frame["source"], frame["check"], strict=True)
    frame["severity"] = pd.array(["warn" if pair in accepted else FAULTS[pair[1]].severity for pair in pairs], "str")
    order = ["severity", "source", "episode_index", "window_id", "check", "path", "detail"]
    frame = frame.sort_values(order, na_position="first", ignore_index=True)

    faulty = touched_by_faults(windows, frame).groupby(windows["source"])
    facts |= {
        "n_windows": len(windows),
        "n_rebuilt": int(windows["is_rebuilt"].sum()),
        "n_faulty": int(faulty.sum().sum()),
        "by_source": {name: {"n_windows": len(flags), "n_faulty": int(flags.sum())} for name, flags in faulty},
        "compared_with": ["the sources' own rows, metadata and videos"]
        + [f"the trainer's {origin} ({', '.join(names)})" for origin, names in compared.items()],
    }
    is_error = frame["severity"] == "error"
    fails = is_error & ~frame.index.isin(own_findings(frame).index if settings.trains_on_keep_list else [])
    outcomes = [_outcome(NO_ERRORS, frame[fails], facts), _outcome(NO_WARNINGS, frame[~fails], facts)]
    return TableResult(frame, outcomes, facts, reusable=is_settled(frame["check"]))


def _repeats_episode(findings: pd.DataFrame) -> pd.Series:
    of_episode = findings["window_id"].isna() & findings["episode_index"].notna()
    keys = pd.MultiIndex.from_frame(findings[["source", "episode_index", "check", "path"]])
    return findings["window_id"].notna() & keys.isin(keys[of_episode])


def touched_by_faults(windows: pd.DataFrame, findings: pd.DataFrame) -> pd.Series:
    """Whether each window could not be rebuilt, or has an alignment error of its own, its episode's or its source's.

    Errors that a source accepts count too: they no longer fail the run, but the data is the same.
    """
    found = findings[findings["check"].isin(ALIGNMENT_ERRORS)]
    wide = found[found["window_id"].isna()]
    episodes = set(zip(wide["source"], wide["episode_index"], strict=True))
    in_episode = [key in episodes for key in zip(windows["source"], windows["episode_index"], strict=True)]
    in_source = windows["source"].isin(wide.loc[wide["episode_index"].isna(), "source"])
    return ~windows["is_rebuilt"] | windows["window_id"].isin(found["window_id"]) | in_source | pd.array(in_episode)


def _outcome(check: Check, rows: pd.DataFrame, facts: dict[str, Any]) -> CheckResult:
    if rows.empty:
        return check.passed(f"{facts['n_windows']:,} windows and {facts['n_caches']:,} caches were checked")
    counts = ", ".join(f"{count:,} {name}" for name, count in rows["check"].value_counts().items())
    first = rows.iloc[0].dropna()
    place = [f"{name} {first[name]}" for name in ("source", "episode_index", "window_id", "path") if name in first]
    return check.failed(f"{counts}. The first is in {', '.join(place)}: {first['detail']}", rows)
