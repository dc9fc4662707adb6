"""One track's part of each table, and what every sentence and caption about it must say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from scenebench_assets.core.errors import some
from scenebench_assets.core.paths import file_stem
from scenebench_assets.execution import schemas
from scenebench_assets.report.content import Column, TableBlock
from scenebench_assets.stats.gaps import TESTS

MODELS = {
    "exec_summary": schemas.ExecSummary,
    "exec_pairs": schemas.ExecPairs,
    "exec_stratum_pairs": schemas.ExecStratumPairs,
    "exec_grid": schemas.ExecGrid,
    "exec_metrics": schemas.ExecMetrics,
    "exec_metric_pairs": schemas.ExecMetricPairs,
    "exec_track_agreement": schemas.ExecTrackAgreement,
    "exec_gate": schemas.ExecGate,
}


@dataclass(frozen=True)
class Track:
    """One track's rows of each table."""

    name: str
    label: str
    """Empty for the first track. It sets the names and titles of any other apart."""
    facts: dict[str, Any]
    summary: pd.DataFrame
    pairs: pd.DataFrame
    stratum_pairs: pd.DataFrame
    grid: pd.DataFrame
    metrics: pd.DataFrame
    metric_pairs: pd.DataFrame
    agreement: pd.DataFrame
    gate: pd.DataFrame
    flips: pd.DataFrame

    @property
    def overall(self) -> pd.DataFrame:
        return self.summary[self.summary["stratum"] == "all"]

    @property
    def by_answer(self) -> bool:
        """Results that give only each episode's success cannot tell the two rules apart."""
        return self.name in self.facts["tracks_by_answer"] and not self.facts["success_is_reaching"]

    @property
    def rule(self) -> str:
        if self.facts["success_is_reaching"]:
            return "reaching the target, as no result gives success or lifted"
        given = "each count or rate" if self.facts["has_counts"] else "each episode"
        return self.facts["rule"] if self.by_answer else f"success as {given} gave it"

    @property
    def where(self) -> str:
        """Results that name no track fall on the default one, though nothing was replayed."""
        is_default = self.facts["tracks"] == ["replay"] and not self.by_answer
        return "" if is_default else f" on the {self.name} track"

    @property
    def has_seeds(self) -> bool:
        return bool(self.overall["seed_sd"].notna().any())

    @property
    def intervals(self) -> str:
        clustered = (self.overall["n_episodes"] < self.overall["n_planned"]) & self.overall["seed_sd"].isna()
        wilson = "Wilson intervals, clustered by episode" if clustered.any() else "Wilson intervals"
        if not self.has_seeds:
            return f"Brackets are 95% {wilson}."
        others = "" if self.overall["seed_sd"].notna().all() else f", or for one checkpoint {wilson}"
        return f"Brackets are 95% intervals over training seeds{others}."

    @property
    def caveats(self) -> list[str]:
        """What a reader of the rates must know of them."""
        caveats = []
        if self.facts["success_is_reaching"]:
            caveats.append(f"Success is {self.rule}.")
        cells = set(self.overall["cell"])
        pooled = {cell: files for cell, files in self.facts["pooled"].items() if cell in cells}
        if len(pooled) == 1:
            ((cell, files),) = pooled.items()
            caveats.append(f"{cell} pools {len(files):,} files: {some(files, 4)}.")
        elif pooled:
            caveats.append(f"{some((f'{cell} pools {len(files):,} files' for cell, files in pooled.items()), 3)}.")
        if names := self.facts["pooled_over"]:
            caveats.append(f"Each rate pools the values of {' and '.join(names)}.")
        if alone := self.checkpoints:
            caveats.append(alone)
        unranked = self.overall.dropna(subset="unranked")[["cell", "unranked"]].to_numpy()
        if len(unranked):
            caveats.append(f"Not ranked: {some((f'{cell} {why}' for cell, why in unranked), 3)}.")
        return caveats

    @property
    def checkpoints(self) -> str:
        """Where the results name seeds, which cells have only one."""
        single = self.overall.loc[self.overall["seed_sd"].isna(), "cell"]
        if self.overall["n_seeds"].isna().all() or single.empty:
            return ""
        if len(single) == len(self.overall):
            return "With one training seed, each result is about this checkpoint alone, and not about its method."
        return f"With one training seed, the result of {some(single, 3)} is about this checkpoint alone."

    def total(self, column: str) -> int:
        return int(self.overall[column].sum())

    def titled(self, title: str) -> str:
        return f"{title} ({self.label})" if self.label else title

    def named(self, name: str) -> str:
        return f"{name}_{file_stem(self.label)}" if self.label else name

    def table(
        self, name: str, title: str, caption: str, frame: pd.DataFrame, columns: Sequence[Column], **options: Any
    ) -> TableBlock:
        counts = ", ".join(f"{self.total(f'n_{kind}'):,} {kind}" for kind in ("planned", "scored", "error", "missing"))
        notes = [
            f"Track: {self.name}. Rule: {self.rule}.",
            f"Queries over all cells: {counts}. Denominator: {self.facts['denominator']}.",
            f"Excluded: {self.facts['queries_not_run']:,} queries that no cell ran.",
            *(f"Lost: {loss}" for loss in self.facts["lost"]),
        ]
        source = options.pop("source", "exec_summary")
        return TableBlock(self.named(name), self.titled(title), caption, frame, columns, source, notes, **options)


def tests_in(pairs: pd.DataFrame) -> str:
    return " or ".join(name for test, name in TESTS.items() if test in set(pairs["test"]))


def tracks_of(
    tables: Mapping[str, pd.DataFrame], facts: dict[str, Any], flips: pd.DataFrame, reference: str | None
) -> list[Track]:
    """The reference track first, then ours, then the others by name. A table that is absent has no rows."""
    absent = {name: pd.DataFrame(columns=list(model.to_schema().columns)) for name, model in MODELS.items()}
    frames = absent | dict(tables)
    for name in ("exec_pairs", "exec_stratum_pairs", "exec_metric_pairs"):
        frames[name] = frames[name].astype({"significant": bool})
    present = set(frames["exec_summary"]["track"])
    names = [name for name in dict.fromkeys([reference, *schemas.TRACKS, *sorted(present)]) if name in present]
    return [
        Track(
            str(name),
            "" if name == names[0] else str(name),
            facts | {"tracks": names},
            *(frame[frame["track"] == name] for frame in (*(frames[table] for table in MODELS), flips)),
        )
        for name in names
    ]
