"""MP4s of an episode: the real window and each of a model's conditions, or each model, side by side, on one clock."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, repeat
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, ImageDraw, ImageFont

from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.digests import digest
from scenebench_assets.core.paths import file_stem
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.video import write_video
from scenebench_assets.world_model import footage
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.schemas import WmVideos
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.study import LOCAL, Study, TableRow, rows, rows_by_episode

BLUE, GREEN, RED = (60, 140, 255), (60, 180, 90), (225, 60, 50)
_PAPER, _RAIL, _INK = (22, 24, 28), (70, 74, 82), (240, 240, 240)
_NARROWEST_PX, _WIDEST_PX, _GAP, _HEADER, _FOOTER = 200, 320, 4, 24, 34


def wm_videos(study: Study, episodes: pd.DataFrame, rollouts: pd.DataFrame, work: WorkContext = LOCAL) -> TableResult:
    """For each model and episode with a rollout under the first seed."""
    study, shown = study.fitted(episodes), rows_by_episode(rollouts)
    jobs = [(episode, shown[episode.episode_id]) for episode in rows(episodes) if episode.episode_id in shown]
    records = [record for made in work.map(partial(_write_all, study), jobs, "Comparison videos") for record in made]
    paths = {path for record in records for path in (*record["seed_videos"], record["models_video"]) if path}
    frame = pd.DataFrame(records, columns=list(WmVideos.to_schema().columns))
    return TableResult(frame, files=sorted(map(study.absolute, paths)))


def _write_all(study: Study, job: tuple[TableRow, list[TableRow]]) -> list[dict[str, Any]]:
    (episode, rollouts), settings = job, study.settings
    models, longest = list(dict.fromkeys(one.model for one in rollouts)), max(one.n for one in rollouts)
    rivals = {one.model: one for one in rollouts if (one.n, one.seed) == (longest, settings.seeds[0])}
    together = _write(study, episode, rivals) if len(models) > 1 else None
    records = []
    for model in models:
        by_seed = [[one for one in rollouts if (one.model, one.seed) == (model, seed)] for seed in settings.seeds]
        if any(one.rollout for one in by_seed[0]):
            panels = ({f"N = {one.n} (up to {settings.horizon_s(one.n):.1f} s)": one for one in own} for own in by_seed)
            paths = [_write(study, episode, titled) for titled in panels]
            videos = {"video": paths[0], "seed_videos": paths, "models_video": together or None}
            records.append({"model": model, "episode_id": episode.episode_id} | videos)
    return records


def _write(study: Study, episode: TableRow, panels: dict[str, TableRow]) -> str:
    """From rollouts by their titles. Empty text if none of them was made."""
    if not any(one.rollout for one in panels.values()):
        return ""
    settings, shown = study.settings, [(title, one.n, one.rollout) for title, one in panels.items()]
    key = digest(shown, episode.gripper_closed, settings.chunk, settings.fps)
    path = study.media("videos") / f"{file_stem(episode.episode_id)}_{key[:8]}.mp4"
    if not path.is_file():
        write_video(path, _frames(study, episode, panels), settings.fps, crf=23)
    return study.relative(path)


def _frames(study: Study, episode: TableRow, titled: dict[str, TableRow]) -> Iterator[np.ndarray]:
    settings, rollouts = study.settings, titled.values()
    rows_kept = min(rollout.height_px for rollout in rollouts if rollout.rollout)
    # Cameras side by side would be a sliver at the usual width.
    widest = _WIDEST_PX * (2 if episode.width_px > 3 * rows_kept else 1)
    width = int(np.clip(episode.width_px, _NARROWEST_PX, widest)) // 2 * 2
    size = width, max(1, round(rows_kept * width / episode.width_px / 2)) * 2
    board = _board(settings, titled, episode.gripper_closed, size)
    real = study.real_frames(episode)
    first, font = next(real), ImageFont.load_default(14)
    streams = [
        chain([first], real),
        *(chain([first], predicted_frames(study, one)) if one.rollout else repeat(None) for one in rollouts),
    ]
    for step, panels in enumerate(zip(*streams, strict=False)):
        picture = board.copy()
        pen = ImageDraw.Draw(picture)
        pen.text((width - 6, _HEADER / 2), f"{step / settings.fps:.2f} s", _INK, font, "rm")
        for place, panel in enumerate(panels):
            left = place * (width + _GAP)
            if panel is not None:
                picture.paste(Image.fromarray(footage.resized(panel[:rows_kept], size)), (left, _HEADER))
            x = left + _x(step, settings, width)
            pen.line([(x, board.height - _FOOTER + 2), (x, board.height - 3)], _INK, 2)
        yield np.asarray(picture)


def _x(step: int, settings: WorldModelSettings, width: int) -> float:
    return 6 + step / settings.steps * (width - 12)


def _board(
    settings: WorldModelSettings, rollouts: dict[str, TableRow], closed: Sequence[int] | None, size: tuple[int, int]
) -> Image.Image:
    """What never moves: titles, blue ticks where a real frame was fed in, and the gripper command."""
    width, height = size
    board = Image.new("RGB", ((1 + len(rollouts)) * (width + _GAP) - _GAP, _HEADER + height + _FOOTER), _PAPER)
    pen, font, top = ImageDraw.Draw(board), ImageFont.load_default(14), _HEADER + height
    for place, (title, rollout) in enumerate([("Real", None), *rollouts.items()]):
        left = place * (width + _GAP)
        xs = [left + _x(step, settings, width) for step in range(settings.steps + 1)]
        pen.text((left + 6, _HEADER / 2), title, _INK, font, "lm")
        pen.line([(xs[0], top + 11), (xs[-1], top + 11)], _RAIL, 2)
        if rollout and not rollout.rollout:
            pen.text((left + width / 2, _HEADER + height / 2), "no rollout", _INK, font, "mm")
        for x in xs[: settings.steps : rollout.n * settings.chunk] if rollout else ():
            pen.rectangle([x - 3, top + 4, x + 3, top + 18], BLUE)
        for step, command in enumerate(closed or ()):
            pen.rectangle([xs[step], top + 22, xs[step + 1], top + 29], RED if command else GREEN)
    return board
