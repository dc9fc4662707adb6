"""The label drop's baseline: the same assets, under Dagster's default sensor interval and executor."""

import os

import dagster as dg

from scenebench_assets.config import load_project
from scenebench_assets.core.digests import input_fingerprint
from scenebench_assets.graph.definitions import build_definitions

project = load_project(os.environ["SCENEBENCH_PROJECT"])
job = dg.define_asset_job("rebuild", dg.AssetSelection.assets("visibility_labels").downstream())


@dg.sensor(job=job, default_status=dg.DefaultSensorStatus.RUNNING)
def labels_changed(context: dg.SensorEvaluationContext):
    before, now = context.cursor, input_fingerprint(project.root / "labels/visibility")
    context.update_cursor(now)
    if before not in (None, now):
        yield dg.RunRequest()


@dg.definitions
def defs():
    ours = build_definitions(project)
    return dg.Definitions(ours.assets, sensors=[labels_changed], resources=ours.resources)
