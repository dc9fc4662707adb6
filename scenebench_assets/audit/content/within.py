"""Faults inside one episode: jumps, idle ends, the lag of the state behind the action, and length."""

import re
from collections.abc import Iterator

import numpy as np

from scenebench_assets.audit.channels import ENOUGH_FRAMES
from scenebench_assets.audit.content.peers import FEWEST_PEERS, Flag, Peers, centre_and_spread
from scenebench_assets.audit.faults import rounded

LONG_IDLE_S = 3
_KEPT_IDLE_S = 0.5
_FEWEST_FOR_LEAPS = 16
"""Fewer episodes do not show whether a robot's sensors often spike, nor how far a channel that leaps can go."""
_RATES = re.compile(r"vel|speed|acc|effort|torque|force|current|delta", re.IGNORECASE)
"""Channels that spike whenever the robot touches something."""


def jumps(peers: Peers) -> Iterator[Flag]:
    """A step or a spike that is large for its channel, for the frames around it, and beside other episodes' largest."""
    if len(peers) < FEWEST_PEERS:
        return
    named: set[int] = set()
    for measure, verb in (("step", "changes"), ("spike", "leaps out and back")):
        if measure == "spike" and len(peers) < _FEWEST_FOR_LEAPS:
            return
        ratios, usual = _leaps(peers, measure)
        for row in sorted(set(np.flatnonzero(ratios.any(axis=1)).tolist()) - named):
            named.add(row)
            channel, count = int(ratios[row].argmax()), np.count_nonzero(ratios[row])
            frame = int(peers[f"{measure}_frame"][row, channel])
            detail = (
                f"`{peers.names[channel]}` {verb} by {rounded(peers[measure][row, channel])} at frame {frame}, where "
                f"an episode's largest {measure} is usually up to {rounded(usual[channel])}"
                f"{f'. {count} channels jump' if count > 1 else ''}. Likely a sensor glitch, a reset or lost frames"
            )
            yield Flag(peers.episodes[row], "jump", detail, channel, frame)


def _leaps(peers: Peers, measure: str) -> tuple[np.ndarray, np.ndarray]:
    """Each step or spike as a multiple of the usual largest, or 0 if it is no fault. And that usual size."""
    sizes = np.abs(peers[measure])
    usual, usual_step = (np.quantile(own, 0.8, axis=0, method="lower") for own in (sizes, np.abs(peers["step"])))
    ratios = sizes / np.maximum(usual, 0.01 * usual_step)
    is_position = np.array([not _RATES.search(name) for name in peers.names])
    # A channel that most episodes leave alone may be a switch, or the gripper of an arm that few of them use.
    found = (ratios > 3.5 * peers.caution) & (usual_step > 0) & is_position
    found &= sizes > 0.15 * np.maximum(peers.ranges, peers.spans)
    found &= ~peers.is_resting | (sizes > 0.1 * peers.scales)
    if measure == "step":
        is_out_of_reach = (sizes > 3 * peers.ranges) & (len(peers) >= _FEWEST_FOR_LEAPS)
        found &= (sizes > 3 * peers["near_step"]) & ((usual < 0.5 * peers.ranges) | is_out_of_reach)
    else:
        # A gripper that is only ever open or shut may be tapped for one frame.
        found &= (usual_step < 0.9 * peers.ranges) & (sizes > 4 * peers["noise"])
        # Where a robot's sensors often spike, though in another channel each time, only a far larger one counts.
        shares = sizes / np.where((peers.ranges > 0) & ~peers.is_resting & is_position, peers.ranges, np.inf)
        found &= shares > 3.5 * peers.caution * np.quantile(shares.max(axis=1), 0.8, method="lower")
    return np.where(found, ratios, 0), usual


def idle_frames(peers: Peers) -> np.ndarray:
    """Episodes × (start, end): the frames before the state's first real move, and after its last."""
    state = slice(peers.split)
    if not peers.split:
        return np.zeros((len(peers), 2), int)
    spans, noise = peers.spans[:, state], peers["noise"][:, state]
    working = (spans > 0.05 * peers.ranges[state]) & (spans > 8 * noise)
    # An unused arm drifts over its own small range. So a channel must move far beside the others, or very smoothly.
    working &= (spans >= 0.15 * np.quantile(spans, 0.75, axis=1, keepdims=True)) | (spans > 100 * noise)
    ends = [np.where(working, peers[end][:, state], np.inf).min(axis=1) for end in ("leaves", "arrives")]
    return np.nan_to_num(np.stack(ends, axis=1), posinf=0).astype(int)


def frames_to_trim(idle: np.ndarray, fps: float) -> np.ndarray:
    """Of long idle ends only. A moment of rest stays, so that a policy still sees the robot start and stop."""
    return np.where(idle > LONG_IDLE_S * fps, idle - round(_KEPT_IDLE_S * fps), 0)


def idle_ends(peers: Peers, idle: np.ndarray) -> Iterator[Flag]:
    """Those that are long for their source. `usual_idle` speaks of a source whose episodes all wait."""
    seconds, trims = idle / peers.fps, frames_to_trim(idle, peers.fps)
    usual, spread = centre_and_spread(seconds)
    limit = np.maximum(LONG_IDLE_S, usual + np.maximum(2.5, 4 * spread))
    for row, end in np.argwhere(seconds > limit):
        detail = (
            f"the robot rests for {seconds[row, end]:.1f} s at the {('start', 'end')[end]}, and usually for "
            f"{usual[end]:.1f} s. Likely the recording ran while nobody drove. Trim the {('first', 'last')[end]} "
            f"{trims[row, end]:,} frames"
        )
        yield Flag(peers.episodes[row], "idle_ends", detail, peers.busiest(row))


def usual_idle(idle: np.ndarray, fps: float) -> Iterator[str]:
    for end, seconds in zip(("start", "end"), np.median(idle, axis=0) / fps, strict=True):
        if seconds > LONG_IDLE_S:
            yield f"the robot usually rests for {seconds:.1f} s at the {end}. `audit_keep` has the frames to trim"


def lags(peers: Peers) -> Iterator[Flag]:
    known = np.flatnonzero(np.isfinite(peers.lags))
    if len(known) < max(FEWEST_PEERS, len(peers) / 2):
        return
    usual, spread = centre_and_spread(peers.lags[known])
    odd = known[np.abs(peers.lags[known] - usual) > max(2.5, 0.15 * peers.fps, 5 * spread)]
    if len(odd) > len(known) / 4:
        return  # No lag is usual, as where the arms and the hands each have their own.
    for row in odd[np.isnan(peers.copies[odd])]:
        detail = (
            f"the state follows the action after {peers.lags[row]:.0f} frames, and usually after {usual:.0f}. "
            "Likely the two were recorded on different clocks, or joined with an offset"
        )
        yield Flag(peers.episodes[row], "action_lag", detail, peers.busiest(row))
    unrelated = np.flatnonzero(np.isnan(peers.lags) & peers.spans.any(axis=1))
    for row in unrelated if len(unrelated) <= 0.05 * len(peers) and spread < 0.1 * peers.fps else ():
        detail = (
            f"the state does not follow the action at any lag, and usually does after {usual:.0f} frames. "
            "Likely the action is far out of step, or is another episode's"
        )
        yield Flag(peers.episodes[row], "action_lag", detail, peers.busiest(row))


def lengths(peers: Peers, trims: np.ndarray) -> Iterator[Flag]:
    """Beside the episodes of the same task, where there are enough. Long idle ends are a finding of their own."""
    if len(peers) < FEWEST_PEERS:
        return
    logs = np.log(np.maximum(peers.lengths - trims.sum(axis=1), 1))
    counts = np.bincount(peers.tasks)
    groups = [(peers.tasks == task, "its task", 2) for task in np.flatnonzero(counts >= FEWEST_PEERS)]
    for own, whose, factor in [*groups, (counts[peers.tasks] < FEWEST_PEERS, "its source", 3)]:
        if not own.any() or (whose == "its task" and np.ptp(logs[own]) <= np.log(factor)):
            continue
        usual, spread = centre_and_spread(logs[own] if whose == "its task" else logs)
        for row in np.flatnonzero(own & (np.abs(logs - usual) > max(np.log(factor), 3.5 * spread))):
            cause = "cut short or given up" if logs[row] < usual else "several attempts, or two episodes joined"
            active, expected = np.exp([logs[row], usual])
            detail = f"it is active for {active:,.0f} frames, and {whose} usually {expected:,.0f}. Likely {cause}"
            yield Flag(peers.episodes[row], "episode_length", detail, peers.busiest(row))


def stubs(peers: Peers) -> Iterator[Flag]:
    """Episodes that are too short for any other check, in a source of long ones."""
    usual = np.median(peers.lengths) if len(peers) >= FEWEST_PEERS else 0
    for row in np.flatnonzero(peers.lengths < min(ENOUGH_FRAMES, usual / 3)):
        detail = (
            f"its length is {peers.lengths[row]}, and usually {usual:,.0f} frames. Likely it was started by mistake"
        )
        yield Flag(peers.episodes[row], "episode_length", detail)
