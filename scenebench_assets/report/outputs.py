"""All that is written from the tables as a whole: check results, the paper files and the report."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from scenebench_assets.core.digests import digest
from scenebench_assets.core.files import write
from scenebench_assets.core.work import Progress
from scenebench_assets.pipeline.build import locked
from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.project import Project
from scenebench_assets.pipeline.published import Published, published
from scenebench_assets.report.checks import mark_checks_behind, write_checks
from scenebench_assets.report.content import Section
from scenebench_assets.report.history import with_changes
from scenebench_assets.report.paper import mark_paper_behind, write_paper
from scenebench_assets.report.site import mark_report_behind, write_report


@dataclass(frozen=True)
class Outputs:
    tables: Published
    sections: list[Section]
    paper: list[Path]
    report: Path


def sections(project: Project, tables: Published) -> list[Section]:
    """Of the lanes that have published a table."""
    shown = {record.lane for record in tables.provenance.values()}
    return [with_changes(tables, lane.part("report").section(tables)) for lane in project.lanes if lane.name in shown]


def write_outputs(
    project: Project, progress: Progress, selected: Collection[str] = (), built: Collection[str] = ()
) -> Outputs:
    """`published` describes the last two. If this does not finish, the last good outputs stay, marked."""
    with locked(project, "outputs", progress):
        try:
            freshness = Freshness(project)
            tables = published(freshness, selected, built)
            content = sections(project, tables)
            outputs = Outputs(tables, content, write_paper(tables, content), write_report(tables, content))
            write_checks(project.out, tables.checks)
            write(record_of(project), shown_digest(freshness))
        except BaseException:
            with suppress(OSError):
                _mark_behind(project)
            raise
    return outputs


def mark_behind(project: Project, progress: Progress) -> None:
    """Call it before the outputs fall behind, so that they say so however the run ends. Writing them undoes it."""
    with locked(project, "outputs", progress):
        _mark_behind(project)


def are_behind(freshness: Freshness) -> bool:
    """Whether the outputs show other tables than today's, or show as current one that is not."""
    record = record_of(freshness.project)
    return not record.is_file() or record.read_text() != shown_digest(freshness)


def shown_digest(freshness: Freshness) -> str:
    project = freshness.project
    digests = {name: record.digest for name in project.tables if (record := freshness.usable(name))}
    return digest(digests, freshness.stale(project.tables), project.recorded_settings, project.config.synthetic)


def record_of(project: Project) -> Path:
    """Holds the `shown_digest` of the outputs, and is absent while they are marked."""
    return project.state / "outputs"


def _mark_behind(project: Project) -> None:
    record_of(project).unlink(missing_ok=True)
    mark_paper_behind(project.out)
    mark_checks_behind(project.out)
    mark_report_behind(project.out)
