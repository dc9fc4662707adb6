"""A verdict on each video of a source, from what was seen of them all."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, pairwise

from scenebench_assets.audit.video.episodes import Listed, Loader
from scenebench_assets.audit.video.owners import find_owners
from scenebench_assets.audit.video.usual import FEWEST_EPISODES, Usual, learn_usual, spread_over
from scenebench_assets.audit.video.verdicts import SHIFT_S, Flaw, Verdict, examine, shift_text
from scenebench_assets.core.work import WorkContext

_BATCH, _NEIGHBOURS = 200, 24
_CLEAR_FIT = 0.35

type Verdicts = dict[int, dict[str, Verdict]]
"""By episode and camera."""


@dataclass(frozen=True)
class Judged:
    verdicts: Verdicts
    usual: Usual
    of_source: list[tuple[str, Flaw]]
    """A camera and what is wrong with it in all episodes, or nearly all."""


def judge(episodes: Sequence[Listed], fps: float, loader: Loader, work: WorkContext) -> Judged:
    """`episodes` are those of one source, in order of their index."""
    usual = learn_usual(list(loader.load(spread_over(episodes))), fps)
    batches = list(batched(episodes, _BATCH, strict=False))
    examined = work.map(
        partial(_examine, loader=loader, usual=usual),
        batches,
        "Checking videos against rows",
        gil_s=len(episodes) / 300,
    )
    verdicts = {index: own for batch in examined for index, own in batch.items()}
    for camera, fitting in usual.fitting.items():
        misfits = {
            index: fit for index, own in verdicts.items() if camera in own and (fit := own[camera].misfit) is not None
        }
        for index, flaw in find_owners(camera, misfits, episodes, fitting, loader).items() if misfits else ():
            colours = [found for found in verdicts[index][camera].flaws if found.check == "bgr_video"]
            verdicts[index][camera] = Verdict([flaw, *colours])
    return Judged(verdicts, usual, [*_late(usual), *_off_by_one(episodes, usual, loader), *_take_frozen(verdicts)])


def _late(usual: Usual) -> Iterator[tuple[str, Flaw]]:
    for camera, fitting in usual.fitting.items():
        lag = fitting.models[0].lag
        if abs(lag) / usual.fps >= SHIFT_S and abs(lag) > 1 and camera not in usual.doubts:
            detail = (
                f"all its videos run {shift_text(lag, usual.fps)} their rows, where under {SHIFT_S} s is usual. "
                "The camera is slow, or its clock was not the robot's"
            )
            yield camera, Flaw("video_lag", detail)


def _off_by_one(episodes: Sequence[Listed], usual: Usual, loader: Loader) -> Iterator[tuple[str, Flaw]]:
    """Where every video is its neighbour's, none is left to learn from. So such pairs are tried too."""
    cameras = [camera for camera in usual.looks if camera not in usual.fitting]
    if not cameras or len(episodes) <= FEWEST_EPISODES:
        return
    last = sorted(loader.load(episodes[-_NEIGHBOURS:]), key=lambda episode: episode.listed.index)
    for which, pairs in (("next", pairwise(last)), ("previous", pairwise(reversed(last)))):
        repaired = learn_usual([replace(video, state=rows.state) for video, rows in pairs], usual.fps, cameras)
        for camera, fitting in repaired.fitting.items():
            if camera not in repaired.doubts and fitting.fit > _CLEAR_FIT:
                detail = (
                    f"its videos do not fit their own rows, and the last {len(last)} fit those of the {which} episode "
                    f"with {fitting.fit:.2f}. Files were probably numbered from another start"
                )
                yield camera, Flaw("wrong_video", detail)


def _take_frozen(verdicts: Verdicts) -> Iterator[tuple[str, Flaw]]:
    """Moves the findings about a camera that is nearly always frozen out of the verdicts, and makes them one."""
    for camera in dict.fromkeys(camera for own in verdicts.values() for camera in own):
        filmed = {index: own[camera] for index, own in verdicts.items() if camera in own}
        frozen = {index: own for index, own in filmed.items() if own.flaws and own.flaws[0].check.startswith("frozen")}
        if len(frozen) >= max(3, 0.8 * len(filmed)):
            first = min(frozen)
            flaw = frozen[first].flaws[0]
            detail = f"{len(frozen):,} of {len(filmed):,} videos are frozen. In episode {first} {flaw.detail}"
            yield camera, Flaw(flaw.check, detail)
            for verdict in frozen.values():
                verdict.flaws, verdict.doubt = verdict.flaws[1:], "it is frozen in most episodes"


def _examine(episodes: Sequence[Listed], loader: Loader, usual: Usual) -> Verdicts:
    return {
        episode.listed.index: {camera: examine(episode, camera, usual) for camera in episode.listed.views}
        for episode in loader.load(episodes)
    }
