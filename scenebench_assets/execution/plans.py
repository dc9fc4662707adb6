"""From predictions to the distinct runs that the simulator must make."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.own_files import OwnFiles, begins_with
from scenebench_assets.core.paths import file_stem
from scenebench_assets.execution.inputs import (
    PREDICTION_FIELDS,
    answers_of,
    checked_queries,
    implied_queries,
    is_among,
    listed,
    refuse,
)
from scenebench_assets.formats.tables import row_error, typed

NO_DUPLICATES = Check("no_duplicate_rows", "block", "No two rows are about the same thing, in one file or in two.")
NO_ORPHANS = Check("no_orphan_rows", "block", "Every row names a query, plan and answer that exist.")
PLAN_CHECKS = (NO_DUPLICATES, NO_ORPHANS)


def build_plans(
    predictions: pd.DataFrame, queries: pd.DataFrame | None = None, folder: Path | None = None
) -> TableResult:
    """The `plans` table. With a `folder`, each plan is also written there as JSON, in place of earlier ones."""
    predictions = with_plan_ids(predictions)
    queries = implied_queries(predictions["query_id"]) if queries is None else checked_queries(queries)
    outcomes = prediction_outcomes(predictions, queries)
    if not all(outcome.passed for outcome in outcomes):
        return TableResult(pd.DataFrame(), outcomes)
    asked = _what_is_asked(queries)
    plans: dict[str, dict[str, Any]] = {}
    planned = predictions.dropna(subset="plan_id").sort_values(["query_id", "plan_id", "cell"])
    for plan_id, query_id, cell, targets in planned[["plan_id", "query_id", "cell", "targets"]].to_numpy():
        plan = {"plan_id": plan_id, "query_id": query_id, "cells": [], "targets": targets}
        plans.setdefault(plan_id, plan | asked[query_id])["cells"].append(cell)
    counts = {
        "predictions": len(predictions),
        "abstentions": len(predictions) - len(planned),
        "plans": len(plans),
        "lifted": sum(bool(plan["answers_to_lift"]) for plan in plans.values()),
        "reached_only": sum(not plan["answers_to_lift"] for plan in plans.values()),
        "with_navigate_only": sum(bool(plan["answers_to_reach"]) for plan in plans.values()),
        "mixed": sum(bool(plan["answers_to_lift"] and plan["answers_to_reach"]) for plan in plans.values()),
    }
    columns = ["plan_id", "query_id", "scoring", "cells", "targets", "answers_to_lift", "answers_to_reach"]
    frame = pd.DataFrame(list(plans.values()), columns=columns)
    return TableResult(frame, outcomes, counts, _export(plans.values(), folder) if folder else [])


def with_plan_ids(predictions: pd.DataFrame) -> pd.DataFrame:
    """Typed predictions with `targets` as canonical JSON, and a `plan_id` on all but the abstentions."""
    predictions = typed(predictions, PREDICTION_FIELDS, origin="predictions")
    if predictions.empty:
        raise InputError("the predictions table has no rows")
    refuse(predictions[predictions["cell"].isna()], "cell is blank")
    texts, encode = [], json.JSONEncoder(ensure_ascii=False, sort_keys=True, allow_nan=False).encode
    for index, targets in predictions["targets"].items():
        try:
            texts.append(encode(_canonical(listed(targets))))
        except (TypeError, ValueError) as error:
            raise row_error(predictions.loc[index], "targets must be ids or finite coordinates") from error
    predictions["targets"] = texts
    given = predictions["plan_id"].mask(predictions["targets"] == "[]")
    named = predictions[given.notna()].drop_duplicates(["plan_id", "query_id", "targets"])
    refuse(named[named["plan_id"].duplicated()], "plan_id {plan_id} is also given to another query or other targets")
    keys = list(zip(predictions["query_id"].tolist(), texts, strict=True))
    ids = {key: f"p{digest(*key)[:16]}" for key in set(keys) if key[1] != "[]"}
    # A cell that gives no id joins the plan of one that does.
    named = named.sort_values("plan_id", ascending=False)
    ids |= {(query, targets): name for query, targets, name in named[["query_id", "targets", "plan_id"]].to_numpy()}
    return predictions.assign(plan_id=given.fillna(pd.Series([ids.get(key) for key in keys], dtype="str")))


def prediction_outcomes(predictions: pd.DataFrame, queries: pd.DataFrame) -> list[CheckResult]:
    shown = predictions[["query_id", "cell", "_file", "_row"]]
    repeated = shown[shown.duplicated(["query_id", "cell"], keep=False)].sort_values(["query_id", "cell"])
    return [
        NO_DUPLICATES.none_of(repeated, "predictions that share a query and a cell"),
        NO_ORPHANS.none_of(
            shown[~is_among(shown["query_id"], queries["query_id"])], "predictions for an unknown query"
        ),
    ]


def _canonical(value: Any) -> Any:
    """The same targets from any format: Parquet turns 1 into 1.0, and fills a struct's absent keys with nulls."""
    if value is None:
        raise ValueError("a null is neither an id nor a coordinate")
    if isinstance(value, float):
        return int(value) if value.is_integer() else value
    if isinstance(value, list | tuple):
        return [_canonical(item) for item in value]
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items() if item is not None}
    return _canonical(value.tolist()) if hasattr(value, "tolist") else value


def _what_is_asked(queries: pd.DataFrame) -> dict[str, dict[str, Any]]:
    """The part of a plan that depends on its query alone."""
    answers = defaultdict(list)
    columns = ["query_id", "answer_id", "navigate_only", "x", "y", "z"]
    for query_id, answer_id, navigate_only, *point in answers_of(queries)[columns].to_numpy():
        position = [value for value in point if not math.isnan(value)] or None
        scoring = "navigate_only" if navigate_only else "pick"
        answers[query_id].append({"answer_id": answer_id, "scoring": scoring, "position": position})
    asked = {}
    for query_id, episode_id in queries[["query_id", "episode_id"]].to_numpy(na_value=None):
        lift, reach = (
            [answer["answer_id"] for answer in answers[query_id] if answer["scoring"] == scoring]
            for scoring in ("pick", "navigate_only")
        )
        asked[query_id] = {
            "episode_id": episode_id,
            "scoring": "lifted" if lift else "reached_only",
            "answers_to_lift": lift,
            "answers_to_reach": reach,
            "answers": answers[query_id],
        }
    return asked


def _export(plans: Iterable[dict[str, Any]], folder: Path) -> list[Path]:
    def text(plan: dict[str, Any]) -> str:
        return json.dumps(plan | {"targets": json.loads(plan["targets"])}, ensure_ascii=False) + "\n"

    exported = OwnFiles(folder, lambda path: begins_with(path, b'"cells": [', within=4096), record_beside=True)
    return exported.replace({f"{file_stem(plan['plan_id'])}.json": text(plan) for plan in plans})
