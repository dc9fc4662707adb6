"""A lane's table of every label beside the machine's answer, and the checks that no label goes astray."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import orjson
import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.core.layout import BESIDE_LABELS, LOST_FOLDER
from scenebench_assets.core.paths import expand
from scenebench_assets.core.schema import Table, table_name
from scenebench_assets.formats.tables import Field, read_table
from scenebench_assets.labels.agreement import answers
from scenebench_assets.labels.drops import LabelSet, LabelSpec
from scenebench_assets.labels.evidence import within
from scenebench_assets.labels.losses import KEPT, keep_lost, none_lost
from scenebench_assets.pipeline.step import Step

PLACED = Check("labels_placed", "warn", "No file of this lane's labels lies in `labels/` itself, where none is used.")
REVIEW_CHECKS = (KEPT, PLACED)


def review_table(
    step: Step,
    model: type[Table],
    labels: LabelSet,
    cases: pd.DataFrame,
    unknown: str,
    machine: pd.DataFrame | None,
    machine_name: str,
    rekeyed: Callable[[pd.DataFrame], pd.DataFrame] = lambda earlier: earlier,
) -> TableResult:
    """`within` describes `cases` and `unknown`, and `answers` the machine. The table declares `REVIEW_CHECKS`.

    `rekeyed` gives the last run's table today's keys, in a lane where a case can be renamed.
    """
    project, spec = step.project, labels.spec
    beside, lost = project.root / BESIDE_LABELS, project.root / LOST_FOLDER / f"{spec.lane}-*.csv"
    step.reads(beside, lost)
    built = answers(*within(labels, cases, unknown), machine, machine_name)
    # A table that is missing or damaged has nothing to compare with.
    with suppress(InputError):
        keep_lost(rekeyed(project.store.read(table_name(model))), labels, lost.parent)
    step.reads(lost)
    return replace(built, outcomes=[none_lost(expand(lost), labels), _placed(step, spec, expand(beside))])


def _placed(step: Step, spec: LabelSpec, files: list[Path]) -> CheckResult:
    settings = orjson.dumps(step.project.recorded_settings).decode()
    unread = [path for path in files if path.suffix.lower() != ".md" and step.project.relative(path) not in settings]
    if not (strays := [path for path in unread if _may_hold_labels(step, spec, path)]):
        return PLACED.passed()
    return PLACED.failed(f"not used, as label files belong in labels/{spec.lane}/: {some(strays)}")


def _may_hold_labels(step: Step, spec: LabelSpec, path: Path) -> bool:
    """Not where its columns show it to be something else, such as another lane's labels."""
    names = [spec.key_names[0], spec.value.name]
    try:
        rows = read_table(path, [*map(Field, names)], step.settings.columns, encoding=step.settings.encoding)
    except InputError:
        return True
    return bool(rows[names].notna().any(axis=None))
