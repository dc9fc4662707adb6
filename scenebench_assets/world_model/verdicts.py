"""The verdict on each rollout: people's where there is one, else a model's."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.errors import some
from scenebench_assets.formats.tables import refuse_repeats, typed
from scenebench_assets.labels.drops import LabelSet, label_set
from scenebench_assets.labels.evidence import CURRENT, all_current, within
from scenebench_assets.world_model.horizon import imagined_s
from scenebench_assets.world_model.labels import CASE_KEYS, KEYS, SPEC, UNKNOWN, VERDICTS, as_meant, with_models
from scenebench_assets.world_model.schemas import NO_MATCH, SOURCES
from scenebench_assets.world_model.settings import ONLY_MODEL, WorldModelSettings
from scenebench_assets.world_model.sources import FIELDS

KNOWN = Check("labels_known", "warn", "Every label names an episode, condition, seed and model of the study.")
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
    """`episodes` needs only `episode_id`, and `labels` may be a frame like a label file."""
    settings = settings.fitted(episodes)
    labels = label_set(labels, SPEC) if isinstance(labels, pd.DataFrame) else labels
    cases = _planned(settings, episodes)
    made = cases[KEYS].assign(rollout=None) if rollouts is None else _named(rollouts)[[*KEYS, "rollout"]]
    cases = cases.merge(made.astype({"episode_id": "str", "rollout": "str"}), how="left", on=KEYS, validate="1:1")
    failed = cases["rollout"].isna() & (rollouts is not None)
    labels = as_meant(labels, settings)
    usable, misfits = within(replace(labels, votes=with_models(labels.votes, cases)), cases, UNKNOWN)

    votes = usable.votes.assign(source=usable.votes["rater_kind"])
    if judged is not None:
        votes = pd.concat([votes, _named(judged).dropna(subset="verdict").assign(source="judge")])
    cast = votes.groupby([*KEYS, "source"])["verdict"].agg(list).to_dict()
    decisions = [
        {"status": "failed"} if lost else _decision({source: cast.get((*key, source)) for source in SOURCES})
        for key, lost in zip(cases[KEYS].itertuples(index=False), failed, strict=True)
    ]
    decided = pd.DataFrame(decisions, columns=["status", "verdict", "source", "readings"], dtype=object)
    frame = cases.join(decided.astype({"status": "str", "verdict": "str", "source": "str"}))

    keys, unknown = KEYS if settings.models else CASE_KEYS, misfits[misfits["reason"] == UNKNOWN]
    outcomes = [
        KNOWN.none_of(unknown[[*keys, "_file", "_row"]], _why_unknown(set(unknown["model"]), settings)),
        all_current(usable, misfits),
        COVERED.none_of(frame.loc[frame["status"] == "unjudged", keys], "rollouts without a verdict"),
        UNTIED.none_of(frame.loc[frame["status"] == "tied", keys], "ties, which a further rater would settle"),
        _whole_horizons(settings),
    ]
    facts = {"label_source": source_of(frame), "label_digest": labels.digest, "n_labels_unused": len(misfits)}
    return TableResult(frame, outcomes, facts)


def _why_unknown(named: set[str], settings: WorldModelSettings) -> str:
    """`named` has the models of the labels that fit no rollout, with a blank for none."""
    reasons = ["among several models, a label needs its `model` or its `rollout`"] if "" in named else []
    if others := sorted(named - {"", *settings.model_names}):
        reasons.append(f"no model is called {some(others)}")
    problem = "labels not used, as the study has no such rollout"
    return f"{', and '.join(reasons)}. {problem.capitalize()}" if reasons else problem


def _named(table: pd.DataFrame) -> pd.DataFrame:
    return table if "model" in table else table.assign(model=ONLY_MODEL)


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
    cases = known[columns].merge(conditions, how="cross").assign(steps=settings.steps)
    return pd.concat([cases.assign(model=name) for name in settings.model_names], ignore_index=True)
