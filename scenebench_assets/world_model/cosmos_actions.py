"""Cosmos3's ten-number actions, from observed poses."""

import numpy as np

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
    # Normalizing moves the two columns of a rotation off unit length, even where the arm stands still.
    if np.allclose(np.linalg.norm(rows[:, 3:9].reshape(-1, 3), axis=1), 1, rtol=0, atol=1e-4):
        return "these actions are not normalized, so they would barely move the arm. Give DROID poses instead"
    return None
