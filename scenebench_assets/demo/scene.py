"""A synthetic tabletop for the demo: a robot arm, coloured objects, cameras and pick-and-place episodes.

Lengths are in metres. The arm stands at the origin and faces +x, +y is to its left, and the table top is z = 0.
"""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from scenebench_assets.demo import meshes
from scenebench_assets.demo.drawing import STYLES, Camera, Part, Point, draw

type Shape = Literal["cube", "can", "ball", "bowl", "box"]
type Ending = Literal["success", "missed_grasp", "drop", "knock_over"]

CAMERAS = ("exterior_left", "exterior_right", "wrist")
OUTCOMES: tuple[Ending, ...] = ("success", "missed_grasp", "drop", "knock_over")
HOME = (0.4, 0.0, 0.16)
COLOURS = {
    "red": (214, 54, 46),
    "green": (62, 168, 84),
    "blue": (52, 104, 214),
    "yellow": (240, 200, 48),
    "orange": (240, 132, 40),
    "purple": (146, 82, 190),
    "pink": (238, 130, 176),
    "teal": (40, 176, 180),
    "brown": (184, 142, 96),
}
_HEIGHT_M = {"cube": 0.05, "can": 0.09, "ball": 0.056, "bowl": 0.05, "box": 0.17}
_BOWL_RADIUS_M, _CAN_RADIUS_M, _GRASP_M = 0.08, 0.026, 0.03
_MESHES = {
    "cube": meshes.box(0.05, 0.05, _HEIGHT_M["cube"]),
    "can": meshes.cylinder(_CAN_RADIUS_M, _HEIGHT_M["can"]),
    "ball": meshes.ball(_HEIGHT_M["ball"] / 2),
    "bowl": meshes.bowl(_BOWL_RADIUS_M, _HEIGHT_M["bowl"]),
    "box": meshes.box(0.07, 0.19, _HEIGHT_M["box"]),
}
EXTERIOR = {
    "exterior_left": Camera((1.04, 0.56, 0.52), (0.44, 0.0, 0.07), 0.92),
    "exterior_right": Camera((0.92, -0.68, 0.54), (0.44, 0.0, 0.07), 0.92),
}


@dataclass(frozen=True)
class Thing:
    """An object. `position` is the centre of its base. A `box` is large enough to hide any other shape."""

    name: str
    shape: Shape
    colour: str
    position: Point
    yaw: float = 0.0
    tilt: float = 0.0
    """π/2 once it has fallen on its side."""

    @property
    def grasp(self) -> Point:
        """Where the fingertips must close."""
        x, y, z = self.position
        return (x, y, z + _HEIGHT_M[self.shape] - 0.028)


@dataclass(frozen=True)
class Scene:
    """One moment. `gripper` is the point between the fingertips, and `held` names what they hold."""

    things: tuple[Thing, ...]
    style: str = STYLES[0]
    gripper: Point = HOME
    closed: bool = False
    held: str | None = None

    def __getitem__(self, name: str) -> Thing:
        return next(thing for thing in self.things if thing.name == name)

    def with_thing(self, changed: Thing) -> Scene:
        """The scene with the thing of that name replaced."""
        return replace(self, things=tuple(changed if thing.name == changed.name else thing for thing in self.things))


@dataclass(frozen=True)
class View:
    rgb: np.ndarray
    """Height × width × 3 `uint8`."""
    pixels: dict[str, int]
    """How many pixels show each thing, by name."""


@dataclass(frozen=True)
class Episode:
    """A scene and a phase for each step: approach, descend, grasp, lift, carry, lower, release and retreat."""

    scenes: list[Scene]
    phases: list[str]
    target: str
    destination: str
    outcome: Ending

    @property
    def success(self) -> bool:
        return self.outcome == "success"

    @property
    def instruction(self) -> str:
        return f"put the {self.target} in the {self.destination}"


def render(scene: Scene, camera: str = CAMERAS[0], size: tuple[int, int] = (160, 96)) -> View:
    """What one of `CAMERAS` sees, at a width and height."""
    x, y, z = scene.gripper
    wrist = Camera((x + 0.08, y, z + 0.12), (x + 0.024, y, z - 0.02), 0.52, upside_down=True)
    things: list[Part] = [
        (_MESHES[thing.shape] @ meshes.turned(thing.yaw, thing.tilt) + thing.position, COLOURS[thing.colour], number)
        for number, thing in enumerate(scene.things, 1)
    ]
    rgb, numbers = draw(things + _arm(scene), wrist if camera == "wrist" else EXTERIOR[camera], scene.style, size)
    counts = np.bincount(numbers.ravel(), minlength=256)
    return View(rgb, {thing.name: int(counts[number]) for number, thing in enumerate(scene.things, 1)})


def _arm(scene: Scene) -> list[Part]:
    white, grey, black = (238, 238, 240), (96, 100, 108), (48, 50, 56)
    tip = np.array(scene.gripper)
    shoulder, wrist = np.array([0, 0, 0.2]), tip + np.array([0, 0, 0.19])
    reach = wrist - shoulder
    up = np.array([0, 0, reach @ reach]) - reach * reach[2]
    elbow = shoulder + reach / 2 + up / np.linalg.norm(up) * math.sqrt(max(0.36**2 - reach @ reach / 4, 1e-4))
    gap = 0.032 if scene.held else 0.007 if scene.closed else 0.05
    pieces = [
        (meshes.cylinder(0.06, 0.17, 12), grey),
        (meshes.rod(shoulder, elbow, 0.036), white),
        (meshes.rod(elbow, wrist, 0.03), white),
        *((meshes.ball(r, 10) + at - (0, 0, r), grey) for at, r in ((shoulder, 0.056), (elbow, 0.046), (wrist, 0.04))),
        (meshes.cylinder(0.027, 0.065, 12) + tip + (0, 0, 0.095), white),
        (meshes.box(0.036, 0.125, 0.03) + tip + (0, 0, 0.065), grey),
        *((meshes.box(0.02, 0.012, 0.075) + tip + (0, side, -0.01), black) for side in (-gap, gap)),
    ]
    return [(mesh, colour, 255) for mesh, colour in pieces]


def random_scene(seed: int, objects: int = 3, style: str | None = None, occluder: bool = False) -> Scene:
    """Up to seven small objects, then a bowl, then with `occluder` a brown box. Each is named like `red cube`."""
    rng = np.random.default_rng(seed)
    small: list[Shape] = ["cube", "can", "ball"]
    shapes: list[Shape] = [*(small[pick] for pick in rng.integers(3, size=objects)), "bowl"]
    kinds = list(zip(shapes, rng.permutation(list(COLOURS)[:-1]).tolist(), strict=False))
    if occluder:
        kinds.append(("box", "brown"))
    places = rng.permutation([(x, y) for x in (0.3, 0.46, 0.62) for y in (-0.19, 0.0, 0.19)])
    places += rng.uniform(-0.022, 0.022, places.shape)
    things = [
        Thing(f"{colour} {shape}", shape, colour, (x, y, 0.0), yaw=rng.uniform(-0.3, 0.3))
        for (shape, colour), (x, y) in zip(kinds, places.tolist(), strict=False)
    ]
    return Scene(tuple(things), style or STYLES[rng.integers(len(STYLES))])


def advance(scene: Scene, gripper: Point, closed: bool) -> Scene:
    """One step of a toy physics: closing grasps what is between the fingers, and what is let go falls."""
    held = scene.held if closed else None
    if closed and not scene.closed:
        held = next((thing.name for thing in scene.things if math.dist(thing.grasp, gripper) < _GRASP_M), None)
    things = []
    for thing in scene.things:
        x, y, z = thing.position
        if thing.name == held:
            x, y, z = np.add(thing.position, np.subtract(gripper, scene.gripper)).tolist()
        elif thing.tilt:
            tilt = min(thing.tilt + 0.4, math.pi / 2)
            thing, z = replace(thing, tilt=tilt), _CAN_RADIUS_M * math.sin(tilt)
        elif z > 0:
            z = max(z - 0.05, 0.008 if container(scene, thing.name) else 0.0)
        things.append(replace(thing, position=(x, y, z)))
    return Scene(tuple(things), scene.style, gripper, closed, held)


def container(scene: Scene, name: str) -> str | None:
    """The bowl that a thing is in or above."""
    bowls = (thing for thing in scene.things if thing.shape == "bowl" and thing.name != name)
    spot = scene[name].position[:2]
    return next((bowl.name for bowl in bowls if math.dist(bowl.position[:2], spot) < _BOWL_RADIUS_M / 2), None)


def pick_and_place(seed: int, outcome: Ending = "success", steps: int = 96, scene: Scene | None = None) -> Episode:
    """`steps` scenes, 24 at least, in which the arm tries to put a scene's first thing in its bowl.

    Without a `scene`, `random_scene(seed)` is used. The arm goes through every phase whatever the outcome.
    """
    rng = np.random.default_rng([seed, 1])
    scene = scene or random_scene(seed)
    target, bowl = scene.things[0], next(thing for thing in scene.things if thing.shape == "bowl")
    miss = {"missed_grasp": (-0.055, 0.0, 0.01), "knock_over": (-0.04, 0.0, 0.0)}.get(outcome, (0.0, 0.0, 0.0))
    pick = np.add(target.grasp, miss)
    place = np.array([*bowl.position[:2], target.grasp[2] + 0.03])
    above = np.array([0, 0, 0.13])
    legs = {
        "approach": (pick + above, 4),
        "descend": (pick, 3),
        "grasp": (pick, 1.5),
        "lift": (pick + above, 2.5),
        "carry": (place + above, 4),
        "lower": (place, 2),
        "release": (place, 1.5),
        "retreat": (place + above + (-0.06, 0, 0.02), 3),
    }
    shares = np.cumsum([share * rng.uniform(0.85, 1.15) for _, share in legs.values()])
    lengths = np.diff(np.round(shares / shares[-1] * (steps - 1)).astype(int), prepend=0)
    scenes, phases = [scene], ["approach"]
    for (phase, (end, _)), length in zip(legs.items(), lengths, strict=True):
        start = np.array(scene.gripper)
        for done in np.arange(1, length + 1) / length:
            x, y, z = (start + (end - start) * done**2 * (3 - 2 * done)).tolist()
            scene = advance(scene, (x, y, z), phase in ("grasp", "lift", "carry", "lower"))
            if outcome == "drop" and phase == "carry" and done > 0.3:
                scene = replace(scene, held=None)
            if outcome == "knock_over" and phase == "descend" and done > 0.7 and not scene[target.name].tilt:
                scene = scene.with_thing(replace(target, tilt=0.2))
            scenes.append(scene)
            phases.append(phase)
    return Episode(scenes, phases, target.name, bowl.name, outcome)
