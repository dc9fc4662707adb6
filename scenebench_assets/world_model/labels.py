"""The lane's label files, and which of their votes are on rollouts that still exist."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, file_digest
from scenebench_assets.formats.tables import Field
from scenebench_assets.labels.drops import LabelSet, LabelSpec, label_set

VERDICTS = ("match", "under_commit", "over_commit", "object_lost")
MEANINGS = {
    "match": "the same objects are held and placed in both",
    "under_commit": "the prediction shows less progress than really happened",
    "over_commit": "the prediction shows more progress than really happened",
    "object_lost": "an object that matters has vanished or cannot be recognized in the prediction",
}
KEYS = ["episode_id", "n", "seed"]
UNKNOWN = "no such rollout"
REGENERATED = "the rollout has changed since it was judged"

SPEC = LabelSpec(
    "world_model",
    keys=[Field("episode_id", required=True), Field("n", "integer", required=True), Field("seed", "integer")],
    value=Field("verdict", "choice", required=True, blanks=True, choices=VERDICTS),
    extra=[Field("rollout")],
)


def fitting_votes(labels: LabelSet, cases: pd.DataFrame, first_seen: Cache) -> tuple[LabelSet, pd.DataFrame]:
    """The votes that may be used, with every `seed` filled in, and the other votes with a `reason`.

    `cases` is `wm_verdicts`, or any frame with its keys and `rollout`. `first_seen` is the cache `wm_labels`.
    A blank seed means the first one. A vote that names no `rollout` is on the one that existed when its file, with
    that content, was first read.
    """
    votes = labels.votes.fillna({"seed": cases["seed"].iloc[0] if len(cases) else 0})
    now = cases[[*KEYS, "rollout"]].rename(columns={"rollout": "current"}).astype({"episode_id": "str"})
    votes = votes.merge(now, how="left", on=KEYS, indicator="found")
    current = votes["current"].astype("str")
    judged = votes["rollout"].fillna(_first_seen(votes, first_seen))
    reason = pd.Series(None, votes.index, "str").mask(current.notna() & (judged != current), REGENERATED)
    reason = reason.mask(votes["found"] != "both", UNKNOWN)
    votes = votes.drop(columns=["current", "found"])
    # With the rollout made the same, a rater who answered twice for it is caught, and never counted twice.
    kept = label_set(votes.assign(rollout=current)[reason.isna()], SPEC)
    return replace(labels, votes=kept.votes), votes.assign(reason=reason)[reason.notna()].reset_index(drop=True)


def _first_seen(votes: pd.DataFrame, memory: Cache) -> pd.Series:
    rollouts = votes["current"].astype("str")
    for file, rows in votes[votes["rollout"].isna() & rollouts.notna()].groupby("_file"):
        if Path(str(file)).is_file():
            key = digest(file_digest(Path(str(file))))
            cases = [f"{row.n} {row.seed} {row.episode_id}" for row in rows.itertuples()]
            known = memory.get_json(key) or {}
            seen = dict(zip(cases, rows["current"], strict=True)) | known
            if seen != known:
                memory.put_json(key, seen)
            rollouts[rows.index] = [seen[case] for case in cases]
    return rollouts
