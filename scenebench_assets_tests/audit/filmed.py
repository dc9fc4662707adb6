"""Synthetic episodes whose pictures follow their rows: a fixed camera sees a hand move, and one on it sees the room."""

import numpy as np
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from scenebench_assets.demo.lerobot import Recording
from scenebench_assets_tests.audit.datasets import HEAD, STATE, WRIST

FPS, LENGTH = 10, 150


def texture(seed, height, width):
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=(height, width, 3)), (2.5, 2.5, 0))
    return (np.array([140, 115, 95]) + 35 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def filmed(seed, room=0, length=LENGTH):
    wander = gaussian_filter1d(np.random.default_rng([seed, 1]).normal(size=(length, 3)), 2, axis=0)
    state = np.tanh(2 * wander).astype(np.float32)
    table, hand, floor = texture(room, 48, 64), texture(100, 24, 28)[..., [1, 0, 2]], texture(200 + room, 96, 128)
    frames = {HEAD: [], WRIST: []}
    for x, y in (8 + 8 * state[:, :2]).round().astype(int):
        frames[HEAD].append(picture := table.copy())
        picture[4 + y : 28 + y, 8 + x : 36 + x] = hand
        frames[WRIST].append(floor[x : 48 + x, 16 - y : 80 - y].copy())
        frames[WRIST][-1][30:, 5:33] = hand[:18]
    return Recording("wave", {STATE: state, "action": np.vstack([state[2:], state[-2:]])}, frames)
