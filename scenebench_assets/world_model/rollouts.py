"""One rollout for each episode, condition and seed: generated or recorded, checked, and given a digest."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.files import write
from scenebench_assets.core.paths import file_stem, fill
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.video import write_video
from scenebench_assets.models.cosmos import CosmosSettings
from scenebench_assets.models.judge import jpeg
from scenebench_assets.world_model import footage, offsets, python_model, recorded
from scenebench_assets.world_model.backends import Model, model_of
from scenebench_assets.world_model.copies import copies_truth
from scenebench_assets.world_model.cosmos_actions import as_trained
from scenebench_assets.world_model.labels import CASE_KEYS
from scenebench_assets.world_model.model_settings import RecordedSettings
from scenebench_assets.world_model.per_model import joined
from scenebench_assets.world_model.regrounding import (
    ChunkPredictor,
    calls_per_episode,
    check_aligned,
    check_size,
    predicted_frames,
)
from scenebench_assets.world_model.schemas import WmRollouts
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.study import LOCAL, Study, TableRow, rows

COMPLETE = Check("complete", "error", "Every episode that could be read has a rollout for each condition and seed.")
JOINS = Check("no_doubled_frames", "warn", "No rollout repeats its conditioning frame where chunks are joined.")
SAME_START = Check("same_start", "warn", "A recorded video that keeps its conditioning frame opens on the real one.")
FORESIGHT = Check("no_foresight", "warn", "No generated rollout is the real video. A recorded one that is, fails.")
CHECKS = [COMPLETE, JOINS, SAME_START, FORESIGHT, *python_model.CHECKS]

_MOVING_LEVELS, _STALL_RATIO = 0.3, 0.1
_IMAGE_PX, _HEAD_BYTES = 1280, 1 << 20
_READING_VERSION = 2
"""Raised when a recorded video's marks are found differently, so that it is read again."""
_MARKS = ["doubled", "other_start", "copied"]


def wm_rollouts(study: Study, episodes: pd.DataFrame, work: WorkContext = LOCAL) -> TableResult:
    """A rollout that fails is reported in its row, and the rest go on."""
    if not study.settings.backends:
        raise InputError("rollouts need a `backend`")
    is_first = not any((study.out / "cache").glob("wm_*chunks"))
    studies = study.fitted(episodes).by_model()
    return joined({name: rollouts_of_model(own, episodes, work, is_first) for name, own in studies.items()})


def rollouts_of_model(study: Study, episodes: pd.DataFrame, work: WorkContext, is_first: bool) -> TableResult:
    """For a study of one model. `is_first` says that the run began with no chunk cached."""
    settings, backend = study.settings, study.backend
    if isinstance(backend, RecordedSettings) and len(episodes) > 1 and not backend.names("episode_id"):
        raise InputError(f"`{study.section}.videos` needs `{{episode_id}}`, as there are several episodes")
    jobs = [(episode, seed) for episode in rows(episodes) for seed in settings.seeds]
    facts: dict[str, Any] = {"backend": backend.kind}
    if settings.generates:
        facts["calls_per_episode"] = calls = calls_per_episode(settings) * len(settings.seeds)
        work.progress.say(f"At most {calls * episodes['error'].isna().sum():,} model calls. Cached chunks take none")
    with model_of(study, work, is_first) as model:
        roll = partial(_roll, study, model)
        if isinstance(backend, CosmosSettings):
            results = work.requests(roll, jobs, "Rollouts", backend.concurrency)
        else:
            # The user's function may fill a GPU, and need not be safe to call twice at once.
            results = work.map(roll, jobs, "Rollouts", most=1 if model else None)
        records = [record for result in results for record in result]
    frame = pd.DataFrame(records).reindex(columns=[*WmRollouts.to_schema().columns, *_MARKS])
    frame = frame.astype({"height_px": "Int64", "first_step": "Int64"}).sort_values(
        ["episode_id", "n"], kind="stable", ignore_index=True
    )
    readable = frame["episode_id"].isin(episodes.loc[episodes["error"].isna(), "episode_id"])
    failed = frame.loc[frame["error"].notna() & readable, [*CASE_KEYS, "error"]]
    outcomes = [
        COMPLETE.none_of(failed, "rollouts that failed"),
        JOINS.none_of(
            frame.loc[frame["doubled"].eq(True), CASE_KEYS], "rollouts that stand still for a step at every join"
        ),
        SAME_START.none_of(
            frame.loc[frame["other_start"].eq(True), CASE_KEYS],
            "check ids and `start_frame`. Videos whose first frame is not the window's conditioning frame",
        ),
        FORESIGHT.none_of(
            frame.loc[frame["copied"].eq(True), CASE_KEYS],
            "unless the model is an exact simulator, it reads the real video. Rollouts that reproduce it",
        ),
    ]
    ours = ["real_image", "predicted_image", *(["video"] if settings.generates else [])]
    files = sorted({study.absolute(path) for column in ours for path in frame[column].dropna()})
    built = TableResult(frame.drop(columns=_MARKS), outcomes, facts, files, reusable=failed.empty)
    return python_model.described(built, study, model)


def _roll(study: Study, model: Model | None, job: tuple[TableRow, int]) -> list[dict[str, Any]]:
    episode, seed = _as_given(study, job[0]), job[1]
    rollouts = _EpisodeRollouts(study, episode, seed, ChunkPredictor(study, model, episode, seed) if model else None)
    records = []
    for n in study.settings.n:
        try:
            if episode.error:
                raise InputError(episode.error)
            made = rollouts.checked(n)
        except InputError as error:
            made = {"n_frames": 0, "error": study.shorten(str(error))}
        records.append({"episode_id": episode.episode_id, "n": n, "seed": seed, "steps": study.settings.steps} | made)
    return records


def _as_given(study: Study, episode: TableRow) -> TableRow:
    """With the actions that this model takes, or with why there are none."""
    if episode.error or not isinstance(backend := study.backend, CosmosSettings):
        return episode
    wants_raw, is_reversed = backend.actions == "raw", study.settings.gripper_closed == "high"
    try:
        return copy.replace(episode, actions=as_trained(episode.actions, episode.raw_actions, wants_raw, is_reversed))
    except InputError as error:
        return copy.replace(episode, error=str(error))


@dataclass
class _FrameLog:
    """What is kept of a rollout's frames as they pass."""

    digests: list[str] = field(default_factory=list)
    thumbnails: list[np.ndarray] = field(default_factory=list)
    last: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def record(self, frame: np.ndarray) -> np.ndarray:
        if self.digests and frame.shape != self.last.shape:
            raise InputError("its frames change size")
        self.digests.append(footage.frame_digest(frame))
        self.thumbnails.append(footage.thumbnail(frame))
        self.last = frame
        return frame


@dataclass
class _EpisodeRollouts:
    """The rollouts of one episode and seed."""

    study: Study
    episode: TableRow
    seed: int
    predictor: ChunkPredictor | None

    @cached_property
    def real(self) -> dict[int, np.ndarray]:
        """The frames that some condition is given, and the last one."""
        settings = self.study.settings
        wanted = {settings.anchor(n, end) for n in settings.n for end in settings.chunk_ends} | {settings.steps}
        return {step: frame for step, frame in enumerate(self.study.real_frames(self.episode)) if step in wanted}

    def checked(self, n: int) -> dict[str, Any]:
        """Refuses the truth given as a recording. A model that is called sees no later frame, so may just be exact."""
        study, made = self.study, self._placed(self.rollout(n))
        video = study.absolute(made["video"])
        same_file = any(video.samefile(study.absolute(real)) for real in self.episode.videos)
        is_same_part = made["crop"] == list(study.settings.real_crop or ())
        copied = (same_file and is_same_part) or copies_truth(study, self.episode, n, TableRow(**made))
        if copied and not self.predictor:
            problem = "this is the real video, or a copy or re-encoding of it, so it would be scored against itself"
            raise InputError(f"{problem}. `{study.section}.videos` must name the model's predictions", video)
        return made | {"copied": copied, "encoding": self._encoding(video, made["chunks"])}

    def _placed(self, made: dict[str, Any]) -> dict[str, Any]:
        """With where in its video the rollout is."""
        if not isinstance(backend := self.study.backend, RecordedSettings):
            return made | {"first_step": 0, "crop": []}
        first = recorded.first_step(backend, made["n_frames"], self.study.settings.steps, self.episode.steps_left)
        return made | {"first_step": first, "crop": list(backend.crop or ())}

    def _encoding(self, video: Path, chunks: list[str]) -> str:
        if chunks:
            return ", ".join(sorted({footage.encoding(self.study.cache("chunks").get(key) or b"") for key in chunks}))
        with video.open("rb") as file:
            return footage.encoding(file.read(_HEAD_BYTES))

    def rollout(self, n: int) -> dict[str, Any]:
        study, episode, settings = self.study, self.episode, self.study.settings
        origin: list[Any]
        if isinstance(backend := study.backend, RecordedSettings):
            video = fill(backend.videos, episode_id=episode.episode_id, n=n, seed=self.seed)
            origin = [study.relative(video), stamp(video), backend.crop, backend.first_step, episode.steps_left]
            origin.append(_READING_VERSION)
        else:
            assert self.predictor is not None
            origin = [self.predictor.model.identity, episode.actions, episode.instruction, settings.fps]
        key = digest(origin, episode.episode_id, episode.real, n, self.seed, settings.chunk)
        if (known := study.cache("rollouts").get_json(key)) and known["intact"] == self._intact(known):
            return known
        log = _FrameLog()
        if isinstance(backend, RecordedSettings):
            made = self._read(backend, video, log)
        else:
            assert self.predictor is not None
            video = study.out / f"{study.name}_rollouts" / file_stem(episode.episode_id)
            made = self._generate(self.predictor, n, video / f"n{n}_seed{self.seed}_{key[:8]}.mp4", log)
        height = len(log.last)
        given = {step: footage.thumbnail(frame[:height]) for step, frame in self.real.items()}
        made |= {
            # The letter keeps a spreadsheet from reading the digest as a number.
            "rollout": "r" + digest(episode.real, log.digests)[:15],
            "height_px": height,
            "real_image": self._image(self.real[settings.steps][:height]),
            "predicted_image": self._image(log.last),
            "doubled": _doubled(settings, n, given, log.thumbnails),
        }
        study.cache("rollouts").put_json(key, made | {"intact": self._intact(made)})
        return made

    def _intact(self, made: Mapping[str, Any]) -> str:
        """Differs once one of a rollout's files or chunks is lost, damaged or made anew."""
        present = [self.study.absolute(made[name]).is_file() for name in ("video", "real_image", "predicted_image")]
        return digest(present, *(digest(self.study.cache("chunks").get(key)) for key in made["chunks"]))

    def _generate(self, predictor: ChunkPredictor, n: int, video: Path, log: _FrameLog) -> dict[str, Any]:
        keys: list[str] = []

        def frames() -> Iterator[np.ndarray]:
            for key, chunk in predictor.chunks(n, self.real):
                if not keys:
                    yield self.real[0][: len(chunk[0])]
                keys.append(key)
                yield from map(log.record, chunk)

        write_video(video, footage.even(frames()), self.study.settings.fps)
        return {"video": self.study.relative(video), "n_frames": len(log.digests) + 1, "chunks": keys}

    def _read(self, backend: RecordedSettings, video: Path, log: _FrameLog) -> dict[str, Any]:
        count = footage.probe(video).frames
        made = self._placed({"video": self.study.relative(video), "n_frames": count, "chunks": []})
        recorded.check_length(self.study.settings, backend, count, made["first_step"], video)
        first = max(made["first_step"], 0)
        frames = predicted_frames(self.study, TableRow(**made), first)
        for step, frame in enumerate(frames, first):
            try:
                check_size(frame, self.episode)
                if step:
                    log.record(frame)
                else:
                    check_aligned(frame, self.real[0])
                    pair = map(footage.thumbnail, (self.real[0][: len(frame)], frame))
                    made["other_start"] = offsets.is_other_picture(*pair)
            except InputError as error:
                raise InputError(str(error), video) from error
        return made

    def _image(self, frame: np.ndarray) -> str:
        # Named by content alone, so that a reviewer learns nothing from the name.
        path = self.study.media("frames") / f"{footage.frame_digest(frame)[:20]}.jpg"
        return self.study.relative(path if path.is_file() else write(path, jpeg(frame, _IMAGE_PX)))


def _doubled(
    settings: WorldModelSettings, n: int, given: Mapping[int, np.ndarray], predicted: list[np.ndarray]
) -> bool:
    """Whether a rollout stands still at every join at which it then moves on.

    Joins fall after each chunk's last step, or one step later each time where whole replies were strung together.
    """
    frames = [given[0], *predicted]

    def stalls(joins: Mapping[int, np.ndarray]) -> bool:
        moves = [
            (np.abs(frames[step] - before).mean(), np.abs(frames[step + 1] - frames[step]).mean())
            for step, before in joins.items()
            if step < settings.steps
        ]
        still = [into < _STALL_RATIO * onward for into, onward in moves if onward > _MOVING_LEVELS]
        return len(still) >= max(1, min(2, len(moves))) and all(still)

    starts = range(0, settings.steps, settings.chunk)
    inputs = {start + 1: given[start] if settings.anchor(n, start + 1) == start else frames[start] for start in starts}
    strung = {step: frames[step - 1] for step in range(settings.chunk + 1, settings.steps, settings.chunk + 1)}
    return stalls(inputs) or stalls(strung)
