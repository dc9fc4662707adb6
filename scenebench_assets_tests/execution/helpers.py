import json
import tomllib

import pandas as pd

from scenebench_assets import execution
from scenebench_assets.core.schema import validated
from scenebench_assets.execution.schemas import ExecPairs, ExecScores, ExecSummary
from scenebench_assets.execution.scores import scored
from scenebench_assets.execution.settings import ExecSettings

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


def write(root, name, text):
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / name).write_text(text if isinstance(text, str) else json.dumps(text, indent=2))
    return root / name


def read(root, section):
    """`exec_scores`, as a project with these lines under `[exec]` builds it."""
    return scored(ExecSettings.model_validate(tomllib.loads(section), context={"root": root}), None, root)


def counts(built, by="cell"):
    """Successes and trials."""
    assert not built.frame.empty, failed(built)
    rows = validated(ExecScores, built.frame)
    rows["stratum"] = rows.strata.str[-1]
    return {name: (own.success.sum(), len(own)) for name, own in rows.groupby(by)}


def counted(cell, wins, n, **more):
    return {"cell": cell, "n_success": wins, "n_trials": n, **more}


def eval_info(successes, layout="per_task", group="libero_goal"):
    """LeRobot's file, from each task's outcomes."""

    def listed(outcomes):
        return [
            {"episode_ix": at, "sum_reward": 3.5 * won + at, "max_reward": float(won), "success": bool(won), "seed": at}
            for at, won in enumerate(outcomes)
        ]

    if layout == "per_episode":
        return {"per_episode": listed([won for task in successes for won in task]), "aggregated": {}}
    tasks = []
    for task_id, outcomes in enumerate(successes):
        rows = listed(outcomes)
        metrics = {f"{key}s": [row[key] for row in rows] for key in ("sum_reward", "max_reward")}
        metrics |= {"successes": [row["success"] for row in rows]}
        metrics |= {"video_paths": [f"outputs/eval/x/videos/{group}_{task_id}/eval_episode_0.mp4"]}
        metrics |= {"per_episode": rows} if layout == "both" else {}
        tasks.append({"task_group": group, "task_id": task_id, "metrics": metrics})
    return {"per_task": tasks, "per_group": {}, "overall": {}}
