"""Cosmos3's ten-number actions, from observed poses."""

from collections.abc import Sequence

import numpy as np

from scenebench_assets.core.errors import InputError

# The 1st and 99th percentiles of each channel in Cosmos3's DROID training data, as NVIDIA/cosmos-framework gives them.
Q01 = np.array([-0.0142, -0.013416, -0.015206, 0.998459, -0.047659, -0.034774, -0.047609, 0.998428, -0.035553, 0])
Q99 = np.array([0.014515, 0.011517, 0.01452, 1, 0.047596, 0.03466, 0.047654, 1, 0.038888, 1])


def cosmos_actions(poses: np.ndarray, closed: np.ndarray) -> np.ndarray:
    """One raw row for each pair of poses: the translation, the rotation's first two columns, and openness."""
    delta = np.linalg.inv(poses[:-1]) @ poses[1:]
    return np.column_stack([delta[:, :3, 3], delta[:, :3, 0], delta[:, :3, 1], 1 - closed[: len(delta)]])


def to_unit_range(raw: np.ndarray) -> tuple[np.ndarray, float]:
    """The rows as Cosmos takes them, and the share of their values that had to be clamped."""
    scaled = 2 * (raw - Q01) / (Q99 - Q01) - 1
    return scaled.clip(-1, 1), float((np.abs(scaled) > 1 + 1e-6).mean())


def cosmos_problem(rows: np.ndarray) -> str | None:
    """Why ready-made rows cannot go to Cosmos, whose server would take them without a word."""
    if rows.shape[1] != len(Q01):
        return f"Cosmos takes rows of {len(Q01)} numbers, and these have {rows.shape[1]}"
    if (largest := np.abs(rows).max()) > 1 + 1e-6:
        return f"actions must be clamped to ±1, and these reach {largest:.3g}"
    if is_raw(rows) and rows[:, -1].min() < 0:
        return "these actions are not normalized, so their gripper must run from 0 for closed to 1 for open"
    return None


def is_raw(rows: np.ndarray) -> bool:
    """Normalizing moves the two columns of a rotation off unit length, even where the arm stands still."""
    return bool(np.allclose(np.linalg.norm(rows[:, 3:9].reshape(-1, 3), axis=1), 1, rtol=0, atol=1e-4))


def as_trained(given: Sequence[float], raw: Sequence[float] | None, wants_raw: bool, is_reversed: bool) -> list[float]:
    """A window's rows as one checkpoint takes them, from its `actions` and `raw_actions`."""
    if raw:
        return list(raw) if wants_raw else to_unit_range(np.reshape(raw, (-1, len(Q01))))[0].ravel().tolist()
    if wants_raw:
        raise InputError('its actions are normalized, and `actions = "raw"` needs poses or raw rows')
    rows = np.reshape(given, (-1, len(Q01)))
    if is_reversed:
        rows[:, -1] *= -1
    return rows.ravel().tolist()
