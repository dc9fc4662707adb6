"""All that is written from the tables as a whole: check results, the paper files and the report."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson
from junitparser import Failure, JUnitXml, TestCase, TestSuite

from scenebench_assets.config import Project
from scenebench_assets.core.own_files import OwnFiles, begins_with
from scenebench_assets.core.published import Published
from scenebench_assets.core.store import NOT_RUN, CheckRecord
from scenebench_assets.core.work import Progress
from scenebench_assets.graph.build import locked, remove_table
from scenebench_assets.graph.catalog import TABLES, tables_of
from scenebench_assets.graph.status import Freshness, code_digest, mark_paper_behind, refusal
from scenebench_assets.report.content import Section
from scenebench_assets.report.paper import write_paper
from scenebench_assets.report.sections import sections
from scenebench_assets.report.site import withdraw_report, write_report


@dataclass(frozen=True)
class Outputs:
    tables: Published
    sections: list[Section]
    paper: list[Path]
    report: Path


def write_outputs(project: Project, selected: Collection[str], progress: Progress) -> Outputs:
    """`selected` are the assets that the run was asked for: each of their checks is reported, run or not."""
    with locked(project, "outputs", progress):
        try:
            return _write(project, selected)
        except BaseException:
            withdraw_report(project.out)
            remove_checks(project)
            mark_paper_behind(project)
            raise


def _write(project: Project, selected: Collection[str]) -> Outputs:
    for name in set(TABLES) - set(tables_of(project)):
        remove_table(project, name)
    tables = published(project, selected)
    _write_checks(project.out, tables.checks)
    content = sections(tables)
    return Outputs(tables, content, write_paper(tables, content), write_report(tables, content))


def published(project: Project, selected: Collection[str] = ()) -> Published:
    freshness, assets = Freshness(project), tables_of(project)
    provenance = {name: record for name in assets if (record := freshness.provenance(name))}
    stale = freshness.stale(assets)
    checks: list[CheckRecord] = []
    attempted: list[Any] = [*map(project.recorded_settings, {table.lane for table in assets.values()})]
    for name, table in assets.items():
        if refused := refusal(project, name):
            attempted += refused.inputs
        ran = refused.checks if refused else [] if name in stale else provenance[name].checks
        checks += ran
        if name in selected:
            message = NOT_RUN + ("the table was refused" if refused else stale.get(name, ""))
            checks += [
                CheckRecord(asset=name, check=check.name, severity=check.severity, passed=False, message=message)
                for check in table.checks
                if check.name not in {record.check for record in ran}
            ]
    stale = {name: reason for name, reason in stale.items() if name in provenance}
    shown = {name: record for name, record in provenance.items() if record.code == code_digest()}
    return Published(project.root, shown, checks, stale, project.config.synthetic, attempted)


def remove_checks(project: Project) -> None:
    """So that CI never takes an earlier run's results for those of one that did not finish."""
    _check_files(project.out).replace({}, [project.out / "checks.json", project.out / "checks.xml"])


def _check_files(out: Path) -> OwnFiles:
    return OwnFiles(out, lambda path: begins_with(path, b'[\n  {\n    "asset": ', b'<testsuite name="scenebench"'))


def _write_checks(out: Path, checks: list[CheckRecord]) -> None:
    entries = [record.model_dump(exclude={"failing_rows"}) for record in checks]
    suite = TestSuite("scenebench")
    for record in checks:
        case = TestCase(record.check, record.asset)
        # XML cannot hold control characters, and a message may quote a user's cell.
        message = "".join(letter if letter.isprintable() else " " for letter in record.message)
        if not record.passed and record.severity == "error":
            case.result = [Failure(message)]
        elif not record.passed:
            case.system_out = f"warning: {message}"
        suite.add_testcase(case)
    results = JUnitXml()
    results.add_testsuite(suite)
    results.update_statistics()
    listed = orjson.dumps(entries, option=orjson.OPT_INDENT_2)
    _check_files(out).replace({"checks.json": listed, "checks.xml": results.tostring()})
