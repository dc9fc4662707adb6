"""The episode whose rows a video fits, when it does not fit its own."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from scenebench_assets.audit.video.episodes import Listed, Loader
from scenebench_assets.audit.video.flow_model import FlowModel
from scenebench_assets.audit.video.usual import FEWEST_STEPS, Fitting
from scenebench_assets.audit.video.verdicts import MISFIT, Flaw, explains

_MOST_SUSPECTS, _MOST_OF_A_KIND = 500, 200
_MOST_SHIFTED = 20_000
"""Pairs of a video and an episode that are tried at every shift, which costs thirty times as much."""
_LEAST_SHARE = 0.55
"""Of the usual fit. The best of hundreds of episodes must do better than an episode's own rows."""
_COPY = 0.7
"""The correlation of two videos' motion above which they are one."""
_FURTHER = 1.25
"""How much better a fit must be when it is the best of all shifts."""


class _Match(NamedTuple):
    score: float
    fit: float
    owner: int


def _candidates(suspects: Sequence[Listed], episodes: Sequence[Listed]) -> list[Listed]:
    """The suspects themselves, the episodes nearest to them, and those that have the length of one."""
    indexes = np.array([episode.index for episode in episodes])
    own, lengths = np.array([suspect.index for suspect in suspects]), {suspect.length for suspect in suspects}
    after = np.searchsorted(own, indexes)
    distances = np.minimum(*(np.abs(own.take(after - back, mode="clip") - indexes) for back in (0, 1)))
    by_distance = np.argsort(distances, kind="stable").tolist()
    as_long = [place for place in by_distance if episodes[place].length in lengths]
    most = len(suspects) + _MOST_OF_A_KIND
    return [episodes[place] for place in sorted({*by_distance[:most], *as_long[:most]})]


def find_owners(
    camera: str, misfits: dict[int, float], episodes: Sequence[Listed], fitting: Fitting, loader: Loader
) -> dict[int, Flaw]:
    """For the episodes in `misfits`, which has the fit of each.

    A video's true episode has either the same video or a wrong one. A match without that is chance.
    """
    by_index = {episode.index: episode for episode in episodes}
    worst = [by_index[index] for index in sorted(sorted(misfits, key=misfits.__getitem__)[:_MOST_SUSPECTS])]
    model = fitting.models[0]
    observed = {episode.listed.index: model.observed(episode.seen[camera].flow) for episode in loader.load(worst)}
    least = max(fitting.by_chance, _LEAST_SHARE * fitting.fit)
    matches = {
        index: match
        for index, match in _best_matches(observed, loader.states(_candidates(worst, episodes)), fitting).items()
        if explains(match.score, misfits[index], least, fitting)
    }
    owners = loader.load(by_index[owner] for owner in sorted({match.owner for match in matches.values()}))
    flows = {owner.listed.index: owner.seen[camera].flow for owner in owners if camera in owner.seen}
    flaws = {}
    for index, (_, fit, owner) in matches.items():
        has_wrong = owner in matches or (fitting.is_well_taught and misfits.get(owner, 1) < MISFIT * fitting.fit)
        if has_wrong or owner not in flows or _is_copy(model, observed[index], flows[owner]):
            detail = (
                f"this is the video of episode {owner}. Its motion fits that episode's rows with {fit:.2f} and its own "
                f"with {misfits[index]:.2f}, where {fitting.fit:.2f} is usual. Files were probably renamed or merged"
            )
            flaws[index] = Flaw("wrong_video", detail, like=owner, is_of_motion=True)
    return flaws


def _best_matches(
    observed: dict[int, np.ndarray], states: Iterable[tuple[Listed, np.ndarray | None]], fitting: Fitting
) -> dict[int, _Match]:
    model = fitting.models[0]
    best: dict[int, _Match] = {}
    for place, (episode, state) in enumerate(states):
        if state is None or state.shape[1] != fitting.width or len(state) <= FEWEST_STEPS * model.signals.step:
            continue
        expected = model.expected(state)
        for index in observed.keys() - {episode.index}:
            match = _Match(
                *_best(model, expected, observed[index], place * len(observed) < _MOST_SHIFTED), episode.index
            )
            best[index] = max(match, best.get(index, match))
    return best


def _is_copy(model: FlowModel, observed: np.ndarray, flow: np.ndarray) -> bool:
    if len(flow) < FEWEST_STEPS:
        return False
    by_frame = np.repeat(model.observed(flow), model.signals.step, axis=0)
    return _best(replace(model, lag=0), by_frame, observed, True)[1] > _COPY


def _best(model: FlowModel, expected: np.ndarray, observed: np.ndarray, shifts: bool) -> tuple[float, float]:
    """A score and its fit. A video may have been cut or stretched to the length of the rows that it came to."""
    stretched = expected[
        np.linspace(0, len(expected) - 1, (len(observed) - 1) * model.signals.step + 1).round().astype(int)
    ]
    in_place = max(model.fit(expected, observed), model.fit(stretched, observed))
    shifted = float(model.fits(expected, observed)[1].max()) if shifts else 0.0
    return max((in_place, in_place), (shifted / _FURTHER, shifted))
