"""How the state follows the action, in several padded episodes at once: as a copy, or after a lag."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_LONGEST_LAG_S, _SMOOTHING_S = 3, 0.25


def copied(
    state: np.ndarray, action: np.ndarray, lengths: np.ndarray, moves: np.ndarray
) -> tuple[list[int | None], np.ndarray]:
    """0 where the action is the same row's state and 1 where it is the next row's, and the channels that are either."""
    episodes, middle = np.arange(len(state)), (lengths - 1) // 2
    command = action[episodes, :, middle]
    is_copied = ((state[episodes, :, middle] == command) | (state[episodes, :, middle + 1] == command)) & moves
    copies: list[int | None] = [None] * len(state)
    for at in np.flatnonzero(is_copied.any(axis=1)):
        own, commands = state[at, :, : lengths[at]], action[at, :, : lengths[at]]
        equal = np.array([(own == commands).all(axis=1), (own[:, 1:] == commands[:, :-1]).all(axis=1)]) & moves[at]
        # A gripper may have a command of its own where the joints have none.
        offsets = np.flatnonzero(equal.sum(axis=1) >= 0.8 * np.count_nonzero(moves[at]))
        copies[at], is_copied[at] = int(offsets[0]) if len(offsets) else None, equal.any(axis=0)
    return copies, is_copied


def lags(reached: np.ndarray, commanded: np.ndarray, is_row: np.ndarray, fps: float) -> list[int | None]:
    """By how many frames one velocity trails the other. None where they do not resemble each other."""
    lengths, frames = is_row.sum(axis=1, keepdims=True), is_row.shape[1]
    reach, window = min(round(_LONGEST_LAG_S * fps), frames // 3), max(1, round(_SMOOTHING_S * fps))
    both = np.stack([reached, commanded])
    sums = (both - both.sum(axis=2, keepdims=True) / lengths.astype(np.float32)).cumsum(axis=2)
    # Without smoothing, the jitter of a hand or a tracker would outweigh the motion.
    sums[:, :, window:] -= sums[:, :, :-window].copy()
    sums *= is_row
    padded = np.zeros((len(reached), frames + 2 * reach), np.float32)
    padded[:, reach : reach + frames] = sums[0]
    shifts = np.abs(np.arange(-reach, reach + 1))
    # Fewer frames overlap at a long lag, which would otherwise favour a short one.
    fits = np.vecdot(sliding_window_view(padded, frames, axis=1), sums[1, :, None]) * lengths / (lengths - shifts)
    fits[shifts > lengths // 3] = -np.inf
    resembles = fits.max(axis=1) > 0.6 * np.sqrt(np.vecdot(sums, sums)).prod(axis=0)
    return [
        best - reach if alike else None for best, alike in zip(fits.argmax(axis=1).tolist(), resembles, strict=True)
    ]
