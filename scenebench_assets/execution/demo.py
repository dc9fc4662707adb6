"""A synthetic fetch benchmark: queries, each cell's predictions, replayed plans and a small online track."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

from scenebench_assets.core import files
from scenebench_assets.execution import build_plans

_SKILL = {
    # Log-odds of remembering where an answer is: on furniture, and on the floor.
    "blind": (-1.9, -3.0),
    "last_frame": (-0.2, -1.2),
    "captions": (1.9, -2.2),
    "keyframes": (1.3, 2.4),
    "scene_graph": (2.7, 2.2),
}
_CELLS = {
    f"{strategy}@{model}": np.add(skill, bonus)
    for strategy, skill in _SKILL.items()
    for model, bonus in (("model-a", 0.0), ("model-b", -0.7))
} | {"oracle@none": np.array([30.0, 30.0])}
_ONLINE = ("last_frame@model-a", "captions@model-a", "keyframes@model-a", "scene_graph@model-a")
_OBJECTS = ("bowl", "mug", "can", "book", "sponge", "apple")
_RADIUS_M = 1.0

type JsonRecord = dict[str, Any]


def write(root: Path, n_queries: int = 353) -> str:
    rng = np.random.default_rng(11)
    queries = {query["query_id"]: query for query in (_query(rng, number) for number in range(n_queries))}
    ease = {name: rng.normal(0, 0.7) for name in dict.fromkeys(query["episode_id"] for query in queries.values())}
    predictions = [
        {"query_id": name, "cell": cell, "targets": _targets(rng, query, skill + ease[query["episode_id"]])}
        for cell, skill in _CELLS.items()
        for name, query in queries.items()
    ]
    replay = []
    plans = build_plans(pd.DataFrame(predictions), pd.DataFrame(queries.values())).frame
    for plan in plans.to_dict("records"):
        run = _run(rng, queries[plan["query_id"]], orjson.loads(plan["targets"]), "distance_m")
        replay += [{"plan_id": plan["plan_id"], **row} for row in run]
    online = []
    tried = set(list(queries)[: n_queries // 3])
    for guess in predictions:
        if guess["cell"] in _ONLINE and guess["query_id"] in tried:
            run = _run(rng, queries[str(guess["query_id"])], guess["targets"], "position")
            said = {"query_id": guess["query_id"], "cell": guess["cell"], "claimed_done": rng.random() < 0.8}
            online += [{"track": "online", **said, **row} for row in run]
    tables = {"queries": list(queries.values()), "results/replay": replay, "results/online": online}
    tables |= {f"predictions/{cell}": [row for row in predictions if row["cell"] == cell] for cell in _CELLS}
    for name, rows in tables.items():
        lines = (orjson.dumps(row, option=orjson.OPT_APPEND_NEWLINE) for row in rows)
        files.write(root / "exec" / f"{name}.jsonl", b"".join(lines))
    return f"""\
[exec]
queries = "exec/queries.jsonl"            # what was asked, and where each true answer lies
predictions = "exec/predictions/*.jsonl"  # where each strategy@model would go; exported to out/plans/
results = "exec/results/*.jsonl"          # what happened, by plan (replay) or by cell (online)
reach_radius_m = {_RADIUS_M}                      # change it and run again: nothing is simulated twice
strata = ["kind"]                         # the columns of the paper's main table, out/paper/exec_grid_kind.tex
reference_track = "replay"                # does the online track rank the cells as this one does?
order.kind = ["single", "multiple"]
names.kind = {{single = "One object", multiple = "Several"}}
"""


def _query(rng: np.random.Generator, number: int) -> JsonRecord:
    name, count = _OBJECTS[rng.integers(len(_OBJECTS))], rng.choice([1, 2, 3], p=[0.65, 0.28, 0.07])
    answers = []
    for index in range(1, count + 1):
        on_floor = rng.random() < 0.2
        position = [*rng.uniform(0, 12, 2).round(2).tolist(), 0.05 if on_floor else 0.75]
        flag = {"on_floor": True} if on_floor else {"pick_fail": "no grasp found"} if rng.random() < 0.03 else {}
        answers.append({"answer_id": f"{name}_{index}", "position": position, **flag})
    return {
        "query_id": f"fetch{number:04}",
        "episode_id": f"house{number // 6:03}",
        "kind": "single" if count == 1 else "multiple",
        "scoring": "reached_only" if rng.random() < 0.08 else "lifted",
        "answers": answers,
    }


def _targets(rng: np.random.Generator, query: JsonRecord, skill: np.ndarray) -> list[list[float]]:
    targets = []
    for answer in query["answers"]:
        x, y, _ = answer["position"]
        if rng.logistic() > skill[int("on_floor" in answer)]:
            if rng.random() < 0.08:
                return []
            # Cells tend to make the same few mistakes, which is why they share plans.
            x, y = (x + 3, y) if rng.random() < 0.7 else (x, y + 1.2)
        targets.append([round(x, 2), round(y, 2)])
    return targets


def _run(rng: np.random.Generator, query: JsonRecord, targets: Any, reports: str) -> list[JsonRecord]:
    """What a simulator would log for each answer, as a `distance_m` or as the arrival `position`."""
    if not targets:
        return [{"reached": False}]
    if rng.random() < 0.008:
        return [{"error": "simulator crashed"}]
    rows = []
    for answer, target in zip(query["answers"], targets, strict=True):
        position = np.add(target, rng.normal(0, 0.3, 2)).round(2).tolist()
        distance_m = round(math.dist(position, answer["position"][:2]), 3)
        liftable = query["scoring"] == "lifted" and not answer.keys() & {"on_floor", "pick_fail"}
        lifted = liftable and distance_m < 0.9 * _RADIUS_M and rng.random() < 0.88
        arrival = {"position": position, "distance_m": distance_m}[reports]
        rows.append({"answer_id": answer["answer_id"], reports: arrival, "lifted": lifted})
    return rows
