"""The assets of `[audit]` that rest on the data alone."""

import pandas as pd

from scenebench_assets.audit import episodes, findings, sampling, schemas, strips, text_checks, windows
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.core.checks import Built
from scenebench_assets.formats.lerobot import metadata_folders
from scenebench_assets.graph.lane import Lane, Step

lane = Lane("audit")


@lane.table(schemas.AuditSample, checks=sampling.CHECKS)
def audit_sample(step: Step[AuditSettings]) -> Built:
    metadata = [folder for source in step.settings.folders for folder in metadata_folders(source)]
    step.reads(*([step.settings.windows] if step.settings.windows else metadata))
    return sampling.draw_sample(step.settings)


@lane.table(schemas.AuditEpisodes)
def audit_episodes(step: Step[AuditSettings]) -> Built:
    step.reads(*step.settings.folders)
    return episodes.scan_sources(step.settings, step.project.root, step.work)


@lane.table(schemas.AuditSources)
def audit_sources(step: Step[AuditSettings], audit_sample: pd.DataFrame, audit_episodes: pd.DataFrame) -> Built:
    return episodes.summarize_sources(audit_sample, audit_episodes, step.facts("audit_episodes"))


@lane.table(schemas.AuditWindows, checks=[windows.COMPARED])
def audit_windows(step: Step[AuditSettings], audit_sample: pd.DataFrame, audit_episodes: pd.DataFrame) -> Built:
    loader = step.settings.loader
    step.reads(*step.settings.folders, step.settings.windows, loader.source() if loader else None)
    return windows.rebuild_windows(audit_sample, audit_episodes, step.settings, step.project.root, step.work)


@lane.table(schemas.AuditStrips)
def audit_strips(step: Step[AuditSettings], audit_windows: pd.DataFrame, audit_episodes: pd.DataFrame) -> Built:
    step.reads(*step.settings.folders)
    horizon, folder = step.settings.horizon, step.media("audit_strips")
    return strips.draw_strips(audit_windows, audit_episodes, horizon, folder, step.project.root, step.work)


@lane.table(schemas.AuditFindings, checks=findings.CHECKS)
def audit_findings(
    step: Step[AuditSettings],
    audit_sources: pd.DataFrame,
    audit_episodes: pd.DataFrame,
    audit_windows: pd.DataFrame,
    audit_strips: pd.DataFrame,
) -> Built:
    step.reads(step.settings.text.cache, *text_checks.model_folders(step.settings.text, step.project.root))
    tables, compared = (audit_sources, audit_episodes, audit_windows, audit_strips), step.facts("audit_windows")
    return findings.collect_findings(*tables, compared["compared"], step.settings, step.project.root, step.work)
