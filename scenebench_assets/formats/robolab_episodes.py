"""The recordings in a RoboLab output folder: each episode's video strip, poses and objects."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.hdf5 import Array, Group, open_hdf5
from scenebench_assets.formats.json_text import read_json
from scenebench_assets.formats.text import require_utf_8

CAMERAS = ("wrist_cam", "over_shoulder_left_camera", "over_shoulder_right_camera")
_IN_THE_STRIP = ("_camera", "_cam", "_img", "_image")


@dataclass(frozen=True)
class Demo:
    """One row a step, recorded after the step's action."""

    actions: np.ndarray
    position: np.ndarray
    wxyz: np.ndarray
    objects: list[np.ndarray]
    """Each rigid object's pose."""


def strip_cameras(folder: Path) -> list[str]:
    """An environment's cameras, in the order of their tiles."""
    path = folder / "env_cfg.json"
    try:
        terms = read_json(path)["observations"]["image_obs"]
        # Isaac Lab leaves out a term that is set to None.
        names = [name for name, term in terms.items() if name.endswith(_IN_THE_STRIP) and term is not None]
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError("there is no observations.image_obs to say which cameras were recorded", path) from error
    require_utf_8(names, "a camera's name", path)
    return names


def video_paths(folder: Path, instruction: str, run: int, env_id: int) -> list[Path]:
    """The names that an episode's video may have: that of a run with several environments, then with one."""
    stem = re.sub(r"[^\w\s]", "", instruction).replace(" ", "_")
    own = folder / f"{stem}_{run}_env{env_id}.mp4"
    return [own, folder / f"{stem}_{run}.mp4"] if env_id == 0 else [own]


def read_demo(path: Path, env_id: int) -> Demo:
    with open_hdf5(path) as root:

        def array(name: str) -> np.ndarray:
            found = root.find(f"data/demo_{env_id}/{name}")
            if not isinstance(found, Array) or not found.shape:
                raise InputError(f"there is no data/demo_{env_id}/{name}. The file holds:{root.tree()}", path)
            return found.rows(0, found.shape[0])

        objects = root.find(f"data/demo_{env_id}/states/rigid_object")
        names = objects.names() if isinstance(objects, Group) else []
        poses = [array(f"states/rigid_object/{name}/root_pose") for name in names]
        return Demo(array("actions"), array("ee_pose/position"), array("ee_pose/orientation"), poses)
