"""The episodes of a LeRobot dataset."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats import lerobot, lerobot_rows
from scenebench_assets.formats.lerobot_text import GOAL_COLUMNS, TextColumns, levels_of
from scenebench_assets.formats.tables import Field, read_table, refuse_repeats, row_error
from scenebench_assets.world_model.actions import (
    DROID_GRIPPER,
    DROID_POSE,
    Motion,
    droid_motion,
    given_motion,
    gripper_place,
)
from scenebench_assets.world_model.sources.recording import Recording, chosen_cameras
from scenebench_assets.world_model.sources.table import FIELDS
from scenebench_assets.world_model.study import Study, rows

_DROID_CAMERAS = ("wrist", "exterior_(image_)?1", "exterior_(image_)?2")
_SUCCESS_COLUMNS = ("next.success", "success", "is_success", "is_episode_successful")


def lerobot_recordings(study: Study) -> list[Recording]:
    root = study.settings.episodes
    dataset = lerobot.read_dataset(root)
    for _, error in dataset.damaged:
        raise error
    info = dataset.info
    present = [name for name in info.named("video", "image") if not info.features[name].is_depth]
    usual = [next((name for name in present if re.search(role, name)), role) for role in _DROID_CAMERAS]
    cameras = chosen_cameras(study, present, usual, root / "meta" / "info.json")
    listed, goals = _outcomes(study, dataset), _goals(dataset)
    recordings = []
    for episode in dataset.episodes:
        given, goal = listed.get(episode.index, {}), goals.get(episode.index, "")
        videos = [episode.videos.get(camera, lerobot.VideoRef(episode.data)) for camera in cameras]
        # DROID joins its three wordings with bars, even where all are blank.
        instruction = given.get("instruction") or (goal if goal.strip(" |") else None)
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
                cameras=cameras,
                length=episode.length,
                fps=info.fps,
                motion=partial(_motion, root / episode.data, episode.index, info),
                files=[root / episode.data],
            )
        )
    return recordings


def _goals(dataset: lerobot.Dataset) -> dict[int, str]:
    """An episode's `tasks` are in no order, so where it lists several, its first frame says which is the goal."""
    goals = {episode.index: episode.tasks[0] for episode in dataset.episodes if len(episode.tasks) == 1}
    unsure = {episode.index: episode for episode in dataset.episodes if episode.index not in goals}
    for file, only in {episode.data: index for index, episode in unsure.items()}.items():
        # A damaged file becomes the fault of its episodes when their actions are read.
        with suppress(InputError):
            table = lerobot_rows.read_columns(dataset.root / file, {"episode_index", *GOAL_COLUMNS}.__contains__)
            texts = TextColumns(table, list(GOAL_COLUMNS))
            for index, span in lerobot_rows.episode_rows(table, only).items():
                if index in unsure and table.num_rows:
                    goals[index] = levels_of(dataset, unsure[index], texts.runs(span, np.zeros(0)), {})["l3"].texts[0]
    return goals


def _outcomes(study: Study, dataset: lerobot.Dataset) -> dict[int, dict]:
    """From `outcomes`, or else from a success flag that is set on any of an episode's frames."""
    if study.settings.outcomes:
        fields = [
            Field("episode_id", "integer", required=True),
            Field("success", "boolean", required=True),
            *FIELDS[2:],
        ]
        table = read_table(study.settings.outcomes, fields, study.settings.columns, encoding=study.settings.encoding)
        refuse_repeats(table, ["episode_id"])
        for _, row in table[~table["episode_id"].isin([episode.index for episode in dataset.episodes])].iterrows():
            raise row_error(row, f"the dataset has no episode {row['episode_id']}")
        return {row.episode_id: vars(row) for row in rows(table)}
    column = next((name for name in _SUCCESS_COLUMNS if name in dataset.info.features), None)
    if column is None:
        return {}
    outcomes = {}
    for file, index in {episode.data: episode.index for episode in dataset.episodes}.items():
        flags = lerobot_rows.read_columns(dataset.root / file, (column, "episode_index").__contains__)
        for episode, span in lerobot_rows.episode_rows(flags, index).items():
            values = lerobot_rows.vectors(flags, [column])[span]
            outcomes[episode] = {"success": bool((values > 0).any()) if np.isfinite(values).any() else None}
    return outcomes


def _motion(path: Path, index: int, info: lerobot.Info) -> Motion:
    droid = {DROID_POSE, DROID_GRIPPER} <= set(info.features)
    groups = [[DROID_POSE], [DROID_GRIPPER]] if droid else [info.vector("action", "actions")]
    wanted = {"episode_index", "timestamp", *(name for group in groups for name in group)}
    table = lerobot_rows.read_columns(path, wanted.__contains__)
    try:
        span = lerobot_rows.episode_rows(table, index).get(index, slice(0))
        vectors = [lerobot_rows.vectors(table, group)[span] for group in groups]
        motion = droid_motion(*vectors) if droid else given_motion(vectors[0])
        if not droid and (gripper := _gripper(info, table, groups[0])) is not None:
            motion = replace(motion, gripper=gripper[span])
        return replace(motion, first_s=float(lerobot_rows.vectors(table, ["timestamp"])[span][0].sum()))
    except InputError as error:
        raise InputError(f"episode {index}: {error}", path) from error


def _gripper(info: lerobot.Info, table: pyarrow.Table, columns: list[str]) -> np.ndarray | None:
    """The last channel that is named a gripper, by the name of its axis or else of its column."""
    for column in reversed([name for name in columns if name in table.schema.names]):
        values, axes = lerobot_rows.numbers(table, column), info.features[column].names
        names = axes if len(axes) == values.shape[1] else [""] * values.shape[1]
        if (place := gripper_place([f"{column} {axis}" for axis in names])) is not None:
            return values[:, place].astype(float)
    return None
