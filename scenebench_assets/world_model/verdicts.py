"""The verdict on each rollout: people's where there is one, else a model's."""

import pandas as pd

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.checks import Built, Check
from scenebench_assets.formats.tables import typed
from scenebench_assets.labels.drops import LabelSet, label_set
from scenebench_assets.world_model.labels import KEYS, REGENERATED, SPEC, UNKNOWN, fitting_votes
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.sources import FIELDS, refuse_repeats

KNOWN = Check("labels_known", "warn", "Every label names an episode, condition and seed of the study.")
CURRENT = Check("labels_current", "warn", "No label is on a rollout that has since been regenerated.")
COVERED = Check("all_judged", "warn", "Every rollout that was made has a verdict.")
CHECKS = [KNOWN, CURRENT, COVERED]


def wm_verdicts(
    settings: WorldModelSettings,
    episodes: pd.DataFrame,
    labels: LabelSet | pd.DataFrame,
    rollouts: pd.DataFrame | None = None,
    judged: pd.DataFrame | None = None,
    first_seen: Cache | None = None,
) -> Built:
    """`episodes` needs `episode_id` and `success`, and `labels` may be a frame like a label file."""
    labels = label_set(labels, SPEC) if isinstance(labels, pd.DataFrame) else labels
    cases = _planned(settings, episodes)
    made = cases[KEYS].assign(rollout=None) if rollouts is None else rollouts[[*KEYS, "rollout"]]
    cases = cases.merge(made.astype({"episode_id": "str", "rollout": "str"}), how="left", on=KEYS, validate="1:1")
    failed = cases["rollout"].isna() & (rollouts is not None)
    usable, misfits = fitting_votes(labels, cases, first_seen or Cache())

    answers = {"human": usable.decided("human"), "model": usable.decided("model")}
    if judged is not None:
        answers["judge"] = judged.dropna(subset="verdict")
    ranked = pd.concat(given[[*KEYS, "verdict"]].assign(source=source) for source, given in answers.items())
    # A tie between people stands: it is not for a machine to break.
    best = ranked.drop_duplicates(KEYS).astype({"episode_id": "str", "n": "int64", "seed": "int64", "source": "str"})
    frame = cases.merge(best, how="left", on=KEYS)
    frame.loc[failed, ["verdict", "source"]] = None
    frame["status"] = pd.Series("judged", frame.index).case_when(
        [(failed, "failed"), (frame["source"].isna(), "unjudged"), (frame["verdict"].isna(), "tied")]
    )

    shown = misfits[[*KEYS, "_file", "_row"]]
    outcomes = [
        KNOWN.none_of(shown[misfits["reason"] == UNKNOWN], "labels not used, as the study has no such rollout"),
        CURRENT.none_of(shown[misfits["reason"] == REGENERATED], "labels not used, as their rollout has changed"),
        COVERED.none_of(frame.loc[frame["status"].isin(["unjudged", "tied"]), KEYS], "rollouts without a verdict"),
    ]
    facts = {"label_source": source_of(frame), "label_digest": labels.digest, "n_labels_unused": len(misfits)}
    return Built(frame, outcomes, facts)


def source_of(verdicts: pd.DataFrame) -> str:
    """The one source of these verdicts, or `mixed`, or `none`."""
    sources = verdicts.loc[verdicts["verdict"].notna(), "source"].unique()
    return str(sources[0]) if len(sources) == 1 else "mixed" if len(sources) else "none"


def _planned(settings: WorldModelSettings, episodes: pd.DataFrame) -> pd.DataFrame:
    columns = ["episode_id", "success", "dynamic"]
    known = typed(episodes.filter(columns), FIELDS)
    refuse_repeats(known)
    conditions = pd.MultiIndex.from_product([settings.n, settings.seeds], names=["n", "seed"]).to_frame(index=False)
    return known[columns].astype({"success": bool}).merge(conditions, how="cross")
