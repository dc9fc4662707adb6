"""Listing the episodes of a table, a RoboLab output folder or a LeRobot dataset, without opening their videos."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from scenebench_assets.core.errors import InputError, some
from scenebench_assets.core.paths import fill
from scenebench_assets.formats import lerobot, lerobot_rows, robolab, robolab_episodes
from scenebench_assets.formats.tables import Field, read_table, row_error, typed
from scenebench_assets.world_model.actions import (
    DROID_GRIPPER,
    DROID_POSE,
    Motion,
    droid_motion,
    given_motion,
    read_motion,
    robolab_motion,
)
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.study import Study, rows

_VIEWS = ("wrist_video", "left_video", "right_video")
FIELDS = (
    Field("episode_id", required=True),
    Field("success", "boolean", required=True),
    Field("start_frame", "integer"),
    Field("dynamic", "boolean"),
    *(Field(name) for name in ("task", "instruction", "actions", "video", *_VIEWS)),
)
_DROID_CAMERAS = ("wrist", "exterior_(image_)?1", "exterior_(image_)?2")
_SUCCESS_COLUMNS = ("next.success", "success", "is_success", "is_episode_successful")
_MOVING_EVENTS = (
    "TARGET_OBJECT_DROPPED",
    "OBJECT_BUMPED",
    "OBJECT_MOVED",
    "OBJECT_OUT_OF_SCENE",
    "WRONG_OBJECT_GRABBED",
    "MULTIPLE_OBJECTS_GRABBED",
)


@dataclass(frozen=True)
class Recording:
    """Where one episode's files are."""

    episode_id: str
    success: bool | None
    task: str | None = None
    instruction: str | None = None
    start_frame: int | None = None
    dynamic: bool | None = None
    events_moved: bool | None = None
    videos: Sequence[Path] = ()
    video_start_s: Sequence[float] = ()
    tiles: Sequence[int] = ()
    length: int | None = None
    """Its frames, where a video may hold other episodes too."""
    fps: float | None = None
    motion: Callable[[], Motion] | None = None
    files: Sequence[Path] = ()
    """Those that `motion` reads."""
    problem: str | None = None


def _is_lerobot(path: Path) -> bool:
    return (path / "meta").is_dir()


def _is_robolab(path: Path) -> bool:
    return path.is_dir() and any(path.glob("episode_results.json*"))


def listing_files(settings: WorldModelSettings) -> list[Path | None]:
    """The paths and globs that `find_recordings` reads."""
    path = settings.episodes
    if _is_lerobot(path):
        return [*lerobot.metadata_folders(path), settings.outcomes or path / "data"]
    return [path / "episode_results.json*", path / "*" / "env_cfg.json"] if _is_robolab(path) else [path]


def find_recordings(study: Study) -> list[Recording]:
    """All that `episodes` names. `success` is None for one that never finished."""
    path = study.settings.episodes
    if _is_lerobot(path):
        return _lerobot(study)
    if _is_robolab(path):
        return _robolab(study)
    return recordings_in(read_table(path, FIELDS, study.settings.columns), study)


def recordings_in(table: pd.DataFrame, study: Study) -> list[Recording]:
    """The episodes of a table with `FIELDS`."""
    table = typed(table, FIELDS)
    refuse_repeats(table)
    return [_listed(row, study.root) for row in map(vars, rows(table))]


def refuse_repeats(table: pd.DataFrame) -> None:
    for _, row in table[table["episode_id"].duplicated()].iterrows():
        raise row_error(row, f"episode_id {row['episode_id']} is there twice")


def _listed(row: dict, root: Path) -> Recording:
    def located(cell: str) -> Path:
        if "\0" in cell:
            raise row_error(row, f"{cell!r} is not a path")
        places = [folder / Path(cell.replace("\\", "/")) for folder in (root / Path(row["_file"]).parent, root)]
        if len(found := {place.resolve() for place in places if place.exists()}) > 1:
            raise row_error(row, f"{cell} is both beside this table and beside scenebench.toml. Remove one")
        return next((place for place in places if place.resolve() in found), places[0])

    views = [row[name] for name in _VIEWS if row[name]]
    if views and (len(views) < len(_VIEWS) or row["video"]):
        raise row_error(row, f"give either `video`, or all of {', '.join(_VIEWS)}")
    videos = [located(cell) for cell in views or [row["video"]] if cell]
    actions = [located(row["actions"])] if row["actions"] else []
    return Recording(
        row["episode_id"],
        row["success"],
        row["task"],
        row["instruction"] or row["task"],
        row["start_frame"],
        row["dynamic"],
        videos=videos,
        video_start_s=[0.0] * len(videos),
        motion=partial(read_motion, *actions) if actions else None,
        files=actions,
    )


def _robolab(study: Study) -> list[Recording]:
    folder = study.settings.episodes
    results = robolab.read_episode_results(folder)
    results["episode_id"] = results["env_name"] + "_" + results["episode"].astype("str")
    refuse_repeats(results)
    recordings, strips = [], {}
    for row in rows(results):
        place = folder / fill("{env_name}", env_name=row.env_name)
        # A single environment numbers its runs by episode.
        run, env_id = row.episode if row.run is None else row.run, row.env_id or 0
        videos = robolab_episodes.video_paths(place, row.instruction or "", run, env_id)
        data = place / f"run_{run}.hdf5"
        recording = Recording(
            row.episode_id,
            row.success,
            row.task_name or row.env_name,
            row.instruction,
            events_moved=any(map(row.events.get, _MOVING_EVENTS)) if isinstance(row.events, dict) else None,
            videos=[next((video for video in videos if video.exists()), videos[0])],
            video_start_s=[0.0],
            motion=partial(_robolab_motion, data, env_id),
            files=[data],
        )
        try:
            if place not in strips:
                strips[place] = robolab_episodes.strip_cameras(place)
            chosen = _cameras(study, strips[place], robolab_episodes.CAMERAS, place / "env_cfg.json")
            recordings.append(replace(recording, tiles=[*map(strips[place].index, chosen), len(strips[place])]))
        except InputError as error:
            recordings.append(replace(recording, problem=study.message(error)))
    return recordings


def _robolab_motion(path: Path, env_id: int) -> Motion:
    demo = robolab_episodes.read_demo(path, env_id)
    try:
        return robolab_motion(demo)
    except InputError as error:
        raise InputError(f"data/demo_{env_id}: {error}", path) from error


def _lerobot(study: Study) -> list[Recording]:
    root = study.settings.episodes
    dataset = lerobot.read_dataset(root)
    for _, error in dataset.damaged:
        raise error
    info, present = dataset.info, dataset.info.named("video")
    usual = [next((name for name in present if re.search(role, name)), role) for role in _DROID_CAMERAS]
    cameras = _cameras(study, present, usual, root / "meta" / "info.json")
    listed = _lerobot_outcomes(study, dataset)
    recordings = []
    for episode in dataset.episodes:
        given, videos = listed.get(episode.index, {}), [episode.videos[camera] for camera in cameras]
        instruction = given.get("instruction") or next((text for text in episode.tasks if text.strip(" |")), None)
        recordings.append(
            Recording(
                str(episode.index),
                given.get("success"),
                given.get("task") or instruction,
                instruction,
                given.get("start_frame"),
                given.get("dynamic"),
                videos=[root / video.path for video in videos],
                video_start_s=[video.from_s for video in videos],
                length=episode.length,
                fps=info.fps,
                motion=partial(_lerobot_motion, root / episode.data, episode.index, info),
                files=[root / episode.data],
            )
        )
    return recordings


def _lerobot_outcomes(study: Study, dataset: lerobot.Dataset) -> dict[int, dict]:
    """From `outcomes`, or else from a success flag that is set on any of an episode's frames."""
    if study.settings.outcomes:
        fields = [Field("episode_id", "integer", required=True), *FIELDS[1:]]
        table = read_table(study.settings.outcomes, fields, study.settings.columns)
        refuse_repeats(table)
        for _, row in table[~table["episode_id"].isin([episode.index for episode in dataset.episodes])].iterrows():
            raise row_error(row, f"the dataset has no episode {row['episode_id']}")
        return {row.episode_id: vars(row) for row in rows(table)}
    column = next((name for name in _SUCCESS_COLUMNS if name in dataset.info.features), None)
    if column is None:
        raise InputError("this dataset records no success. Name a table of `outcomes`", dataset.root)
    outcomes = {}
    for file, index in {episode.data: episode.index for episode in dataset.episodes}.items():
        flags = lerobot_rows.read_columns(dataset.root / file, (column, "episode_index").__contains__)
        for episode, span in lerobot_rows.episode_rows(flags, index).items():
            values = lerobot_rows.vectors(flags, [column])[span]
            outcomes[episode] = {"success": bool((values > 0).any()) if np.isfinite(values).any() else None}
    return outcomes


def _lerobot_motion(path: Path, index: int, info: lerobot.Info) -> Motion:
    droid = {DROID_POSE, DROID_GRIPPER} <= set(info.features)
    groups = [[DROID_POSE], [DROID_GRIPPER]] if droid else [info.vector("action", "actions")]
    wanted = {"episode_index", "timestamp", *(name for group in groups for name in group)}
    table = lerobot_rows.read_columns(path, wanted.__contains__)
    try:
        span = lerobot_rows.episode_rows(table, index).get(index, slice(0))
        motion = (droid_motion if droid else given_motion)(
            *(lerobot_rows.vectors(table, group)[span] for group in groups)
        )
        return replace(motion, first_s=float(lerobot_rows.vectors(table, ["timestamp"])[span][0].sum()))
    except InputError as error:
        raise InputError(f"episode {index}: {error}", path) from error


def _cameras(study: Study, present: Sequence[str], usual: Sequence[str], path: Path) -> Sequence[str]:
    """Those that the settings name. Otherwise the usual three, or the only one."""
    wanted = study.settings.cameras or (present if len(present) == 1 else usual)
    if missing := [name for name in wanted if name not in present]:
        raise InputError(
            f"there is no camera {some(missing)}. Set `cameras` to one of {some(present, 10)}, or to the wrist, left "
            "and right ones, which a Cosmos composite needs",
            path,
        )
    return wanted
