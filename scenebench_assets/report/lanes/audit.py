"""The audit's part of the paper and the report, joined from one part for each question."""

from functools import partial

from scenebench_assets.core.published import Published
from scenebench_assets.report.content import Section
from scenebench_assets.report.lanes import audit_faults, audit_shares, audit_shortcuts
from scenebench_assets.report.lanes.audit_cases import cases
from scenebench_assets.report.lanes.audit_parts import Parts

_PARTS = (
    (audit_faults.add_findings, ("audit_findings", "audit_sample")),
    (audit_shares.add_estimates, ("audit_estimates",)),
    (audit_shares.add_review, ("audit_labels",)),
    (audit_shares.add_screening, ("audit_screening", "audit_sample")),
    (audit_faults.add_text, ("audit_findings",)),
    (audit_faults.add_design, ("audit_sources",)),
    (audit_shortcuts.add_l1_texts, ("l1_texts",)),
    (audit_shortcuts.add_scene_pairs, ("scene_pairs",)),
    (audit_shortcuts.add_level_ablation, ("level_ablation",)),
)


def section(tables: Published) -> Section:
    parts = Parts()
    for add, needed in _PARTS:
        if all(name in tables for name in needed):
            add(parts, tables)
    title = "Training-data audit"
    listed = partial(cases, tables)
    return Section("audit", title, parts.findings, parts.blocks, parts.numbers, parts.methods, parts.limits, listed)
