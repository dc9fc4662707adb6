"""What a lane's function returns: a table, the outcomes of its checks, and the facts behind it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import pandas as pd


@dataclass(frozen=True)
class Check:
    """A check on a table, beyond its schema. Declared once in the lane, and listed on the table's asset.

    When it fails, `block` withholds the table and fails the run, `error` publishes the table and fails the run,
    and `warn` only reports.
    """

    name: str
    level: Literal["block", "error", "warn"]
    description: str

    @property
    def severity(self) -> Literal["error", "warn"]:
        return "warn" if self.level == "warn" else "error"

    def passed(self, message: str = "") -> CheckResult:
        return CheckResult(self, True, message)

    def failed(self, message: str, rows: pd.DataFrame | None = None) -> CheckResult:
        return CheckResult(self, False, message, rows)

    def none_of(self, rows: pd.DataFrame, problem: str) -> CheckResult:
        """Pass if there are no such rows. Otherwise the message is `problem`, their count and the first of them."""
        if rows.empty:
            return self.passed()
        first = ", ".join(f"{str(name).lstrip('_')} {value}" for name, value in rows.iloc[0].dropna().head(6).items())
        return self.failed(f"{problem}: {len(rows):,} (first: {first})", rows)


@dataclass(frozen=True)
class CheckResult:
    check: Check
    passed: bool
    message: str
    rows: pd.DataFrame | None = None


SCHEMA = Check("schema", "block", "The inputs could be read, and the table fits its pandera model.")


@dataclass(frozen=True)
class TableResult:
    """A table that is ready to be validated and published."""

    frame: pd.DataFrame
    outcomes: list[CheckResult] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    """JSON values that say what the table came from: label source, rule, model, rows excluded. No times or keys."""
    files: list[Path] = field(default_factory=list)
    """Files written beside the table. If one goes missing, the table is built again."""
    reusable: bool = True
    """False where the same inputs could give more next time, as after a server error."""
    named_after: list[Path] = field(default_factory=list)
    """Folders whose names are in the table, so that it is out of date when one is renamed."""
