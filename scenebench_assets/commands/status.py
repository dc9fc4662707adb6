"""`scenebench status`: whether each table is current, and if not, why."""

import orjson

from scenebench_assets.pipeline.freshness import Freshness
from scenebench_assets.pipeline.project import Project


def status(project: Project, as_json: bool) -> tuple[str, bool]:
    """The text to print, and whether every table is current."""
    freshness = Freshness(project)
    statuses = {name: freshness.status(name) for name in project.tables}
    all_current = all(one.is_current for one in statuses.values())
    if as_json:
        rows = [{"table": name, "state": one.state, "cause": one.cause} for name, one in statuses.items()]
        return orjson.dumps(rows, option=orjson.OPT_INDENT_2).decode(), all_current
    width = max(map(len, statuses), default=0)
    lines = [f"{name:{width}}  {one.state:7}  {' '.join(one.cause.split())}" for name, one in statuses.items()]
    return "\n".join("".join(filter(str.isprintable, line)).rstrip() for line in lines), all_current
