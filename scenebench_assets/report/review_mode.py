"""What review mode needs: the cases to label, and the labels that each rater has dropped."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, file_digest, stamp
from scenebench_assets.labels.evidence import same_case
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Case, Review

_SET_ASIDE = "set aside"
"""In place of a version. The page counts each label whose version is none of today's."""


@dataclass(frozen=True)
class Vote:
    """A dropped label."""

    case: Case | None
    """None unless the label holds for a case as the report shows it."""
    rater: str
    is_human: bool
    answer: str
    row: list[Any]
    """Its case's keys, and what it judged."""
    labelled_at: str | None
    replaces: str | None


def dropped_votes(tables: Published, review: Review, cases: Sequence[Case]) -> list[Vote]:
    if review.table not in tables:
        return []
    spec, table = review.spec, tables[review.table].query("rater_kind != 'machine'")
    by_key = {tuple(_row(case, spec.key_names)): case for case in cases} if len(table) else {}

    @cache
    def case_of(*row: Any) -> Case | None:
        """The table of labels may be older than the cases."""
        *keys, judged = row
        case = by_key.get(tuple(keys))
        (today,) = _row(case, [spec.evidence]) if case else (None,)
        return None if today and judged and not same_case(judged, str(today)) else case

    columns = ["unused", "rater", "rater_kind", spec.value.name, "labelled_at", "replaces", *spec.key_names, "judged"]
    return [
        Vote(None if unused else case_of(*row), rater, kind == "human", answer, row, at, replaces)
        for unused, rater, kind, answer, at, replaces, *row in table[columns].to_numpy(object, na_value=None).tolist()
    ]


def review_data(
    tables: Published,
    lane: str,
    review: Review,
    cases: Sequence[Case],
    votes: list[Vote],
    script: Callable[[object], str],
) -> dict[str, Any] | None:
    """None if no case is to be labelled. Each rater's labels are a script apart, which only that rater loads."""
    spec = review.spec
    if not (versions := _versions(tables, lane, [case for case in cases if case.to_review])):
        return None
    columns = [*spec.key_names, spec.evidence]
    queue = [
        {"position": at, "version": versions[case.id], "rank": case.review_rank, "row": _row(case, columns)}
        for at, case in enumerate(cases)
        if case.to_review
    ]
    dropped = defaultdict(list)
    for vote in votes:
        if vote.rater and vote.is_human:
            version = versions.get(vote.case.id) if vote.case else _SET_ASIDE
            dropped[vote.rater].append((version, vote.answer, vote.labelled_at, vote.row, vote.replaces))
    return {
        "question": review.question,
        "meanings": review.meanings,
        "columns": [*columns, spec.value.name],
        "fewest": review.fewest,
        "count": len(queue),
        "queue": script(queue),
        "dropped": [(rater, script(own)) for rater, own in dropped.items()],
    }


def given_answers(votes: list[Vote]) -> dict[str, str]:
    """By a case's id, a line for each answer on it that names who gave it."""
    raters: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for vote in votes:
        if vote.case:
            name = vote.rater or "an unnamed rater"
            raters[vote.case.id][vote.answer].append(name if vote.is_human else f"{name} (model)")
    return {
        case: "\n".join(f"{answer}: {', '.join(names)}" for answer, names in given.items())
        for case, given in raters.items()
    }


def _row(case: Case, columns: Sequence[str]) -> list[str | int | None]:
    return [*map((case.key | case.evidence).get, columns)]


def _versions(tables: Published, lane: str, cases: Sequence[Case]) -> dict[str, str]:
    """A digest of all that a rater sees of each case. A label saved in the browser holds for that version alone."""
    memory, key, folder = Cache(tables.out / "cache" / "report"), digest("media", lane), tables.out / "report"
    known = memory.get_json(key) or {}
    stamps = {path: stamp(path) for case in cases for path in (folder / media.path for media in case.media)}
    names = {path: f"{path} {mark}" for path, mark in stamps.items() if mark != "missing"}
    contents = {name: known.get(name) or file_digest(path) for path, name in names.items()}
    if contents != known:
        memory.put_json(key, contents)

    def version(case: Case) -> str:
        seen = [contents.get(names.get(folder / media.path, "")) for media in case.media]
        return digest(case.key, case.texts, seen)[:16]

    return {case.id: version(case) for case in cases}
