"""What is usual for each camera of a source, from a bounded number of its episodes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from scenebench_assets.audit.video.episodes import Listed, Loaded
from scenebench_assets.audit.video.flow_model import FlowModel, Pair, learn
from scenebench_assets.audit.video.looks import Looks
from scenebench_assets.audit.video.stillness import stills_in_motion
from scenebench_assets.audit.video.watching import step_of

FEWEST_EPISODES, FEWEST_STEPS, _WELL_TAUGHT = 4, 20, 20
_MOST_EPISODES, _MOST_STEPS, _MOST_MEASURED = 120, 1000, 40
_LEAST_FIT = 0.25
ABOVE_CHANCE = 4
"""In standard deviations."""


@dataclass
class Fitting:
    """A camera whose picture follows the rows."""

    models: list[FlowModel]
    taught_by: list[int]
    """The episodes that they were learnt from."""
    width: int
    """Of the state."""
    fits: dict[int, float] = field(default_factory=dict)
    """By episode, each from a model that has not seen it."""
    fit: float = 0
    """The usual one."""
    activity: float = 0
    by_chance: float = 0
    """The fit that a video may reach with another episode's rows."""

    @property
    def is_well_taught(self) -> bool:
        """With fewer episodes, one that is merely unusual fits as badly as a wrong one."""
        return len(self.taught_by) >= _WELL_TAUGHT

    def model_for(self, episode: int) -> FlowModel:
        place = self.taught_by.index(episode) if episode in self.taught_by else 0
        return self.models[place % len(self.models)]


@dataclass
class Usual:
    fps: float
    reach: float
    """The range of a state channel that works."""
    goals: dict[int, str]
    looks: dict[str, Looks] = field(default_factory=dict)
    n_unseen: dict[str, int] = field(default_factory=dict)
    """The episodes in which a camera's picture stands still while the robot moves, as if it were out of sight."""
    fitting: dict[str, Fitting] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    """Why a camera's videos cannot be told from those of other episodes."""


def spread_over(episodes: Sequence[Listed]) -> list[Listed]:
    places = np.linspace(0, len(episodes) - 1, min(len(episodes), _MOST_EPISODES)).round().astype(int)
    return [episodes[place] for place in places]


def learn_usual(episodes: Sequence[Loaded], fps: float, cameras: Sequence[str] = ()) -> Usual:
    """Of these cameras, or else of all."""
    reach = float(np.median([episode.motion.reach for episode in episodes if episode.motion] or [0]))
    usual = Usual(fps, reach, {episode.listed.index: episode.listed.goal for episode in episodes})
    for camera in cameras or dict.fromkeys(camera for episode in episodes for camera in episode.seen):
        filmed = [episode for episode in episodes if camera in episode.seen]
        if not filmed:
            continue
        usual.looks[camera] = Looks.of({episode.listed.index: episode.seen[camera].look for episode in filmed})
        usual.n_unseen[camera] = sum(
            any(
                not (still.jumps or still.is_whole)
                for still in stills_in_motion(episode.seen[camera].stills, episode.motion, reach, step_of(fps))
            )
            for episode in filmed
        )
        fitting, doubt = _fitting(filmed, camera, fps)
        if fitting:
            usual.fitting[camera] = fitting
        if doubt:
            usual.doubts[camera] = doubt
    return usual


def noise_of(fits: np.ndarray) -> float:
    """The standard deviation of the fits at all shifts, nearly all of which are wrong."""
    return 1.48 * float(np.median(np.abs(fits)))


def _fitting(filmed: list[Loaded], camera: str, fps: float) -> tuple[Fitting | None, str | None]:
    step = step_of(fps)
    pairs = {
        episode.listed.index: Pair(episode.state[: _MOST_STEPS * step], flow[:_MOST_STEPS])
        for episode in filmed
        if episode.state is not None and len(flow := episode.seen[camera].flow) >= FEWEST_STEPS
    }
    width = max(widths := Counter(pair.state.shape[1] for pair in pairs.values()), key=widths.__getitem__, default=0)
    pairs = {index: pair for index, pair in pairs.items() if pair.state.shape[1] == width}
    if len(pairs) < FEWEST_EPISODES:
        return None, f"it takes {FEWEST_EPISODES} episodes with a state and 2 s of video, and there are {len(pairs)}"
    if not (fitting := _taught(pairs, list(pairs), fps)):
        return None, "the robot or the picture never moves"
    # Faulty videos blur what is learnt, most of all where episodes are few.
    good = float(np.quantile(list(fitting.fits.values()), 0.75))
    sound = [index for index, fit in fitting.fits.items() if fit > good / 2]
    if len(pairs) > len(sound) >= max(FEWEST_EPISODES - 1, len(pairs) / 4):
        fitting = _taught(pairs, sound, fps) or fitting
    if fitting.fit < _LEAST_FIT:
        return None, f"the rows do not predict this camera's picture (the usual fit is {fitting.fit:.2f})"
    noises, activities, chances = [], [], []
    some = fitting.taught_by[:: math.ceil(len(fitting.taught_by) / _MOST_MEASURED)]
    for place, index in enumerate(some):
        model, pair = fitting.model_for(index), pairs[index]
        observed = model.observed(pair.flow)
        noises.append(noise_of(model.fits(model.expected(pair.state), observed)[1]))
        activities.append(model.activity(pair.state))
        chances += [model.fit(model.expected(pairs[some[place - back]].state), observed) for back in (1, 2)]
    if fitting.fit < ABOVE_CHANCE * np.median(noises):
        return None, "the episodes are too short or too smooth for a fit to stand out from chance"
    chance = float(np.median(chances))
    fitting.by_chance = chance + ABOVE_CHANCE * noise_of(np.array(chances) - chance)
    fitting.activity = float(np.median(activities))
    return fitting, "the episodes move too much alike to be told apart" if fitting.by_chance > fitting.fit else None


def _taught(pairs: dict[int, Pair], by: list[int], fps: float) -> Fitting | None:
    if not (models := learn([pairs[index] for index in by], step_of(fps), fps)):
        return None
    fitting = Fitting(models, by, pairs[by[0]].state.shape[1])
    for index, pair in pairs.items():
        model = fitting.model_for(index)
        fitting.fits[index] = model.fit(model.expected(pair.state), model.observed(pair.flow))
    fitting.fit = float(np.median([fitting.fits[index] for index in by]))
    return fitting
