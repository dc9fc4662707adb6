"""Labels that the last run had and the label folder no longer has, and the files from which they can be got back."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult
from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.core.files import write
from scenebench_assets.formats.tables import read_files
from scenebench_assets.labels.drops import LabelSet, LabelSpec, plain_name
from scenebench_assets.labels.evidence import CHANGED
from scenebench_assets.labels.latest import LABELLED_AT, REPLACES

KEPT = Check("labels_kept", "warn", "No label that a person gave has gone from the label folder.")


def keep_lost(earlier: pd.DataFrame, labels: LabelSet, folder: Path) -> None:
    """Write people's votes that `earlier`, a table of answers, has and `labels` lacks, as a label file in `folder`."""
    spec = labels.spec
    columns = [*spec.key_names, spec.value.name, spec.evidence, "rater", LABELLED_AT, REPLACES]
    earlier = earlier.rename(columns={"judged": spec.evidence}).reindex(columns=[*columns, "rater_kind", "unused"])
    # Without its tie, a label that was set aside would come back as one on today's case.
    fitting = earlier["unused"].isna() | ((earlier["unused"] == CHANGED) & earlier[spec.evidence].notna())
    people = earlier[fitting & (earlier["rater_kind"] == "human")]
    lost = _absent(people, labels)
    lost = lost[~lost["rater"].isin(_renamed(people, labels))]
    if len(lost):
        # An apostrophe keeps a spreadsheet from running a cell, and the reader takes it off.
        text = lost[columns].replace(r"^[=+@-]", r"'\g<0>", regex=True).to_csv(index=False)
        write(folder / f"{spec.lane}-{digest(text)[:12]}.csv", text.encode("utf-8-sig"))


def none_lost(files: Sequence[Path], labels: LabelSet) -> CheckResult:
    """Fails until the labels in the files that `keep_lost` wrote are back, or those files are deleted."""
    spec = labels.spec
    try:
        lost = _absent(read_files({path: {} for path in files}, spec.fields).fillna({"rater": ""}), labels)
    except InputError as error:
        return KEPT.failed(f"a file of lost labels cannot be read: {error}")
    if lost.empty:
        return KEPT.passed()
    names, lost = lost["_file"].unique(), lost.drop_duplicates([*spec.key_names, "rater"])
    whose = some(f"{rater or 'no name'}: {count:,}" for rater, count in lost["rater"].value_counts().items())
    return KEPT.failed(
        f"labels that have gone from labels/{spec.lane}/, and are not used: {len(lost):,} ({whose}). To get them "
        f"back, move {some(names)} into that folder. If you meant to remove them, delete it",
        lost[[*spec.key_names, spec.value.name, "rater"]],
    )


def _plain(raters: pd.Series) -> pd.Series:
    return raters.map({name: plain_name(name) for name in raters.unique()}).astype("str")


def _absent(votes: pd.DataFrame, labels: LabelSet) -> pd.DataFrame:
    """The votes of people who today have none on that case, or only an earlier and different one."""
    spec = labels.spec
    voter, value = [*spec.key_names, "rater"], spec.value.name

    def comparable(frame: pd.DataFrame) -> pd.DataFrame:
        """Times in UTC sort as text."""
        times = frame[LABELLED_AT].astype("str")
        exact = times.where(times.str.endswith("Z"))
        return frame[[*spec.key_names, value, REPLACES]].assign(rater=_plain(frame["rater"]), time=exact)

    today = comparable(labels.votes).sort_values("time").drop_duplicates(voter, keep="last")
    both = comparable(votes).merge(today, "left", voter, suffixes=("", "_today"))
    is_replaced = both["time_today"].isna() & (both[REPLACES].astype("str") == both[f"{value}_today"])
    is_undone = ((both["time"] > both["time_today"]) | is_replaced) & (both[value] != both[f"{value}_today"])
    return votes[(both[f"{value}_today"].isna() | is_undone).to_numpy()]


def _renamed(earlier: pd.DataFrame, labels: LabelSet) -> list[str]:
    """The raters who have gone, and whose every vote a rater with a new name has."""
    before, now = _plain(earlier["rater"]), _plain(labels.votes["rater"])
    gone = _by_rater(earlier[~before.isin(now)], labels.spec)
    new = _by_rater(labels.votes[~now.isin(before)], labels.spec) if gone else {}
    return [name for name, said in gone.items() if any(said <= theirs for theirs in new.values())]


def _by_rater(votes: pd.DataFrame, spec: LabelSpec) -> dict[str, set[tuple]]:
    said = votes[[*spec.key_names, spec.value.name, LABELLED_AT]].astype("str").fillna("")
    return {str(name): set(own.itertuples(index=False, name=None)) for name, own in said.groupby(votes["rater"])}
