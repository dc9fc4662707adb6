"""One MP4 an episode and seed: the real window and each condition side by side, on one clock."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, repeat
from pathlib import Path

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
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.study import LOCAL, Study, TableRow, rows, rows_by_episode

BLUE, GREEN, RED = (60, 140, 255), (60, 180, 90), (225, 60, 50)
_PAPER, _RAIL, _INK = (22, 24, 28), (70, 74, 82), (240, 240, 240)
_PANEL_PX, _GAP, _HEADER, _FOOTER = (200, 320), 4, 24, 34


def wm_videos(study: Study, episodes: pd.DataFrame, rollouts: pd.DataFrame, work: WorkContext = LOCAL) -> TableResult:
    """For each episode with a rollout under the first seed."""
    shown = rows_by_episode(rollouts)
    made = set(rollouts.loc[rollouts["rollout"].notna() & (rollouts["seed"] == study.settings.seeds[0]), "episode_id"])
    jobs = [(one, shown[one.episode_id]) for one in rows(episodes) if one.episode_id in made]
    files = list(work.map(partial(_write_each_seed, study), jobs, "Comparison videos"))
    names = [[study.relative(path) if path else "" for path in paths] for paths in files]
    ids = [one.episode_id for one, _ in jobs]
    frame = pd.DataFrame({"episode_id": ids, "video": [first for first, *_ in names], "seed_videos": names})
    return TableResult(frame, files=[path for paths in files for path in paths if path])


def _write_each_seed(study: Study, job: tuple[TableRow, list[TableRow]]) -> list[Path | None]:
    episode, rollouts = job
    by_seed = ([one for one in rollouts if one.seed == seed] for seed in study.settings.seeds)
    return [_write(study, episode, own) if any(one.rollout for one in own) else None for own in by_seed]


def _write(study: Study, episode: TableRow, rollouts: list[TableRow]) -> Path:
    settings = study.settings
    key = digest([(one.n, one.rollout) for one in rollouts], episode.gripper_closed, settings.chunk, settings.fps)
    path = study.media("videos") / f"{file_stem(episode.episode_id)}_{key[:8]}.mp4"
    return path if path.is_file() else write_video(path, _frames(study, episode, rollouts), settings.fps, crf=23)


def _frames(study: Study, episode: TableRow, rollouts: list[TableRow]) -> Iterator[np.ndarray]:
    settings = study.settings
    rows_kept = min(rollout.height_px for rollout in rollouts if rollout.rollout)
    width = int(np.clip(episode.width_px, *_PANEL_PX)) // 2 * 2
    size = width, max(1, round(rows_kept * width / episode.width_px / 2)) * 2
    board = _board(settings, rollouts, episode.gripper_closed, size)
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
    settings: WorldModelSettings, rollouts: list[TableRow], closed: Sequence[int] | None, size: tuple[int, int]
) -> Image.Image:
    """What never moves: titles, blue ticks where a real frame was fed in, and the gripper command."""
    width, height = size
    board = Image.new("RGB", ((1 + len(rollouts)) * (width + _GAP) - _GAP, _HEADER + height + _FOOTER), _PAPER)
    pen, font, top = ImageDraw.Draw(board), ImageFont.load_default(14), _HEADER + height
    for place, rollout in enumerate([None, *rollouts]):
        left = place * (width + _GAP)
        xs = [left + _x(step, settings, width) for step in range(settings.steps + 1)]
        title = f"N = {rollout.n} (up to {settings.horizon_s(rollout.n):.1f} s)" if rollout else "Real"
        pen.text((left + 6, _HEADER / 2), title, _INK, font, "lm")
        pen.line([(xs[0], top + 11), (xs[-1], top + 11)], _RAIL, 2)
        if rollout and not rollout.rollout:
            pen.text((left + width / 2, _HEADER + height / 2), "no rollout", _INK, font, "mm")
        for x in xs[: settings.steps : rollout.n * settings.chunk] if rollout else ():
            pen.rectangle([x - 3, top + 4, x + 3, top + 18], BLUE)
        for step, command in enumerate(closed or ()):
            pen.rectangle([xs[step], top + 22, xs[step + 1], top + 29], RED if command else GREEN)
    return board
