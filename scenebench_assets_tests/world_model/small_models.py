"""World models for the tests. A project imports this module afresh, so what they record is kept in `studies`."""

import numpy as np

from scenebench_assets.world_model.footage import resized
from scenebench_assets_tests.world_model.studies import CALLS, STOP_AT


def follow(frame, actions, seed):
    """Red counts on, and green stays the number of the last real frame. Action k belongs to frame k."""
    CALLS.append((int(actions[0, 0]), seed))
    assert list(actions[:, 0]) == list(range(frame[0, 0, 0], frame[0, 0, 0] + len(actions)))
    return [frame + np.array([step, 0, 0], np.uint8) for step in range(1, len(actions) + 1)]


def with_conditioning_frame(frame, actions, seed):
    return [frame, *follow(frame, actions, seed)]


def interrupted(frame, actions, seed):
    if len(CALLS) in STOP_AT:
        STOP_AT.clear()
        raise KeyboardInterrupt
    return follow(frame, actions, seed)


def noise(frame, actions):
    return np.random.default_rng(1).integers(0, 256, (len(actions), *frame.shape), np.uint8)


def fails_on_one(frame, actions, seed):
    if frame[0, 0, 2] == 1:
        CALLS.append("failed")
        raise MemoryError("out of memory")
    return follow(frame, actions, seed)


def unit_floats(frame, actions):
    return [frame / 255] * len(actions)


def too_few(frame, actions):
    return [frame]


def resizes(frame, actions):
    return [frame[:, :16]] * len(actions)


def cuts(frame, actions):
    return [frame[:32]] * len(actions)


def squeezes(frame, actions):
    return [resized(frame, (32, 32))] * len(actions)


def slides(frame, actions):
    return [np.roll(frame, step, axis=1) for step in range(1, len(actions) + 1)]


def starts_with_its_input(frame, actions):
    return [frame, *slides(frame, actions)[:-1]]


def fades(frame, actions, seed=0):
    """Follows the slide in the first column of the actions, and darkens."""
    moves = enumerate(np.cumsum(actions[:, 0]).astype(int), 1)
    return [(np.roll(frame, move, axis=1) * (0.99 - 0.01 * seed) ** step).astype(np.uint8) for step, move in moves]


def ignores_actions(frame, actions):
    return fades(frame, np.ones_like(actions))


def fades_in_bgr(frame, actions, seed=0):
    return [one[..., ::-1] for one in fades(frame, actions, seed)]
