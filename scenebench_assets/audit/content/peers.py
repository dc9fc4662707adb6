"""The profiles of a source's episodes side by side, and what a content check says about one of them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from scenebench_assets.audit.channels import Layout
from scenebench_assets.audit.content.profile import MEASURES, MOMENTS, N_POSES, unpacked
from scenebench_assets.core.errors import some

FEWEST_PEERS = 4
"""Fewer episodes do not show what is usual."""
_HAND = re.compile(r"grip|hand|finger|thumb|jaw|claw", re.IGNORECASE)


class Flag(NamedTuple):
    """A finding, with what to plot for it."""

    episode: int
    check: str
    detail: str
    channel: int = 0
    """Its place among the state's channels and then the action's."""
    frame: int | None = None
    twin: int | None = None
    """The episode that this one repeats."""


@dataclass(frozen=True)
class Peers:
    """Every array has a row for each episode."""

    episodes: np.ndarray
    lengths: np.ndarray
    tasks: np.ndarray
    """Equal numbers for equal goals."""
    lags: np.ndarray
    """In frames. NaN where the state does not resemble the action."""
    copies: np.ndarray
    """How many rows ahead the state is that the action repeats, or NaN."""
    tables: np.ndarray
    stored: np.ndarray
    """`MOMENTS` of the values as they are stored, where `tables` has angles unwrapped."""
    turns: np.ndarray
    """For each channel that wraps in an episode, a whole turn in its unit. Else 0."""
    names: list[str]
    split: int
    """How many of the channels are the state's."""
    fps: float

    def __len__(self) -> int:
        return len(self.episodes)

    def __getitem__(self, measure: str) -> np.ndarray:
        """One of `MEASURES`, as episodes × channels."""
        return self.tables[:, MEASURES.index(measure)]

    @property
    def poses(self) -> np.ndarray:
        """Episodes × poses × channels."""
        return self.tables[:, len(MEASURES) :]

    @cached_property
    def spans(self) -> np.ndarray:
        """How far each channel moves within each episode."""
        return self["high"] - self["low"]

    @cached_property
    def limits(self) -> tuple[np.ndarray, np.ndarray]:
        """How low and high each channel goes in the source, without the episodes that go furthest."""
        low = np.quantile(self["low"], 0.15, axis=0, method="higher")
        return low, np.quantile(self["high"], 0.85, axis=0, method="lower")

    @cached_property
    def ranges(self) -> np.ndarray:
        return self.limits[1] - self.limits[0]

    @cached_property
    def travel(self) -> np.ndarray:
        """How far each channel usually moves within an episode."""
        return np.median(self.spans, axis=0)

    @cached_property
    def grips(self) -> np.ndarray:
        """Whether each channel is a gripper's or a hand's: by name, or else as the last of its vector."""
        grips = np.array([bool(_HAND.search(name)) for name in self.names])
        for vector in self.vectors:
            grips[vector[-1]] |= not grips[vector].any()
        return grips

    @cached_property
    def scales(self) -> np.ndarray:
        """For each channel, the travel of the busiest of its kind. A hand often has a unit of its own."""
        scales = np.zeros(len(self.names))
        for vector in self.vectors:
            for kind in filter(len, (vector[self.grips[vector]], vector[~self.grips[vector]])):
                scales[kind] = np.quantile(self.travel[kind], 0.9, method="lower")
        return scales

    @cached_property
    def is_resting(self) -> np.ndarray:
        """Whether a channel usually only jitters, as those of an unused arm do."""
        return (self.travel < 0.05 * self.scales) & (np.median(np.abs(self["step"]), axis=0) > self.travel / 4)

    @property
    def vectors(self) -> list[np.ndarray]:
        """The channels of the state and those of the action."""
        return [part for part in np.split(np.arange(len(self.names)), [self.split]) if len(part)]

    @property
    def partners(self) -> np.ndarray:
        """For each channel, the one in the same place of the other vector, or else itself."""
        channels = np.arange(len(self.names))
        paired = np.arange(min(self.split, len(channels) - self.split))
        channels[paired], channels[self.split + paired] = self.split + paired, paired
        return channels

    @property
    def caution(self) -> float:
        """What to widen a limit by, as a few episodes understate how much episodes differ."""
        return 1 + 4 / len(self)

    def only(self, rows: np.ndarray) -> Peers:
        if rows.all():
            return self
        parts = ("episodes", "lengths", "tasks", "lags", "copies", "tables", "stored", "turns")
        return replace(self, **{name: getattr(self, name)[rows] for name in parts})

    def busiest(self, row: int | np.integer, among: np.ndarray | None = None) -> int:
        """The channel that shows an episode's motion best: it moves far, and in small steps. By default a state's."""
        among = self.vectors[0] if among is None else among
        return int(among[np.argmax(self["std"][row, among] ** 2 / np.maximum(np.abs(self["step"][row, among]), 1e-20))])

    def listed(self, channels: Sequence[int] | np.ndarray) -> str:
        return some((f"`{self.names[channel]}`" for channel in channels), 4)


def peers_of(profiles: Mapping[int, dict[str, Any]], goals: Mapping[int, str], layout: Layout, fps: float) -> Peers:
    """By episode index. Episodes with no profile, or of another width than most, are left out."""
    widths = Counter(tuple(found["widths"]) for found in profiles.values() if found)
    state, action = max(widths, key=widths.__getitem__, default=(0, 0))
    kept = {index: found for index, found in profiles.items() if found and tuple(found["widths"]) == (state, action)}
    tables = np.empty((len(kept), len(MEASURES) + N_POSES, state + action), np.float32)
    for table, found in zip(tables, kept.values(), strict=True):
        table[:] = unpacked(found)
    stored, turns = tables[:, : len(MOMENTS)].copy(), np.zeros_like(tables[:, 0])
    for row, found in enumerate(kept.values()):
        if "turns" in found:
            stored[row], turns[row] = found["stored"], found["turns"]
    numbers: dict[str, int] = {}
    return Peers(
        np.array(list(kept), int),
        np.array([found["rows"] for found in kept.values()], int),
        np.array([numbers.setdefault(goals[index], len(numbers)) for index in kept], int),
        np.array([found.get("lag") for found in kept.values()], float),
        np.array([found.get("copies") for found in kept.values()], float),
        tables,
        stored,
        turns,
        layout.all_names(state, action),
        state,
        fps,
    )


def centre_and_spread(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The median over episodes, and the median deviation from it, scaled to a normal standard deviation."""
    # Some hundred episodes show what is usual as well as all do.
    values = values[:: max(1, len(values) // 500)]
    centre = np.median(values, axis=0)
    return centre, 1.4826 * np.median(np.abs(values - centre), axis=0)
