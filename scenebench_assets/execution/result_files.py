"""Finding result files, and reading each in its own format: a plain table, or what one of four tools writes."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.core.paths import expand, nameable
from scenebench_assets.formats import lerobot_eval, robolab, robotwin, vla_harness
from scenebench_assets.formats.headers import Expected
from scenebench_assets.formats.path_columns import Named, named_files
from scenebench_assets.formats.rows import JSON_SUFFIXES, TABLE_SUFFIXES, Rows, json_records, records_frame
from scenebench_assets.formats.tables import FileRows, file_rows, typed

_TOOLS = (lerobot_eval, robolab, robotwin, vla_harness)


def result_files(pattern: Path) -> Named:
    files = expand(pattern)
    if pattern.is_dir():
        # Below the tools' results lie videos, settings and rows for each step, and beside them logs and databases.
        outputs = {path.parent for path in files if any(tool.is_results_file(path) for tool in _TOOLS)}
        files = [
            path
            for path in files
            if outputs.isdisjoint(path.parents) or (path.parent in outputs and path.suffix.lower() in TABLE_SUFFIXES)
        ]
    others = {path.with_suffix(".json") for path in files if robolab.is_results_file(path) and path.suffix != ".json"}
    wanted = (nameable(path) for path in files if path not in others and path.name != lerobot_eval.DESCRIPTIONS)
    return named_files(pattern, wanted)


@dataclass
class ResultFiles:
    """Gives each file's rows, and notes what the files say of themselves."""

    folders: dict[str, str]
    """The name of each file's folder."""
    expected: Expected
    encoding: str | None = None
    of_a_tool: bool = False
    """Some file's format makes its own query ids."""
    _empty: list[str] = field(default_factory=list)
    _runs: dict[tuple[Any, ...], list[vla_harness.Suite]] = field(default_factory=lambda: defaultdict(list))

    def parts(self, files: Named) -> Iterator[FileRows]:
        for path, named in files.items():
            n_rows = 0
            for rows in self._rows(path, named):
                n_rows += len(rows.frame)
                yield FileRows(path, rows, named)
            if not n_rows:
                self._empty.append(f"{self._place(path, named)}/{path.name}: no rows")

    def lost(self) -> tuple[str, ...]:
        """Once all parts have been read."""
        runs = self._runs.items()
        return *self._empty, *(
            f"{'/'.join(run)}: {loss}" for run, suites in runs for loss in vla_harness.losses(suites)
        )

    def _place(self, path: Path, named: dict[str, str]) -> str:
        """What tells the file's run from the others."""
        values = [value for name, value in named.items() if "shard" not in name]
        return "/".join(dict.fromkeys(values if "cell" in named else [self.folders[str(path)], *values]))

    def _rows(self, path: Path, named: dict[str, str]) -> Iterable[Rows]:
        vla_harness.refuse_recording(path)
        if robotwin.is_results_file(path):
            return [Rows(records_frame(robotwin.result(path, self.encoding), path))]
        if path.suffix.lower() not in JSON_SUFFIXES:
            return file_rows(path, self.expected, self.encoding)
        records = json_records(path, self.encoding)
        first = next(iter(records.values()), None)
        if vla_harness.is_suite(first):
            suites = [vla_harness.parse_suite(record, path) for record in records.values()]
            for suite in suites:
                self._runs[self._place(path, named), suite.benchmark].append(suite)
            episodes = [row for suite in suites for row in vla_harness.episodes(suite, path)]
        elif lerobot_eval.is_info(first):
            episodes = [row for record in records.values() for row in lerobot_eval.episodes(record, path)]
            # These two names are ours, so the path's cannot disagree with the file's.
            for name, row in itertools.product({"suite", "task"}.intersection(named), episodes):
                row.pop(name, None)
        elif robolab.is_episode(first) and "query_id" not in (first or ()):
            self.of_a_tool = True
            return [Rows(_from_robolab(records_frame(records, path), path, self.folders[str(path)], named))]
        else:
            return [Rows(records_frame(records, path))]
        self.of_a_tool = True
        return [Rows(records_frame(dict(enumerate(episodes, 1)), path))]


def _from_robolab(raw: pd.DataFrame, path: Path, folder: str, named: dict[str, str]) -> pd.DataFrame:
    episodes = typed(raw, robolab.FIELDS, origin=path).set_axis(raw.index)
    # The same episode under a vaguer instruction is another query.
    wording = ("/" + episodes["instruction_type"]).mask(episodes["instruction_type"] == "default").fillna("")
    ours = {
        "query_id": episodes["env_name"] + wording + "/" + episodes["episode"].astype("str"),
        "cell": episodes["policy"],
        "task": episodes["task_name"].fillna(episodes["env_name"]),
        "folder": folder,
    }
    return raw.assign(**{name: cells for name, cells in ours.items() if name not in named})
