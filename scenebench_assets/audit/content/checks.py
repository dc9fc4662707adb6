"""All content checks of one source, in an order in which a fault is reported once."""

from bisect import insort
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from scenebench_assets.audit.channels import ENOUGH_FRAMES
from scenebench_assets.audit.content import copies, unlike, within
from scenebench_assets.audit.content.peers import FEWEST_PEERS, Flag, Peers
from scenebench_assets.audit.faults import FAULTS, Finding


@dataclass
class Content:
    flags: dict[int, list[Flag]] = field(default_factory=dict)
    """By episode, errors first."""
    of_source: list[Finding] = field(default_factory=list)
    trims: dict[int, list[int]] = field(default_factory=dict)
    """The idle frames to drop at each episode's start and end."""
    unchecked: dict[int, str] = field(default_factory=dict)
    """Of each episode that was looked at: why some checks could not be made, or an empty text."""

    def add(self, *checks: Iterable[Flag]) -> None:
        for flag in chain(*checks):
            insort(self.flags.setdefault(int(flag.episode), []), flag, key=_severity)


def check_content(peers: Peers) -> Content:
    """The findings of a source's episodes. Those that follow another convention are odd in every other way too."""
    content = Content()
    content.add(within.stubs(peers))
    peers = peers.only(peers.lengths >= ENOUGH_FRAMES)
    too_few = f"fewer than {FEWEST_PEERS} episodes to compare" if len(peers) < FEWEST_PEERS else ""
    content.unchecked = dict.fromkeys(peers.episodes.tolist(), too_few)
    with np.errstate(all="ignore"):
        for episode, flag in _conventions(peers).items():
            content.flags[episode] = [flag]
        if len(alike := peers.only(~np.isin(peers.episodes, list(content.flags)))):
            idle = within.idle_frames(alike)
            trims = within.frames_to_trim(idle, peers.fps)
            content.trims = dict(zip(alike.episodes.tolist(), trims.tolist(), strict=True))
            content.of_source += [Finding("idle_ends", detail) for detail in within.usual_idle(idle, peers.fps)]
            content.add(within.jumps(alike), within.lags(alike))
            content.add(within.idle_ends(alike, idle), within.lengths(alike, trims))
        content.add(copies.duplicates(peers), copies.copied_actions(peers))
    return content


def _conventions(peers: Peers) -> dict[int, Flag]:
    """One explanation an episode: the first error, or else the first doubt."""
    flags = list(unlike.other_units(peers))
    alike = peers.only(~np.isin(peers.episodes, [flag.episode for flag in flags]))
    if len(alike) >= FEWEST_PEERS:
        usual = unlike.Usual(alike)
        flags += unlike.quaternion_orders(alike)
        for check in (unlike.channel_orders, unlike.opposed_actions, unlike.inversions, unlike.far_values):
            flags += check(alike, usual)
    chosen: dict[int, Flag] = {}
    for flag in sorted(flags, key=_severity):
        chosen.setdefault(int(flag.episode), flag)
    return chosen


def _severity(flag: Flag) -> str:
    return FAULTS[flag.check].severity
