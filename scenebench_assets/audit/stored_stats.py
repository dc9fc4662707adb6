"""A LeRobot source's stored statistics, against those of its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from scenebench_assets.audit.channels import Layout
from scenebench_assets.audit.content.peers import Peers
from scenebench_assets.audit.faults import Finding, rounded, without_path
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.formats.lerobot import Dataset
from scenebench_assets.formats.lerobot_stats import STATS_FILES, Stats, merged, read_stats

_QUANTILE_MARGIN = 0.1
"""Of the distance between the stored percentiles. They come from histograms, and a gripper piles up at its ends."""
_MOST_OUTSIDE = 0.05


@dataclass
class Stored:
    """Paths are relative to the dataset's folder."""

    files: dict[str, list[Stats | None]] = field(default_factory=dict)
    """What each file has for the state and for the action."""
    findings: list[Finding] = field(default_factory=list)

    @property
    def bounds(self) -> list[list[float]] | None:
        """Just outside the stored 1st and 99th percentiles, for the scan of the rows to count what lies beyond."""
        if (quantiles := self.quantiles) is None:
            return None
        low, high = quantiles
        margin = _QUANTILE_MARGIN * (high - low) + 1e-4 * np.abs(high) + 1e-6
        return [
            np.nan_to_num(bound, nan=side * 1e30).tolist() for side, bound in ((-1, low - margin), (1, high + margin))
        ]

    @property
    def quantiles(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The 1st and the 99th, of every channel. NaN for a vector that has none."""
        vectors = self.files.get(STATS_FILES[0], [])
        known = [stats for stats in vectors if stats]
        if len(known) < len(vectors) or not any("q01" in stats and "q99" in stats for stats in known):
            return None
        low, high = (
            np.concatenate([stats.get(name, stats["mean"] * np.nan) for stats in known]) for name in ("q01", "q99")
        )
        return low, high


def read_stored(dataset: Dataset, layout: Layout) -> Stored:
    stored, vectors = Stored(), [columns for columns in (layout.state, layout.action) if columns]
    wanted = [*layout.state, *layout.action]
    absent = dict.fromkeys(wanted)
    for name in filter(lambda name: (dataset.root / name).is_file(), STATS_FILES):
        try:
            columns = read_stats(dataset.root / name, wanted)
        except InputError as error:
            stored.findings.append(Finding("stats_damaged", without_path(error, dataset.root / name), name))
            continue
        stored.files[name] = [_joined([columns.get(column) for column in vector]) for vector in vectors]
        absent = {column: None for column in absent if column not in columns}
    if absent and not stored.findings:
        usual = STATS_FILES[dataset.info.codebase_version == "v2.1"]
        detail = f"nothing is stored for {some(f'`{name}`' for name in absent)}, so a trainer has to compute its own"
        stored.findings.append(Finding("stats_missing", detail, next(iter(stored.files), usual)))
    return stored


def _joined(columns: Sequence[Stats | None]) -> Stats | None:
    known = [stats for stats in columns if stats]
    if len(known) < len(columns):
        return None
    shared = [name for name in known[0] if all(name in stats for stats in known)]
    return {name: np.concatenate([stats[name] for stats in known]) for name in shared}


def stats_findings(stored: Stored, peers: Peers, sound: np.ndarray, outside: np.ndarray | None) -> Iterator[Finding]:
    """At most one of each kind a file. `outside` counts each episode's values beyond `Stored.bounds`.

    Statistics pass if they are those of all episodes, or of the `sound` ones, which are the ones to train on.
    """
    truths = [_true_stats(peers.only(rows)) for rows in (np.ones_like(sound), sound) if rows.any()]
    for path, vectors in stored.files.items():
        found: dict[str, str] = {}
        for stats, channels in zip(vectors, peers.vectors, strict=False):
            if stats:
                names = [peers.names[channel] for channel in channels]
                with np.errstate(all="ignore"):
                    problems = [_compared(stats, truth, channels, names) for truth in truths]
                if all(problems) and (problem := problems[-1]):
                    found.setdefault(*problem)
        if len(found) > 1:
            found.pop("stats_stale", None)
        if not found and path == STATS_FILES[0] and stored.quantiles and outside is not None and sound.any():
            found |= _quantiles(
                stored.quantiles, peers, truths[0], outside[sound].sum(axis=0) / peers.lengths[sound].sum()
            )
        yield from (Finding(check, detail, path) for check, detail in found.items())


def _true_stats(peers: Peers) -> Stats:
    moments = dict(zip(("min", "max", "mean", "std"), peers.stored.transpose(1, 0, 2).astype(float), strict=True))
    return merged(moments | {"count": peers.lengths[:, None]})


def _compared(stats: Stats, truth: Stats, channels: np.ndarray, names: list[str]) -> tuple[str, str] | None:
    if len(stats["mean"]) != len(channels):
        return (
            "stats_damaged",
            f"{len(stats['mean'])} values are stored for the {len(names)} channels from `{names[0]}` on",
        )
    low, high, mean, std = (truth[name][channels] for name in ("min", "max", "mean", "std"))
    # Below this, float32 cannot tell a channel's spread from none.
    moves = std > np.maximum(2e-3 * np.abs(mean), 1e-6)
    if not moves.any():
        return None

    def worded(at: np.intp) -> str:
        given = _described(*(stats[name][at] for name in ("mean", "std", "min", "max")))
        return f"`{names[at]}` is stored as {given}. The rows have {_described(mean[at], std[at], low[at], high[at])}"

    if (flat := moves & ((stats["std"] < 1e-4 * std) | (stats["min"] == stats["max"]))).any():
        return "stats_zero_spread", f"{worded(flat.argmax())}. Normalizing divides by that spread"
    cause = "Likely they were not computed again after a merge, a conversion or an edit"
    if "count" in stats and len(stats["count"]) and stats["count"][0] != truth["count"][0]:
        cause = f"They count {stats['count'][0]:,.0f} frames, and the source has {truth['count'][0]:,.0f}. {cause}"
    # The root mean square of a normalized channel, which should be 1.
    size = np.where(moves, np.hypot(std, mean - stats["mean"]) / stats["std"], 1)
    if size.max() > 4 or np.median(size[moves]) < 0.05:
        return "stats_wrong", f"{worded(np.abs(np.log(size)).argmax())}. {cause}"
    gaps = [(stats["mean"] - mean) / std, stats["std"] / std - 1]
    gaps += [(stats[name] - true) / (high - low) for name, true in (("min", low), ("max", high))]
    gap = np.where(moves & (std > 0.01 * np.abs(mean)), np.abs(gaps).max(axis=0), 0)
    return ("stats_stale", f"{worded(gap.argmax())}. {cause}") if gap.max() > 0.1 else None


def _described(mean: float, std: float, low: float, high: float) -> str:
    return f"{rounded(mean)} ± {rounded(std)}, from {rounded(low)} to {rounded(high)}"


def _quantiles(
    quantiles: tuple[np.ndarray, np.ndarray], peers: Peers, truth: Stats, outside: np.ndarray
) -> dict[str, str]:
    low, high = quantiles
    span = truth["max"] - truth["min"]
    beyond = np.maximum(truth["min"] - low, high - truth["max"]) > 0.25 * span + 1e-4 * np.abs(high) + 1e-6
    at = int(outside.argmax() if outside.max() > _MOST_OUTSIDE else beyond.argmax())
    given = f"`{peers.names[at]}` is stored with q01 {rounded(low[at])} and q99 {rounded(high[at])}"
    if outside.max() > _MOST_OUTSIDE:
        detail = (
            f"{given}. {outside[at]:.0%} of its values lie well outside, where at most 2% should. "
            "Likely they are averages of each episode's percentiles"
        )
    elif beyond.any():
        lowest, highest = rounded(truth["min"][at]), rounded(truth["max"][at])
        detail = f"{given}, and all its values lie from {lowest} to {highest}. Likely they are another set's"
    else:
        return {}
    return {"stats_quantiles": detail}
