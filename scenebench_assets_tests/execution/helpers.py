import json

import pandas as pd

from scenebench_assets import execution
from scenebench_assets.core.schema import validated
from scenebench_assets.execution.schemas import ExecPairs, ExecScores, ExecSummary

BOWLS = {
    "query_id": "bowls",
    "answers": [
        {"answer_id": "on_table", "position": [1.0, 1.0]},
        {"answer_id": "on_floor", "position": [4.0, 2.0], "on_floor": True, "scoring": "pick"},
    ],
}
MUG = {"query_id": "mug", "answers": [{"answer_id": "mug"}]}


def frame(rows):
    return None if rows is None else pd.DataFrame(rows)


def build(results, queries=None, predictions=None, **settings):
    results = frame(results) if isinstance(results, list) else results
    return execution.score_results(results, frame(queries), frame(predictions), **settings)


def failed(built):
    return {outcome.check.name: outcome.message for outcome in built.outcomes if not outcome.passed}


def scores(*inputs, **settings):
    built = build(*inputs, **settings)
    assert not built.frame.empty, failed(built)
    return validated(ExecScores, built.frame)


def summary(*inputs, warns=(), **settings):
    built = execution.summarize(scores(*inputs, **settings), paired=settings.get("paired", True))
    assert list(failed(built)) == list(warns)
    return validated(ExecSummary, built.frame).set_index(["cell", "stratum"]).sort_index()


def compared(*inputs, **settings):
    return execution.compare_cells(scores(*inputs, **settings), paired=settings.get("paired", True))


def pairs(*inputs, **settings):
    return validated(ExecPairs, compared(*inputs, **settings).frame)


def episodes(cell, successes, ids="q", **more):
    return [{"query_id": f"{ids}{i}", "cell": cell, "success": bool(won), **more} for i, won in enumerate(successes)]


def trials(cell, wins, n, ids="q", **more):
    """The first `wins` of `n` succeed."""
    return episodes(cell, [i < wins for i in range(n)], ids, **more)


def write_lines(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path
