"""Rows that repeat others: an episode stored twice, and an action that is only the state."""

import hashlib
from collections import Counter
from collections.abc import Iterator

import numpy as np

from scenebench_assets.audit.content.peers import Flag, Peers

_NEIGHBOURS = 8
_NOISE = 0.003
"""Of a channel's range: what rounding or added noise may leave between two copies."""


def copied_actions(peers: Peers) -> Iterator[Flag]:
    for row in np.flatnonzero(np.isfinite(peers.copies)):
        channel = peers.busiest(row, np.arange(min(map(len, peers.vectors))))
        if peers.copies[row]:
            detail = "the action equals the next row's state. Likely it was derived, and no command was recorded"
            yield Flag(peers.episodes[row], "action_is_next_state", detail, channel)
        else:
            detail = (
                "the action equals the same row's state, which it should lead. Likely the state was written to both, "
                "and a policy would learn to stand still"
            )
            yield Flag(peers.episodes[row], "action_copies_state", detail, channel)


def duplicates(peers: Peers) -> Iterator[Flag]:
    """Each names an earlier episode, so the first of several copies has no finding."""
    peers = peers.only(peers.spans.any(axis=1))
    firsts: dict[tuple[int, bytes], int] = {}
    keys = zip(peers.lengths, (hashlib.sha256(table).digest() for table in peers.tables), strict=True)
    twins = np.array([firsts.setdefault(key, row) for row, key in enumerate(keys)], int)
    is_first = twins == np.arange(len(peers))
    for row in np.flatnonzero(~is_first).tolist():
        if peers.tasks[row] == peers.tasks[twins[row]]:
            yield _flag(peers, row, twins[row], "duplicate_episode", "equal those of", "Likely it was merged in twice")
        else:
            yield _flag(peers, row, twins[row], "near_duplicate", "equal those of", "Only the instruction differs")
    if len(peers := peers.only(is_first)) < 2:
        return
    close = dict(_close_pairs(peers))
    for row, twin in close.items():
        how = f"are within {_NOISE:.1%} of"
        yield _flag(peers, row, twin, "near_duplicate", f"{how} those of", "Likely a copy with rounding or noise")
    for row, twin in dict(_overlapping_pairs(peers)).items():
        if row not in close:
            how = "have the very same extremes and largest steps as those of"
            yield _flag(peers, row, twin, "near_duplicate", how, "Likely a trimmed or edited copy")


def _flag(peers: Peers, row: int, twin: int, check: str, how: str, cause: str) -> Flag:
    detail = f"its state and action {how} episode {peers.episodes[twin]}. {cause}"
    return Flag(peers.episodes[row], check, detail, peers.busiest(row), twin=int(peers.episodes[twin]))


def _close_pairs(peers: Peers) -> Iterator[tuple[int, int]]:
    """Copies have one length and nearly one mean, so in that order they are neighbours."""
    moves = peers.ranges > 0
    if not moves.any():
        return
    # An angle that wraps is stored, and so rounded, on the scale of a whole turn.
    scales = np.maximum(peers.ranges, peers.turns.max(axis=0))[moves]
    order = np.lexsort(((peers["mean"][:, moves] / scales).sum(axis=1), peers.lengths))
    poses = (peers.poses[order][:, :, moves] / scales).reshape(len(peers), -1)
    for gap in range(1, _NEIGHBOURS + 1):
        apart = poses[gap:] - poses[:-gap]
        close = np.vecdot(apart, apart) < _NOISE**2 * poses.shape[1]
        for one, other in zip(order[gap:][close], order[:-gap][close], strict=True):
            if peers.lengths[one] == peers.lengths[other]:
                yield max(one, other), min(one, other)


def _overlapping_pairs(peers: Peers) -> Iterator[tuple[int, int]]:
    """Pairs that share most of their extremes and largest steps with each other, and with no third episode."""
    marks = np.hstack([peers[measure] for measure in ("low", "high", "step")]).T
    order = np.argsort(marks, axis=1)
    equal = np.pad(np.diff(np.take_along_axis(marks, order, axis=1)) == 0, [(0, 0), (1, 1)])
    kinds, places = np.nonzero(equal[:, 1:-1] & ~equal[:, :-2] & ~equal[:, 2:])
    moves = np.tile(peers.spans > 0, 3)
    ones, others = order[kinds, places], order[kinds, places + 1]
    pairs = np.stack([np.maximum(ones, others), np.minimum(ones, others)], axis=1)[moves[ones, kinds]]
    for (row, twin), shared in Counter(map(tuple, pairs.tolist())).items():
        if shared >= 9 and shared >= 0.55 * moves[row].sum():
            yield row, twin
