"""Selecting episodes, placing each one's window, and checking what the model will be given."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Built, Check, Outcome
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.work import Work
from scenebench_assets.models import cosmos
from scenebench_assets.world_model import actions, footage
from scenebench_assets.world_model.actions import Motion
from scenebench_assets.world_model.schemas import WmEpisodes
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.sources import Recording, find_recordings, recordings_in
from scenebench_assets.world_model.study import LOCAL, Row, Study

FAULT_CHECKS = {
    "files": Check("files", "error", "Each episode's video can be read, and has the size that the settings need."),
    "actions": Check("actions", "error", "Actions are finite rows, and for Cosmos normalized and within ±1."),
    "frame_count": Check("frame_count", "error", "Videos and actions are equally long, and the window fits in them."),
    "first_frame": Check("first_frame", "error", "The conditioning frame shows the same scene as the next frames."),
}
FRAME_RATE = Check("frame_rate", "error", "Each real video has the frame rate that the settings give.")
CLAMPED = Check("clamped", "warn", "No episode has more than a tenth of its action values clamped.")
POLARITY = Check("gripper_polarity", "warn", "Most episodes begin with the gripper open. For Cosmos this blocks.")
OUTCOMES = Check("outcomes", "warn", "Every episode has an outcome.")
CHECKS = [*FAULT_CHECKS.values(), FRAME_RATE, CLAMPED, POLARITY, OUTCOMES]

_MOST_CLAMPED = 0.1
_CUT_SHARE, _CUT_RATIO, _CUT_CONTEXT = 0.01, 5, 8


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


def wm_episodes(study: Study, listed: pd.DataFrame | Sequence[Recording] | None = None, work: Work = LOCAL) -> Built:
    """From the settings' `episodes` or a frame like that table. A faulty one keeps its row."""
    settings = study.settings
    found = recordings_in(listed, study) if isinstance(listed, pd.DataFrame) else listed
    found = find_recordings(study) if found is None else found
    chosen = select([one for one in found if one.success is not None], settings.sample_size, settings.sample_seed)
    if not chosen:
        raise InputError("there is no episode with an outcome", settings.episodes)
    records = list(work.map(partial(_examine, study), chosen, "Reading episodes"))
    frame = pd.DataFrame(records).reindex(columns=[*WmEpisodes.to_schema().columns, "begins_closed", "never_closes"])
    frame = frame.astype({**dict.fromkeys(["start_frame", "width_px", "height_px"], "Int64"), "dynamic": "boolean"})
    unfinished = pd.DataFrame({"episode_id": [one.episode_id for one in found if one.success is None]})
    wrong_rate = ((frame["video_fps"] / settings.fps - 1).abs() > 0.01) & (settings.video_fps is None)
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
    return Built(frame.drop(columns=["begins_closed", "never_closes"]), outcomes, facts)


def _polarity(frame: pd.DataFrame, settings: WorldModelSettings) -> Outcome:
    closed = frame["begins_closed"].dropna().astype(bool)
    if settings.gripper_closed or closed.sum() * 2 <= len(closed):
        return POLARITY.passed()
    problem = (
        f"{closed.sum()} of {len(closed)} episodes begin with the gripper closed, so its sign may be reversed. "
        'Set `gripper_closed` to "high" or "low" to say which end of the signal means closed'
    )
    if isinstance(settings.backend, cosmos.CosmosSettings):
        raise InputError(problem)
    return POLARITY.failed(problem)


def _examine(study: Study, recording: Recording) -> dict[str, Any]:
    settings = study.settings
    row: dict[str, Any] = {name: getattr(recording, name) for name in ("episode_id", "task", "instruction", "success")}
    evidence = {"given": recording.dynamic, "object_motion": None, "events": recording.events_moved}
    fault = "files"
    try:
        if recording.problem or (settings.backend and not recording.videos):
            raise InputError(recording.problem or "it has no video")
        probes = [
            footage.Probe(recording.length, recording.fps or 0) if recording.length else footage.probe(path)
            for path in recording.videos
        ]
        row["video_fps"] = (
            max((probe.fps for probe in probes), key=lambda fps: abs(fps - settings.fps), default=0) or None
        )
        fault = "actions"
        if settings.generates and not recording.motion:
            raise InputError("it has no actions")
        motion = recording.motion() if recording.motion else None
        closed = _closed(motion, settings)[:: settings.action_stride] if motion else np.zeros(0, bool)
        fault = "frame_count"
        row["start_frame"] = start = _place(recording, _length(probes, motion, settings), closed, settings)
        if motion:
            fault = "actions"
            row |= _window_actions(motion, start, settings) | {
                "gripper_closed": closed[start : start + settings.steps].astype(int).tolist(),
                "begins_closed": bool(closed[0]),
                "never_closes": settings.steps_before_close is not None and not closed.any(),
            }
            evidence["object_motion"] = _objects_move(motion, start, settings)
        if recording.videos:
            fault = "files"
            row |= {
                "videos": [study.relative(path) for path in recording.videos],
                "video_start_s": [time + (motion.first_s if motion else 0) for time in recording.video_start_s],
                "tiles": list(recording.tiles),
            }
            seen = _watch(study, Row(**row))
            row |= {name: seen[name] for name in ("real", "width_px", "height_px")}
            _check_size(study, seen["width_px"], seen["height_px"])
            evidence["video"] = seen["change"] >= settings.dynamic_change
            fault = "first_frame"
            if seen["cut"]:
                raise InputError(
                    f"frame {start} shows another scene than the frames after it, as when a recorder keeps the "
                    "previous episode's last frame. Start the window a frame later",
                    recording.videos[0],
                )
    except InputError as error:
        row |= {"fault": fault, "error": study.message(error)}
    basis = next((name for name, moved in evidence.items() if moved is not None), None)
    return row | {"dynamic": evidence[basis] if basis else None, "dynamic_basis": basis}


def _is_cosmos_shaped(motion: Motion) -> bool:
    return motion.rows is not None and motion.rows.shape[1] == len(actions.Q01)


def _closed(motion: Motion, settings: WorldModelSettings) -> np.ndarray:
    middle = 0 if _is_cosmos_shaped(motion) or motion.gripper.min() < -0.5 else 0.5
    end = settings.gripper_closed or ("low" if _is_cosmos_shaped(motion) else "high")
    return (motion.gripper > middle) == (end == "high")


def _length(probes: Sequence[footage.Probe], motion: Motion | None, settings: WorldModelSettings) -> float:
    """The last step that has both a frame and an action leading to it."""
    ratio = (settings.video_fps or settings.fps) / settings.fps
    counts = [probe.frames for probe in probes]
    if max(counts, default=0) - min(counts, default=0) > 1:
        raise InputError(f"its cameras have {', '.join(map(str, counts))} frames, so they may not be in step")
    lasts = [math.ceil(count / ratio - 1e-6) - 1 for count in counts]
    if motion:
        recorded, stride = len(motion.gripper), settings.action_stride
        if any(abs(recorded / stride * ratio - count) > 1 for count in counts):
            raise InputError(
                f"it has {counts[0]} frames at {probes[0].fps:g} fps and {recorded} rows of actions, so they are "
                "not in step. If their rates differ, set `video_fps` or `action_fps`"
            )
        lasts.append(recorded // stride if motion.poses is None else (recorded - 1) // stride)
    return min(lasts, default=math.inf)


def _place(recording: Recording, last: float, closed: np.ndarray, settings: WorldModelSettings) -> int:
    start = recording.start_frame or 0
    if recording.start_frame is None and settings.steps_before_close is not None:
        if settings.backend and not len(closed):
            raise InputError("`steps_before_close` needs its actions")
        wanted = int(closed.argmax()) - settings.steps_before_close if closed.any() else 0
        start = int(max(0, min(wanted, last - settings.steps)))
    if start < 0:
        raise InputError("its start_frame is negative")
    if start + settings.steps > last:
        raise InputError(f"{settings.steps} `steps` from step {start} run past its last step, {last:.0f}")
    return start


def _rows_of_window(start: int, settings: WorldModelSettings) -> np.ndarray:
    return (start + np.arange(settings.steps + 1)) * settings.action_stride


def _window_actions(motion: Motion, start: int, settings: WorldModelSettings) -> dict[str, Any]:
    if not settings.generates:
        return {}
    window = _rows_of_window(start, settings)
    if motion.rows is None:
        assert motion.poses is not None
        closed = 1 - motion.gripper if settings.gripper_closed == "low" else motion.gripper
        rows, clamped = actions.to_unit_range(actions.cosmos_actions(motion.poses[window], closed[window]))
        return {"actions": rows.ravel().tolist(), "clamped_share": clamped}
    if settings.action_stride > 1:
        raise InputError("`action_fps` needs poses: action rows may be changes, which cannot be thinned out")
    rows = motion.rows[window[:-1]]
    if isinstance(settings.backend, cosmos.CosmosSettings):
        if problem := actions.cosmos_problem(rows):
            raise InputError(problem)
        rows[:, -1] *= -1 if settings.gripper_closed == "high" else 1
    return {"actions": rows.ravel().tolist()}


def _objects_move(motion: Motion, start: int, settings: WorldModelSettings) -> bool | None:
    tracks = [positions[_rows_of_window(start, settings)] for positions in motion.objects]
    furthest = [np.linalg.norm(track - track[0], axis=1).max() for track in tracks]
    return bool(max(furthest) >= settings.dynamic_motion_m) if furthest else None


def _check_size(study: Study, width: int, height: int) -> None:
    x, y, view_width, view_height = study.settings.view or (0, 0, width, height)
    if x + view_width > width or y + view_height > height:
        raise InputError(f"`view` reaches outside the frame, which is {width}×{height}")
    if isinstance(study.settings.backend, cosmos.CosmosSettings) and (width, height) != cosmos.SIZE:
        raise InputError(f"Cosmos needs the 640×540 composite of three cameras, and these frames are {width}×{height}")


def _watch(study: Study, episode: Row) -> dict[str, Any]:
    """Decode the window once, for its digest, its size, how much it changes and whether it opens on a cut."""
    cache = study.cache("footage")
    key = digest(
        [(path, stamp(study.path(path))) for path in episode.videos],
        [episode.video_start_s, episode.tiles, episode.start_frame],
        study.settings.model_dump(include={"steps", "fps", "video_fps", "view", "composite_width"}),
    )
    if seen := cache.get_json(key):
        return seen
    digests: list[str] = []
    opening: list[np.ndarray] = []
    change = 0.0
    for frame in study.real_frames(episode):
        if not digests:
            height, width, _ = shape = frame.shape
            _check_size(study, width, height)
            first = footage.thumbnail(study.viewed(frame))
        if frame.shape != shape:
            raise InputError("its frames change size", episode.videos[0])
        digests.append(footage.frame_digest(frame))
        change = max(change, footage.changed_share(first, footage.thumbnail(study.viewed(frame))))
        if len(opening) <= _CUT_CONTEXT:
            opening.append(footage.thumbnail(frame))
    jump, *later = map(footage.changed_share, opening, opening[1:])
    cut = len(later) > 1 and jump > max(_CUT_SHARE, _CUT_RATIO * max(later))
    seen = {"real": digest(digests)[:32], "width_px": width, "height_px": height, "change": change, "cut": cut}
    cache.put_json(key, seen)
    return seen
