"""The tables of `[audit]`."""

from dataclasses import replace

import pandas as pd

from scenebench_assets.audit import (
    episodes,
    findings,
    keep,
    levels,
    plots,
    sampling,
    schemas,
    strips,
    text_checks,
    windows,
)
from scenebench_assets.audit.labels import SPEC, with_evidence
from scenebench_assets.audit.screening import review, screen
from scenebench_assets.audit.screening.estimates import estimate_shares
from scenebench_assets.audit.screening.schemas import AuditEstimates, AuditLabels, AuditReview, AuditScreening
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.audit.shortcuts import scenes
from scenebench_assets.audit.shortcuts.texts import L1Texts, count_l1_texts
from scenebench_assets.audit.sources import fetch, metadata_of
from scenebench_assets.audit.video.table import AuditVideos, check_videos
from scenebench_assets.core.checks import TableResult
from scenebench_assets.formats.tables import read_table
from scenebench_assets.labels.drops import LabelSet
from scenebench_assets.pipeline.lane import Lane
from scenebench_assets.pipeline.review import REVIEW_CHECKS, review_table
from scenebench_assets.pipeline.step import READING, Step

lane = Lane("audit", AuditSettings, "scenebench_assets.audit", has_labels=True)
_WINDOWS = ("sources", "horizon", "windows", *READING)


@lane.table(
    schemas.AuditSample,
    checks=sampling.CHECKS,
    settings=[*_WINDOWS, "sample_size", "min_per_source", "recheck_size", "seed"],
    costly=True,
)
def audit_sample(step: Step[AuditSettings]) -> TableResult:
    fetch(step.settings, step.work.progress)
    metadata = [path for source in step.settings.sources.values() for path in metadata_of(source)]
    step.reads(*([step.settings.windows] if step.settings.windows else metadata))
    return sampling.draw_sample(step.settings)


@lane.table(schemas.AuditEpisodes, settings=["sources"], costly=True)
def audit_episodes(step: Step[AuditSettings]) -> TableResult:
    fetch(step.settings, step.work.progress)
    step.reads(*step.settings.folders)
    return episodes.scan_sources(step.settings, step.project.root, step.work)


@lane.table(AuditVideos, settings=["sources", "video_content"], costly=True)
def audit_videos(step: Step[AuditSettings], audit_episodes: pd.DataFrame) -> TableResult:
    step.reads(*step.settings.folders)
    return check_videos(audit_episodes, step.settings, step.media("audit_videos"), step.project.root, step.work)


@lane.table(schemas.AuditSources)
def audit_sources(step: Step[AuditSettings], audit_sample: pd.DataFrame, audit_episodes: pd.DataFrame) -> TableResult:
    return episodes.summarize_sources(audit_sample, audit_episodes, step.facts("audit_episodes"))


@lane.table(
    schemas.AuditWindows,
    checks=[windows.COMPARED],
    settings=[*_WINDOWS, "loader", "state_tolerance", "row_offsets", "ignore", "text"],
    costly=True,
)
def audit_windows(step: Step[AuditSettings], audit_sample: pd.DataFrame, audit_episodes: pd.DataFrame) -> TableResult:
    loader = step.settings.loader
    step.reads(*step.settings.folders, step.settings.windows, loader.source() if loader else None)
    return windows.rebuild_windows(audit_sample, audit_episodes, step.settings, step.project.root, step.work)


@lane.table(schemas.AuditStrips, settings=["sources", "horizon"], costly=True)
def audit_strips(step: Step[AuditSettings], audit_windows: pd.DataFrame, audit_episodes: pd.DataFrame) -> TableResult:
    step.reads(*step.settings.folders)
    horizon, folder = step.settings.horizon, step.media("audit_strips")
    return strips.draw_strips(audit_windows, audit_episodes, horizon, folder, step.project.root, step.work)


@lane.table(
    schemas.AuditFindings, checks=findings.CHECKS, settings=["sources", "text", "trains_on_keep_list"], costly=True
)
def audit_findings(
    step: Step[AuditSettings],
    audit_sources: pd.DataFrame,
    audit_episodes: pd.DataFrame,
    audit_windows: pd.DataFrame,
    audit_strips: pd.DataFrame,
    audit_videos: pd.DataFrame,
) -> TableResult:
    step.reads(step.settings.text.cache, *text_checks.model_folders(step.settings.text, step.project.root))
    tables = (audit_sources, audit_episodes, audit_windows, audit_strips, audit_videos)
    facts = (step.facts("audit_windows")["compared"], step.facts("audit_videos")["findings"])
    return findings.collect_findings(*tables, *facts, step.settings, step.project.root, step.work)


@lane.table(
    AuditScreening,
    checks=screen.CHECKS,
    settings=["judge", "screening", "sources", *READING],
    costly=lambda settings: settings.judge,
)
def audit_screening(
    step: Step[AuditSettings], audit_sample: pd.DataFrame, audit_windows: pd.DataFrame, audit_strips: pd.DataFrame
) -> TableResult:
    settings, horizon = step.settings, step.facts("audit_sample")["horizon"]
    if settings.judge:
        step.reads(*settings.folders)
        root = step.project.root
        return screen.screen_windows(audit_sample, audit_windows, settings.judge, horizon, root, step.work)
    if not settings.screening:
        return screen.import_screening(audit_sample, None)
    step.reads(settings.screening)
    rows = read_table(settings.screening, screen.FIELDS, settings.columns, encoding=settings.encoding)
    given = LabelSet(replace(SPEC, lane="audit_screening"), rows.dropna(subset="category").assign(rater=""))
    cases = with_evidence(audit_sample, audit_windows, audit_strips, horizon)
    return screen.import_screening(cases, step.tied(given, cases).votes)


@lane.table(AuditLabels, checks=review.CHECKS, settings=READING)
def audit_labels(
    step: Step[AuditSettings], audit_sample: pd.DataFrame, audit_windows: pd.DataFrame, audit_strips: pd.DataFrame
) -> TableResult:
    cases = with_evidence(audit_sample, audit_windows, audit_strips, step.facts("audit_sample")["horizon"])
    return review.label_windows(cases, step.tied(step.labels(SPEC), cases))


@lane.table(keep.AuditKeep)
def audit_keep(
    step: Step,
    audit_episodes: pd.DataFrame,
    audit_videos: pd.DataFrame,
    audit_findings: pd.DataFrame,
    audit_labels: pd.DataFrame,
) -> TableResult:
    return keep.choose_episodes(audit_episodes, audit_videos, audit_findings, audit_labels, step.project.out / "keep")


@lane.table(plots.AuditPlots, settings=["sources"], costly=True)
def audit_plots(step: Step[AuditSettings], audit_episodes: pd.DataFrame, audit_findings: pd.DataFrame) -> TableResult:
    step.reads(*step.settings.folders)
    folder = step.media("audit_plots")
    return plots.draw_plots(audit_episodes, audit_findings, step.settings, folder, step.project.root, step.work)


@lane.table(AuditEstimates, settings=["target_width"])
def audit_estimates(
    step: Step[AuditSettings], audit_sample: pd.DataFrame, audit_screening: pd.DataFrame, audit_labels: pd.DataFrame
) -> TableResult:
    return estimate_shares(audit_sample, audit_screening, audit_labels, step.settings.target_width)


@lane.table(L1Texts)
def l1_texts(step: Step[AuditSettings], audit_windows: pd.DataFrame) -> TableResult:
    return count_l1_texts(audit_windows)


@lane.table(
    scenes.ScenePairs,
    checks=[scenes.COMPARED],
    when=lambda settings: settings.scene_pairs,
    settings=["sources", "scene_pairs", "scene_encoder", "scene_px"],
    costly=True,
)
def scene_pairs(step: Step[AuditSettings], audit_windows: pd.DataFrame) -> TableResult:
    root = step.project.root
    step.reads(*step.settings.folders, scenes.encoder_folder(step.settings, root))
    return scenes.find_scene_pairs(audit_windows, step.settings, root, step.work, step.media("scene_pairs"))


@lane.table(
    levels.LevelAblation,
    checks=[levels.SAME_POINTS, levels.IN_METRES],
    when=lambda settings: settings.level_ablation,
    settings=["level_ablation", *READING],
)
def level_ablation(step: Step[AuditSettings]) -> TableResult:
    path = step.settings.level_ablation
    assert path
    step.reads(path)
    return levels.ablate_levels(read_table(path, levels.FIELDS, step.settings.columns, encoding=step.settings.encoding))


@lane.table(AuditReview, REVIEW_CHECKS, settings=READING)
def audit_review(step: Step, audit_screening: pd.DataFrame, audit_labels: pd.DataFrame) -> TableResult:
    labels = step.tied(step.labels(SPEC), audit_labels)
    return review_table(step, AuditReview, labels, audit_labels, review.UNKNOWN, audit_screening, "the screening model")
