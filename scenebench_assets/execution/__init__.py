"""Did the robot get what it was asked for, under a fair rule?"""

from scenebench_assets.execution.gate import check_gate
from scenebench_assets.execution.grid import build_grid
from scenebench_assets.execution.inputs import read_predictions, read_queries
from scenebench_assets.execution.metrics import average_metrics, compare_metrics
from scenebench_assets.execution.pairs import compare_cells, compare_within_strata
from scenebench_assets.execution.plans import build_plans
from scenebench_assets.execution.results import read_results
from scenebench_assets.execution.scores import score_results
from scenebench_assets.execution.summary import summarize
from scenebench_assets.execution.track_agreement import compare_tracks

__all__ = [
    "average_metrics",
    "build_grid",
    "build_plans",
    "check_gate",
    "compare_cells",
    "compare_metrics",
    "compare_tracks",
    "compare_within_strata",
    "read_predictions",
    "read_queries",
    "read_results",
    "score_results",
    "summarize",
]
