"""Reading a label folder as one set of votes, and deciding each case."""

import time
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import sleep

import pandas as pd
import psutil

from scenebench_assets.core.digests import digest, file_digest, stamps
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.core.paths import expand
from scenebench_assets.core.settings import Renames
from scenebench_assets.formats.tables import Field, read_files, typed
from scenebench_assets.labels import latest

ROUND = "round"
"""The optional column whose new value says that a row was judged again, although its answer is the same."""
_QUIET_S = 1.0
_PATIENCE_S = 60.0
_RATER = (Field("rater"), Field("rater_kind", "choice", choices=("human", "model")))


@dataclass(frozen=True)
class LabelSpec:
    """The columns of one lane's label files."""

    lane: str
    keys: Sequence[Field]
    value: Field
    """A required `choice` that allows blanks."""
    evidence: str = "case_digest"
    """The optional column that says what a vote judged. Review mode fills it in."""

    @property
    def key_names(self) -> list[str]:
        return [key.name for key in self.keys]

    @property
    def voter(self) -> list[str]:
        """The columns that say who voted on which case."""
        return [*self.key_names, "rater", "rater_kind"]

    @property
    def fields(self) -> list[Field]:
        return [*self.keys, self.value, Field(self.evidence), Field(ROUND), *_RATER, *latest.FIELDS]


@dataclass(frozen=True)
class LabelSet:
    spec: LabelSpec
    votes: pd.DataFrame
    """One row for each rater and case: the spec's columns, `rater`, `rater_kind`, `_file` and `_row`."""
    digest: str = ""
    """Of the files' contents. Empty without files."""
    files: Sequence[str] = ()

    def leaders(self, rater_kind: str = "human") -> pd.DataFrame:
        """A row for each value with the most of such raters' votes on a case, and the case's `n_votes`."""
        keys, value = self.spec.key_names, self.spec.value.name
        votes = self.votes[self.votes["rater_kind"] == rater_kind]
        tally = votes.groupby([*keys, value], dropna=False).size().rename("count").reset_index()
        cases = tally.groupby(keys, dropna=False)["count"]
        return tally.assign(n_votes=cases.transform("sum"))[tally["count"] == cases.transform("max")]

    def decided(self, rater_kind: str = "human") -> pd.DataFrame:
        """For each case that such raters voted on: its keys, the majority's value (blank on a tie) and `n_votes`."""
        keys, value, leaders = self.spec.key_names, self.spec.value.name, self.leaders(rater_kind)
        leaders[value] = leaders[value].mask(leaders.duplicated(keys, keep=False))
        return leaders.drop_duplicates(keys)[[*keys, value, "n_votes"]].reset_index(drop=True)


def label_set(frame: pd.DataFrame, spec: LabelSpec, content_digest: str = "", files: Sequence[str] = ()) -> LabelSet:
    """Votes from rows. A blank is no vote, rows that name no rater are all one rater's, and the latest answer wins."""
    value = spec.value.name
    votes = typed(frame, spec.fields).dropna(subset=value).fillna({"rater": "", "rater_kind": "human"})
    votes["rater"] = _one_spelling(votes["rater"])
    votes = latest.with_times(votes[[*(wanted.name for wanted in spec.fields), "_file", "_row"]], value)
    # Votes on two versions of a case do not contradict each other.
    votes = latest.latest_answers(votes, value, [*spec.voter, spec.evidence, ROUND])
    return LabelSet(spec, votes.reset_index(drop=True), content_digest, files)


def plain_name(rater: str) -> str:
    """`Min Kim` and `min  kim` are one person, who must not vote twice."""
    return " ".join(unicodedata.normalize("NFKC", rater).casefold().split())


def _one_spelling(names: pd.Series) -> pd.Series:
    plain = {name: plain_name(name) for name in names.unique()}
    return names.groupby(names.map(plain)).transform("first")


def read_labels(folder: Path, spec: LabelSpec, renames: Renames | None = None, encoding: str | None = None) -> LabelSet:
    """All files in a folder, which may be empty or absent. Notes (`.md`) may lie beside them."""
    files = [path for path in expand(folder) if path.suffix.lower() != ".md"]
    rows = read_files({path: {} for path in files}, spec.fields, renames, encoding=encoding)
    content = digest(sorted(file_digest(path) for path in files)) if files else ""
    return label_set(rows, spec, content, [path.relative_to(folder).as_posix() for path in files])


def open_for_writing(folder: Path) -> set[Path]:
    """The files that a process on this machine is still writing."""
    files = {path.resolve() for path in expand(folder)}
    with suppress(FileNotFoundError):
        if any(path.stat().st_size == 0 for path in files):
            # A file being overwritten is emptied first, and shows as open only once the disk has done that.
            sleep(_QUIET_S)
    busy: set[Path] = set()
    for process in psutil.process_iter() if files else ():
        with suppress(psutil.Error):
            # A spreadsheet program holds its finished file open as `r+` for as long as it is on screen.
            busy |= files & {
                Path(file.path) for file in process.open_files() if getattr(file, "mode", "") in ("w", "a", "a+")
            }
    return busy


def _just_changed(folder: Path) -> set[Path]:
    """Catches writers that cannot be seen from here, such as another machine's."""
    try:
        return {path for path in expand(folder) if abs(time.time() - path.stat().st_mtime) < _QUIET_S}
    except FileNotFoundError:
        return {folder}


def when_written(folder: Path, read: Callable[[], LabelSet]) -> LabelSet:
    """Call `read` once nothing is writing to the folder, and again if something began to meanwhile."""
    deadline = time.monotonic() + _PATIENCE_S
    while True:
        before = stamps(expand(folder))
        if not (busy := _just_changed(folder) or open_for_writing(folder)):
            try:
                labels = read()
                if stamps(expand(folder)) == before:
                    return labels
            except InputError, OSError:
                if stamps(expand(folder)) == before:
                    raise
        if time.monotonic() > deadline:
            names = some(path.name for path in busy or [folder])
            raise InputError(f"still being written after {_PATIENCE_S:.0f} s: {names}", folder)
        sleep(0.2)
