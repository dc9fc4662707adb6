"""The judge's two passes over the sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from scenebench_assets.audit.frames import WindowFrames
from scenebench_assets.audit.labels import SUSPECT
from scenebench_assets.audit.screening.question import FUTURE_FRAMES, Assessment, Question, offsets
from scenebench_assets.audit.stills import frame_keys, save_stills
from scenebench_assets.core.digests import digest
from scenebench_assets.core.work import WorkContext
from scenebench_assets.models.judge import Judge, JudgeSettings
from scenebench_assets.models.origins import origin

_BATCH = 500

type Answers = dict[str, dict[str, Any]]
"""A window's answer in each pass, as `Question.ask` gives it."""


@dataclass(frozen=True)
class _Window:
    is_recheck: bool
    questions: dict[str, Question]
    keys: dict[str, str]
    answers: Answers = field(default_factory=dict)

    def due(self) -> list[str]:
        """The passes that it is known to need still."""
        rechecked = self.is_recheck or self.answers.get("first", {}).get("category") == SUSPECT
        return [stage for stage in FUTURE_FRAMES if stage not in self.answers and (stage == "first" or rechecked)]


def run_passes(
    windows: pd.DataFrame, settings: JudgeSettings, horizon: int, root: Path, work: WorkContext
) -> tuple[dict[str, Answers], bool]:
    """Answers by `window_id`, and whether the server went down. `windows` is `audit_windows` with `is_recheck`.

    The judge caches by request, which takes the frames to look up. Answers are cached by window as well, so that a
    resumed run knows what is left, and decodes only that.
    """
    replies = work.cache("judge")
    server = origin(settings, "audit.judge", work.cache("judge_servers"), replies, root, "audit_screening")
    cache = server.cache(work.cache("screening"))
    asking = digest(settings.model_dump(include={"model", "parameters", "image_px"}), Assessment.model_json_schema())
    shown = windows[windows["is_rebuilt"] & windows["video"].notna()]
    state: dict[str, _Window] = {}
    for row, frames_key in zip(shown.itertuples(), frame_keys(shown, root), strict=True):
        questions = {stage: Question.about(row, horizon, stage) for stage in FUTURE_FRAMES}
        keys = {stage: digest(asking, frames_key, question) for stage, question in questions.items()}
        window = state[str(row.window_id)] = _Window(bool(row.is_recheck), questions, keys)
        while (due := window.due()) and (answer := cache.get_json(keys[due[0]])):
            window.answers[due[0]] = answer
    left = shown[shown["window_id"].isin([name for name, window in state.items() if window.due()])]
    work.progress.say(_plan(list(state.values()), settings.model))
    ticks, down = offsets(horizon, "recheck"), False

    def screen(judge: Judge, frames: WindowFrames) -> None:
        window = state[frames.window_id]
        if frames.error:
            window.answers[window.due()[0]] = {"error": f"no frames: {frames.error}", "final": True}
            return
        images = dict(zip(ticks, map(Path.read_bytes, frames.value), strict=True))
        while due := window.due():
            answer = window.questions[due[0]].ask(judge, images)
            window.answers[due[0]] = answer
            if not answer["error"]:
                server.record()
                cache.put_json(window.keys[due[0]], answer)

    if len(left):
        with Judge(settings, server.cache(replies)) as judge:
            for batch, label in _batches(left):
                if judge.server.down:
                    break
                with work.scratch("screening") as folder:
                    frames = list(save_stills(batch, ticks, settings.image_px, folder, root, work))
                    list(work.requests(partial(screen, judge), frames, label, settings.concurrency))
            down = judge.server.down is not None
    for window in state.values():
        if window.due() and not any(answer["error"] for answer in window.answers.values()):
            window.answers[window.due()[0]] = {"error": "not sent, as the server is down"}
    unseen = {"first": {"error": "no frames: the window has no video that opens", "final": True}}
    return {name: state[name].answers if name in state else unseen for name in windows["window_id"]}, down


def _plan(windows: Sequence[_Window], model: str) -> str:
    due = [stage for window in windows for stage in window.due()]
    cached = sum(len(window.answers) for window in windows)
    undecided = sum(window.due() == ["first"] and not window.is_recheck for window in windows)
    more = f" Each new suspect adds a recheck, {undecided:,} at most." if undecided else ""
    return (
        f"Screening will make {len(due):,} requests to {model}: {due.count('first'):,} first passes and "
        f"{due.count('recheck'):,} rechecks. {cached:,} answers are cached.{more}"
    )


def _batches(windows: pd.DataFrame) -> Iterator[tuple[pd.DataFrame, str]]:
    """Whole files at a time, so that none is opened twice and requests start before all are decoded. With a label."""
    ordered = windows.sort_values(["video", "episode_index", "start_frame"], ignore_index=True)
    file_starts = ordered.index.to_series().groupby(ordered["video"]).transform("min")
    for _, batch in ordered.groupby(file_starts // _BATCH):
        yield batch, f"Screening windows {batch.index[0] + 1:,} to {batch.index[-1] + 1:,} of {len(ordered):,}"
