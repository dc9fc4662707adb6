"""The lane's label files, and which of their votes are on rollouts that still exist."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import pandas as pd

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, file_digest
from scenebench_assets.formats.tables import Field
from scenebench_assets.labels.drops import LabelSet, LabelSpec
from scenebench_assets.world_model.settings import ONLY_MODEL, WorldModelSettings

VERDICTS = ("match", "under_commit", "over_commit", "object_lost")
MEANINGS = {
    "match": "the same objects are held and placed in both",
    "under_commit": "the prediction shows less progress than really happened",
    "over_commit": "the prediction shows more progress than really happened",
    "object_lost": "an object that matters has vanished or cannot be recognized in the prediction",
}
CASE_KEYS = ["episode_id", "n", "seed"]
KEYS = [*CASE_KEYS, "model"]
UNKNOWN = "no such rollout"

UNNAMED_SPEC = LabelSpec(
    "world_model",
    keys=[Field("episode_id", required=True), Field("n", "integer", required=True), Field("seed", "integer")],
    value=Field("verdict", "choice", required=True, blanks=True, choices=VERDICTS),
    evidence="rollout",
)
"""Of labels that name no model."""
SPEC = replace(UNNAMED_SPEC, keys=[*UNNAMED_SPEC.keys, Field("model")])


def as_meant(labels: LabelSet, settings: WorldModelSettings) -> LabelSet:
    """A blank seed means the study's first. An unnamed model may go by any one name in the files."""
    votes = labels.votes.fillna({"seed": settings.seeds[0]})
    if not settings.models:
        named = votes["model"].mask(votes["model"] == ONLY_MODEL)
        votes["model"] = named.mask(named.notna()) if named.nunique() == 1 else named
    return replace(labels, votes=votes)


def tied(
    labels: LabelSet,
    settings: WorldModelSettings,
    made: pd.DataFrame,
    tie: Callable[[LabelSet, pd.DataFrame], LabelSet],
) -> LabelSet:
    """As meant, and with the rollout that each judged. Among several models, an unnamed one needs a stored tie."""

    def evidence(spec: LabelSpec, votes: pd.DataFrame, cases: pd.DataFrame) -> pd.Series:
        return tie(replace(labels, spec=spec, votes=votes), cases).votes["rollout"]

    # By the name as it is written, so that the verdicts on a model that has been removed pass to no other.
    meant = as_meant(labels, settings).votes
    named = evidence(SPEC, meant.assign(model=labels.votes["model"]).dropna(subset="model"), made)
    meant["rollout"] = meant["rollout"].fillna(named)
    only = made if len(settings.model_names) == 1 else made.iloc[:0]
    meant["rollout"] = meant["rollout"].fillna(evidence(UNNAMED_SPEC, meant[meant["model"].isna()], only))
    return replace(labels, votes=meant)


def _is_on_its_model(votes: pd.DataFrame, cases: pd.DataFrame) -> pd.Series:
    """Whether each names one of today's models, which still draws the frames that it judged, if those are known."""
    keys = [*KEYS, "rollout"]
    is_drawn = pd.MultiIndex.from_frame(votes[keys]).isin(pd.MultiIndex.from_frame(cases[keys]))
    return votes["model"].isin(cases["model"]) & (votes["rollout"].isna() | is_drawn)


def with_models(votes: pd.DataFrame, cases: pd.DataFrame) -> pd.DataFrame:
    """A vote on frames that the model it names did not draw goes to each that did, as when models are renamed.

    Failing that, one that names no model is on the only one, and among several on none.
    """
    names, same = cases["model"].unique(), [*CASE_KEYS, "rollout"]
    drawn = cases.dropna(subset="rollout").astype(votes.dtypes[same].to_dict())[[*same, "model"]]
    stray = votes[~_is_on_its_model(votes, cases)]
    found = stray.reset_index(names="_at").merge(drawn.rename(columns={"model": "_drew"}), "left", same)
    # It does not displace what its rater says of those frames under the model's own name.
    said = pd.MultiIndex.from_frame(votes.drop(stray.index)[[*same, "rater", "model"]])
    is_said = pd.MultiIndex.from_frame(found[[*same, "rater", "_drew"]]).isin(said)
    found["_drew"] = found["_drew"].mask(is_said & found["model"].isin(names))
    found = found.drop_duplicates(["_at", "_drew"])
    found["model"] = found["_drew"].fillna(found["model"]).fillna(names[0] if len(names) == 1 else "")
    placed = pd.concat([votes.drop(stray.index), found.set_index("_at").drop(columns="_drew")])
    return placed.sort_index(kind="stable").reset_index(drop=True).astype({"model": "str"})


def under_todays_names(earlier: pd.DataFrame, votes: pd.DataFrame, cases: pd.DataFrame) -> pd.DataFrame:
    """An earlier `wm_review`, so that naming or renaming a model does not look like a loss of its labels."""
    same = [*CASE_KEYS, "judged"]
    earlier = earlier.reindex(columns=earlier.columns.union(["model", "judged"]))
    earlier = earlier.astype({"model": "str", "judged": "str"})
    today = votes.rename(columns={"rollout": "judged"}).drop_duplicates(same)
    found = earlier[same].merge(today, "left", same)["model"].set_axis(earlier.index)
    names, stays = cases["model"].unique(), _is_on_its_model(earlier.assign(rollout=earlier["judged"]), cases)
    blank = names[0] if len(names) == 1 else ""
    return earlier.assign(model=earlier["model"].where(stays, found).fillna(earlier["model"]).fillna(blank))


def cached_ties(votes: pd.DataFrame, cache: Cache) -> pd.Series:
    """The rollouts that release 0.3.0 noted in `out/cache/wm_labels/`, under the digest of each label file."""
    noted = {file: cache.get_json(digest(file_digest(Path(file)))) or {} for file in votes["_file"].unique()}
    rows = votes[["_file", "n", "seed", "episode_id"]].to_numpy()
    return pd.Series([noted[file].get(f"{n} {seed} {episode}") for file, n, seed, episode in rows], votes.index, "str")
