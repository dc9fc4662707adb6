"""The episodes of a table of the user's."""

from functools import partial
from pathlib import Path

import pandas as pd

from scenebench_assets.formats.tables import Field, refuse_repeats, row_error, typed
from scenebench_assets.world_model.actions import (
    read_motion,
)
from scenebench_assets.world_model.sources.recording import Recording
from scenebench_assets.world_model.study import Study, rows

_VIEWS = ("wrist_video", "left_video", "right_video")
FIELDS = (
    Field("episode_id", required=True),
    Field("success", "boolean"),
    Field("start_frame", "integer"),
    Field("dynamic", "boolean"),
    *(Field(name) for name in ("task", "instruction", "actions", "video", *_VIEWS)),
)


def recordings_in(table: pd.DataFrame, study: Study) -> list[Recording]:
    """The episodes of a table with `FIELDS`."""
    table = typed(table, FIELDS)
    refuse_repeats(table, ["episode_id"])
    if table["success"].notna().any():
        for _, row in table[table["success"].isna()].iterrows():
            raise row_error(row, "success is blank. Give it for every episode, or for none")
    return [_listed(row, study.root) for row in map(vars, rows(table))]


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
