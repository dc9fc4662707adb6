"""Did the robot get what it was asked for, under a fair rule?"""

from scenebench_assets.execution.inputs import read_predictions, read_queries
from scenebench_assets.execution.pairs import compare_cells
from scenebench_assets.execution.plans import build_plans
from scenebench_assets.execution.results import read_results
from scenebench_assets.execution.scores import score_results
from scenebench_assets.execution.summary import summarize

__all__ = [
    "build_plans",
    "compare_cells",
    "read_predictions",
    "read_queries",
    "read_results",
    "score_results",
    "summarize",
]
