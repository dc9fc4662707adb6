"""What is wrong with one camera's video of one episode.

An error takes an explanation that works: the video fits once it is shifted, turned, or read as another camera's or
another episode's. A video that just fails to fit may show something new, so it is mostly a warning.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scenebench_assets.audit.video.episodes import Loaded
from scenebench_assets.audit.video.looks import TURNS, Looks, Turn, Vote, has_detail, vote, vote_on_colours
from scenebench_assets.audit.video.stillness import stills_in_motion
from scenebench_assets.audit.video.usual import FEWEST_STEPS, Fitting, Usual, noise_of
from scenebench_assets.audit.video.watching import step_of

# Each is a share of the camera's usual fit.
_SOUND, _EXPLAINS, MISFIT, _NO_FIT, _GAIN = 0.8, 0.45, 0.5, 0.25, 0.3
LAG_S, SHIFT_S = 0.15, 0.3
"""The least shift that is a warning, and an error."""
_LEAST_ACTIVITY = 0.3
_ABOVE_NOISE = 4.5
"""In standard deviations, for the best of all shifts."""
_MIRRORED = next(iter(TURNS))


class Flaw(NamedTuple):
    check: str
    detail: str
    frames: tuple[int, int] | None = None
    """The first and last that show it, if not all do."""
    like: int | None = None
    """The episode to show beside it."""
    is_of_motion: bool = False
    shift: int = 0
    """The frames by which the video runs behind its rows."""


@dataclass
class Verdict:
    flaws: list[Flaw] = field(default_factory=list)
    doubt: str | None = None
    """Why the video could not be compared with its rows."""
    misfit: float | None = None
    """The best fit with its own rows, where that is poor enough for the video to be another episode's."""


def explains(fit: float, as_it_is: float, chance: float, fitting: Fitting) -> bool:
    return fit >= max(_EXPLAINS * fitting.fit, chance, as_it_is + _GAIN * fitting.fit)


def examine(episode: Loaded, camera: str, usual: Usual) -> Verdict:
    if camera not in episode.seen:
        return Verdict(doubt="its file could not be read")
    if len(broken := episode.seen[camera].broken):
        detail = f"this video is damaged: {len(broken):,} of its frames do not decode, from frame {broken[0]}"
        return Verdict([Flaw("unreadable_file", detail, (max(0, int(broken[0]) - 1), int(broken[-1]) + 1))])
    return _Case(episode, camera, usual).verdict()


class _Case:
    def __init__(self, episode: Loaded, camera: str, usual: Usual) -> None:
        self.episode, self.camera, self.usual = episode, camera, usual
        self.index, self.seen = episode.listed.index, episode.seen[camera]
        looks = usual.looks.get(camera) or Looks.of({self.index: self.seen.look})
        self.others = looks.where(looks.episodes != self.index)
        self.likeness = self.others.likeness(self.seen.look)

    def verdict(self) -> Verdict:
        colours = list(self._colours())
        if obstacle := self._obstacle():
            flaws = [*self._frozen(), *self._by_look()][:1]
            return Verdict([*flaws, *colours], obstacle)
        fitting = self.usual.fitting[self.camera]
        if explained := max(self._by_motion(fitting), key=lambda each: each[0], default=None):
            share, flaw = explained
            return Verdict([flaw, *colours], misfit=share * fitting.fit if share < _SOUND else None)
        is_misfit = self.fit < MISFIT * fitting.fit
        flaws = [*self._frozen(), *(self._by_look() if is_misfit else ())][:1]
        verdict = Verdict([*flaws, *colours], self.usual.doubts.get(self.camera))
        if self.fit < _SOUND * fitting.fit:
            verdict.misfit = self.fit
        if is_misfit and not flaws:
            self._judge_misfit(verdict, fitting)
        return verdict

    def _obstacle(self) -> str | None:
        state, fitting = self.episode.state, self.usual.fitting.get(self.camera)
        if not fitting:
            return self.usual.doubts.get(self.camera, "too few episodes have this camera")
        if state is None or state.shape[1] != fitting.width:
            return "its state is missing or damaged"
        if len(self.seen.flow) < FEWEST_STEPS:
            return "it is too short"
        if fitting.model_for(self.index).activity(state) < _LEAST_ACTIVITY * fitting.activity:
            return "the robot moves too little in this camera's sight"
        return None

    def _motions(self, camera: str, flow: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.episode.state is not None
        model = self.usual.fitting[camera].model_for(self.index)
        return model.expected(self.episode.state), model.observed(flow)

    @cached_property
    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        model = self.usual.fitting[self.camera].model_for(self.index)
        return model.fits(*self._motions(self.camera, self.seen.flow))

    @cached_property
    def fit(self) -> float:
        shifts, fits = self.curve
        return float(fits[shifts == 0][0])

    @cached_property
    def chance(self) -> float:
        return _ABOVE_NOISE * noise_of(self.curve[1])

    def _by_motion(self, fitting: Fitting) -> Iterator[tuple[float, Flaw]]:
        """Each explanation that makes the video fit its rows, after the share of the usual fit that it gives."""
        shifts, fits = self.curve
        shift, best = int(shifts[fits.argmax()]), float(fits.max())
        seconds = abs(shift) / self.usual.fps
        is_clear = explains(best, self.fit, self.chance, fitting)
        is_slight = seconds <= 2 * SHIFT_S and best > max(_SOUND * fitting.fit, self.fit + _GAIN / 3 * fitting.fit)
        if seconds >= LAG_S and abs(shift) > 1 and (is_clear or is_slight):
            detail = (
                f"the video runs {shift_text(shift, self.usual.fps)} its rows. "
                f"{self._fit_text(best, 'at that shift', fitting)}. It was probably cut at the wrong time"
            )
            check = "video_shift" if is_clear and seconds >= SHIFT_S else "video_lag"
            yield best / fitting.fit, Flaw(check, detail, is_of_motion=True, shift=shift)
        if self.fit >= _SOUND * fitting.fit:
            return
        for name, turn in TURNS.items():
            fit = fitting.model_for(self.index).fit(*self._motions(self.camera, turn.undo_flow(self.seen.flow)))
            # A wrist that is held another way turns the motion too, but not the gripper in the picture.
            votes = self._turn_vote(turn)
            looks_so = not votes.is_lost if fitting.is_well_taught else votes.n_for > votes.n_against
            if looks_so and explains(fit, self.fit, self.chance, fitting):
                detail = f"the picture is {name}. {self._fit_text(fit, 'once that is undone', fitting)}"
                yield fit / fitting.fit, Flaw("turned_video", detail, like=self._nearest(turn.undo(self.seen.look)))
        for camera, theirs in self.usual.fitting.items():
            # A camera that just looks the same way as another predicts the same, and so brings no gain.
            if camera != self.camera and theirs.width == fitting.width:
                fit = theirs.model_for(self.index).fit(*self._motions(camera, self.seen.flow))
                if explains(fit, self.fit * theirs.fit / fitting.fit, self.chance, theirs):
                    detail = f"this is the view of {camera}. {self._fit_text(fit, 'as that camera', theirs)}"
                    yield fit / theirs.fit, Flaw("exchanged_cameras", detail, like=self._nearest(self.seen.look))

    def _fit_text(self, fit: float, how: str, fitting: Fitting) -> str:
        return f"Its motion fits the rows with {self.fit:.2f}, and {fit:.2f} {how}, where {fitting.fit:.2f} is usual"

    def _nearest(self, look: np.ndarray) -> int | None:
        return int(self.others.episodes[self.others.likeness(look).argmax()]) if self.likeness.size else None

    def _turn_vote(self, turn: Turn) -> Vote:
        return vote(self.likeness, self.others.likeness(turn.undo(self.seen.look)))

    def _by_look(self) -> list[Flaw]:
        """The explanation that most episodes vote for, if any wins."""
        look, won = self.seen.look, []
        if not has_detail(look):
            return []
        for name, turn in TURNS.items():
            if (votes := self._turn_vote(turn)).is_won:
                # Two arms can do one task mirrored.
                check = "turned_video" if votes.is_decisive and name != _MIRRORED else "unusual_picture"
                detail = f"the picture seems {name}. {_vote_text(votes, 'once that is undone')}"
                won.append((votes, Flaw(check, detail, like=self._nearest(turn.undo(look)))))
        for camera, theirs in self.usual.looks.items():
            if camera != self.camera:
                _, own, same = np.intersect1d(self.others.episodes, theirs.episodes, return_indices=True)
                if (votes := vote(self.likeness[own], theirs.likeness(look)[same])).is_won:
                    check = "exchanged_cameras" if votes.is_decisive else "unusual_picture"
                    detail = f"this seems to be the view of {camera}. {_vote_text(votes, 'as that camera')}"
                    won.append((votes, Flaw(check, detail, like=self._nearest(look))))
        return [flaw for _, flaw in sorted(won, key=lambda each: each[0].explained)[-1:]]

    def _colours(self) -> Iterator[Flaw]:
        if (votes := vote_on_colours(self.seen.look, self.others)).is_won:
            detail = f"red and blue are exchanged, as when OpenCV's BGR is saved as RGB. {_vote_text(votes, 'in RGB')}"
            check = "bgr_video" if votes.is_decisive else "unusual_picture"
            yield Flaw(check, detail, like=self._nearest(self.seen.look[..., ::-1]))

    def _frozen(self) -> Iterator[Flaw]:
        """A picture also stands still while the robot is out of its sight, and other episodes show if that happens."""
        usual, episode = self.usual, self.episode
        stills = list(stills_in_motion(self.seen.stills, episode.motion, usual.reach, step_of(usual.fps)))
        n_unseen, n_episodes = usual.n_unseen.get(self.camera, 0), len(self.others.episodes) + 1
        sees_robot = n_unseen <= max(1, n_episodes / 10)
        if sees_robot and (frozen := [still for still in stills if still.is_whole or still.jumps or still.is_at_end]):
            check = "frozen_video" if self.camera == episode.listed.shown else "frozen_other_camera"
            cause = "The camera probably stalled"
        elif stills and n_unseen <= n_episodes / 30:
            frozen, check, cause = stills, "unusual_picture", "The camera stalled, or the robot left its sight"
        else:
            return
        first, last, *_ = max(frozen, key=lambda still: still.last - still.first)
        yield Flaw(
            check, f"it shows one picture from frame {first} to {last} while the state moves. {cause}", (first, last)
        )

    def _judge_misfit(self, verdict: Verdict, fitting: Fitting) -> None:
        """The model says nothing of a view or a task that it fails on in other episodes too."""
        nearest = self.others.episodes[np.argsort(-self.likeness)].tolist()
        alike = [fitting.fits[index] for index in nearest if index in fitting.fits][:5]
        goal = self.episode.listed.goal
        same_task = [
            fit for index, fit in fitting.fits.items() if index != self.index and self.usual.goals[index] == goal
        ]
        if self.chance > fitting.fit:
            verdict.doubt = "it has too little motion to tell"
        elif not fitting.is_well_taught:
            verdict.doubt = "it fits its rows poorly, but among so few episodes an unusual one would too"
        elif any(len(fits) > 1 and np.median(fits) < _SOUND * fitting.fit for fits in (alike, same_task)):
            verdict.doubt = "the rows do not predict the picture in episodes like it"
        else:
            check, cause = "video_unlike_rows", "It may be another recording's, or the camera moved"
            if self._is_surely_wrong(same_task, fitting):
                check, cause = "wrong_video", "The video and the rows are not of one recording"
            detail = (
                f"its motion fits the rows with {self.fit:.2f}, where {fitting.fit:.2f} is usual, and no shift helps"
            )
            verdict.flaws.insert(0, Flaw(check, f"{detail}. {cause}", is_of_motion=True))

    def _is_surely_wrong(self, same_task: list[float], fitting: Fitting) -> bool:
        """No fit at all, in a familiar view of a task whose many other episodes fit well."""
        if self.fit >= _NO_FIT * fitting.fit or len(same_task) < 25:
            return False
        is_familiar = self.likeness.max() > np.quantile(self.others.to_nearest(), 0.25)
        return bool(is_familiar and np.quantile(same_task, 0.2) > _SOUND * fitting.fit)


def shift_text(frames: int, fps: float) -> str:
    return f"{abs(frames)} frames ({abs(frames) / fps:.2f} s) {'behind' if frames > 0 else 'ahead of'}"


def _vote_text(votes: Vote, how: str) -> str:
    return f"Its likeness to {votes.n_for} other episodes is {votes.as_it_is:.2f}, and {votes.explained:.2f} {how}"
