"""A project's results as the paper and the report see them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.store import CheckRecord, Provenance, Store


@dataclass(frozen=True)
class Published:
    """The tables that exist now, what each came from, and which of them are out of date."""

    root: Path
    provenance: dict[str, Provenance]
    checks: list[CheckRecord] = field(default_factory=list)
    stale: dict[str, str] = field(default_factory=dict)
    """Why each table that no longer matches its inputs does not."""
    synthetic: bool = False
    attempted: list[Any] = field(default_factory=list)
    """Today's settings, and the inputs of tables that were refused. A message may quote them."""

    @property
    def out(self) -> Path:
        return self.root / "out"

    def __contains__(self, name: str) -> bool:
        return name in self.provenance

    def __getitem__(self, name: str) -> pd.DataFrame:
        return Store(self.out / "tables").read(name)

    def facts(self, name: str) -> dict[str, Any]:
        return self.provenance[name].facts

    def settings(self, name: str) -> dict[str, Any]:
        """The lane's section of `scenebench.toml` as it was when that table was built."""
        return self.provenance[name].settings
