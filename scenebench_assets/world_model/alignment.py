"""The check `frames_aligned`: whether a model's earliest frames are in line with the truth, across episodes."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from pydantic import BaseModel

from scenebench_assets.core.checks import Check, CheckResult
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.errors import some
from scenebench_assets.core.work import WorkContext
from scenebench_assets.world_model import footage, offsets
from scenebench_assets.world_model.model_settings import Cause
from scenebench_assets.world_model.offsets import NOISE_LEVELS, Timing, Warp
from scenebench_assets.world_model.per_model import joined_check, split
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.study import LOCAL, Study, TableRow, rows

ALIGNED = Check(
    "frames_aligned",
    "error",
    "Each model's frames are in line with the truth in time, space and colour. One that is not gets no metrics.",
)
_STEPS, _WHOLE_STEPS = 24, 4
_SURE_STEPS = 12
"""Over fewer, a late prediction can look like a slow one."""
_SCENE = (16, 12)
_SAME_WARP_PX, _SAME_WARP_SHARE = 0.5, 0.25
_NEARER, _RECOVERS = 0.4, 0.25


@dataclass(frozen=True)
class Finding:
    cause: Cause
    text: str
    mend: str
    is_accepted: bool = False


class Alignment(NamedTuple):
    """Of one model."""

    findings: list[Finding]
    caveat: str
    """What could not be judged, if anything."""


class Evidence(BaseModel):
    """What the opening of one rollout shows."""

    last_step: int
    """The last that both the real and the predicted frames reach."""
    timing: Timing | None
    warp: Warp | None
    order: str | None
    levels: str | None
    opens_on_scene: bool
    """Its first frame is neither one colour nor noise, which are poor drawings and no episode's."""
    opens_elsewhere: bool
    """Its conditioning frame is of another scene."""
    scenes: list[list[int]]
    """Its first frame, the real one that is nearest to it, and the real first and last ones, very small."""

    @property
    def is_explained(self) -> bool:
        return bool(self.warp or self.order or self.levels)


class Opening(NamedTuple):
    """The first few frames whole, and more of them as thumbnails."""

    whole: list[np.ndarray]
    small: np.ndarray

    @classmethod
    def of(cls, frames: Iterator[np.ndarray]) -> Self:
        whole = list(islice(frames, _WHOLE_STEPS + offsets.LONGEST_SHIFT))
        return cls(whole, np.array([*map(footage.thumbnail, whole), *map(footage.thumbnail, frames)]))


def misalignments(
    study: Study, episodes: pd.DataFrame, rollouts: pd.DataFrame, work: WorkContext = LOCAL
) -> dict[str, Alignment]:
    """For each model of the rollouts that were made, from each episode's longest condition and first seed."""
    by_id, found = {episode.episode_id: episode for episode in rows(episodes)}, {}
    for model, own in split(rollouts).items():
        longest = own.sort_values("n", ascending=False, kind="stable").drop_duplicates("episode_id")
        jobs = [(by_id[rollout.episode_id], rollout) for rollout in rows(longest)]
        seen = dict(zip(longest["episode_id"], work.map(partial(_examined, study), jobs, "Alignment"), strict=True))
        accepted = getattr(study.settings.backends.get(model), "accept", ())
        own_findings = [Finding(one.cause, one.text, one.mend, one.cause in accepted) for one in findings(seen)]
        found[model] = Alignment(own_findings, _caveat(seen))
    return found


def _caveat(seen: Mapping[str, Evidence]) -> str:
    short = sum(one.last_step < _SURE_STEPS for one in seen.values())
    if 2 * short <= len(seen):
        return ""
    return f"its clips are too short to rule out a shift in time, which takes {_SURE_STEPS} open-loop steps"


def outcome(found: Mapping[str, Alignment]) -> CheckResult:
    def of_model(alignment: Alignment) -> CheckResult:
        own, caveat = alignment
        if not (refused := [one for one in own if not one.is_accepted]):
            return ALIGNED.passed(". ".join(filter(None, [*(f"accepted: {one.text}" for one in own), caveat])))
        told = ". Also, ".join(f"{one.text}. {one.mend}" for one in refused)
        causes = ", ".join(f'"{one.cause}"' for one in own)
        return ALIGNED.failed(f"no metrics, as {told}. To score it as it is, give this model `accept = [{causes}]`")

    return joined_check(ALIGNED, {model: of_model(own) for model, own in found.items()})


def _examined(study: Study, job: tuple[TableRow, TableRow]) -> Evidence:
    (episode, rollout), settings, cache = job, study.settings, study.cache("alignment")
    first = 1 if rollout.chunks else max(rollout.first_step, 0)
    last = min(_STEPS, settings.steps, rollout.n * settings.chunk)
    if not rollout.chunks and last == settings.steps:
        last = min(_STEPS, rollout.first_step + rollout.n_frames - 1)
    # The rollout's digest leaves out its conditioning frame, and what the files have past the window.
    files = [stamp(study.absolute(path)) for path in (*episode.videos, rollout.video)]
    if known := cache.get_json(key := digest(rollout.rollout, files, rollout.first_step, last, episode.steps_left)):
        return Evidence.model_validate(known)
    real = (frame[: rollout.height_px] for frame in study.opening_frames(episode, _STEPS))
    predicted = islice(predicted_frames(study.up_to(last), rollout, first), last + 1 - first)
    seen = evidence(Opening.of(real), Opening.of(study.while_readable(predicted, first)), first, settings.steps)
    cache.put_json(key, seen.model_dump(mode="json"))
    return seen


def evidence(real: Opening, predicted: Opening, first: int, steps: int = _STEPS) -> Evidence:
    """`real` runs from step 0, and `predicted` from step `first`, which is 0 if it has its conditioning frame.

    Both may run past the window, which has `steps`.
    """
    early = real.small[: len(real.whole)]
    apart = np.array([[offsets.distance(ours, theirs) for ours in early] for theirs in predicted.small[:_WHOLE_STEPS]])
    nearest = apart.argmin(axis=1).tolist()
    # A pipeline may put the real conditioning frame before predictions that are damaged.
    pairs = [(real.small[nearest[place]], predicted.small[place]) for place in range(min(2 - first, len(nearest)))]

    def warp(place: int, step: int) -> Warp | None:
        return offsets.space_shift(real.whole[step], predicted.whole[place])

    moved = None if first else warp(0, nearest[0])
    if not moved and len(nearest) > 3 - first:
        moved = _standing(warp, [(place, nearest[place]) for place in (1 - first, 3 - first)], real.whole[0].shape)
    scenes = predicted.small[0], real.small[nearest[0]], real.small[0], real.small[: steps + 1][-1]
    return Evidence(
        last_step=min(len(real.small), first + len(predicted.small)) - 1,
        timing=offsets.timing(real.small, predicted.small, first),
        warp=moved,
        order=next(filter(None, (offsets.channel_order(*pair) for pair in pairs)), None),
        levels=next(filter(None, (offsets.colour_range(*pair) for pair in pairs)), None),
        opens_on_scene=offsets.is_scene(predicted.small[0]),
        opens_elsewhere=not first and _is_elsewhere(*pairs[0], apart.min(axis=1)),
        scenes=[footage.resized(one.astype(np.uint8), _SCENE).ravel().tolist() for one in scenes],
    )


def _standing(
    warp: Callable[[int, int], Warp | None], pairs: list[tuple[int, int]], shape: Sequence[int]
) -> Warp | None:
    """A fault of the files is the same at each step, whereas a model that moves its camera wrongly drifts."""
    if not (sooner := warp(*pairs[0])) or not (later := warp(*pairs[1])):
        return None
    allowed = max(_SAME_WARP_PX, _SAME_WARP_SHARE * sooner.apart_px(offsets.NO_WARP, shape))
    return sooner if sooner.apart_px(later, shape) <= allowed else None


def _is_elsewhere(real: np.ndarray, predicted: np.ndarray, errors: np.ndarray) -> bool:
    """A model returns its conditioning frame better than any other, and however blurred, recognizably."""
    if errors[0] <= NOISE_LEVELS:
        return False
    return bool(not offsets.is_related(real, predicted) or errors[1] < _RECOVERS * errors[0])


def findings(seen: Mapping[str, Evidence]) -> Iterator[Finding]:
    """A shift must show in most episodes. Colours and scenes leave no doubt, so one episode is enough."""

    def among(ids: Sequence[str]) -> str:
        return f"in {len(ids):,} of {len(seen):,} episodes ({some(ids, 3)})"

    timings = [one.timing for one in seen.values() if one.timing]
    if late := offsets.time_shift(timings):
        size = f"{abs(late)} step{'s' if abs(late) > 1 else ''} {'late' if late > 0 else 'early'}"
        where = f"over the {len(timings):,} of {len(seen):,} episodes that open with motion"
        yield Finding("time_shift", f"its frames are {size}, {where}", _time_mend(late))
    warps = {name: one.warp for name, one in seen.items() if one.warp}
    if 2 * len(warps) > len(seen):
        zoom_x, zoom_y, right, down = np.median(list(warps.values()), axis=0)
        size = f"{zoom_x:.1%} as wide and {zoom_y:.1%} as high, and {right:+z.1f} px right and {down:+z.1f} px down,"
        mend = "Resize and crop the truth as the model's input was, or correct `crop` and `real_crop`"
        yield Finding("space_shift", f"its frames show the scene {size} {among(list(warps))}", mend)
    if orders := {name: one.order for name, one in seen.items() if one.order}:
        text = f"its channels are in the order {statistics.mode(orders.values())} {among(list(orders))}"
        yield Finding("channel_order", text, "Give RGB: OpenCV reads and writes BGR")
    if levels := {name: one.levels for name, one in seen.items() if one.levels}:
        text = f"its colours are {statistics.mode(levels.values())} {among(list(levels))}"
        yield Finding("colour_range", text, "Give levels from 0 to 255, and tag a video with the range that it has")
    if strays := _strays(seen):
        mend = "Check the files' ids and `start_frame`, and that the model is reset between episodes"
        yield Finding("other_episode", f"its first frame is from another episode {among(strays)}", mend)


def _time_mend(late: int) -> str:
    if late > 0:
        return f"Drop {late} of its first frames, which for a recorded model is to lower `first_step` by {late}"
    if late == -1:
        return "Raise `start_frame` by 1, or set `first_step = 1` if the video only lacks its conditioning frame"
    return f"Raise `start_frame` by {-late}, or predict again from the window's first frame"


def _strays(seen: Mapping[str, Evidence]) -> list[str]:
    """The episodes whose prediction opens on another scene, or much nearer to another episode's than to its own."""
    if not seen:
        return []
    opening, nearest, *ends = np.array([one.scenes for one in seen.values()], np.uint8).transpose(1, 0, 2)
    own = np.abs(opening.astype(int) - nearest).mean(axis=1)
    strays = []
    for place, (name, one) in enumerate(seen.items()):
        others = np.delete(np.array(ends), place, axis=1).reshape(-1, opening.shape[1])
        other = np.abs(others.astype(np.int16) - opening[place]).mean(axis=1).min(initial=255)
        is_nearer = own[place] > NOISE_LEVELS and other < _NEARER * own[place]
        if one.opens_on_scene and (is_nearer or (one.opens_elsewhere and not one.is_explained)):
            strays.append(name)
    return strays
