"""Which episodes to train on."""

import json
from collections import defaultdict
from pathlib import Path

import pandas as pd
import pandera.pandas as pa

from scenebench_assets.audit.faults import FAULTS
from scenebench_assets.audit.labels import SUSPECT
from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.own_files import OwnFiles
from scenebench_assets.core.paths import file_stem
from scenebench_assets.core.schema import Table

EPISODE_KEY = ["source", "episode_index"]


class AuditKeep(Table):
    """An episode, and whether to train on it. `out/keep/<source>.json` lists the kept ones."""

    source: str = pa.Field(description="The source's name in `[audit.sources]`.")
    episode_index: int = pa.Field(ge=0, description="The episode's index in its source.")
    keep: bool = pa.Field(description="False if its own rows or videos have an error that is not in `accept`.")
    reasons: list[str] = pa.Field(description="Its errors, then its warnings and people's labels, as `check: detail`.")
    n_errors: int = pa.Field(ge=0, description="How many of the reasons are errors.")
    trim_start: int = pa.Field(ge=0, description="Idle frames to drop at its start.")
    trim_end: int = pa.Field(ge=0, description="Idle frames to drop at its end.")
    unchecked: list[str] = pa.Field(description="What could not be checked, and why. If any, it is not known clean.")

    class Config:
        name = "audit_keep"
        unique = EPISODE_KEY


def own_findings(findings: pd.DataFrame) -> pd.DataFrame:
    """Those about an episode's own rows and videos. One about a window depends on the sample, or on the trainer."""
    is_text = findings["check"].map(lambda check: FAULTS[check].area == "text").astype(bool)
    return findings[findings["episode_index"].notna() & findings["window_id"].isna() & ~is_text]


def worst_first(findings: pd.DataFrame) -> list[tuple[str, int]]:
    """The episodes with findings of their own, by their number of errors and then of warnings."""
    own = own_findings(findings)
    counts = own.assign(n_errors=own["severity"] == "error", n=1).groupby(EPISODE_KEY)[["n_errors", "n"]].sum()
    return list(counts.sort_values(["n_errors", "n"], ascending=False, kind="stable").index)


def choose_episodes(
    episodes: pd.DataFrame,
    videos: pd.DataFrame,
    findings: pd.DataFrame,
    labels: pd.DataFrame | None = None,
    folder: Path | None = None,
) -> TableResult:
    """`audit_keep`, from the four `audit_` tables of these names. The lists are written to `folder`."""
    reasons: dict[tuple[str, int], list[str]] = defaultdict(list)
    errors: dict[tuple[str, int], int] = defaultdict(int)
    for found in own_findings(findings).sort_values("severity", kind="stable").to_dict("records"):
        key = (found["source"], found["episode_index"])
        reasons[key].append(f"{found['check']}: {found['detail']}")
        errors[key] += found["severity"] == "error"
    if labels is not None:
        doubted = labels[labels["category"] == SUSPECT].groupby(EPISODE_KEY)["start_frame"].agg(["size", "min"])
        for (source, episode), n, first in doubted.itertuples():
            reasons[source, episode].append(
                f"{SUSPECT}: people gave this label to {n:,} of its windows, from frame {first}"
            )
    keys = list(zip(episodes["source"], episodes["episode_index"], strict=True))
    unseen = {
        (source, index): [f"video: {why}" for why in whys]
        for source, index, whys in videos[[*EPISODE_KEY, "unchecked"]].to_numpy()
    }
    n_errors = pd.array([errors.get(key, 0) for key in keys], "int64")
    frame = episodes[EPISODE_KEY].assign(
        keep=n_errors == 0,
        reasons=pd.array([reasons.get(key, []) for key in keys], object),
        n_errors=n_errors,
        trim_start=episodes["trim_start"],
        trim_end=episodes["trim_end"],
        unchecked=pd.array(
            [[*own, *unseen[key]] for key, own in zip(keys, episodes["unchecked"], strict=True)], object
        ),
    )
    return TableResult(frame, files=_write_lists(frame, folder) if folder else [])


def _write_lists(keep: pd.DataFrame, folder: Path) -> list[Path]:
    lists = {
        f"{file_stem(str(source))}.json": json.dumps(own.loc[own["keep"], "episode_index"].tolist()) + "\n"
        for source, own in keep.groupby("source")
    }
    return OwnFiles(folder, lambda path: False, record_beside=True).replace(lists)
