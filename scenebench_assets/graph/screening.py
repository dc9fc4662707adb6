"""The assets of `[audit]` that rest on models and labels."""

from dataclasses import replace

import pandas as pd

from scenebench_assets.audit import levels
from scenebench_assets.audit.labels import SPEC, with_evidence
from scenebench_assets.audit.screening import review, screen
from scenebench_assets.audit.screening.estimates import estimate_shares
from scenebench_assets.audit.screening.schemas import AuditEstimates, AuditLabels, AuditScreening
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.audit.shortcuts import scenes
from scenebench_assets.audit.shortcuts.texts import L1Texts, count_l1_texts
from scenebench_assets.core.checks import Built
from scenebench_assets.formats.tables import read_table
from scenebench_assets.graph.lane import Lane, Step
from scenebench_assets.labels.drops import LabelSet

lane = Lane("audit")


@lane.table(AuditScreening, checks=screen.CHECKS)
def audit_screening(
    step: Step[AuditSettings], audit_sample: pd.DataFrame, audit_windows: pd.DataFrame, audit_strips: pd.DataFrame
) -> Built:
    settings = step.settings
    if settings.judge:
        step.reads(*settings.folders)
        root = step.project.root
        return screen.screen_windows(audit_sample, audit_windows, settings.judge, settings.horizon, root, step.work)
    if not settings.screening:
        return screen.import_screening(audit_sample, None)
    step.reads(settings.screening)
    rows = read_table(settings.screening, screen.FIELDS, settings.columns, encoding=settings.encoding)
    given = LabelSet(replace(SPEC, lane="audit_screening"), rows.dropna(subset="category").assign(rater=""))
    cases = with_evidence(audit_sample, audit_windows, audit_strips, settings.horizon)
    return screen.import_screening(cases, step.tied(given, cases).votes)


@lane.table(AuditLabels, checks=review.CHECKS)
def audit_labels(
    step: Step[AuditSettings], audit_sample: pd.DataFrame, audit_windows: pd.DataFrame, audit_strips: pd.DataFrame
) -> Built:
    cases = with_evidence(audit_sample, audit_windows, audit_strips, step.settings.horizon)
    return review.label_windows(cases, step.tied(step.labels(SPEC), cases))


@lane.table(AuditEstimates)
def audit_estimates(
    step: Step[AuditSettings], audit_sample: pd.DataFrame, audit_screening: pd.DataFrame, audit_labels: pd.DataFrame
) -> Built:
    return estimate_shares(audit_sample, audit_screening, audit_labels, step.settings.target_width)


@lane.table(L1Texts)
def l1_texts(step: Step[AuditSettings], audit_windows: pd.DataFrame) -> Built:
    return count_l1_texts(audit_windows)


@lane.table(scenes.ScenePairs, checks=[scenes.COMPARED], when=lambda settings: settings.scene_pairs)
def scene_pairs(step: Step[AuditSettings], audit_windows: pd.DataFrame) -> Built:
    root = step.project.root
    step.reads(*step.settings.folders, scenes.encoder_folder(step.settings, root))
    return scenes.find_scene_pairs(audit_windows, step.settings, root, step.work, step.media("scene_pairs"))


@lane.table(
    levels.LevelAblation, checks=[levels.SAME_POINTS, levels.IN_METRES], when=lambda settings: settings.level_ablation
)
def level_ablation(step: Step[AuditSettings]) -> Built:
    path = step.settings.level_ablation
    assert path
    step.reads(path)
    return levels.ablate_levels(read_table(path, levels.FIELDS, step.settings.columns, encoding=step.settings.encoding))
