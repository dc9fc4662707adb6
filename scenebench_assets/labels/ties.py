"""The evidence behind label rows that name none: what their case showed when each row was first read."""

from collections import defaultdict
from pathlib import Path
from typing import Literal

import orjson
import pandas as pd
from pydantic import BaseModel, ValidationError

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.labels.drops import ROUND, LabelSpec, plain_name
from scenebench_assets.labels.evidence import todays


class _Ties(BaseModel):
    format: Literal[1] = 1
    ties: dict[str, str] = {}
    """By a row's case, answer, round and rater, as a JSON list."""


def tied(
    votes: pd.DataFrame, spec: LabelSpec, cases: pd.DataFrame, path: Path, noted: pd.Series | None = None
) -> pd.DataFrame:
    """The votes with their evidence filled in from the file at `path`, which gains the rows that are new.

    A row is known by what it says, so moving it or saving its file again changes nothing, and a mended row is new.
    A new row is tied to today's evidence, unless `noted` has earlier evidence for it.
    """
    stored = _read(path)
    ties, today = dict(stored.ties), todays(votes, spec, cases)
    rows = votes.loc[votes[spec.evidence].isna(), [*spec.key_names, spec.value.name, ROUND, "rater"]]
    # Whoever adds the column for a second round is likely to mark the other rows as the first.
    rows[ROUND] = rows[ROUND].mask(rows[ROUND].isin(["0", "1"]))
    said = rows.astype(object).where(rows.notna(), "").to_numpy().tolist()
    names = [_name(*row, plain_name(rater)) for *row, rater in said]
    gone = defaultdict(list)
    for name in sorted(ties.keys() - set(names)):
        gone[_name(*orjson.loads(name)[:-1])].append(name)
    first = today if noted is None else noted.fillna(today)
    for name, (*row, _), evidence in zip(names, said, first[rows.index], strict=True):
        if name not in ties:
            # A rater who is named, or named otherwise, still gave the same judgement.
            if same := gone[_name(*row)]:
                ties[name] = ties.pop(same.pop())
            elif pd.notna(evidence):
                ties[name] = evidence
    if ties != stored.ties:
        write(path, _Ties(ties=dict(sorted(ties.items()))).model_dump_json(indent=0) + "\n")
    found = pd.Series([ties.get(name) for name in names], rows.index, "str")
    return votes.assign(**{spec.evidence: votes[spec.evidence].fillna(found)})


def _name(*parts: object) -> str:
    return orjson.dumps(parts).decode()


def _read(path: Path) -> _Ties:
    try:
        return _Ties.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return _Ties()
    except ValidationError as error:
        problem = "this record of what each label judged is damaged, or from a later release"
        raise InputError(f"{problem}. Restore it, or delete it to take all labels as given today", path) from error
