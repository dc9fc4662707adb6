"""Where a recorded model's videos are, and which of their frames are which steps."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import product
from pathlib import Path

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import fill
from scenebench_assets.world_model import footage
from scenebench_assets.world_model.model_settings import RecordedSettings
from scenebench_assets.world_model.settings import WorldModelSettings


def _models(settings: WorldModelSettings) -> dict[str, RecordedSettings]:
    return {name: model for name, model in settings.backends.items() if isinstance(model, RecordedSettings)}


def recorded_videos(settings: WorldModelSettings, ids: Iterable[str], conditions: Iterable[int]) -> Iterator[Path]:
    """Of every recorded model and seed. An id that cannot be a path fails its own rollout later."""
    for model, episode_id, n, seed in product(_models(settings).values(), ids, conditions, settings.seeds):
        with suppress(InputError):
            yield fill(model.videos, episode_id=episode_id, n=n, seed=seed)


def first_step(model: RecordedSettings, frames: int, steps: int, steps_left: int) -> int:
    """A video with one frame for each of the window's steps, or of the episode's, lacks the conditioning frame."""
    return int(frames in (steps, steps_left) and frames != steps + 1) if model.first_step is None else model.first_step


def clip_steps(settings: WorldModelSettings, episode_id: str, real_steps: int) -> dict[str, int]:
    """The last step of each model's open-loop clip of an episode. Raises `InputError` if none can be read."""
    lengths, errors = {}, []
    for name, model in _models(settings).items():
        try:
            frames = footage.probe(fill(model.videos, episode_id=episode_id, n=1, seed=settings.seeds[0])).frames
            lengths[name] = first_step(model, frames, real_steps, real_steps) + frames - 1
        except InputError as error:
            errors.append(error)
    if not lengths:
        raise errors[0]
    return lengths


def check_length(settings: WorldModelSettings, model: RecordedSettings, frames: int, first: int, video: Path) -> None:
    """Only an open-loop clip may be longer: elsewhere, spare frames mean that the steps are out of place."""
    steps, chunks = settings.steps, len(settings.chunk_ends)
    needed = steps + 1 - first
    is_doubled = chunks > 1 and frames == steps + chunks
    may_be_longer = model.first_step is not None or (settings.n[0] >= chunks and not is_doubled)
    if frames < needed or (frames > needed and not may_be_longer):
        wanted = f"{steps + 1} or {steps}" if model.first_step is None else needed
        hint = ". Each chunk's conditioning frame seems to have been kept when they were joined" if is_doubled else ""
        raise InputError(f"this has {frames} frames, not {wanted}{hint}", video)
