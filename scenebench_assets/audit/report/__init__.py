"""The audit's part of the paper and the report, joined from one part for each question."""

from functools import partial

from scenebench_assets.audit.labels import MEANINGS, SPEC
from scenebench_assets.audit.report import faults, keep, shares, shortcuts
from scenebench_assets.audit.report.cases import cases
from scenebench_assets.audit.screening.review import FEWEST_LABELS
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Section, SectionDraft
from scenebench_assets.report.review import Task, with_review

TASK = Task("audit", "Do the frames agree with the instructions?", SPEC, MEANINGS, FEWEST_LABELS)
_PARTS = (
    (keep.add_keep, ("audit_keep", "audit_findings")),
    (faults.add_findings, ("audit_findings", "audit_sample")),
    (shares.add_estimates, ("audit_estimates",)),
    (shares.add_review, ("audit_labels",)),
    (shares.add_screening, ("audit_screening", "audit_sample")),
    (faults.add_text, ("audit_findings",)),
    (faults.add_design, ("audit_sources",)),
    (shortcuts.add_l1_texts, ("l1_texts",)),
    (shortcuts.add_scene_pairs, ("scene_pairs",)),
    (shortcuts.add_level_ablation, ("level_ablation",)),
)


def section(tables: Published) -> Section:
    draft = SectionDraft()
    for add, needed in _PARTS:
        if all(name in tables for name in needed):
            add(draft, tables)
    title = "Training-data audit"
    listed = partial(cases, tables)
    own = Section("audit", title, draft.findings, draft.blocks, draft.numbers, draft.methods, draft.limits, listed)
    random = tables["audit_labels"].query("in_estimate")[SPEC.key_names] if "audit_labels" in tables else None
    return with_review(tables, own, TASK, random)
