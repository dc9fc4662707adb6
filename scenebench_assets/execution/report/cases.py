"""Each cell's trial of each query as a case, and the tables' links to them."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import orjson
import pandas as pd

from scenebench_assets.core.digests import digest
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Block, Case, Filters, Media, Section, TableBlock
from scenebench_assets.report.copies import copied_videos

MOST_CASES = 20_000
_QUERY = ["track", "query_id"]
_SOLVED_BY = "solved by"
_ONLY = {"n_only_a": "B fails, A succeeds", "n_only_b": "A fails, B succeeds"}
_NEEDS = {"pick": "to lift", "navigate_only": "to reach"}

type Row = dict[str, Any]


def with_cases(tables: Published, section: Section) -> Section:
    """Trials that were made up from a count or a rate have no identity, and are no cases."""
    if "exec_scores" not in tables:
        return section
    trials = tables["exec_scores"].query("not from_counts")
    shown, note = _at_most(trials), ""
    if len(shown) < len(trials):
        note = (
            f"These are {len(shown):,} of {len(trials):,} trials: those on a fixed random part of the queries. "
            "`scenebench sql` has them all, in exec_scores."
        )
    cells = set(shown[["track", "cell"]].drop_duplicates().itertuples(index=False, name=None))
    blocks = [_linked(block, cells) for block in section.blocks]
    return replace(section, blocks=blocks, cases=partial(_cases, tables, shown), cases_note=note)


def _at_most(trials: pd.DataFrame) -> pd.DataFrame:
    """Whole queries, so that a case always has the other cells' outcomes."""
    if len(trials) <= MOST_CASES:
        return trials
    draw = pd.util.hash_pandas_object(trials["query_id"], index=False)
    return trials[draw.rank(method="max") <= MOST_CASES]


def _linked(block: Block, cells: set[tuple[str, str]]) -> Block:
    def failures(row: Row, cell: str, **more: str) -> Filters:
        stratum = {} if row.get("stratum", "all") == "all" else {"stratum": row["stratum"]}
        return {"track": row["track"], "cell": cell, **stratum, "outcome": "failure", **more}

    def of_cell(row: Row) -> dict[str, Filters]:
        has_failures = (row["track"], row["cell"]) in cells and row["n_success"] < row["n_planned"]
        return {"failures": failures(row, row["cell"])} if has_failures else {}

    def of_pair(row: Row) -> dict[str, Filters]:
        a, b = row["cell_a"], row["cell_b"]
        if not row["n_common"] or not {(row["track"], a), (row["track"], b)} <= cells:
            return {}
        return {
            _ONLY["n_only_b"]: failures(row, a, **{_SOLVED_BY: b}),
            _ONLY["n_only_a"]: failures(row, b, **{_SOLVED_BY: a}),
        }

    if isinstance(block, TableBlock) and cells:
        if {"track", "cell_a", "cell_b", "n_common"} <= set(block.frame):
            columns = [replace(column, link=_ONLY.get(column.key, "")) for column in block.columns]
            return replace(block, columns=columns, links=of_pair)
        if {"track", "cell", "n_success", "n_planned"} <= set(block.frame):
            return replace(block, links=of_cell)
    return block


@dataclass
class _Outcomes:
    """Of all the trials of one query."""

    rows: list[Row] = field(default_factory=list)

    @cached_property
    def solved_by(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(row["cell"] for row in self.rows if row["success"]))

    @cached_property
    def details(self) -> dict[str, str]:
        runs = defaultdict(list)
        for row in self.rows:
            outcome = "succeed" if row["success"] else "fail" if row["status"] == "scored" else "have no score"
            runs[f"Cells that {outcome}"].append(_run(row))
        return {heading: ", ".join(names) for heading, names in sorted(runs.items())} if len(self.rows) > 1 else {}


def _run(row: Row) -> str:
    return row["cell"] if row["training_seed"] is None else f"{row['cell']} (seed {row['training_seed']})"


def _cases(tables: Published, trials: pd.DataFrame) -> list[Case]:
    names = trials.columns.tolist()
    rows = [dict(zip(names, values, strict=True)) for values in trials.to_numpy(object, na_value=None).tolist()]
    queries: dict[tuple[str, str], _Outcomes] = defaultdict(_Outcomes)
    if tables.settings("exec_scores")["paired"]:
        for row in rows:
            queries[row["track"], row["query_id"]].rows.append(row)
    # Failures come first, in case there is no room for every video.
    videos = copied_videos(tables, "exec", trials.sort_values("success", kind="stable")["video"].dropna())
    return [_case(row, queries[row["track"], row["query_id"]], videos.get(row["video"])) for row in rows]


def _case(row: Row, others: _Outcomes, video: Path | str | None) -> Case:
    facets: dict[str, str | tuple[str, ...]] = {
        "track": row["track"],
        "cell": row["cell"],
        "outcome": "success" if row["success"] else "failure",
        "status": "abstained" if row["abstained"] else row["status"],
    }
    if strata := tuple(stratum for stratum in row["strata"] if stratum != "all"):
        facets["stratum"] = strata
    if others.details:
        facets[_SOLVED_BY] = others.solved_by
    details = {
        "Answers": _answers(row),
        "Error": row["error"],
        "Under the strict rule": row["flip_reason"] and f"failure: {row['flip_reason']}",
        "False claim": row["claimed_done"] and not row["success"] and "the policy said that it had finished",
        "Metrics": "\n".join(f"{name}: {value}" for name, value in orjson.loads(row["metrics"] or "{}").items()),
        "Episode": row["episode_id"],
        "Video": isinstance(video, str) and f"{row['video']} is not shown: {video}",
    }
    return Case(
        f"exec-{digest([row[name] for name in (*_QUERY, 'cell', 'training_seed')])[:12]}",
        {},
        [Media(video)] if isinstance(video, Path) else [],
        texts={"Task": row["task"]} if row["task"] else {},
        facets=facets,
        details={heading: text for heading, text in details.items() if text} | others.details,
        to_review=False,
        title=f"{row['query_id']}, {_run(row)}",
    )


def _answers(row: Row) -> str | None:
    if row["answer_results"] is None:
        return None
    needs, results = orjson.loads(row["answer_scoring"]), orjson.loads(row["answer_results"])
    return "\n".join(f"{answer} ({_NEEDS[needs[answer]]}): {result}" for answer, result in results.items())
