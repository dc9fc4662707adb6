"""The assets of `[audit]` that rest on models and labels."""

import pandas as pd

from scenebench_assets.audit import levels
from scenebench_assets.audit.labels import SPEC
from scenebench_assets.audit.screening import review, screen
from scenebench_assets.audit.screening.estimates import estimate_shares
from scenebench_assets.audit.screening.schemas import AuditEstimates, AuditLabels, AuditScreening
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.audit.shortcuts import scenes
from scenebench_assets.audit.shortcuts.texts import L1Texts, count_l1_texts
from scenebench_assets.core.checks import Built
from scenebench_assets.formats.tables import read_table
from scenebench_assets.graph.lane import Lane, Step

lane = Lane("audit")


@lane.table(AuditScreening, checks=screen.CHECKS)
def audit_screening(step: Step[AuditSettings], audit_sample: pd.DataFrame, audit_windows: pd.DataFrame) -> Built:
    settings = step.settings
    if settings.judge:
        step.reads(*settings.folders)
        root = step.project.root
        return screen.screen_windows(audit_sample, audit_windows, settings.judge, settings.horizon, root, step.work)
    step.reads(settings.screening)
    path = settings.screening
    labels = read_table(path, screen.FIELDS, settings.columns, encoding=settings.encoding) if path else None
    return screen.import_screening(audit_sample, labels)


@lane.table(AuditLabels, checks=[review.KNOWN_WINDOWS, review.RANDOM_ORDER])
def audit_labels(step: Step[AuditSettings], audit_sample: pd.DataFrame) -> Built:
    return review.label_windows(audit_sample, step.labels(SPEC))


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
