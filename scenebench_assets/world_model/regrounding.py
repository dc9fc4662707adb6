"""The loop that drives every model: imagine N chunks from a real frame, then start again from the next real one."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from scenebench_assets.core.errors import InputError
from scenebench_assets.world_model import footage
from scenebench_assets.world_model.backends import Model
from scenebench_assets.world_model.calls import Request, first_wording
from scenebench_assets.world_model.settings import WorldModelSettings
from scenebench_assets.world_model.study import Study, TableRow

_SQUEEZED_RATIO = 0.5


def calls_per_episode(settings: WorldModelSettings) -> int:
    """For one seed. Conditions share every chunk that follows from the same real frame."""
    return len({(settings.anchor(n, end), end) for n in settings.n for end in settings.chunk_ends})


def check_size(frame: np.ndarray, episode: TableRow) -> None:
    """A model may drop the rows below its last whole block of 16. Any other size would have to be resized."""
    height, width, _ = frame.shape
    if width != episode.width_px or height not in (episode.height_px, episode.height_px // 16 * 16):
        raise InputError(
            f"predicted frames are {width}×{height} and real ones {episode.width_px}×{episode.height_px}. "
            "Nothing is resized, as that would misalign them. `crop` and `real_crop` take a part of a recorded video"
        )


def check_aligned(returned: np.ndarray, given: np.ndarray) -> None:
    """A conditioning frame that comes back with fewer rows must have lost them at the bottom, as the truth will."""
    height, width, _ = returned.shape
    if height < len(given):
        candidates = given[:height], footage.resized(given, (width, height))
        if_cut, if_squeezed = (np.abs(returned.astype(np.int16) - one).mean() for one in candidates)
        if if_squeezed < _SQUEEZED_RATIO * if_cut:
            raise InputError(
                f"the model squeezed {len(given)} rows into {height}, so its frames are out of line with the real "
                f"ones. Give it the top {height} rows, or scale its frames back to {len(given)}"
            )


@dataclass
class ChunkPredictor:
    """One episode and seed. A chunk is stored under its own inputs, which is all that sharing and resuming take."""

    study: Study
    model: Model
    episode: TableRow
    seed: int
    _failed: dict[str, InputError] = field(default_factory=dict)

    def chunks(self, n: int, real: Mapping[int, np.ndarray]) -> Iterator[tuple[str, list[np.ndarray]]]:
        """Each chunk's key and predicted frames under condition `n`. `real` holds the frames that may be fed in."""
        settings = self.study.settings
        actions = np.reshape(self.episode.actions, (settings.steps, -1))
        frame, text = real[0], self.episode.instruction
        for start in range(0, settings.steps, settings.chunk):
            if settings.anchor(n, start + 1) == start:
                frame = real[start]
            request = Request(frame, actions[start : start + settings.chunk], self.seed, first_wording(text), text)
            key = request.key(self.model.identity)
            frames = self._chunk(key, request)
            yield key, frames
            frame = frames[-1]

    def _chunk(self, key: str, request: Request) -> list[np.ndarray]:
        cache = self.study.cache("chunks")
        if stored := cache.get(key):
            return self._checked(stored, request)
        if key in self._failed:
            raise self._failed[key]
        try:
            reply = self.model.predict(key, request)
            try:
                frames = self._checked(reply, request)
            except InputError:
                self.model.release(key)
                raise
        except InputError as error:
            self._failed[key] = error
            raise
        cache.put(key, reply)
        self.model.release(key)
        return frames

    def _checked(self, mp4: bytes, request: Request) -> list[np.ndarray]:
        wanted = self.study.settings.chunk + 1
        frames = list(islice(footage.decode(mp4), wanted + 1))
        if len(frames) != wanted:
            raise InputError(
                f"the model's reply has {'more' if len(frames) > wanted else 'fewer'} than {wanted} frames"
            )
        for frame in frames:
            check_size(frame, self.episode)
        check_aligned(frames[0], request.frame)
        return frames[1:]


def predicted_frames(study: Study, rollout: TableRow, first: int = 1) -> Iterator[np.ndarray]:
    """A rollout's frames from step `first` on, exactly as the model gave them."""
    steps, chunk = study.settings.steps, study.settings.chunk
    if not rollout.chunks:
        video = study.absolute(rollout.video)
        for frame in footage.stream(video, range(first - rollout.first_step, steps + 1 - rollout.first_step)):
            yield footage.cropped(frame, rollout.crop, "crop", video)
        return
    whole, part = divmod(first - 1, chunk)
    for place, key in enumerate(rollout.chunks[whole:]):
        if not (stored := study.cache("chunks").get(key)):
            raise InputError("a cached chunk is missing or damaged: materialize wm_rollouts again")
        yield from islice(footage.decode(stored), 1 + (0 if place else part), None)
