"""A model's label for each sampled window: from the judge, from a file made elsewhere, or none."""

from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.audit.labels import SPEC
from scenebench_assets.audit.screening.passes import Answers, run_passes
from scenebench_assets.audit.screening.question import FUTURE_FRAMES, offsets
from scenebench_assets.audit.screening.review import outside
from scenebench_assets.audit.screening.schemas import KEY, NOT_SCREENED, UNJUDGED
from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.tables import Field, row_error, typed
from scenebench_assets.labels.drops import ROUND
from scenebench_assets.labels.evidence import CURRENT, changed, set_aside
from scenebench_assets.models.judge import JudgeSettings

FIELDS = (*SPEC.keys, SPEC.value, Field("reason"), Field(SPEC.evidence), Field(ROUND))

ANSWERED = Check("model_answered", "error", "The model labelled some window, and its server did not go down.")
ALL_JUDGED = Check("all_judged", "warn", "Every pass over every sampled window gave a label.")
IN_SAMPLE = Check("in_sample", "warn", "Every row of the screening file is on a window of this sample.")
CHECKS = (ANSWERED, ALL_JUDGED, IN_SAMPLE, CURRENT)


def screen_windows(
    sample: pd.DataFrame,
    windows: pd.DataFrame,
    judge: JudgeSettings,
    horizon: int,
    root: Path = Path(),
    work: WorkContext | None = None,
) -> TableResult:
    """Ask the judge about each row of `audit_windows`, whose paths are relative to `root`."""
    windows = windows.merge(sample[["window_id", "is_recheck"]], on="window_id")
    answers, down = run_passes(windows, judge, horizon, root, work or WorkContext())
    table = _table(sample, answers, UNJUDGED)
    frames = {stage: len(offsets(horizon, stage)) for stage in FUTURE_FRAMES}
    mendable = any(one["error"] and not one.get("final") for both in answers.values() for one in both.values())
    facts = {"origin": "judge", "model": judge.model, "frames": frames}
    return TableResult(
        table, [*_outcomes(table, down), IN_SAMPLE.passed(), CURRENT.passed()], facts, reusable=not mendable
    )


def import_screening(sample: pd.DataFrame, labels: pd.DataFrame | None) -> TableResult:
    """Model labels made elsewhere, with the columns of `FIELDS`. With None, every window is not screened."""
    if labels is None:
        outcomes = [check.passed("not screened") for check in CHECKS]
        return TableResult(_table(sample, {}, NOT_SCREENED), outcomes, {"origin": NOT_SCREENED})
    given = typed(labels, FIELDS).dropna(subset="category")
    outdated = given[changed(given, SPEC, sample)]
    given = given.drop(outdated.index).drop_duplicates([*KEY, "category"])
    if (repeated := given.duplicated(KEY)).any():
        raise row_error(given[repeated].iloc[0], "an earlier row gives this window another category")
    matched = sample[["window_id", *KEY]].merge(given[[*KEY, "category", "reason"]], on=KEY, how="left")
    matched["error"] = matched["category"].isna().map({True: "the screening file has no label for it as it is now"})
    rows = matched.astype(object).where(matched.notna(), None).to_dict("records")
    table = _table(sample, {row["window_id"]: {"first": row} for row in rows}, UNJUDGED)
    unknown = IN_SAMPLE.none_of(outside(given, sample)[[*KEY, "_file", "_row"]], "rows on windows outside the sample")
    current = set_aside(outside(outdated, given), SPEC, "screen these windows again")
    return TableResult(table, [*_outcomes(table, down=False), unknown, current], {"origin": "file"})


def _table(sample: pd.DataFrame, answers: dict[str, Answers], otherwise: str) -> pd.DataFrame:
    rows = pd.DataFrame([_row(answers.get(name, {}), otherwise) for name in sample["window_id"]], sample.index)
    return sample[["window_id", *KEY]].join(rows if len(rows) else pd.DataFrame(columns=list(_row({}, otherwise))))


def _row(answers: Answers, otherwise: str) -> dict[str, Any]:
    row: dict[str, Any] = {}
    for stage in FUTURE_FRAMES:
        answer = answers.get(stage, {})
        row |= {f"{stage}_{part}": answer.get(part) for part in ("category", "reason")}
        row[f"{stage}_frames"] = answer.get("frames", [])
    category = row["recheck_category"] or row["first_category"]
    return row | {
        "category": category,
        "status": "judged" if category else otherwise,
        "error": "; ".join(dict.fromkeys(answer["error"] for answer in answers.values() if answer["error"])) or None,
        "raw_replies": [raw for answer in answers.values() for raw in answer.get("raw", [])],
    }


def _outcomes(table: pd.DataFrame, down: bool) -> list[CheckResult]:
    failed = table.loc[table["error"].notna(), ["window_id", "status", "error"]]
    answered = ANSWERED.passed()
    if down or (len(table) and table["category"].isna().all()):
        problem = "the judge's server went down, and the next run resumes" if down else "no window was labelled"
        answered = ANSWERED.failed(f"{problem} (commonest cause: {failed['error'].mode()[0]})", failed)
    return [answered, ALL_JUDGED.none_of(failed, "windows on which a pass gave no label")]
