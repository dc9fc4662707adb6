"""The episode whose rows a video fits, when it does not fit its own."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from scenebench_assets.audit.video.episodes import Listed
from scenebench_assets.audit.video.flow_model import FlowModel
from scenebench_assets.audit.video.usual import FEWEST_STEPS, Fitting
from scenebench_assets.audit.video.verdicts import Flaw, explains

MOST_SUSPECTS, _MOST_OF_A_KIND = 500, 200
_MOST_SHIFTED = 20_000
"""Pairs of a video and an episode that are tried at every shift, which costs thirty times as much."""
_LEAST_SHARE = 0.55
"""Of the usual fit. The best of hundreds of episodes must do better than an episode's own rows."""
_FURTHER = 1.25
"""How much better a fit must be when it is the best of all shifts."""


class Suspect(NamedTuple):
    episode: int
    fit: float
    flow: np.ndarray


def candidates(suspects: Sequence[Listed], episodes: Sequence[Listed]) -> list[Listed]:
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
    suspects: Sequence[Suspect], states: Iterable[tuple[Listed, np.ndarray | None]], fitting: Fitting
) -> dict[int, Flaw]:
    """By the suspect's episode. A video may have been cut or stretched to the length of the rows that it came to."""
    model = fitting.models[0]
    step = model.signals.step
    observed = [model.observed(suspect.flow) for suspect in suspects]
    scores = defaultdict(list)
    for place, (episode, state) in enumerate(states):
        if state is None or state.shape[1] != fitting.width or len(state) <= FEWEST_STEPS * step:
            continue
        expected = model.expected(state)
        for suspect, motion in zip(suspects, observed, strict=True):
            if episode.index != suspect.episode:
                scores[suspect.episode].append(
                    (*_best(model, expected, motion, place * len(suspects) < _MOST_SHIFTED), episode.index)
                )
    owners = {}
    for suspect in suspects:
        score, fit, owner = max(scores[suspect.episode], default=(0, 0, 0))
        if explains(score, suspect.fit, max(fitting.by_chance, _LEAST_SHARE * fitting.fit), fitting):
            detail = (
                f"this is the video of episode {owner}. Its motion fits that episode's rows with {fit:.2f} and its own "
                f"with {suspect.fit:.2f}, where {fitting.fit:.2f} is usual. Files were probably renamed or merged"
            )
            owners[suspect.episode] = Flaw("wrong_video", detail, like=owner, is_of_motion=True)
    return owners


def _best(model: FlowModel, expected: np.ndarray, observed: np.ndarray, shifts: bool) -> tuple[float, float]:
    """A score and its fit: with the starts together, stretched to one length, or at any shift."""
    stretched = expected[
        np.linspace(0, len(expected) - 1, (len(observed) - 1) * model.signals.step + 1).round().astype(int)
    ]
    in_place = max(model.fit(expected, observed), model.fit(stretched, observed))
    shifted = float(model.fits(expected, observed)[1].max()) if shifts else 0.0
    return max((in_place, in_place), (shifted / _FURTHER, shifted))
