"""All that is written from the tables as a whole: check results, the paper files and the report."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError, sentences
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
from scenebench_assets.report.scrubbing import scrubber
from scenebench_assets.report.site import mark_report_behind, write_report

UNDER_WAY = "A run is under way, or did not finish."


@dataclass(frozen=True)
class Outputs:
    tables: Published
    sections: list[Section]
    paper: list[Path]
    report: Path


def sections(project: Project, tables: Published) -> list[Section]:
    """Of the lanes that have published a table."""
    shown = {record.lane for record in tables.provenance.values()}
    found = [lane.part("report").section(tables) for lane in project.lanes if lane.name in shown]
    return [with_changes(tables, _with_failures(tables, section)) for section in found]


def _with_failures(tables: Published, section: Section) -> Section:
    """A lane that lacks its results must not lead with the little that it has."""
    if not (causes := tables.failures.get(section.lane)):
        return section
    return replace(section, findings=[f"Some results could not be built: {sentences(causes)}", *section.findings])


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
        except BaseException as error:
            with suppress(OSError):
                _mark_behind(project, error)
            raise
    return outputs


def mark_behind(project: Project, progress: Progress, error: BaseException | None = None) -> None:
    """Call it before the outputs fall behind, so that they say so however the run ends. Writing them undoes it.

    `error` is what has ended a run, or keeps one from starting.
    """
    with locked(project, "outputs", progress):
        _mark_behind(project, error)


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


def _mark_behind(project: Project, error: BaseException | None) -> None:
    notice = f"A run did not finish or cannot start: {_cause(project, error)}" if error else UNDER_WAY
    record_of(project).unlink(missing_ok=True)
    mark_paper_behind(project.out, notice, has_failed=error is not None)
    mark_checks_behind(project.out, notice)
    mark_report_behind(project.out, notice)


def _cause(project: Project, error: BaseException) -> str:
    """On one line, and fit to be shared."""
    if isinstance(error, InputError | OSError):
        cause = str(error)
    else:
        cause = f"unexpected {type(error).__name__}: {error}" if isinstance(error, Exception) else "it was interrupted"
    records = {name: record for name in project.store.names() if (record := project.store.provenance(name))}
    scrub = scrubber(Published(project.root, records, attempted=list(project.recorded_settings.values())))
    return "".join(filter(str.isprintable, sentences(scrub(project.shorten(cause)).splitlines())))
