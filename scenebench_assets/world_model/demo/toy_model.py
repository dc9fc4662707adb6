"""Two toy world models for the demo. They see nothing but the frame and the actions.

`predict` finds the objects by colour, and pushes them through a toy physics. Each chunk starts from a slightly wrong
reading of its own last frame, so it drifts, and it does not know that a held object can slip. `blur` has learnt less.
"""

import math

import numpy as np
from PIL import Image, ImageFilter

from scenebench_assets.demo import scene as tabletop
from scenebench_assets.demo.scene import Scene, Shape, Thing
from scenebench_assets.world_model.footage import composite

STYLE, WIDTH = "steel", 256
THINGS: dict[str, tuple[Shape, str]] = {
    "red cube": ("cube", "red"),
    "blue can": ("can", "blue"),
    "green bowl": ("bowl", "green"),
}
_WRIST, _SIDE = (WIDTH, WIDTH * 9 // 16), (WIDTH // 2, WIDTH * 9 // 32)
_SIDES = ("exterior_left", "exterior_right")
_CENTRE_M = {"cube": 0.028, "can": 0.048, "bowl": 0.028}
_DRIFT_M, _HOLDS_M = 0.007, 0.035


def views(scene: Scene) -> list[np.ndarray]:
    """The wrist, left and right cameras."""
    return [tabletop.render(scene, "wrist", _WRIST).rgb, *(tabletop.render(scene, name, _SIDE).rgb for name in _SIDES)]


def perceive(frame: np.ndarray, gripper: np.ndarray, closed: bool) -> Scene:
    """Where the two exterior views put each object. One that shows in neither is lost."""
    x, y, z = gripper.tolist()
    things, held = [], None
    for name, (shape, colour) in THINGS.items():
        if (centre := _triangulate(frame, colour, _CENTRE_M[shape])) is None:
            continue
        left, ahead, height = (centre - (0, 0, _CENTRE_M[shape])).tolist()
        thing = Thing(name, shape, colour, (left, ahead, height))
        if closed and shape != "bowl" and math.dist(thing.grasp, gripper) < _HOLDS_M:
            held = name
        else:
            thing = Thing(name, shape, colour, (left, ahead, 0.008 * (shape != "bowl")))
        things.append(thing)
    return Scene(tuple(things), STYLE, (x, y, z), closed, held)


def predict(frame: np.ndarray, actions: np.ndarray, seed: int) -> list[np.ndarray]:
    """A row of `actions` is where the gripper is (x, y, z), how far it moves, and 1 to close it."""
    scene = perceive(frame, actions[0, :3], bool(actions[0, 6]))
    rng = np.random.default_rng([seed, int(np.abs(actions).sum() * 1e4)])
    for thing in scene.things:
        x, y, z = (thing.position + rng.normal(0, _DRIFT_M, 3) * (1, 1, 0)).tolist()
        scene = scene.with_thing(Thing(thing.name, thing.shape, thing.colour, (x, y, z)))
    # Reopening the fingers lets the first step grasp whatever a closing gripper has reached.
    scene = Scene(scene.things, STYLE, scene.gripper, scene.held is not None, scene.held)
    frames = []
    for row in actions:
        x, y, z = (row[:3] + row[3:6]).tolist()
        scene = tabletop.advance(scene, (x, y, z), bool(row[6]))
        frames.append(composite(views(scene), WIDTH))
    return frames


def blur(frame: np.ndarray, actions: np.ndarray) -> list[np.ndarray]:
    """Like a model early in training: nothing moves, and each chunk loses some detail."""
    return [np.asarray(Image.fromarray(frame).filter(ImageFilter.GaussianBlur(1)))] * len(actions)


def _triangulate(frame: np.ndarray, colour: str, resting_height: float) -> np.ndarray | None:
    """The point nearest to both rays through a colour's centre. With one ray, it is taken to rest on the table."""
    channel = int(np.argmax(tabletop.COLOURS[colour]))
    normals, offsets = [np.array([[0, 0, 0.02]])], [np.array([0.02 * resting_height])]
    for name, view in zip(_SIDES, np.hsplit(frame[_WRIST[1] :].astype(int), 2), strict=True):
        ys, xs = np.nonzero(view[..., channel] - np.delete(view, channel, axis=2).max(axis=2) > 35)
        if len(xs) >= 4:
            camera = tabletop.EXTERIOR[name]
            pixel = np.array([xs.mean() + 0.5 - _SIDE[0] / 2, ys.mean() + 0.5 - _SIDE[1] / 2, camera.focal * _SIDE[0]])
            ray = camera.axes().T @ pixel / np.linalg.norm(pixel)
            normals.append(across := np.eye(3) - np.outer(ray, ray))
            offsets.append(across @ camera.eye)
    return np.linalg.lstsq(np.vstack(normals), np.concatenate(offsets))[0] if len(normals) > 1 else None
