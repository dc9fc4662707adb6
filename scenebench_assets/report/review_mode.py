"""What review mode needs: the cases to label, and the labels that each rater has dropped."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, file_digest, stamp
from scenebench_assets.labels.evidence import same_case
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import Case, Review

_SET_ASIDE = "set aside"
"""In place of a version. The page counts each label whose version is none of today's."""


def review_data(
    tables: Published, lane: str, review: Review, cases: Sequence[Case], script: Callable[[object], str]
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
    for vote, case in _votes(tables, review, cases):
        if vote["rater"] and vote["rater_kind"] == "human":
            version = versions.get(case.id) if case else _SET_ASIDE
            row = [vote[name] for name in (*spec.key_names, "judged")]
            dropped[vote["rater"]].append((version, vote[spec.value.name], vote["labelled_at"], row, vote["replaces"]))
    return {
        "question": review.question,
        "meanings": review.meanings,
        "columns": [*columns, spec.value.name],
        "fewest": review.fewest,
        "count": len(queue),
        "queue": script(queue),
        "dropped": [(rater, script(votes)) for rater, votes in dropped.items()],
    }


def given_answers(tables: Published, review: Review, cases: Sequence[Case]) -> dict[str, str]:
    """By a case's id, a line for each answer on it that names who gave it."""
    raters: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for vote, case in _votes(tables, review, cases):
        if case:
            name = vote["rater"] or "an unnamed rater"
            raters[case.id][vote[review.spec.value.name]].append(
                name if vote["rater_kind"] == "human" else f"{name} (model)"
            )
    return {
        case: "\n".join(f"{answer}: {', '.join(names)}" for answer, names in given.items())
        for case, given in raters.items()
    }


def _row(case: Case, columns: Sequence[str]) -> list[str | int | None]:
    return [*map((case.key | case.evidence).get, columns)]


def _votes(tables: Published, review: Review, cases: Sequence[Case]) -> Iterator[tuple[dict[str, Any], Case | None]]:
    """Each dropped label, with its case if it holds for that as the report shows it. Its table may be older."""
    if review.table not in tables:
        return
    votes, keys = tables[review.table].query("rater_kind != 'machine'"), review.spec.key_names
    by_key = {tuple(_row(case, keys)): case for case in cases} if len(votes) else {}
    names = votes.columns.tolist()
    for values in votes.to_numpy(object, na_value=None).tolist():
        vote = dict(zip(names, values, strict=True))
        case = None if vote["unused"] else by_key.get(tuple(vote[key] for key in keys))
        (today,) = _row(case, [review.spec.evidence]) if case else (None,)
        has_changed = today and vote["judged"] and not same_case(vote["judged"], str(today))
        yield vote, None if has_changed else case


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
