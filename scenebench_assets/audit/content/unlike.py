"""Episodes that follow another convention than their source: units, a channel's direction, the order of channels.

Being unusual is no fault, since tasks differ. An episode has a finding where one repair, such as dividing by 57.3,
makes it ordinary. That is an error only with evidence that no task explains: the robot's first pose, or an action
that disagrees with its own state.
"""

import math
from collections.abc import Iterator

import numpy as np

from scenebench_assets.audit.content.peers import FEWEST_PEERS, Flag, Peers, centre_and_spread
from scenebench_assets.audit.content.profile import N_POSES
from scenebench_assets.audit.content.steps import TURNS
from scenebench_assets.audit.faults import rounded

_UNITS = {
    math.degrees(1): "degrees among radians",
    math.radians(1): "radians among degrees",
    100: "centimetres among metres, or percent among shares",
    0.01: "metres among centimetres, or shares among percent",
    1000: "millimetres among metres",
    0.001: "metres among millimetres",
}
_OTHER_UNIT = 12
"""The least factor between two units. An episode can well move a few times further than the others."""
_FAR = 5
"""Spreads from the usual value."""
_FEWEST_FOR_RANGE = 16
"""Fewer episodes may all miss one of the places in which a task is done."""
_RARE = 0.1
"""The largest share of episodes that a doubtful repair may fit. More are another way to do the task."""


def other_units(peers: Peers) -> Iterator[Flag]:
    if len(peers) < FEWEST_PEERS:
        return
    # The second largest pose, so that one glitch does not count.
    sizes = np.sort(np.abs(peers.poses), axis=1)[:, -2]
    usual = np.median(sizes, axis=0)
    ratios = np.where((usual > 0) & (sizes > 0), sizes / usual, 1)
    start, start_spread = centre_and_spread(peers.poses[:, 0])
    homes = np.where(np.abs(start) > np.maximum(3 * start_spread, 0.2 * usual), start, 0)
    for vector in peers.vectors:
        larger, smaller = ratios[:, vector] > _OTHER_UNIT, ratios[:, vector] < 1 / _OTHER_UNIT
        # An arm that few episodes use is also far larger than usual, but not than the arm that most use.
        outgrows = (larger & (sizes[:, vector] > 8 * usual[vector].max())).any(axis=1)
        most = max(3, 0.6 * np.count_nonzero(usual[vector]))
        is_off = larger | smaller
        suspect = outgrows | (is_off.sum(axis=1) >= most) | is_off[:, homes[vector] != 0].any(axis=1)
        for row in np.flatnonzero(suspect).tolist():
            channels = vector[larger[row] if outgrows[row] else max(larger[row], smaller[row], key=np.count_nonzero)]
            factor, is_most = float(np.median(ratios[row, channels])), bool(len(channels) >= most)
            if verdict := _units_verdict(peers, row, channels, homes, factor, outgrows[row], is_most):
                check, factor = verdict
                shown = peers.busiest(row, channels)
                detail = (
                    f"{peers.listed(channels)}: about {rounded(factor)} times the usual size. `{peers.names[shown]}` "
                    f"reaches {rounded(sizes[row, shown])}, and usually {rounded(usual[shown])}. "
                    f"Likely {_unit(factor) or 'another unit'}"
                )
                yield Flag(peers.episodes[row], check, detail, shown)


def _units_verdict(
    peers: Peers, row: int, channels: np.ndarray, homes: np.ndarray, factor: float, outgrows: bool, is_most: bool
) -> tuple[str, float] | None:
    """The check, and the best measure of the factor. `homes` is the usual first pose, or 0 where it varies."""
    homes, travel, spans = homes[channels], peers.travel[channels], peers.spans[row, channels]
    at_start = peers.poses[row, 0, channels] / homes
    # In another unit, a channel starts at that multiple of its home, and moves that much further too.
    scaled = _is_near(at_start, factor, 2) & (_is_near(spans / travel, factor, 5) | (travel == 0) & (spans == 0))
    if scaled.any():
        factor = float(np.median(at_start[scaled]))
    is_gripper = peers.grips[channels].all() and travel.all()
    needed = 3 if not _unit(factor) else 1 if is_gripper and factor > 1 else 2
    if np.count_nonzero(scaled) >= max(needed, np.count_nonzero(homes) / 3):
        return "other_units", factor
    if outgrows:
        proven = is_most or is_gripper or (_unit(factor) and len(channels) > 2)
        return "other_units" if proven else "unlike_source", factor
    # Velocities are also small where the robot rests, but then they are noise.
    is_smooth = np.median(peers["noise"][row, channels] / spans) < 0.05
    return ("unlike_source", factor) if is_most and is_smooth else None


def _is_near(values: np.ndarray, target: float, factor: float) -> np.ndarray:
    return np.abs(np.log(values / target)) < math.log(factor)


def _unit(factor: float) -> str | None:
    nearest = min(_UNITS, key=lambda known: abs(math.log(known / factor)))
    return _UNITS[nearest] if abs(math.log(nearest / factor)) < 0.5 else None


def quaternion_places(peers: Peers) -> list[int]:
    """The first of each four channels that turn, and have unit length in most episodes."""
    squares = peers.poses[:: max(1, len(peers) // 100)] ** 2
    places: list[int] = []
    for vector in peers.vectors:
        for first in vector[:-3].tolist():
            parts = squares[:, :, first : first + 4]
            is_unit = np.mean(np.abs(parts.sum(axis=2) - 1) < 2e-3) > 0.8
            if is_unit and np.count_nonzero(parts.any(axis=(0, 1))) > 1 and first >= max(places, default=-4) + 4:
                places.append(first)
    return places


def quaternion_orders(peers: Peers) -> Iterator[Flag]:
    """The first pose is turned far from everyone's, and is ordinary once `w` moves to the other end."""
    for first in quaternion_places(peers) if len(peers) >= FEWEST_PEERS else ():
        starts = peers.poses[:, 0, first : first + 4]
        few = starts[:: max(1, len(starts) // 100)]
        usual = few[np.median(np.abs(few @ few.T), axis=1).argmax()]
        stored, *rolled = (
            2 * np.degrees(np.arccos(np.minimum(np.abs(np.roll(starts, by, axis=1) @ usual), 1))) for by in (0, 1, -1)
        )
        ordinary = max(10, 3 * np.median(stored))
        repaired = np.minimum(*rolled)
        for row in np.flatnonzero((stored > max(45, 2 * ordinary)) & (repaired < ordinary)):
            orders = "xyzw among wxyz" if rolled[0][row] < rolled[1][row] else "wxyz among xyzw"
            detail = (
                f"the quaternion from `{peers.names[first]}` on starts {stored[row]:.0f}° from the usual one, and "
                f"{repaired[row]:.0f}° from it with `w` at the other end. Likely {orders}"
            )
            shown = first + int(np.abs(usual).argmax())
            yield Flag(peers.episodes[row], "quaternion_order", detail, shown)


class Usual:
    """Where each channel usually is at each pose, and how low and high it goes."""

    def __init__(self, peers: Peers) -> None:
        self.shapes = np.concatenate([peers.poses, peers["low"][:, None], peers["high"][:, None]], axis=1)
        self.centre, spread = centre_and_spread(self.shapes)
        self.spread = np.maximum(spread * peers.caution, np.maximum(0.08 * peers.travel, 1e-12))
        self.turns = peers.turns.max(axis=0)
        """A whole turn for each angle that wraps, within an episode or between two. Else 0."""
        reach = np.ptp(self.shapes, axis=(0, 1))
        for turn in TURNS:
            self.turns[(reach > 0.97 * turn) & (reach < 1.001 * turn)] = turn
        self.is_quaternion = np.zeros(len(peers.names), bool)
        for first in quaternion_places(peers):
            self.is_quaternion[first : first + 4] = True
        self.is_plain = (self.turns == 0) & ~self.is_quaternion
        """False for angles that wrap, and for quaternions, which may be stored with either sign."""
        follows = peers["follows"]
        self.is_commanded = (np.median(follows, axis=0) > 0.75) & (np.mean(np.abs(follows) > 0.6, axis=0) >= 0.8)
        """Whether the state usually follows the action in this place."""


def _apart(values: np.ndarray, usual: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Their difference, which for an angle that wraps is the short way round."""
    gaps = values - usual
    return gaps - turns * np.round(gaps / np.where(turns > 0, turns, np.inf)) if turns.any() else gaps


def _misfit(distances: np.ndarray) -> np.ndarray:
    """The mean over poses of a heavy-tailed cost, as episodes pass the same places at different times."""
    return np.log1p(distances**2).mean(axis=-2)


def channel_orders(peers: Peers, usual: Usual) -> Iterator[Flag]:
    # An arm at rest does not follow its action either, and an inverted one follows it backwards.
    moves = peers.spans > 0.4 * peers.travel
    is_astray = usual.is_commanded & (moves | moves[:, peers.partners]) & (np.abs(peers["follows"] + 0.2) < 0.5)
    for vector in peers.vectors:
        channels = vector[~usual.is_quaternion[vector]]
        if len(channels) < 2:
            continue
        # Channels that hardly move are told apart on the robot's scale, and not on that of their own noise.
        scale = peers.scales[channels]
        works = peers.travel[channels] > 0.2 * scale
        spread = np.maximum(usual.spread[:, channels], np.where(works, 0.03, 0.08) * scale)
        shapes, centre = usual.shapes[:, :, channels], usual.centre[:, channels]
        turns = usual.turns[channels]
        misfits = _misfit(_apart(shapes, centre, turns) / spread)
        flags = []
        for row in np.flatnonzero(np.sort(misfits, axis=1)[:, -2:].sum(axis=1) > 3):
            costs = _misfit(_apart(shapes[row].T[:, :, None], centre, turns) / spread)
            places = _best_places(costs)
            moved = np.flatnonzero(places != np.arange(len(places)))
            after = costs[np.arange(len(places)), places]
            if (
                not works[moved].any()
                or after[moved].mean() > 1.2
                or (gain := (misfits[row] - after)[moved].mean()) < 1
            ):
                continue
            before, then = (
                np.abs(_apart(shapes[row, 0, moved], centre[0, at], turns[at])) / spread[0, at]
                for at in (moved, places[moved])
            )
            proven = np.count_nonzero((before > _FAR) & (then < 3) & works[moved]) >= 1 and after.max() < 2.5
            proven &= np.count_nonzero(before > 3) >= 2 and works[moved].mean() > 0.5
            proven |= np.count_nonzero(is_astray[row, channels[moved]]) >= 2
            if not proven and gain < 0.9 * peers.caution:
                continue
            worst = moved[misfits[row, moved].argmax()]
            shown, place = int(channels[worst]), int(channels[places[worst]])
            detail = (
                f"{peers.listed(channels[moved])} fit each other's places. `{peers.names[shown]}` "
                f"{_course(usual.shapes[row, :, shown], usual.centre[:, shown])}, which is like "
                f"`{peers.names[place]}`. Likely the channels are in another order"
            )
            flags.append(Flag(peers.episodes[row], "channel_order" if proven else "unlike_source", detail, shown))
        yield from _without_common_doubts(flags, len(peers))


def _best_places(costs: np.ndarray) -> np.ndarray:
    """Where each channel fits best, no two in one place. It stays unless it clearly gains."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(np.fmin(costs, 1e6) - 0.5 * np.eye(len(costs)))[1]


def opposed_actions(peers: Peers, usual: Usual) -> Iterator[Flag]:
    """An action that runs against its state. Contact can push a joint so, but not from the first frame on."""
    state = np.arange(min(peers.split, len(peers.names) - peers.split))
    follows, spans = peers["follows"][:, state], np.minimum(peers.spans[:, state], peers.spans[:, peers.split + state])
    against = (usual.is_commanded & usual.is_plain)[state] & (follows < -0.6) & (spans > 0.4 * peers.travel[state])
    gaps = peers.poses[:, 0, peers.split + state] - peers.poses[:, 0, state]
    starts_apart = np.abs(gaps - np.median(gaps, axis=0)) > 0.3 * peers.travel[peers.split + state]
    for row in np.flatnonzero(against.any(axis=1)):
        channels = state[against[row]]
        shown = int(channels[follows[row, channels].argmin()])
        detail = (
            f"the action moves against {peers.listed(channels)}: their correlation is {follows[row, shown]:.2f}, "
            f"and usually {np.median(follows[:, shown]):.2f}. Likely one of the two is inverted"
        )
        proven = starts_apart[row, channels].any()
        yield Flag(peers.episodes[row], "inverted_channel" if proven else "unlike_source", detail, shown)


def inversions(peers: Peers, usual: Usual) -> Iterator[Flag]:
    """A course that is a mirror image of the usual one."""
    for group, is_gripper in _invertible(peers, usual):
        yield from _without_common_doubts(list(_mirrored(peers, usual, group, is_gripper)), len(peers))


def _invertible(peers: Peers, usual: Usual) -> Iterator[tuple[np.ndarray, bool]]:
    """The fingers of each hand together, and each channel that moves. With whether that is a whole gripper."""
    # A channel that only drifts, from wherever it was left, has no usual course.
    moves = usual.is_plain & (peers.travel > 0.3 * peers.ranges) & ~peers.is_resting
    for vector in peers.vectors:
        fingers = [at for at in vector[moves[vector]] if peers.grips[at]]
        hands = [[at for at in fingers if ("left" in peers.names[at].lower()) == on_left] for on_left in (True, False)]
        hands = [hand for hand in hands if len(hand) > 2]
        yield from ((np.array(hand), True) for hand in hands)
        for channel in vector[moves[vector]]:
            yield np.array([channel]), bool(peers.grips[channel]) and not any(channel in hand for hand in hands)


def _mirrored(peers: Peers, usual: Usual, group: np.ndarray, is_gripper: bool) -> Iterator[Flag]:
    centre, spread, shapes = usual.centre[:, group], usual.spread[:, group], usual.shapes[:, :, group]
    before = _misfit((shapes - centre) / spread).mean(axis=1)
    rows = np.flatnonzero(before > 1.2)
    if not len(rows):
        return
    before, shapes = before[rows], shapes[rows]
    # In a mirror the lowest value is the highest.
    mirrored = -np.concatenate([shapes[:, :-2], shapes[:, :-3:-1]], axis=1)
    weights = spread**-2 / (spread**-2).sum()
    after, shifted = (
        _misfit((apart - (apart * weights).sum(axis=(1, 2), keepdims=True)) / spread).mean(axis=1)
        for apart in (mirrored - centre, shapes - centre)
    )
    if not is_gripper:  # A joint is inverted by its sign, and a gripper about any middle.
        after = _misfit((mirrored - centre) / spread).mean(axis=1)
    starts = (np.abs(shapes[:, 0] - centre[0]) / spread[0]).mean(axis=1)
    for at in np.flatnonzero((after < 1.2) & (before - after > 0.8) & (shifted - after > 0.3) & (starts > 3)):
        row, shown = rows[at], int(group[peers.travel[group].argmax()])
        # A task of its own may start with a full gripper.
        same_task = peers.tasks == peers.tasks[row]
        is_exception = np.count_nonzero(same_task) > 2 * np.count_nonzero(same_task[rows])
        # Operators leave a gripper half open at times, and so start from there.
        ends = np.abs(peers.poses[row, [0, -1]][:, group] - centre[[0, N_POSES - 1]]) / peers.travel[group]
        is_opposite = ends[0].mean() > 0.9 and ends[1].mean() > 0.5 and after[at] < 1.2 / peers.caution**2
        proven = is_gripper and is_exception and is_opposite and starts[at] > _FAR and shifted[at] - after[at] > 0.8
        detail = (
            f"{peers.listed(group)}: a mirror image of the usual course. `{peers.names[shown]}` "
            f"{_course(usual.shapes[row, :, shown], usual.centre[:, shown])}. Likely it is inverted"
        )
        yield Flag(peers.episodes[row], "inverted_channel" if proven else "unlike_source", detail, shown)


def far_values(peers: Peers, usual: Usual) -> list[Flag]:
    """A channel that stays far outside what other episodes reach, where no repair is known."""
    if len(peers) < _FEWEST_FOR_RANGE:
        return []
    low, high = peers.limits
    reach = np.maximum(peers.ranges, 0.5 * peers.scales) * peers.caution
    beyond = np.sort(np.maximum(low - peers.poses, peers.poses - high), axis=1)[:, N_POSES // 2] / reach
    beyond[:, ~usual.is_plain | (reach == 0)] = 0
    flags = []
    for row in np.flatnonzero(beyond.max(axis=1) > 1):
        shown = int(beyond[row].argmax())
        detail = (
            f"`{peers.names[shown]}` {_course(usual.shapes[row, :, shown], usual.centre[:, shown])}. "
            "Likely another calibration, scale or frame"
        )
        flags.append(Flag(peers.episodes[row], "unlike_source", detail, shown))
    return _without_common_doubts(flags, len(peers))


def _course(own: np.ndarray, usual: np.ndarray) -> str:
    found, expected = (
        f"starts at {rounded(at[0])} and spans {rounded(at[-2])} to {rounded(at[-1])}" for at in (own, usual)
    )
    return f"{found}, where it usually {expected}"


def _without_common_doubts(flags: list[Flag], n_episodes: int) -> list[Flag]:
    doubts = sum(flag.check == "unlike_source" for flag in flags)
    return [flag for flag in flags if flag.check != "unlike_source" or doubts <= max(1, _RARE * n_episodes)]
