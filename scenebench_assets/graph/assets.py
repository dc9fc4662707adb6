"""Dagster assets: one for each declared table, and the paper and report that follow from them all."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import dagster as dg

from scenebench_assets.config import Project
from scenebench_assets.core.schema import description
from scenebench_assets.core.store import CheckRecord
from scenebench_assets.core.work import Progress
from scenebench_assets.graph import metadata
from scenebench_assets.graph.build import build_table
from scenebench_assets.graph.catalog import tables_of
from scenebench_assets.graph.lane import TableAsset
from scenebench_assets.graph.outputs import Outputs, write_outputs
from scenebench_assets.report.content import FigureBlock
from scenebench_assets.report.figures import figure_png

OUTPUT_ASSETS = {
    "paper": "LaTeX, Markdown, CSV and JSON tables, macros and PDF figures, in out/paper/.",
    "report": "The static site in out/report/: findings, checks, cases and review mode.",
}
RESOURCE = "scenebench_run"


class LoggedProgress(Progress):
    """Progress as lines in a run's log."""

    def __init__(self, log: Any) -> None:
        self._log = log

    def say(self, message: str) -> None:
        self._log.info(message)


@dataclass
class RunState:
    """What the steps of one run share."""

    progress: Progress | None = None
    selected: set[str] = field(default_factory=set)
    """The assets that the run answers for: those that it builds, and any more that its caller names."""
    refused: bool = False
    outputs_tried: bool = False
    outputs: Outputs | None = None


def _begin(context: dg.AssetExecutionContext) -> tuple[RunState, Progress]:
    state: RunState = getattr(context.resources, RESOURCE)
    state.selected |= {key.to_user_string() for key in context.job_def.asset_layer.selected_asset_keys}
    return state, state.progress or LoggedProgress(context.log)


def run_resource(project: Project, given: RunState | None) -> dg.ResourceDefinition:
    @dg.resource(description="Keeps the paper, the report and checks.json true to the tables, however a run ends.")
    def run_state(context: dg.InitResourceContext) -> Iterator[RunState]:
        state = given or RunState()
        try:
            yield state
        finally:
            # Dagster skips all that follows a failed step, which would leave old outputs passing for current.
            if not state.outputs_tried and (state.refused or not state.selected & set(OUTPUT_ASSETS)):
                state.outputs = write_outputs(project, state.selected, state.progress or LoggedProgress(context.log))

    return run_state


def _check_result(record: CheckRecord) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=record.check,
        passed=record.passed,
        severity=dg.AssetCheckSeverity(record.severity.upper()),
        description=record.message or None,
        metadata={"failing rows": dg.MetadataValue.md(record.failing_rows)} if record.failing_rows else {},
    )


def table_asset(project: Project, table: TableAsset) -> dg.AssetsDefinition:
    @dg.asset(  # type: ignore[call-overload]
        name=table.name,
        description=description(table.model),
        group_name=table.lane,
        deps=[name for name in table.upstream if name in tables_of(project)],
        kinds={"pandas", "parquet"},
        metadata={"dagster/column_schema": metadata.column_schema(table.model)},
        check_specs=[
            dg.AssetCheckSpec(check.name, asset=table.name, description=check.description) for check in table.checks
        ],
        required_resource_keys={RESOURCE},
        dagster_type=dg.Nothing,
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
        state, progress = _begin(context)
        with progress.step(table.name):
            attempt = build_table(project, table, progress)
        results = [_check_result(record) for record in attempt.checks]
        if attempt.published is None:
            state.refused = True
            yield from results
            causes = [record.message for record in attempt.checks if not record.passed and record.severity == "error"]
            raise attempt.crash or dg.Failure(
                f"{table.name} was not published: {'; '.join(causes)}", allow_retries=False
            )
        frame, record = attempt.published
        yield dg.MaterializeResult(
            metadata=metadata.materialization(project, table.name, frame, record, attempt.reused),
            data_version=dg.DataVersion(record.digest),
            check_results=results,
        )

    return materialize


def output_assets(project: Project) -> dg.AssetsDefinition:
    tables = tables_of(project)
    # Depending on the last table of each chain says the same as depending on all, and keeps the graph readable.
    last = sorted(set(tables) - {parent for table in tables.values() for parent in table.upstream})
    specs = [
        dg.AssetSpec(name, deps=last, description=text, group_name="outputs", skippable=True)
        for name, text in OUTPUT_ASSETS.items()
    ]

    @dg.multi_asset(specs=specs, can_subset=True, required_resource_keys={RESOURCE})
    def paper_and_report(context: dg.AssetExecutionContext) -> Iterator[Any]:
        state, progress = _begin(context)
        state.outputs_tried = True
        with progress.step("paper and report"):
            state.outputs = outputs = write_outputs(project, state.selected, progress)
        shown = {
            "paper": {"path": dg.MetadataValue.path(project.out / "paper"), "files": len(outputs.paper)},
            "report": {"path": dg.MetadataValue.path(outputs.report), **_findings_and_figures(outputs)},
        }
        for key in sorted(context.selected_asset_keys):
            yield dg.MaterializeResult(asset_key=key, metadata=shown[key.to_user_string()])
        # A finding leaves its table published, so nothing has failed the run yet.
        if failed := failed_errors(outputs.tables.checks, state.selected):
            names = ", ".join(f"{record.asset}.{record.check}" for record in failed)
            raise dg.Failure(f"The report is written, and these error checks failed: {names}", allow_retries=False)

    return paper_and_report


def failed_errors(checks: list[CheckRecord], selected: set[str]) -> list[CheckRecord]:
    return [
        record for record in checks if record.asset in selected and record.severity == "error" and not record.passed
    ]


def _findings_and_figures(outputs: Outputs) -> dict[str, Any]:
    findings = [f"- {metadata.plain(finding)}" for section in outputs.sections for finding in section.findings]
    shown = {"findings": dg.MetadataValue.md("\n".join(findings))}
    for block in (block for section in outputs.sections for block in section.blocks):
        if isinstance(block, FigureBlock):
            picture = base64.b64encode(figure_png(outputs.tables, block)).decode()
            shown[block.name] = dg.MetadataValue.md(f"![{block.name}](data:image/png;base64,{picture})")
    return shown
