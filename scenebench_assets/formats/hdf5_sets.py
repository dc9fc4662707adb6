"""A robomimic, LIBERO or ALOHA training set, described as a LeRobot dataset is."""

import itertools
import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import expand, fixed_folder, nameable
from scenebench_assets.formats.hdf5 import Array, Group, open_hdf5
from scenebench_assets.formats.hdf5_rows import ACTIONS, SUFFIXES, datasets_of, is_camera, is_numbers
from scenebench_assets.formats.lerobot import Dataset, Episode, Feature, Info, damaged_info

_DEMO = re.compile(r"demo_(\d{1,9})")
_STATE = re.compile(r"observations/qpos|obs/((robot\d+_)?(eef_pos|eef_quat|gripper_q?pos)|(joint|gripper)_states)")
_ROBOSUITE_HZ, _ALOHA_HZ = 20, 50
_VOTES = 9
_LAYOUTS = "robomimic or LIBERO (`data/demo_0` with `actions` and `obs`) nor ALOHA (`action` and `observations/qpos`)"


class Hdf5Info(Info):
    """`codebase_version` names the layout."""

    state: list[str]

    def vector(self, *prefixes: str) -> list[str]:
        return self.state if "state" in prefixes else [name for name in prefixes if name in self.features][:1]


class _Listed(NamedTuple):
    number: int | None
    """In its own name."""
    path: Path
    length: int
    task: str


@dataclass(frozen=True)
class _File:
    episodes: list[_Listed]
    infos: Sequence[Hdf5Info] = ()
    """Of its first episodes."""
    damage: InputError | None = None


def hdf5_files(pattern: Path) -> list[Path]:
    """Those that a path, folder or glob names, with `episode_2` before `episode_10`."""

    def in_natural_order(path: Path) -> list[Any]:
        return [int(part) if at % 2 else part for at, part in enumerate(re.split(r"(\d+)", str(path)))]

    return sorted((nameable(path) for path in expand(pattern) if path.suffix.lower() in SUFFIXES), key=in_natural_order)


def read_hdf5_info(pattern: Path, fps: float | None = None) -> Info:
    return _info_of((_read(path, fps) for path in hdf5_files(pattern)), pattern)


def read_hdf5_set(pattern: Path, fps: float | None = None) -> Dataset:
    """A damaged file counts as one empty episode, whose rows then fail to read. Another layout is an `InputError`."""
    root, paths = fixed_folder(pattern), hdf5_files(pattern)
    files = [_read(path, fps) for path in paths]
    info = _info_of(iter(files), pattern)
    if info.damage:
        return Dataset(
            root,
            info,
            [],
            {},
            {},
            [(path, file.damage) for path, file in zip(paths, files, strict=True) if file.damage],
        )
    listed = [episode for file in files for episode in file.episodes]
    numbers = [episode.number for episode in listed if episode.number is not None]
    indexes = numbers if len(set(numbers)) == len(listed) else range(len(listed))
    episodes = [
        Episode(index, episode.length, [episode.task], episode.path.relative_to(root).as_posix(), {}, None, None, None)
        for index, episode in zip(indexes, listed, strict=True)
    ]
    return Dataset(root, info, sorted(episodes, key=lambda episode: episode.index), {}, {}, [])


def _info_of(files: Iterator[_File], pattern: Path) -> Info:
    """What most of the first episodes hold. The very first may be the odd one."""
    files, again = itertools.tee(files)
    if infos := list(itertools.islice((info for file in files for info in file.infos), _VOTES)):
        return max(infos, key=lambda info: sum(other.features == info.features for other in infos))
    damage = next((file.damage for file in again if file.damage), None)
    return damaged_info(damage or InputError("there is no HDF5 file here", pattern))


def _read(path: Path, fps: float | None) -> _File:
    digits = re.fullmatch(r"episode_?(\d{1,9})", path.stem)
    number = int(digits[1]) if digits else None
    try:
        with open_hdf5(path) as root:
            if file := _demos(root, path, fps) or _aloha(root, path, number, fps):
                return file
            tree = root.tree()
            # A recording that was interrupted has its groups, and nothing in them.
            if not any(line.strip() != "no dataset" for line in tree.splitlines() if line):
                raise InputError("this file holds no dataset", path)
    except InputError as error:
        return _File([_Listed(number, path, 0, path.parent.name)], damage=error)
    raise InputError(f"this file's layout is neither {_LAYOUTS}. It holds:{tree}", path)


def _aloha(root: Group, path: Path, number: int | None, fps: float | None) -> _File | None:
    datasets = datasets_of(root)
    present = [datasets[name] for name in ("action", "observations/qpos") if name in datasets]
    if not present or not isinstance(root.find("observations"), Group):
        return None
    # ACT names a folder after its task, and stores no text.
    episode = _Listed(number, path, present[0].shape[0], path.parent.name)
    return _File([episode], [_info("ALOHA", datasets, fps or _ALOHA_HZ)])


def _demos(root: Group, path: Path, fps: float | None) -> _File | None:
    if not isinstance(data := root.find("data"), Group):
        return None
    settings, problem = _json(data, "env_args"), _json(data, "problem_info")
    task = _text(problem.get("language_instruction")) or _text(settings.get("env_name")) or path.stem
    episodes: list[_Listed] = []
    infos: list[Hdf5Info] = []
    damage = None
    for number, name in sorted((int(match[1]), match[0]) for match in map(_DEMO.fullmatch, data.names()) if match):
        if isinstance(demo := data.find(name), Group):
            actions, declared = demo.find("actions", whole=False), demo.attribute("num_samples")
            stored = actions.shape[0] if isinstance(actions, Array) and actions.shape else 0
            # robomimic's loader goes by `num_samples`.
            length = declared if isinstance(declared, int) and 0 <= declared < 2**31 else stored
            episodes.append(
                _Listed(number, path / "data" / name, length, _text(_json(demo, "ep_meta").get("lang")) or task)
            )
            try:
                if stored and len(infos) < _VOTES and isinstance(demo.find("obs"), Group):
                    layout = "LIBERO" if problem else "robomimic"
                    infos.append(_info(layout, datasets_of(demo), fps or _control_hz(settings)))
            except InputError as error:
                # The scan of its rows reports it, unless no episode can be read.
                damage = error
    if damage and not infos:
        raise damage
    return _File(episodes, infos) if infos else None


def _info(layout: str, datasets: dict[str, Array], fps: float) -> Hdf5Info:
    features = {name: Feature(dtype="image") for name, array in datasets.items() if is_camera(name, array)}
    numbers = {name: array for name, array in datasets.items() if is_numbers(name, array)}
    features |= {
        name: Feature(dtype=array.dtype.name, shape=list(array.shape[1:] or [1])) for name, array in numbers.items()
    }
    observed = [name for name in numbers if name.startswith("obs") and name.rpartition("/")[2] not in ACTIONS]
    # The gripper comes last, as in the actions.
    state = sorted(
        filter(_STATE.fullmatch, observed), key=lambda name: (re.findall(r"robot\d+", name), "gripper" in name)
    )
    return Hdf5Info(codebase_version=layout, fps=fps, features=features, data_path="", state=state or observed)


def _control_hz(settings: dict[str, Any]) -> float:
    """robosuite gives the rate, and Isaac Lab a time step."""
    for rate in (
        lambda: settings["env_kwargs"]["control_freq"],
        lambda: 1 / (settings["sim_args"]["dt"] * settings["sim_args"]["decimation"]),
    ):
        with suppress(KeyError, TypeError, ZeroDivisionError):
            if 0 < rate() < math.inf:
                return float(rate())
    return _ROBOSUITE_HZ


def _json(group: Group, name: str) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(text := group.attribute(name), str) and isinstance(value := json.loads(text), dict):
            return value
    return {}


def _text(value: object) -> str:
    """LIBERO keeps an instruction as a list of its parts, or inside quotes."""
    parts = value if isinstance(value, list) else [value]
    return "".join(part for part in parts if isinstance(part, str)).strip('"').encode(errors="replace").decode()
