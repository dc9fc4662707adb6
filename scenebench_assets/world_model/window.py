"""Where an episode's window lies, and what the robot and the objects do in it."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scenebench_assets.core.errors import InputError
from scenebench_assets.world_model import footage
from scenebench_assets.world_model.actions import Motion
from scenebench_assets.world_model.cosmos_actions import Q01, cosmos_actions, cosmos_problem, is_raw, to_unit_range
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.sources import Recording


def _is_cosmos_shaped(motion: Motion) -> bool:
    return motion.rows is not None and motion.rows.shape[1] == len(Q01)


def gripper_closed(motion: Motion, settings: WorldModelSettings) -> np.ndarray:
    is_normalized = motion.rows is not None and _is_cosmos_shaped(motion) and not is_raw(motion.rows)
    middle = 0 if is_normalized or motion.gripper.min() < -0.5 else 0.5
    end = settings.gripper_closed or ("low" if _is_cosmos_shaped(motion) else "high")
    return (motion.gripper > middle) == (end == "high")


def last_step(probes: Sequence[footage.Probe], motion: Motion | None, settings: WorldModelSettings) -> float:
    """The last step that has both a frame and an action leading to it."""
    ratio = settings.frames_per_step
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


def place(recording: Recording, last: float, closed: np.ndarray, settings: WorldModelSettings) -> int:
    start = recording.start_frame or 0
    if recording.start_frame is None and settings.steps_before_close is not None:
        if settings.backends and not len(closed):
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


def actions_of(motion: Motion, start: int, settings: WorldModelSettings) -> dict[str, Any]:
    if not settings.generates:
        return {}
    picked = _rows_of_window(start, settings)
    if motion.rows is None:
        assert motion.poses is not None
        closed = 1 - motion.gripper if settings.gripper_closed == "low" else motion.gripper
        rows, clamped = to_unit_range(raw := cosmos_actions(motion.poses[picked], closed[picked]))
        return {"actions": rows.ravel().tolist(), "raw_actions": raw.ravel().tolist(), "clamped_share": clamped}
    if settings.action_stride > 1:
        raise InputError("`action_fps` needs poses: action rows may be changes, which cannot be thinned out")
    rows = motion.rows[picked[:-1]]
    given = {"actions": rows.ravel().tolist()}
    if settings.has_cosmos:
        if problem := cosmos_problem(rows):
            raise InputError(problem)
        if not np.array_equal(motion.gripper, motion.rows[:, -1]):
            raise InputError("Cosmos takes the gripper as the last number of an action, and here it is another column")
        if is_raw(rows):
            if settings.gripper_closed == "high":
                rows[:, -1] = 1 - rows[:, -1]
            return given | {"raw_actions": rows.ravel().tolist(), "clamped_share": to_unit_range(rows)[1]}
    return given


def objects_move(motion: Motion, start: int, settings: WorldModelSettings) -> bool | None:
    tracks = [positions[_rows_of_window(start, settings)] for positions in motion.objects]
    furthest = [np.linalg.norm(track - track[0], axis=1).max() for track in tracks]
    return bool(max(furthest) >= settings.dynamic_motion_m) if furthest else None
