"""Whether another track, such as a simulator's, ranks the cells as the reference track does."""

import pandas as pd

from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.execution.schemas import ExecTrackAgreement
from scenebench_assets.stats.proportions import effective_n
from scenebench_assets.stats.rankings import agreement


def compare_tracks(summary: pd.DataFrame, reference_track: str) -> TableResult:
    """The `exec_track_agreement` table, from `exec_summary`. It is over the cells that have a rank on both tracks."""
    if reference_track not in (tracks := list(summary["track"].unique())):
        raise InputError(f"[exec] reference_track: there is no track {reference_track!r}. There are: {some(tracks)}")
    n = effective_n(*(summary[name].to_numpy() for name in ("sr_c", "ci_low", "ci_high")))
    rates = summary[["track", "stratum", "cell", "sr_c"]].assign(n=n)[summary["unranked"].isna()]
    is_reference = rates["track"] == reference_track
    both = rates[~is_reference].merge(rates[is_reference], on=["stratum", "cell"], suffixes=("", "_reference"))
    rows = []
    for (track, stratum), cells in both.groupby(["track", "stratum"], sort=False):
        if len(cells) > 1:
            found = agreement(*(cells[name].to_numpy() for name in ("sr_c_reference", "n_reference", "sr_c", "n")))
            ran = summary["track"].isin([track, reference_track]) & (summary["stratum"] == stratum)
            left_out = summary.loc[ran, "cell"].nunique() - len(cells)
            rows.append([track, stratum, len(cells), left_out, *found["mmrv"], *found["pearson"]])
    frame = pd.DataFrame(rows, columns=list(ExecTrackAgreement.to_schema().columns))
    return TableResult(frame, facts={"reference_track": reference_track})
