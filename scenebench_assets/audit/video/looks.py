"""Whether an episode's mean picture is that of the others, but turned, in BGR, or from another camera.

The other episodes vote. One of another scene resembles neither reading and abstains, so a source may hold many scenes.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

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
            values, tuple(axis for axis, is_reversed in ((rows, self.flip), (rows + 1, self.mirror)) if is_reversed)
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


@dataclass(frozen=True)
class Looks:
    """A camera's mean pictures, a row an episode, in the forms in which they are compared."""

    episodes: np.ndarray
    edges: np.ndarray
    green_edges: np.ndarray
    redness: np.ndarray
    redness_of_objects: np.ndarray

    @classmethod
    def of(cls, looks: Mapping[int, np.ndarray]) -> Self:
        pictures = np.array(list(looks.values()), np.float32)
        edges, of_green = (_unit(_edges(colours)) for colours in (pictures, pictures[..., [1]]))
        return cls(np.array(list(looks)), edges, of_green, _redness(pictures), _unit(_redness_of_objects(pictures)))

    def where(self, chosen: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))

    def likeness(self, look: np.ndarray) -> np.ndarray:
        """The correlation of a look's edges with those of each of these."""
        return self.edges @ _unit(_edges(look[None].astype(np.float32)))[0]

    def to_nearest(self) -> np.ndarray:
        """The likeness of each to the one that is most like it."""
        return np.sort(self.edges @ self.edges.T, axis=1)[:, -2]


def has_detail(look: np.ndarray) -> bool:
    """A picture of one or two edges is easily another's mirror image."""
    return bool((np.abs(_edges(look[None].astype(np.float32))) > 1.5).mean() > 0.15)


def vote(as_it_is: np.ndarray, explained: np.ndarray) -> Vote:
    """From the likeness to each other episode under both readings."""
    return _counted(explained > as_it_is + _GAIN, as_it_is > explained + _GAIN, as_it_is, explained)


def vote_on_colours(look: np.ndarray, others: Looks) -> Vote:
    """BGR reverses red and blue everywhere. Another light reverses only the cast, and another object only itself."""
    seen = Looks.of({0: look})
    others = others.where(others.green_edges @ seen.green_edges[0] > 0.25)
    own, theirs = seen.redness, others.redness
    is_colourful = (np.abs(own) > _COLOURFUL) & (np.abs(theirs) > _COLOURFUL)
    n_colourful = is_colourful.sum(axis=1)
    opposed = (is_colourful & (own * theirs < 0)).sum(axis=1) / np.maximum(n_colourful, 1)
    of_objects = others.redness_of_objects @ seen.redness_of_objects[0]
    is_opposite = (opposed > 0.8) & (n_colourful > 0.1 * own.size) & (of_objects < -0.4)
    overall = _unit(theirs) @ _unit(own)[0]
    return _counted(is_opposite, of_objects > -0.2, overall, -overall)


def _counted(is_for: np.ndarray, is_against: np.ndarray, as_it_is: np.ndarray, explained: np.ndarray) -> Vote:
    usual = [float(np.median(values[is_for])) if is_for.any() else 0.0 for values in (as_it_is, explained)]
    return Vote(int(is_for.sum()), int(is_against.sum()), *usual)


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)


def _edges(looks: np.ndarray) -> np.ndarray:
    """Patches of light and dark match by chance. The root keeps a strong edge, such as a black bar, in check."""
    edges = np.hstack([np.diff(looks, axis=axis).reshape(len(looks), -1) for axis in (1, 2)])
    return np.sign(edges) * np.sqrt(np.abs(edges))


def _redness(looks: np.ndarray) -> np.ndarray:
    return (looks[..., 0] - looks[..., 2]).reshape(len(looks), -1)


def _redness_of_objects(looks: np.ndarray) -> np.ndarray:
    """Less the cast, which grows with brightness."""
    redness, brightness = _redness(looks), looks.mean(axis=3).reshape(len(looks), -1)
    cast = (redness * brightness).sum(axis=1) / ((brightness**2).sum(axis=1) + 1e-6)
    return redness - cast[:, None] * brightness
