"""Which of a rater's answers on a case is the latest."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pandas as pd

from scenebench_assets.formats.tables import Field, row_error

LABELLED_AT = "labelled_at"
REPLACES = "replaces"
"""The answer that the rater saw and changed, where that one has no exact time to be compared with."""
_EXPORTED_AS = "exported_as"
"""The answer as review mode wrote it. A row that now says otherwise was corrected by hand."""
FIELDS = (Field(LABELLED_AT), Field(REPLACES), Field(_EXPORTED_AS))

_FURTHEST_ZONE = timedelta(hours=14)


@dataclass(frozen=True)
class _Time:
    """A date alone spans its day."""

    start: datetime
    end: datetime
    has_zone: bool

    def is_after(self, other: _Time) -> bool:
        doubt = timedelta() if self.has_zone == other.has_zone else _FURTHEST_ZONE
        return self.start > other.end + doubt


def _time(text: object) -> _Time | None:
    """None unless the year comes first, since 1/2/2027 is two different days."""
    try:
        written = str(text).replace("/", "-")
        moment = datetime.fromisoformat(written)
        start = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
        is_date = len(written) <= len("2027-01-08")
        return _Time(start, start + timedelta(days=1, microseconds=-1) if is_date else start, bool(moment.tzinfo))
    except ValueError, OverflowError:
        return None


def with_times(votes: pd.DataFrame, value: str) -> pd.DataFrame:
    """Times with a zone as UTC, and those that cannot be read as blank.

    A correction by hand keeps its row's time, so it is moved just after the answer that it corrects. Only such a
    row keeps its `exported_as`.
    """

    def plain(text: str, is_corrected: bool) -> str | None:
        if (time := _time(text)) is None:
            return None
        if not time.has_zone:
            return text.replace("/", "-")
        moment = time.start + timedelta(milliseconds=is_corrected)
        return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    dated = votes.dropna(subset=LABELLED_AT)
    is_corrected = votes[_EXPORTED_AS].notna() & (votes[_EXPORTED_AS] != votes[value])
    corrected = is_corrected[dated.index]
    times = pd.Series([*map(plain, dated[LABELLED_AT].tolist(), corrected.tolist(), strict=True)], dated.index, "str")
    return votes.assign(**{LABELLED_AT: times, _EXPORTED_AS: votes[_EXPORTED_AS].where(is_corrected)})


def latest_answers(votes: pd.DataFrame, value: str, same: list[str]) -> pd.DataFrame:
    """One of each set of votes that agree in the `same` columns. Raises where two differ and neither is the later."""
    votes = votes.sort_values(LABELLED_AT, ascending=False, kind="stable")
    distinct = votes.drop_duplicates([*same, value, LABELLED_AT])
    sets = distinct.groupby(same, dropna=False, sort=False).ngroup()
    contested = distinct[distinct[value].groupby(sets).transform("nunique") > 1]
    rivals: dict[int, list[dict]] = {}
    for number, row in zip(sets[contested.index], contested.reset_index(names="_at").to_dict("records"), strict=True):
        rivals.setdefault(number, []).append(row)
    beaten = [at for rows in rivals.values() for at in _superseded(rows, value)]
    return distinct.drop(beaten).drop_duplicates(same).sort_index().drop(columns=_EXPORTED_AS, errors="ignore")


def _superseded(rows: list[dict], value: str) -> list[int]:
    def follows(one: dict, other: dict) -> bool:
        ours, theirs = _time(one[LABELLED_AT]), _time(other[LABELLED_AT])
        if pd.notna(one.get(_EXPORTED_AS)) and pd.isna(other.get(_EXPORTED_AS)) and other[REPLACES] != one[value]:
            # A spreadsheet may have respelled the time of the row that was corrected, or there never was one.
            is_copy = other[value] == one[_EXPORTED_AS] or (ours is not None and ours == theirs)
            if is_copy and not (ours and theirs and theirs.is_after(ours)):
                return True
        if ours is None:
            return False
        if theirs and (ours.is_after(theirs) or theirs.is_after(ours) or theirs.has_zone):
            return ours.is_after(theirs)
        return ours.has_zone and one[REPLACES] == other[value]

    beaten = [row["_at"] for row in rows if any(follows(other, row) for other in rows)]
    first, *others = sorted((row for row in rows if row["_at"] not in beaten), key=lambda row: row["_at"])
    if second := next((row for row in others if row[value] != first[value]), None):
        who = f"rater {second['rater']}" if second["rater"] else "one rater (no `rater` column tells them apart)"
        raise row_error(
            second,
            f"{who} answers {second[value]} here and {first[value]} in {first['_file']}, row {first['_row']}. "
            f"Delete one row, or tell which is the later by a `{LABELLED_AT}` in each, such as 2027-01-08T14:05Z",
        )
    return beaten
