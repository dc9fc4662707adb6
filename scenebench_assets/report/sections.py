"""Each lane's section, for the lanes that have published a table."""

from importlib import import_module

from scenebench_assets.core.published import Published
from scenebench_assets.report.content import Section
from scenebench_assets.report.history import with_changes
from scenebench_assets.report.review import TASKS, with_review

_MODULES = {"exec": "execution", "visibility": "visibility", "world_model": "world_model", "audit": "audit"}


def sections(tables: Published) -> list[Section]:
    published = {provenance.lane for provenance in tables.provenance.values()}
    found = [
        import_module(f"scenebench_assets.report.lanes.{module}").section(tables)
        for lane, module in _MODULES.items()
        if lane in published
    ]
    return [
        with_changes(tables, with_review(tables, section)) if section.lane in TASKS else section for section in found
    ]
