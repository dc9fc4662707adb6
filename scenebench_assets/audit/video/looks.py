"""Whether an episode's mean picture is that of the others, but turned, in BGR, or from another camera.

The other episodes vote. One of another scene resembles neither reading and abstains, so a source may hold many scenes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from scenebench_assets.audit.video.watching import GRID


class Turn(NamedTuple):
    """How a picture is wrong, as the steps that put it right."""

    transpose: bool
    mirror: bool
    flip: bool

    def undo(self, values: np.ndarray, rows: int = 0) -> np.ndarray:
        """`rows` is the axis of the picture's rows, and its columns follow."""
        values = values.swapaxes(rows, rows + 1) if self.transpose else values
        return np.flip(
            values, [axis for axis, is_reversed in ((rows, self.flip), (rows + 1, self.mirror)) if is_reversed]
        )

    def undo_flow(self, flow: np.ndarray) -> np.ndarray:
        turned = self.undo(flow[:, ::-1] if self.transpose else flow, 2)
        rows, columns = (
            np.linspace(0, has - 1, n).round().astype(int) for has, n in zip(turned.shape[2:], GRID, strict=True)
        )
        signs = np.where([self.mirror, self.flip], -1, 1).astype(flow.dtype)
        return turned[:, :, rows[:, None], columns] * signs[:, None, None]


TURNS = {
    "mirrored left to right": Turn(False, True, False),
    "flipped top to bottom": Turn(False, False, True),
    "turned by 180°": Turn(False, True, True),
    "turned by 90° anticlockwise": Turn(True, True, False),
    "turned by 90° clockwise": Turn(True, False, True),
}
_FEWEST_VOTES = 3
_GAIN = 0.22
"""In likeness, for a vote."""
_COLOURFUL = 4
"""The least difference between red and blue that is not noise."""


class Vote(NamedTuple):
    n_for: int
    n_against: int
    as_it_is: float
    explained: float
    """The usual likeness to those in favour: as it is, and once it is explained."""

    @property
    def is_won(self) -> bool:
        return self.n_for >= _FEWEST_VOTES and self.n_for > 2 * self.n_against

    @property
    def is_lost(self) -> bool:
        return self.n_against > 2 * self.n_for

    @property
    def is_decisive(self) -> bool:
        return self.is_won and self.explained > max(0.5, self.as_it_is + 1.5 * _GAIN)


def likeness(look: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The correlation of a look's edges with those of each of the others."""
    return _cosines(look, others, _edges)


def has_detail(look: np.ndarray) -> bool:
    """A picture of one or two edges is easily another's mirror image."""
    return bool((np.abs(_edges(look[None].astype(np.float32))) > 1.5).mean() > 0.15)


def vote(as_it_is: np.ndarray, explained: np.ndarray) -> Vote:
    """From the likeness to each other episode under both readings."""
    return _counted(explained > as_it_is + _GAIN, as_it_is > explained + _GAIN, as_it_is, explained)


def vote_on_colours(look: np.ndarray, others: np.ndarray) -> Vote:
    """BGR reverses red and blue everywhere. Another light reverses only the cast, and another object only itself."""
    others = others[likeness(look[..., [1]], others[..., [1]]) > 0.25]
    own, theirs = _redness(look[None]), _redness(others)
    is_colourful = (np.abs(own) > _COLOURFUL) & (np.abs(theirs) > _COLOURFUL)
    n_colourful = is_colourful.sum(axis=1)
    opposed = (is_colourful & (own * theirs < 0)).sum(axis=1) / np.maximum(n_colourful, 1)
    of_objects = _cosines(look, others, _redness_of_objects)
    is_opposite = (opposed > 0.8) & (n_colourful > 0.1 * own.size) & (of_objects < -0.4)
    overall = _cosines(look, others, _redness)
    return _counted(is_opposite, of_objects > -0.2, overall, -overall)


def _counted(is_for: np.ndarray, is_against: np.ndarray, as_it_is: np.ndarray, explained: np.ndarray) -> Vote:
    usual = [float(np.median(values[is_for])) if is_for.any() else 0.0 for values in (as_it_is, explained)]
    return Vote(int(is_for.sum()), int(is_against.sum()), *usual)


def _cosines(look: np.ndarray, others: np.ndarray, measure: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    values = measure(np.concatenate([look[None], others], dtype=np.float32)).reshape(len(others) + 1, -1)
    sizes = np.linalg.norm(values, axis=1) + 1e-6
    return values[1:] @ values[0] / (sizes[1:] * sizes[0])


def _edges(looks: np.ndarray) -> np.ndarray:
    """Patches of light and dark match by chance. The root keeps a strong edge, such as a black bar, in check."""
    edges = np.hstack([np.diff(looks, axis=axis).reshape(len(looks), -1) for axis in (1, 2)])
    return np.sign(edges) * np.sqrt(np.abs(edges))


def _redness(looks: np.ndarray) -> np.ndarray:
    return (looks[..., 0].astype(np.float32) - looks[..., 2]).reshape(len(looks), looks.shape[1] * looks.shape[2])


def _redness_of_objects(looks: np.ndarray) -> np.ndarray:
    """Less the cast, which grows with brightness."""
    redness, brightness = _redness(looks), looks.mean(axis=3).reshape(len(looks), -1)
    cast = (redness * brightness).sum(axis=1) / ((brightness**2).sum(axis=1) + 1e-6)
    return redness - cast[:, None] * brightness
