"""The lane's label files, and which of their votes are on rollouts that still exist."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, file_digest
from scenebench_assets.formats.tables import Field
from scenebench_assets.labels.drops import LabelSet, LabelSpec

VERDICTS = ("match", "under_commit", "over_commit", "object_lost")
MEANINGS = {
    "match": "the same objects are held and placed in both",
    "under_commit": "the prediction shows less progress than really happened",
    "over_commit": "the prediction shows more progress than really happened",
    "object_lost": "an object that matters has vanished or cannot be recognized in the prediction",
}
KEYS = ["episode_id", "n", "seed"]
UNKNOWN = "no such rollout"

SPEC = LabelSpec(
    "world_model",
    keys=[Field("episode_id", required=True), Field("n", "integer", required=True), Field("seed", "integer")],
    value=Field("verdict", "choice", required=True, blanks=True, choices=VERDICTS),
    evidence="rollout",
)


def with_seeds(labels: LabelSet, first: int) -> LabelSet:
    """A blank seed means the study's first."""
    return replace(labels, votes=labels.votes.fillna({"seed": first}))


def cached_ties(votes: pd.DataFrame, cache: Cache) -> pd.Series:
    """The rollouts that release 0.3.0 noted in `out/cache/wm_labels/`, under the digest of each label file."""
    noted = {file: cache.get_json(digest(file_digest(Path(file)))) or {} for file in votes["_file"].unique()}
    rows = votes[["_file", "n", "seed", "episode_id"]].to_numpy()
    return pd.Series([noted[file].get(f"{n} {seed} {episode}") for file, n, seed, episode in rows], votes.index, "str")
