"""Selecting episodes, placing each one's window, and checking what the model will be given."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, CheckResult, TableResult
from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.work import WorkContext
from scenebench_assets.world_model import footage, window
from scenebench_assets.world_model.inspection import check_frame_size, inspect_window
from scenebench_assets.world_model.recorded import clip_steps
from scenebench_assets.world_model.schemas import WmEpisodes
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.sources import Recording, find_recordings, recordings_in
from scenebench_assets.world_model.study import LOCAL, Study, TableRow

FAULT_CHECKS = {
    "files": Check("files", "error", "Each episode's video can be read, and has the size that the settings need."),
    "actions": Check(
        "actions", "error", "Actions are finite rows in one column order, and for Cosmos normalized and within ±1."
    ),
    "frame_count": Check("frame_count", "error", "Videos and actions are equally long, and the window fits in them."),
    "first_frame": Check("first_frame", "error", "The conditioning frame shows the same scene as the next frames."),
}
FRAME_RATE = Check("frame_rate", "error", "Each real video has the frame rate that the settings give.")
CLAMPED = Check("clamped", "warn", "No episode has more than a tenth of its action values clamped.")
POLARITY = Check("gripper_polarity", "warn", "Most episodes begin with the gripper open. For Cosmos this blocks.")
OUTCOMES = Check("outcomes", "warn", "Every episode has an outcome, or none has.")
CHECKS = [*FAULT_CHECKS.values(), FRAME_RATE, CLAMPED, POLARITY, OUTCOMES]

_MOST_CLAMPED, _RATE_TOLERANCE = 0.1, 0.01


def select(recordings: Sequence[Recording], size: int | None, seed: int) -> list[Recording]:
    """Each pick is from the outcome, and then its task, with the fewest picks so far. File order does not matter."""
    waiting: dict[tuple[Any, Any], list[Recording]] = {}
    for recording in sorted(recordings, key=lambda recording: digest(seed, recording.episode_id)) if size else ():
        waiting.setdefault((recording.success, recording.task), []).append(recording)
    chosen: list[Recording] = [] if size else list(recordings)
    picks: Counter[Any] = Counter()
    while waiting and len(chosen) < (size or 0):
        group = min(waiting, key=lambda group: (picks[group[0]], picks[group], picks["task", group[1]]))
        chosen.append(waiting[group].pop(0))
        picks.update([group[0], group, ("task", group[1])])
        if not waiting[group]:
            del waiting[group]
    return sorted(chosen, key=lambda recording: recording.episode_id)


def wm_episodes(
    study: Study, listed: pd.DataFrame | Sequence[Recording] | None = None, work: WorkContext = LOCAL
) -> TableResult:
    """From the settings' `episodes` or a frame like that table. A faulty one keeps its row."""
    settings = study.settings
    found = recordings_in(listed, study) if isinstance(listed, pd.DataFrame) else listed
    found = find_recordings(study) if found is None else found
    finished = [one for one in found if one.success is not None] or found
    if not (chosen := select(finished, settings.sample_size, settings.sample_seed)):
        raise InputError("there is no episode", settings.episodes)
    if not settings.steps:
        study = study.fitted(pd.DataFrame({"steps": [_usual_steps(study, chosen)]}))
        settings = study.settings
    records = list(work.map(partial(_examine, study), chosen, "Reading episodes"))
    _fault_shuffled_columns(records)
    frame = pd.DataFrame(records).reindex(columns=[*WmEpisodes.to_schema().columns, "begins_closed", "never_closes"])
    frame = frame.astype(dict.fromkeys(["start_frame", "steps_left", "width_px", "height_px"], "Int64"))
    frame = frame.astype({"success": "boolean", "dynamic": "boolean"}).assign(steps=settings.steps)
    has_outcomes = frame["success"].notna().any()
    unfinished = pd.DataFrame({"episode_id": [one.episode_id for one in found if has_outcomes and one.success is None]})
    wrong_rate = ((frame["video_fps"] / settings.fps - 1).abs() > _RATE_TOLERANCE) & (settings.video_fps is None)
    outcomes = [
        *(
            check.none_of(frame.loc[frame["fault"] == fault, ["episode_id", "error"]], "episodes left out")
            for fault, check in FAULT_CHECKS.items()
        ),
        FRAME_RATE.none_of(
            frame.loc[wrong_rate, ["episode_id", "video_fps"]],
            f"set `fps`, or `video_fps` if steps and frames differ. Videos that are not at {settings.fps:g} fps",
        ),
        CLAMPED.none_of(
            frame.loc[frame["clamped_share"] > _MOST_CLAMPED, ["episode_id", "clamped_share"]],
            "episodes that move further a step than DROID does at 15 Hz, so that their actions are cut",
        ),
        _polarity(frame, settings),
        OUTCOMES.none_of(unfinished, "episodes left out for want of an outcome"),
    ]
    facts = {
        "n_found": len(found),
        "n_without_outcome": len(unfinished),
        "n_never_closed": int(frame["never_closes"].eq(True).sum()),
    }
    return TableResult(frame.drop(columns=["begins_closed", "never_closes"]), outcomes, facts)


def _usual_steps(study: Study, recordings: Sequence[Recording]) -> int:
    """The commonest length that an episode's real and predicted clips all reach, so one cut file shortens no other.

    It must be the same for every model, or adding one would change the others' scores and set their verdicts aside.
    """
    lengths: dict[str, Counter[int]] = defaultdict(Counter)
    settings, problem = study.settings, "no episode has a video"
    for recording in (one for one in recordings if one.videos):
        try:
            probes = [_probe(recording, path) for path in recording.videos]
            real = int(window.last_step(probes, None, settings)) - (recording.start_frame or 0)
            for model, steps in clip_steps(settings, recording.episode_id, real).items():
                lengths[model][min(real, steps)] += 1
        except InputError as error:
            problem = study.shorten(str(error))
    usual = {
        model: max(usable, key=own.__getitem__)
        for model, own in lengths.items()
        if (usable := sorted(steps for steps in own if steps > 0))
    }
    if not usual:
        raise InputError(f"the clips' length could not be read: {problem if not lengths else 'each is one frame'}")
    shortest = min(usual.values())
    if shortest < max(usual.values()):
        listed = ", ".join(f"{model} has {steps}" for model, steps in usual.items())
        raise InputError(
            f"the models' clips differ in their number of steps: {listed}. Set `steps = {shortest}` to score all on "
            "their first steps. Verdicts that were given on a longer window do not hold for it"
        )
    return shortest


def _fault_shuffled_columns(records: list[dict[str, Any]]) -> None:
    """The model is given numbers by their place, so one table with its columns in another order would mislead it."""
    orders = Counter(record["action_columns"] for record in records if record.get("action_columns"))
    for record in records:
        own = record.get("action_columns", ())
        usual = next((order for order, _ in orders.most_common() if set(order) == set(own)), own)
        if own != usual and "fault" not in record:
            problem = f"its action columns are in the order {', '.join(own)}, and other episodes' {', '.join(usual)}"
            record |= {"fault": "actions", "error": problem}


def _polarity(frame: pd.DataFrame, settings: WorldModelSettings) -> CheckResult:
    closed = frame["begins_closed"].dropna().astype(bool)
    if settings.gripper_closed or closed.sum() * 2 <= len(closed):
        return POLARITY.passed()
    problem = (
        f"{closed.sum()} of {len(closed)} episodes begin with the gripper closed, so its sign may be reversed. "
        'Set `gripper_closed` to "high" or "low" to say which end of the signal means closed'
    )
    if settings.has_cosmos:
        raise InputError(problem)
    return POLARITY.failed(problem)


def _examine(study: Study, recording: Recording) -> dict[str, Any]:
    settings = study.settings
    row: dict[str, Any] = {name: getattr(recording, name) for name in ("episode_id", "task", "instruction", "success")}
    evidence = {"given": recording.dynamic, "object_motion": None, "events": recording.events_moved}
    fault = "files"
    try:
        if recording.problem or (settings.backends and not recording.videos):
            raise InputError(recording.problem or "it has no video")
        probes = [_probe(recording, path) for path in recording.videos]
        row["video_fps"] = (
            max((probe.fps for probe in probes), key=lambda fps: abs(fps - settings.fps), default=0) or None
        )
        fault = "actions"
        if settings.generates and not recording.motion:
            raise InputError("it has no actions")
        motion = recording.motion() if recording.motion else None
        closed = window.gripper_closed(motion, settings)[:: settings.action_stride] if motion else np.zeros(0, bool)
        fault = "frame_count"
        last = window.last_step(probes, motion, settings)
        row["start_frame"] = start = window.place(recording, last, closed, settings)
        row["steps_left"] = int(last) - start if probes else None
        if motion:
            fault = "actions"
            row |= window.actions_of(motion, start, settings) | {
                "gripper_closed": closed[start : start + settings.steps].astype(int).tolist(),
                "action_columns": motion.columns,
                "begins_closed": bool(closed[0]),
                "never_closes": settings.steps_before_close is not None and not closed.any(),
            }
            evidence["object_motion"] = window.objects_move(motion, start, settings)
        if recording.videos:
            fault = "files"
            row |= {
                "videos": [study.relative(path) for path in recording.videos],
                "video_start_s": [time + (motion.first_s if motion else 0) for time in recording.video_start_s],
                "tiles": list(recording.tiles),
                "cameras": list(recording.cameras),
            }
            seen = inspect_window(study, TableRow(**row))
            row |= {name: seen[name] for name in ("real", "width_px", "height_px")}
            check_frame_size(study, seen["width_px"], seen["height_px"])
            evidence["video"] = seen["change"] >= settings.dynamic_change
            fault = "first_frame"
            if seen["cut"]:
                raise InputError(
                    f"frame {start} shows another scene than the frames after it, as when a recorder keeps the "
                    "previous episode's last frame. Start the window a frame later",
                    recording.videos[0],
                )
    except InputError as error:
        row |= {"fault": fault, "error": study.shorten(str(error))}
    basis = next((name for name, moved in evidence.items() if moved is not None), None)
    return row | {"dynamic": evidence[basis] if basis else None, "dynamic_basis": basis}


def _probe(recording: Recording, path: Path) -> footage.Probe:
    """LeRobot finds frames by time, so its videos need not have the dataset's rate."""
    if recording.length is None or recording.fps is None:
        return footage.probe(path)
    fps = recording.fps if path.suffix == ".parquet" else footage.probe(path).fps
    if abs(fps / recording.fps - 1) <= _RATE_TOLERANCE:
        return footage.Probe(recording.length, recording.fps)
    return footage.Probe(round(recording.length * fps / recording.fps), fps)
