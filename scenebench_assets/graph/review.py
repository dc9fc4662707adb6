"""The assets that set people's labels beside the machine's."""

import pandas as pd

from scenebench_assets.audit import labels as audit_label_files
from scenebench_assets.core.checks import Built
from scenebench_assets.graph.lane import Lane, Step
from scenebench_assets.labels import schemas
from scenebench_assets.labels.agreement import answers, within
from scenebench_assets.visibility import labels as visibility_label_files
from scenebench_assets.world_model import labels as verdict_files

visibility, audit, world_model = Lane("visibility"), Lane("audit"), Lane("world_model")
lanes = [visibility, audit, world_model]


# `visibility_labels` lacks the undecided queries, so it is named only to put this table downstream of the sensor.
@visibility.table(schemas.VisibilityReview)
def visibility_review(step: Step, tracked_pixels: pd.DataFrame, visibility_labels: pd.DataFrame) -> Built:
    shown = tracked_pixels[~tracked_pixels["hidden"]]
    used, unused = within(step.labels(visibility_label_files.SPEC), shown, "no such query, or a hidden one")
    return answers(
        used, unused, shown.assign(seen=shown["seen"].map({True: "yes", False: "no"})), "the pixel threshold"
    )


@audit.table(schemas.AuditReview)
def audit_review(step: Step, audit_screening: pd.DataFrame, audit_labels: pd.DataFrame) -> Built:
    used, unused = within(step.labels(audit_label_files.SPEC), audit_labels, "the window is not in the sample")
    return answers(used, unused, audit_screening, "the screening model")


@world_model.table(schemas.WmReview)
def wm_review(step: Step, wm_judged: pd.DataFrame | None, wm_verdicts: pd.DataFrame) -> Built:
    labels = step.labels(verdict_files.SPEC)
    used, unused = verdict_files.fitting_votes(labels, wm_verdicts, step.work.cache("wm_labels"))
    return answers(used, unused, wm_judged, "the judge")
