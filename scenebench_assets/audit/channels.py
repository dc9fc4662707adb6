"""The state and action vectors of a source: their layout, stuck channels and EE16 quaternions."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from scenebench_assets.audit.content.profile import unpacked
from scenebench_assets.audit.faults import Finding
from scenebench_assets.core.errors import InputError, some

if TYPE_CHECKING:  # A worker that scans rows starts without pandas or pydantic.
    from scenebench_assets.audit.settings import SourceSettings
    from scenebench_assets.formats.lerobot import Info

ENOUGH_FRAMES = 10
"""A shorter episode says too little for a channel or a picture to be called stuck."""
_QUATERNIONS = {"left": slice(3, 7), "right": slice(11, 15)}
_IN_QUATERNION = np.array([np.isin(range(16), range(16)[place]) for place in _QUATERNIONS.values()], np.float32).T
_NORM_TOLERANCE = 0.01
_HAND = re.compile("grip|hand|finger", re.IGNORECASE)
_ENOUGH_EPISODES = 50


@dataclass(frozen=True)
class Layout:
    state: list[str]
    action: list[str]
    names: list[str]
    """Of the state's channels, as far as the metadata tells."""
    is_paired: bool
    """Whether each action channel commands the state channel in the same place."""
    action_names: list[str]

    def channel_names(self, width: int) -> list[str]:
        return self.names if len(self.names) == width else [f"state[{channel}]" for channel in range(width)]

    def all_names(self, state_width: int, action_width: int) -> list[str]:
        """Of the state's channels and then the action's, each of which says that it is the action's."""
        own = self.action_names if len(self.action_names) == action_width else []
        action = [name if name.startswith("action") else f"action.{name}" for name in own]
        return [*self.channel_names(state_width), *(action or (f"action[{at}]" for at in range(action_width)))]


def layout_of(info: Info, source: SourceSettings) -> Layout:
    if info.damage:
        return Layout([], [], [], False, [])
    state, action = source.state or info.vector("observation.state", "state"), info.vector("action", "actions")
    if unknown := [name for name in state if name not in info.features]:
        raise InputError(f"`state` names {some(unknown)}, and the columns are {some(info.features, 20)}", source.path)
    is_paired = len(state) == len(action) == 1 and info.features[state[0]].names == info.features[action[0]].names
    return Layout(state, action, _names(info, state), is_paired, _names(info, action))


def _names(info: Info, columns: list[str]) -> list[str]:
    names = []
    for column in columns:
        feature, short = info.features[column], column.removeprefix("observation.")
        width = min((feature.shape or [1])[0] or 1, 4096)
        own = feature.names if len(feature.names) == width else []
        prefix = f"{short}." if len(columns) > 1 else ""
        names += [prefix + name for name in own] or [f"{short}[{channel}]" for channel in range(width)]
    return names


def summarize(state: np.ndarray, action: np.ndarray, is_paired: bool) -> dict[str, Any]:
    """What `channel_findings` needs to know of one episode, as JSON."""
    summary: dict[str, Any] = {"width": state.shape[1]}
    if len(state) >= ENOUGH_FRAMES and state.shape[1]:
        # Reducing along rows is several times quicker once they are contiguous.
        channels = np.ascontiguousarray(state.T)
        still = (channels == channels[:, :1]).all(axis=1)
        zero = still & (channels[:, 0] == 0)
        stuck = np.full(len(still), still.all())
        if still.any() and is_paired and action.shape == state.shape:
            commanded = np.ptp(np.nan_to_num(action, posinf=0, neginf=0).astype(float), axis=0)
            # A leader arm's jitter may not move a resting servo, so a small command counts only against a zero.
            stuck |= still & (commanded > np.where(zero, 0.01, 0.2) * commanded.max())
        resting = (channels == 0).sum(axis=1) > 0.05 * len(state)
        masks = {"zero": zero, "stuck": stuck, "still": still, "quiet": still | resting}
        summary |= {name: mask.nonzero()[0].tolist() for name, mask in masks.items()}
    if state.shape[1] == 16:
        summary["norms"] = {name: _norms(rows) for name, rows in (("state", state), ("action", action))}
    return summary


def _norms(vectors: np.ndarray) -> dict[str, Any]:
    if vectors.shape[1] == 16 and np.abs((vectors * vectors) @ _IN_QUATERNION - 1).max() < _NORM_TOLERANCE:
        return {"checked": 2 * len(vectors), "off": 0, "first": ""}
    checked, off, first = 0, 0, ""
    for arm, place in _QUATERNIONS.items() if vectors.shape[1] == 16 else ():
        quaternions = vectors[:, place].astype(float)
        norms = np.sqrt(np.einsum("ij,ij->i", quaternions, quaternions))
        if norms.any():
            wrong = np.flatnonzero(np.isfinite(norms) & (np.abs(norms - 1) > _NORM_TOLERANCE))
            checked, off = checked + len(norms), off + len(wrong)
            if len(wrong) and not first:
                first = f"the {arm} arm's has norm {norms[wrong[0]]:.4g} at frame {wrong[0]}"
    return {"checked": checked, "off": off, "first": first}


def channel_findings(scans: Sequence[dict[str, Any]], layout: Layout, ee16: bool | None) -> list[list[Finding]]:
    """The findings of each episode of a source. What is normal for a channel is learnt from all of them.

    Zeros alone are no fault, as robots pad their vectors with joints that they lack. They are one if the channel is
    commanded, if it is hardly ever zero in other episodes, or if they fill one arm while the other moves.
    """
    summaries = [scan.get("channels", {}) for scan in scans]
    long = [summary for summary in summaries if "zero" in summary]
    zero, quiet = (Counter(channel for summary in long for channel in summary[name]) for name in ("zero", "quiet"))
    lively = {channel for channel, n in zero.items() if len(long) - quiet[channel] >= max(1, 0.8 * (len(long) - n))}
    lively = {channel for channel in lively if not _only_jitters(channel, scans, layout)}
    poses = _holding_poses(summaries, layout, ee16)
    findings: list[list[Finding]] = []
    for summary in summaries:
        findings.append(found := [])
        if summary.get("still"):
            names, zeros = layout.channel_names(summary["width"]), set(summary["zero"])
            dead = {*summary["stuck"], *(zeros & lively)}
            for arm, other in _arms(names) if len(zeros) >= 3 else ():
                dead |= arm if arm <= zeros and other - set(summary["still"]) else set()
            if dead:
                how = "are all zeros" if dead <= zeros else "never change"
                detail = f"{len(dead)} state channels {how}: {some((names[channel] for channel in sorted(dead)), 8)}"
                found.append(Finding("dead_channel", detail, causes=tuple(names[at] for at in sorted(dead))))
        for name in poses if "norms" in summary else ():
            if (norms := summary["norms"][name])["off"]:
                detail = f"{norms['off']:,} quaternions of the {name} are not of unit length: {norms['first']}"
                found.append(Finding("quaternion_norm", detail))
    return findings


def _only_jitters(channel: int, scans: Sequence[dict[str, Any]], layout: Layout) -> bool:
    """Whether a joint is hardly off zero even where it is not zero, beside how far the others move."""
    shares = []
    for found in (scan["profile"] for scan in scans if scan.get("profile")):
        width = found["widths"][0]
        low, high = unpacked(found)[:2, :width]
        # A gripper may well be in metres among degrees.
        if channel >= width or _HAND.search(layout.channel_names(width)[channel]):
            continue
        if (size := max(-low[channel], high[channel])) and (high > low).any():
            shares.append(size / np.median((high - low)[high > low]))
        if len(shares) == _ENOUGH_EPISODES:
            break
    return bool(shares) and max(shares) < 0.05


def _holding_poses(summaries: Sequence[dict[str, Any]], layout: Layout, ee16: bool | None) -> list[str]:
    """Two arms of seven joints and a gripper also make 16 channels, so the width alone does not mean EE16."""

    def mostly_unit(name: str) -> bool:
        norms = [summary["norms"][name] for summary in summaries if "norms" in summary]
        return 2 * sum(part["off"] for part in norms) < sum(part["checked"] for part in norms)

    named = len(layout.names) == 16 and all(re.search("q[wxyz]|quat", layout.names[at].lower()) for at in (3, 6, 11))
    if not (named or mostly_unit("state") if ee16 is None else ee16):
        return []
    return ["state", "action"] if mostly_unit("action") else ["state"]


def _arms(names: list[str]) -> list[tuple[set[int], set[int]]]:
    joints = {at: name.lower() for at, name in enumerate(names) if not _HAND.search(name)}
    left, right = ({at for at, name in joints.items() if side in name} for side in ("left", "right"))
    if min(len(left), len(right)) < 3:
        half = len(names) // 2 if len(names) in (12, 14, 16) else 0
        left, right = set(range(half)), set(range(half, 2 * half))
    return [(left, right), (right, left)]
