"""Doing a table's work for each model, and joining what comes of it."""

from collections.abc import Mapping

import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.world_model.settings import ONLY_MODEL


def split(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Each model's rows, in the table's order. A table without the column is of one model."""
    if "model" not in table or table.empty:
        return {ONLY_MODEL: table}
    return {str(name): own.reset_index(drop=True) for name, own in table.groupby("model", sort=False)}


def joined(results: Mapping[str, TableResult]) -> TableResult:
    """One table with the column `model`. Named models' facts are under `models`, beside those that they share."""
    parts = list(results.values())
    frames = [part.frame.assign(model=name) for name, part in results.items() if len(part.frame)]
    by_check: dict[Check, dict[str, CheckResult]] = {}
    for name, part in results.items():
        for outcome in part.outcomes:
            by_check.setdefault(outcome.check, {})[name] = outcome
    shared = {key: fact for key, fact in parts[0].facts.items() if all(part.facts.get(key) == fact for part in parts)}
    if list(results) != [ONLY_MODEL]:
        shared["models"] = {name: part.facts for name, part in results.items()}
    return TableResult(
        pd.concat(frames, ignore_index=True) if frames else parts[0].frame,
        [joined_check(check, outcomes) for check, outcomes in by_check.items()],
        shared,
        sorted({path for part in parts for path in part.files}),
        all(part.reusable for part in parts),
    )


def joined_check(check: Check, outcomes: Mapping[str, CheckResult]) -> CheckResult:
    """It fails if it does for any model, and says for which."""
    if list(outcomes) == [ONLY_MODEL]:
        return outcomes[ONLY_MODEL]
    failed = {name: outcome for name, outcome in outcomes.items() if not outcome.passed}
    message = ". ".join(f"{name}: {one.message}" for name, one in (failed or outcomes).items() if one.message)
    rows = [one.rows.assign(model=name) for name, one in failed.items() if one.rows is not None]
    return CheckResult(check, not failed, message, pd.concat(rows, ignore_index=True) if rows else None)
