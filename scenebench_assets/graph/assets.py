"""Dagster assets: one for each declared table, and the paper and report that follow from them all."""

import base64
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import dagster as dg

from scenebench_assets.core.schema import description
from scenebench_assets.core.store import CheckRecord, failure_cause
from scenebench_assets.graph import metadata
from scenebench_assets.graph.recipes import recipe_key, with_recipes
from scenebench_assets.graph.run_state import OUTPUT_ASSETS, RESOURCE, RunState
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.markdown import plain
from scenebench_assets.pipeline.project import Project
from scenebench_assets.pipeline.published import not_run
from scenebench_assets.report.content import FigureBlock
from scenebench_assets.report.figures import figure_png
from scenebench_assets.report.outputs import Outputs


def _run_state(context: dg.AssetExecutionContext, problem: str | None) -> RunState:
    if problem:
        raise dg.Failure(problem, allow_retries=False)
    state: RunState = getattr(context.resources, RESOURCE)
    if not context.run.asset_selection:
        # Only this private attribute tells what a team's own job selects. Without it, such a job may leave the
        # outputs marked as behind, for the sensor to write.
        with suppress(AttributeError):
            keys = context.job_def.asset_layer.selected_asset_keys
            state = replace(state, selected=state.selected & {key.to_user_string() for key in keys})
    return state


def _check_result(record: CheckRecord) -> dg.AssetCheckResult:
    return dg.AssetCheckResult(
        check_name=record.check,
        passed=record.passed,
        severity=dg.AssetCheckSeverity.ERROR
        if record.was_run and record.severity == "error"
        else dg.AssetCheckSeverity.WARN,
        description=record.message or None,
        metadata={"failing rows": dg.MetadataValue.md(record.failing_rows)} if record.failing_rows else {},
    )


def _other_checks(project: Project, name: str, ran: list[CheckRecord], cause: str) -> Iterator[CheckRecord]:
    """Dagster shows a check that reports nothing as failed, with no message.

    It takes each result to be of the last materialization, so the last good table's results are the true ones.
    """
    last_good = Freshness(project).usable(name)
    earlier = {record.check: record for record in last_good.checks} if last_good else {}
    for record in not_run(project.tables[name], ran, cause):
        if kept := earlier.get(record.check):
            yield kept.model_copy(update={"message": f"Of the last good table, and {record.message}"})
        else:
            yield record


def table_asset(project: Project, name: str, problem: str | None) -> dg.AssetsDefinition:
    """`problem` is what is wrong with today's settings, where `project` has the last good ones."""
    table = project.tables[name]
    deps = [dg.AssetKey(parent) for parent in project.parents(name)]
    if name in with_recipes(project):
        deps.append(recipe_key(name))

    @dg.asset(  # type: ignore[call-overload]
        name=name,
        description=description(table.model),
        group_name=table.lane.name,
        deps=deps,
        code_version=table.lane.code[:16],
        kinds={"pandas", "parquet"},
        metadata={"dagster/column_schema": metadata.column_schema(table.model)},
        check_specs=[
            dg.AssetCheckSpec(check.name, asset=name, description=check.description, blocking=check.level == "block")
            for check in table.checks
        ],
        required_resource_keys={RESOURCE},
        dagster_type=dg.Nothing,
    )
    def materialize(context: dg.AssetExecutionContext) -> Iterator[Any]:
        state = _run_state(context, problem)
        attempt = state.build(name, state.progress(context))
        if attempt.published is None:
            cause = failure_cause(attempt.checks)
            yield from map(_check_result, [*attempt.checks, *_other_checks(project, name, attempt.checks, cause)])
            if state.is_automatic:
                context.log.critical(cause)
            raise attempt.crash or dg.Failure(f"{name} was not published: {cause}", allow_retries=False)
        frame, record = attempt.published
        yield dg.MaterializeResult(
            metadata=metadata.materialization(project, name, frame, record, attempt.reused),
            data_version=dg.DataVersion(record.digest),
            check_results=[_check_result(record) for record in attempt.checks],
        )

    return materialize


def output_assets(project: Project, problem: str | None) -> dg.AssetsDefinition:
    # Depending on the last table of each chain says the same as depending on all, and keeps the graph readable.
    last = sorted(project.tables.keys() - project.above(project.tables))
    specs = [
        dg.AssetSpec(name, deps=last, description=text, group_name="outputs", skippable=True)
        for name, text in OUTPUT_ASSETS.items()
    ]

    @dg.multi_asset(specs=specs, can_subset=True, required_resource_keys={RESOURCE})
    def paper_and_report(context: dg.AssetExecutionContext) -> Iterator[Any]:
        state = _run_state(context, problem)
        outputs = state.write_outputs(state.progress(context))
        shown = {
            "paper": {"path": dg.MetadataValue.path(project.out / "paper"), "files": len(outputs.paper)},
            "report": {"path": dg.MetadataValue.path(outputs.report), **_findings_and_figures(outputs)},
        }
        for key in sorted(context.selected_asset_keys):
            yield dg.MaterializeResult(asset_key=key, metadata=shown[key.to_user_string()])
        # A finding leaves its table published, so nothing has failed the run yet.
        own = [record for record in outputs.tables.checks if record.asset in state.selected and record.was_run]
        if failed := [f"{record.asset}.{record.check}" for record in own if record.is_failed_error]:
            names = ", ".join(failed)
            raise dg.Failure(f"The report is written, and these error checks failed: {names}", allow_retries=False)

    return paper_and_report


def _findings_and_figures(outputs: Outputs) -> dict[str, Any]:
    findings = [f"- {plain(finding)}" for section in outputs.sections for finding in section.findings]
    shown = {"findings": dg.MetadataValue.md("\n".join(findings))}
    for block in (block for section in outputs.sections for block in section.blocks):
        if isinstance(block, FigureBlock):
            picture = base64.b64encode(figure_png(outputs.tables, block)).decode()
            shown[block.name] = dg.MetadataValue.md(f"![{block.name}](data:image/png;base64,{picture})")
    return shown
