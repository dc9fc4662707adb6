"""Reading what an episode's robot did: its observed poses, or its action rows."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.cells import Field, convert, normalized, texts
from scenebench_assets.formats.headers import Expected
from scenebench_assets.formats.json_text import read_json
from scenebench_assets.formats.robolab_episodes import Demo
from scenebench_assets.formats.rows import TEXT_SUFFIXES, binary_rows, readable, text_rows
from scenebench_assets.formats.text import escaped, read_text

DROID_POSE, DROID_GRIPPER = "observation.state.cartesian_position", "action.gripper_position"

_ACTION_COLUMNS = ("action", "actions")
_NOT_ACTIONS = ("step", "frame", "frame_index", "index", "unnamed_0", "time", "timestamp")
_NOTES = ("note", "notes", "comment", "comments", "remark", "remarks", "task", "instruction")
_POSE_AXIS = re.compile(r"_([dqr]?[xyzw]|roll|pitch|yaw)$")
_DROID_TO_CAMERA = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
_ROBOLAB_TO_CAMERA = np.array([[0, 0, 1], [-1, 0, 0], [0, -1, 0]])
_ROBOLAB_FLANGE_M = 0.018174


@dataclass(frozen=True)
class Motion:
    """One episode's record: either observed `poses`, or action `rows` that are passed on as they are."""

    gripper: np.ndarray
    """Entry k is the command that acts between frames k and k + 1."""
    poses: np.ndarray | None = None
    """T × 4 × 4, in the axes that Cosmos expects."""
    rows: np.ndarray | None = None
    columns: tuple[str, ...] = ()
    """The names of the columns of `rows`, where a table gave them."""
    objects: Sequence[np.ndarray] = ()
    """Each object's position at each pose, where that was recorded."""
    first_s: float = 0.0
    """The first row's time in its video."""


def droid_motion(pose: Any, gripper: Any) -> Motion:
    """From T × 6 metres and xyz Euler angles, and T gripper commands."""
    from scipy.spatial.transform import Rotation

    pose, gripper = _matrix(pose, DROID_POSE), _matrix(gripper, DROID_GRIPPER)
    if pose.shape[1] != 6 or gripper.shape != (len(pose), 1):
        raise InputError(f"poses must be T × 6 and gripper commands T × 1, not {pose.shape} and {gripper.shape}")
    rotation = Rotation.from_euler("xyz", pose[:, 3:]).as_matrix() @ _DROID_TO_CAMERA
    return Motion(gripper[:, 0], _transforms(rotation, pose[:, :3]))


def robolab_motion(demo: Demo) -> Motion:
    """A pose is recorded after its step's action, so `actions[k + 1]` drives frame k to k + 1."""
    from scipy.spatial.transform import Rotation

    position, wxyz = _matrix(demo.position, "ee_pose/position"), _matrix(demo.wxyz, "ee_pose/orientation")
    actions = _matrix(demo.actions, "actions")
    objects = [_matrix(pose, "root_pose")[:, :3] for pose in demo.objects if len(pose) == len(actions)]
    if position.shape != (len(actions), 3) or wxyz.shape != (len(actions), 4) or not wxyz.any(axis=1).all():
        raise InputError("ee_pose must hold a position and a quaternion for each action")
    rotation = Rotation.from_quat(wxyz, scalar_first=True).as_matrix() @ _ROBOLAB_TO_CAMERA
    gripper = (np.append(actions[1:, -1], actions[-1, -1]) > 0.5).astype(float)
    return Motion(gripper, _transforms(rotation, position - _ROBOLAB_FLANGE_M * rotation[:, :, 2]), objects=objects)


def given_motion(rows: Any, columns: Sequence[str] = ()) -> Motion:
    matrix, place = _matrix(rows, "actions"), gripper_place(columns)
    return Motion(matrix[:, -1 if place is None else place], rows=matrix, columns=tuple(map(normalized, columns)))


def gripper_place(names: Sequence[str]) -> int | None:
    """The last channel that is named a gripper. `gripper_x` says where it is, not whether it is closed."""
    plain = enumerate(map(normalized, names))
    return max((place for place, name in plain if "gripper" in name and not _POSE_AXIS.search(name)), default=None)


def motion_from_columns(columns: Mapping[str, Any]) -> Motion:
    if DROID_POSE in columns and DROID_GRIPPER in columns:
        return droid_motion(list(columns[DROID_POSE]), list(columns[DROID_GRIPPER]))
    for name in _ACTION_COLUMNS:
        if name in columns:
            return given_motion(list(columns[name]))
    raise InputError(f"there is no `action`, and no `{DROID_POSE}` with `{DROID_GRIPPER}`")


def read_motion(path: Path) -> Motion:
    """A `.npy`, `.npz`, JSON or Parquet file of action rows or DROID's columns, or a table with a number a cell."""
    suffix = path.suffix.lower()
    content: Any
    if suffix in (".npy", ".npz"):
        try:
            loaded = np.load(path, allow_pickle=False)
            content = loaded if isinstance(loaded, np.ndarray) else dict(loaded)
        except Exception as error:  # numpy lets the errors of zipfile, tokenize and its own parser through.
            raise InputError("this is missing, damaged, or not an array of numbers", path) from error
    else:
        content = read_json(path) if suffix == ".json" else None
        if content is None or (isinstance(content, list) and any(isinstance(row, dict) for row in content)):
            content = _table(path)
    try:
        if isinstance(content, pd.DataFrame):
            return given_motion(content, list(content.columns))
        return motion_from_columns(content) if isinstance(content, dict) else given_motion(content)
    except (InputError, TypeError) as error:
        raise InputError(str(error), path) from error


def _table(path: Path) -> dict[str, pd.Series] | pd.DataFrame:
    """The columns that hold a vector in each cell, or else a frame of the numbers."""
    if path.suffix.lower() in TEXT_SUFFIXES:
        # Numbers and the column names that mean something here are ASCII, so no code page is needed.
        text = escaped(read_text(path))
        # The columns may have any names, so the words near the top are what tells the reader the header and separator.
        words = {normalized(cell) for cell in re.split(r"[,;\t|\r\n]", text[:4096])}
        batches = text_rows(text, path, Expected({word for word in words if word[:1].isalpha()}))
    else:
        batches = list(binary_rows(path, Expected()))
    frame = pd.concat([pd.DataFrame(), *(batch.frame for batch in batches)])
    if frame.empty:
        return {}
    if pd.to_numeric(frame.columns.str.replace(",", "."), errors="coerce").notna().all():
        raise InputError("the first row must name the columns, and this one holds numbers", path)

    def column(name: str, kind: Literal["number", "json"]) -> pd.Series:
        def fail(row: Any, problem: str) -> InputError:
            return InputError(problem, path, int(row))

        cells = readable(frame[[name]], lambda header: True, path)[name]
        values = convert(cells, Field(name, kind), fail, decimal_comma=batches[0].decimal_comma)
        if values.isna().any():
            raise fail(values.isna().idxmax(), f"{name} is blank")
        return values

    if frame.columns.has_duplicates:
        raise InputError("two columns have the same name", path)
    if vectors := [name for name in (DROID_POSE, DROID_GRIPPER, *_ACTION_COLUMNS) if name in frame]:
        return {name: column(name, "json") for name in vectors}
    channels = [name for name in frame if normalized(name) not in _NOT_ACTIONS and not _is_note(frame[name])]
    return pd.DataFrame({name: column(name, "number") for name in channels})


def _is_note(cells: pd.Series) -> bool:
    """By name as well as by content, since a gripper's `open` and `closed` must be refused and not dropped."""
    return normalized(cells.name) in _NOTES and bool(pd.to_numeric(texts(cells), errors="coerce").isna().any())


def _matrix(values: Any, name: str) -> np.ndarray:
    try:
        matrix = np.array(values, dtype=float)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name} must be rows of numbers, all of one length") from error
    matrix = matrix[:, None] if matrix.ndim == 1 else matrix
    if matrix.ndim != 2 or not matrix.size:
        raise InputError(f"{name} must have one row a step, not the shape {matrix.shape}")
    if len(bad := np.flatnonzero(~np.isfinite(matrix).all(axis=1))):
        raise InputError(f"{name} is not finite at step {bad[0]}")
    return matrix


def _transforms(rotation: np.ndarray, position: np.ndarray) -> np.ndarray:
    transforms = np.tile(np.eye(4), (len(position), 1, 1))
    transforms[:, :3, :3], transforms[:, :3, 3] = rotation, position
    return transforms
