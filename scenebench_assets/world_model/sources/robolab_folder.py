"""The episodes of a RoboLab output folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import fill
from scenebench_assets.formats import robolab, robolab_episodes
from scenebench_assets.formats.tables import refuse_repeats
from scenebench_assets.world_model.actions import (
    Motion,
    robolab_motion,
)
from scenebench_assets.world_model.sources.recording import Recording, chosen_cameras
from scenebench_assets.world_model.study import Study, rows

_MOVING_EVENTS = (
    "TARGET_OBJECT_DROPPED",
    "OBJECT_BUMPED",
    "OBJECT_MOVED",
    "OBJECT_OUT_OF_SCENE",
    "OBJECT_TIPPED_OVER",
    "WRONG_OBJECT_GRABBED",
    "WRONG_OBJECT_DETACHED",
    "MULTIPLE_OBJECTS_GRABBED",
)


def robolab_recordings(study: Study) -> list[Recording]:
    folder = study.settings.episodes
    results = robolab.read_episode_results(folder, study.settings.encoding)
    results["episode_id"] = results["env_name"] + "_" + results["episode"].astype("str")
    refuse_repeats(results, ["episode_id"])
    recordings, strips = [], {}
    for row in rows(results):
        place = folder / fill("{env_name}", env_name=row.env_name)
        # A single environment numbers its runs by episode.
        run, env_id = row.episode if row.run is None else row.run, row.env_id or 0
        videos = robolab_episodes.video_paths(place, row.instruction or "", run, env_id)
        data = place / f"run_{run}.hdf5"
        # Events are mishaps, and may not be logged at all, so having none does not make an episode static.
        moved = isinstance(row.events, dict) and any(map(row.events.get, _MOVING_EVENTS))
        recording = Recording(
            row.episode_id,
            row.success,
            row.task_name or row.env_name,
            row.instruction,
            events_moved=moved or None,
            videos=[next((video for video in videos if video.exists()), videos[0])],
            video_start_s=[0.0],
            motion=partial(_motion, data, env_id),
            files=[data],
        )
        try:
            if place not in strips:
                strips[place] = robolab_episodes.strip_cameras(place)
            chosen = chosen_cameras(study, strips[place], robolab_episodes.CAMERAS, place / "env_cfg.json")
            recordings.append(replace(recording, tiles=[*map(strips[place].index, chosen), len(strips[place])]))
        except InputError as error:
            recordings.append(replace(recording, problem=study.shorten(str(error))))
    return recordings


def _motion(path: Path, env_id: int) -> Motion:
    demo = robolab_episodes.read_demo(path, env_id)
    try:
        return robolab_motion(demo)
    except InputError as error:
        raise InputError(f"data/demo_{env_id}: {error}", path) from error
