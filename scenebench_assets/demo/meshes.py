"""The shapes of the synthetic tabletop, as arrays of quadrilaterals: faces × 4 corners × xyz, in metres.

Corners run anticlockwise seen from outside. Faces are drawn far to near, so long sides are cut into short ones.
"""

from collections.abc import Sequence
from functools import cache

import numpy as np


def _quads(grid: np.ndarray) -> np.ndarray:
    return np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2).reshape(-1, 4, 3)


def lathe(profile: Sequence[tuple[float, float]], sides: int = 16) -> np.ndarray:
    """Turn (radius, height) points about the z axis."""
    radius, height = np.array(profile).T[:, :, None]
    angle = np.linspace(0, 2 * np.pi, sides + 1)
    return _quads(np.stack(np.broadcast_arrays(radius * np.cos(angle), radius * np.sin(angle), height), axis=-1))


@cache
def box(x: float, y: float, z: float) -> np.ndarray:
    """Standing on the origin."""
    size, faces = np.array([x, y, z]), []
    for axis in range(3):
        across, up = (axis + 1) % 3, (axis + 2) % 3
        u, v = (np.linspace(-0.5, 0.5, int(size[side] / 0.05) + 2) for side in (across, up))
        grid = np.full((len(v), len(u), 3), 0.5)
        grid[..., across], grid[..., up] = np.meshgrid(u, v)
        faces += [_quads(grid), -_quads(grid)[:, ::-1]]
    return (np.concatenate(faces) + np.array([0, 0, 0.5])) * size


@cache
def cylinder(radius: float, height: float, sides: int = 16) -> np.ndarray:
    wall = [(radius, z) for z in np.linspace(0, height, int(height / 0.1) + 2)]
    return lathe([(0, 0), *wall, (0, height)], sides)


@cache
def ball(radius: float, sides: int = 14) -> np.ndarray:
    turns = np.linspace(0, np.pi, sides // 2 + 1)
    return lathe([(radius * np.sin(turn), radius * (1 - np.cos(turn))) for turn in turns], sides)


@cache
def bowl(radius: float, height: float) -> np.ndarray:
    outside = [(0.5, 0), (0.85, 0.45), (1, 1)]
    inside = [(0.92, 1), (0.76, 0.5), (0.45, 0.14), (0.22, 0.1), (0, 0.1)]
    return lathe([(r * radius, z * height) for r, z in outside + inside], 18)


def rod(start: np.ndarray, end: np.ndarray, radius: float) -> np.ndarray:
    """A cylinder between two points. It must not be vertical."""
    along = end - start
    length = float(np.linalg.norm(along))
    x, y, z = along / length
    flat = np.hypot(x, y)
    axes = np.array([[-y / flat, x / flat, 0], [-z * x / flat, -z * y / flat, flat], [x, y, z]])
    return cylinder(radius, round(length, 2), 12) @ axes + start


def turned(yaw: float, tilt: float) -> np.ndarray:
    """The matrix that tips row vectors about y and then turns them about z."""
    cy, sy, ct, st = np.cos(yaw), np.sin(yaw), np.cos(tilt), np.sin(tilt)
    return np.array([[cy * ct, sy * ct, -st], [-sy, cy, 0], [cy * st, sy * st, ct]])
