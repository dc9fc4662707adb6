"""The assets that set people's labels beside the machine's."""

import pandas as pd

from scenebench_assets.audit import labels as audit_label_files
from scenebench_assets.audit.screening.review import UNKNOWN
from scenebench_assets.core.checks import Built
from scenebench_assets.graph.lane import Lane, Step
from scenebench_assets.graph.visibility import queries_and_labels
from scenebench_assets.graph.world_model import dropped_verdicts
from scenebench_assets.labels import schemas
from scenebench_assets.labels.agreement import answers
from scenebench_assets.labels.evidence import within
from scenebench_assets.world_model import labels as verdict_files

visibility, audit, world_model = Lane("visibility"), Lane("audit"), Lane("world_model")
lanes = [visibility, audit, world_model]


# `visibility_labels` lacks the undecided queries, so it is named only to put this table downstream of the sensor.
@visibility.table(schemas.VisibilityReview)
def visibility_review(
    step: Step, tracked_pixels: pd.DataFrame, visibility_frames: pd.DataFrame | None, visibility_labels: pd.DataFrame
) -> Built:
    queries, labels = queries_and_labels(step, tracked_pixels, visibility_frames)
    shown = queries[~queries["hidden"]]
    used, unused = within(labels, shown, "no such query, or a hidden one")
    return answers(
        used, unused, shown.assign(seen=shown["seen"].map({True: "yes", False: "no"})), "the pixel threshold"
    )


@audit.table(schemas.AuditReview)
def audit_review(step: Step, audit_screening: pd.DataFrame, audit_labels: pd.DataFrame) -> Built:
    used, unused = within(step.tied(step.labels(audit_label_files.SPEC), audit_labels), audit_labels, UNKNOWN)
    return answers(used, unused, audit_screening, "the screening model")


@world_model.table(schemas.WmReview)
def wm_review(step: Step, wm_judged: pd.DataFrame | None, wm_verdicts: pd.DataFrame) -> Built:
    used, unused = within(dropped_verdicts(step, wm_verdicts), wm_verdicts, verdict_files.UNKNOWN)
    return answers(used, unused, wm_judged, "the judge")
