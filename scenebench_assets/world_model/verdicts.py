"""The verdict on each rollout: people's where there is one, else a model's."""

from collections import Counter
from collections.abc import Iterable

import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.formats.tables import refuse_repeats, typed
from scenebench_assets.labels.drops import LabelSet, label_set
from scenebench_assets.labels.evidence import CURRENT, all_current, within
from scenebench_assets.world_model.horizon import imagined_s
from scenebench_assets.world_model.labels import KEYS, SPEC, UNKNOWN, VERDICTS, with_seeds
from scenebench_assets.world_model.schemas import NO_MATCH, SOURCES
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.sources import FIELDS

KNOWN = Check("labels_known", "warn", "Every label names an episode, condition and seed of the study.")
COVERED = Check("all_judged", "warn", "Every rollout that was made has a verdict.")
UNTIED = Check("no_ties", "warn", "Raters are never evenly split on whether a rollout is a match.")
WHOLE = Check("whole_horizons", "warn", "Each condition's final frame ends its longest stretch of imagination.")
CHECKS = [KNOWN, CURRENT, COVERED, UNTIED, WHOLE]


def wm_verdicts(
    settings: WorldModelSettings,
    episodes: pd.DataFrame,
    labels: LabelSet | pd.DataFrame,
    rollouts: pd.DataFrame | None = None,
    judged: pd.DataFrame | None = None,
) -> TableResult:
    """`episodes` needs `episode_id` and `success`, and `labels` may be a frame like a label file."""
    labels = label_set(labels, SPEC) if isinstance(labels, pd.DataFrame) else labels
    cases = _planned(settings, episodes)
    made = cases[KEYS].assign(rollout=None) if rollouts is None else rollouts[[*KEYS, "rollout"]]
    cases = cases.merge(made.astype({"episode_id": "str", "rollout": "str"}), how="left", on=KEYS, validate="1:1")
    failed = cases["rollout"].isna() & (rollouts is not None)
    usable, misfits = within(with_seeds(labels, settings.seeds[0]), cases, UNKNOWN)

    votes = usable.votes.assign(source=usable.votes["rater_kind"])
    if judged is not None:
        votes = pd.concat([votes, judged.dropna(subset="verdict").assign(source="judge")])
    cast = votes.groupby([*KEYS, "source"])["verdict"].agg(list).to_dict()
    decisions = [
        {"status": "failed"} if lost else _decision({source: cast.get((*key, source)) for source in SOURCES})
        for key, lost in zip(cases[KEYS].itertuples(index=False), failed, strict=True)
    ]
    decided = pd.DataFrame(decisions, columns=["status", "verdict", "source", "readings"], dtype=object)
    frame = cases.join(decided.astype({"status": "str", "verdict": "str", "source": "str"}))

    shown = misfits[[*KEYS, "_file", "_row"]]
    outcomes = [
        KNOWN.none_of(shown[misfits["reason"] == UNKNOWN], "labels not used, as the study has no such rollout"),
        all_current(usable, misfits),
        COVERED.none_of(frame.loc[frame["status"] == "unjudged", KEYS], "rollouts without a verdict"),
        UNTIED.none_of(frame.loc[frame["status"] == "tied", KEYS], "ties, which a further rater would settle"),
        _whole_horizons(settings),
    ]
    facts = {"label_source": source_of(frame), "label_digest": labels.digest, "n_labels_unused": len(misfits)}
    return TableResult(frame, outcomes, facts)


def _decision(votes: dict[str, list[str] | None]) -> dict[str, object]:
    """By the first source that voted. A tie between people stands: it is not for a machine to break."""
    for source, cast in votes.items():
        if cast:
            readings = _readings(cast)
            if len(readings) == 1:
                return {"status": "judged", "verdict": readings[0], "source": source, "readings": readings}
            if "match" in readings:
                return {"status": "tied", "source": source, "readings": readings}
            return {"status": "judged", "verdict": NO_MATCH, "source": source, "readings": readings}
    return {"status": "unjudged"}


def _readings(votes: Iterable[str]) -> list[str]:
    """The verdicts that the votes leave standing: first match against all the others, then those among themselves."""
    others = Counter(votes)
    matches = others.pop("match", 0)
    if matches > others.total():
        return ["match"]
    leaders = [verdict for verdict in VERDICTS if others[verdict] == max(others.values())]
    return ["match", *leaders] if matches == others.total() else leaders


def _whole_horizons(settings: WorldModelSettings) -> CheckResult:
    final_s = {n: imagined_s(settings, n, settings.steps) for n in settings.n}
    short = [
        f"N = {n} for {seconds:.2f} s and not {settings.horizon_s(n):.2f} s"
        for n, seconds in final_s.items()
        if seconds < settings.horizon_s(n)
    ]
    if not short:
        return WHOLE.passed()
    return WHOLE.failed(
        f"verdicts count for the time that their final frame was imagined: {', '.join(short)}. "
        "To judge the longer horizon, make `steps` a multiple of N × `chunk`"
    )


def source_of(verdicts: pd.DataFrame) -> str:
    """The one source of these verdicts, or `mixed`, or `none`."""
    sources = verdicts["source"].dropna().unique()
    return str(sources[0]) if len(sources) == 1 else "mixed" if len(sources) else "none"


def _planned(settings: WorldModelSettings, episodes: pd.DataFrame) -> pd.DataFrame:
    columns = ["episode_id", "success", "dynamic"]
    known = typed(episodes.filter(columns), FIELDS)
    refuse_repeats(known, ["episode_id"])
    conditions = pd.MultiIndex.from_product([settings.n, settings.seeds], names=["n", "seed"]).to_frame(index=False)
    return known[columns].astype({"success": bool}).merge(conditions, how="cross")
