"""Which frames a trainer's rows are of, as offsets from the current one, and whether that is a shift.

A loader may give past rows, or more than the horizon. It does so in the same way for every window, so the offsets are
learnt from a few windows and all are then held to them.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_FURTHEST_PAST = 128
_TELLING_CHANNELS = 3


class Offsets(NamedTuple):
    expected: list[int]
    """What each window is compared with."""
    found: list[int]
    """Where the rows really are. If that is not `expected`, it is a shift."""
    is_ambiguous: bool = False
    """Whether past rows and a shift would look the same."""


def consecutive(first: int, n_rows: int) -> list[int]:
    return list(range(first, first + n_rows))


def usual_first(name: str) -> int:
    return 1 if name == "future_state" else 0


def described(offsets: Sequence[int]) -> str:
    if len(offsets) > 2 and list(offsets) == consecutive(offsets[0], len(offsets)):
        return f"{offsets[0]} to {offsets[-1]}"
    return ", ".join(map(str, offsets))


def votes(theirs: np.ndarray, values: np.ndarray, start: int, tolerance: tuple[float, float]) -> np.ndarray:
    """Rows × offsets, with offset 0 in the middle: each row's one vote, shared among the frames that it equals."""
    reach = len(theirs) + _FURTHEST_PAST
    channels = np.argsort(-(values[1:] != values[:-1]).sum(axis=0), kind="stable")[:_TELLING_CHANNELS]
    around = values[:, channels].take(np.arange(start - reach, start + reach + 1), axis=0, mode="clip")
    equal = np.isclose(theirs[:, None, channels], around, *tolerance, equal_nan=True).all(axis=2)
    return equal / np.maximum(equal.sum(axis=1, keepdims=True), 1)


def elected(name: str, tally: np.ndarray) -> list[int]:
    """The offsets that summed `votes` point to. Where the data cannot tell, they are the usual ones."""
    n_rows, reach = len(tally), tally.shape[1] // 2
    firsts = [usual_first(name), 1 - n_rows, *sorted(range(-reach, reach - n_rows + 2), key=abs)]
    first = max(firsts, key=lambda first: round(float(tally.trace(reach + first)), 6))
    in_a_row = np.array(consecutive(first, n_rows))
    # `delta_timestamps` need not be consecutive frames.
    is_elsewhere = tally.max(axis=1) > 2 * tally.diagonal(reach + first)
    spaced = np.where(is_elsewhere, tally.argmax(axis=1) - reach, in_a_row)
    return (spaced if (np.diff(spaced) > 0).all() else in_a_row).tolist()


def interpret(name: str, found: list[int], horizon: int, state: Sequence[int]) -> Offsets:
    """Past rows are history where something else bears that out: they end at the current frame or at the horizon, or
    the state has the same ones. `state` is the state's expected offsets."""
    usual = consecutive(usual_first(name), len(found))
    past, rest = [offset for offset in found if offset < 0], [offset for offset in found if offset >= 0]
    history = [offset for offset in state if offset < 0]
    is_action = name.startswith("action")
    if name != "future_state" and past and rest and rest == consecutive(0, len(rest)):
        # A state of a row a tick that is one frame early also ends a frame short of the horizon.
        may_be_early = not is_action and found == consecutive(-1, horizon + 1)
        ends_well = found[-1] in (horizon - 1, horizon) or (found[-1] == 0 and not is_action)
        if past == history or (ends_well and not may_be_early):
            return Offsets(found, found)
        # Only actions that number the horizon are known to be meant from the current frame on.
        if found[-1] >= horizon - 1 or (is_action and len(found) != horizon):
            return Offsets(found, found, is_ambiguous=True)
    meant = [usual]
    if history:
        meant.append([*history, *usual][: len(found)])
    if name != "future_state" and not is_action:
        meant.append([offset - found[-1] for offset in found])
    return Offsets(min(meant, key=lambda offsets: np.abs(np.subtract(offsets, found)).sum()), found)
