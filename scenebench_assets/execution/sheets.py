"""Wide sheets, in which each of several columns holds the outcomes of one cell, suite or track."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import pandas as pd

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.execution.counts import DASHES, WIDE_VALUE
from scenebench_assets.execution.inputs import refuse_blanks
from scenebench_assets.execution.settings import Words
from scenebench_assets.execution.words import translated
from scenebench_assets.formats.cells import normalized


@dataclass(frozen=True)
class Wide:
    target: str
    """The column that the sheet's headers are values of."""
    headers: dict[str, str]
    """Each value's header, `normalized`."""

    @classmethod
    def of(cls, wide: Mapping[str, str], across: Mapping[str, Sequence[str] | Mapping[str, str]]) -> Self | None:
        """From the two settings, of which one at most is given."""
        for target, given in ({"cell": wide} if wide else across).items():
            headers = given if isinstance(given, Mapping) else {header: header for header in given}
            return cls(normalized(target), {value: normalized(header) for value, header in headers.items()})
        return None


def lengthened(
    rows: pd.DataFrame, wide: Wide, own: Sequence[str], strata: Sequence[str], words: Words, has_n: bool
) -> pd.DataFrame:
    """A row for each cell of the sheet, with its outcome in `success` or, as a count or rate, in `WIDE_VALUE`.

    A column in `own`, such as `time`, is taken from `ours_time` where the sheet has that beside `ours_success`.
    """
    for header in wide.headers.values():
        if header not in rows:
            found = some((name for name in rows if not name.startswith("_") and rows[name].notna().any()), 20)
            setting = "wide" if wide.target == "cell" else "across"
            problem = f"[exec.{setting}] names the column `{header}`, which is absent. There are: {found}"
            raise InputError(problem, rows["_file"].iloc[0])
    if wide.target == "cell":
        # A row is one trial of every cell.
        numbers = pd.Series(range(1, len(rows) + 1), rows.index).astype("str")
        rows = rows.assign(query_id=rows["query_id"].fillna("row " + numbers))
    shared = rows.drop(columns=[*wide.headers.values()]).reindex(columns=rows.columns).astype(rows.dtypes)
    parts = [
        shared.assign(**_own_columns(rows, value, header, own), **{wide.target: value, WIDE_VALUE: rows[header]})
        for value, header in wide.headers.items()
    ]
    long = pd.concat(parts, ignore_index=True)
    long[WIDE_VALUE] = text = long[WIDE_VALUE].mask(long[WIDE_VALUE].isin(DASHES))
    numeric = text.str.fullmatch(r"[\d.,%/\s]+")
    unknown = translated(text, "success", words)[1]
    # Among yes and no, an odd number is a slip or a partial score.
    mostly_numbers = (numeric & unknown).sum() > (text.notna() & ~unknown).sum()
    if mostly_numbers or (numeric.any() and (has_n or long["n_trials"].notna().any())):
        return long.assign(query_id=long["query_id"].mask(long["query_id"].str.fullmatch(r"row \d+")))
    refuse_blanks(long[text.notna()], strata)
    return long[_was_run(long, wide.target, strata)].assign(success=text).drop(columns=WIDE_VALUE)


def _own_columns(rows: pd.DataFrame, value: str, header: str, own: Sequence[str]) -> dict[str, pd.Series]:
    stems = dict.fromkeys((normalized(value), header, header.replace("_success", "").replace("success_", "")))
    spellings = {name: [text for stem in stems for text in (f"{stem}_{name}", f"{name}_{stem}")] for name in own}
    return {name: rows[found[0]] for name in own if (found := [text for text in spellings[name] if text in rows])}


def _was_run(long: pd.DataFrame, target: str, strata: Sequence[str]) -> pd.Series:
    """A column may end early, in the sheet or in a stratum. A blank above its end is a missing result."""
    groups = [long[name] for name in dict.fromkeys((target, "_file", "task", *strata)) if name in long]
    given = long[WIDE_VALUE].notna() | long["error"].notna()
    return given[::-1].groupby([names[::-1] for names in groups], dropna=False).cummax()[::-1]
