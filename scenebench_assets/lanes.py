"""The one list of lanes, in the order of the report."""

from scenebench_assets.audit.tables import lane as audit
from scenebench_assets.execution.tables import lane as execution
from scenebench_assets.visibility.tables import lane as visibility
from scenebench_assets.world_model.tables import lane as world_model

LANES = (execution, visibility, world_model, audit)
