"""The stratified sample.

Every window has a random number that depends only on the seed and on its own source, episode and frame. A source's
sample is its windows with the smallest numbers. So file order and workers cannot matter, and when data is added or
mended most windows stay in the sample, with their labels and cached replies.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.audit.sources import read_source
from scenebench_assets.audit.trainer_table import listed_windows, pack, unpack
from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.formats.tables import Field, typed

SOURCES_SAMPLED = Check("every_source_sampled", "warn", "Every source has windows to draw from.")
LISTED_ONCE = Check("windows_listed_once", "warn", "The trainer's table lists no window twice.")
LISTED_KNOWN = Check("windows_of_known_sources", "warn", "The trainer's table names only configured sources.")
CHECKS = [SOURCES_SAMPLED, LISTED_ONCE, LISTED_KNOWN]

_AT_ONCE = 1 << 16
_EPISODE_FIELDS = [Field("source", required=True), *(Field(n, "integer", True) for n in ("episode_index", "length"))]


def allocate(sizes: Mapping[str, int], total: int, minimum: int) -> dict[str, int]:
    """Each stratum gets `minimum`, or all it has. The rest go in proportion to size, by largest remainder."""
    names = sorted(sizes)
    size = np.array([sizes[name] for name in names], np.int64)
    given = np.minimum(size, minimum)
    if given.sum() > total:
        raise InputError(
            f"min_per_source = {minimum} needs {given.sum():,} windows, and sample_size is {total:,}. Change either"
        )
    while (left := min(total, int(size.sum())) - given.sum()) > 0:
        weights = np.where(given < size, size, 0)
        share, remainder = np.divmod(left * weights, weights.sum())
        share[np.argsort(-remainder, kind="stable")[: left - share.sum()]] += 1
        given = np.minimum(size, given + share)
    return dict(zip(names, given.tolist(), strict=True))


def draw_sample(settings: AuditSettings, episodes: pd.DataFrame | None = None) -> TableResult:
    """`audit_sample`. `episodes` (`source`, `episode_index`, `length`) stands in for the sources' metadata."""
    population: dict[str, Iterable[np.ndarray]]
    repeats: dict[str, int] = {}
    strangers = {}
    if settings.windows and episodes is None:
        listed, repeats = listed_windows(settings.windows, settings.columns, settings.encoding)
        strangers = {name: len(listed.pop(name)) for name in sorted(set(listed) - set(settings.sources))}
        sizes = {name: len(keys) for name, keys in listed.items()}
        population = {name: np.split(keys, range(_AT_ONCE, len(keys), _AT_ONCE)) for name, keys in listed.items()}
        empty = f"the trainer's table lists no window of {some(settings.sources)}. Its sources: {some(strangers)}"
    else:
        lengths = _lengths(settings) if episodes is None else typed(episodes, _EPISODE_FIELDS)
        if lengths.duplicated(["source", "episode_index"]).any():
            raise InputError("an episode is listed twice")
        counts = lengths.assign(n=(lengths["length"] - settings.horizon).clip(lower=0))
        sizes = {str(name): int(rows["n"].sum()) for name, rows in counts.groupby("source")}
        population = {str(name): _every_window(rows) for name, rows in counts.groupby("source")}
        empty = f"no episode is longer than horizon = {settings.horizon} frames, so there is no window to draw"
    if not sum(sizes.values()):
        raise InputError(empty)
    shares = allocate(sizes, settings.sample_size, settings.min_per_source)
    strata = [_stratum(name, population[name], sizes[name], n, settings.seed) for name, n in shares.items() if n]
    sample = pd.concat(strata, ignore_index=True)
    sample["window_id"] = [f"w{number:05d}" for number in range(len(sample))]
    sample["review_rank"] = sample.pop("lot").to_numpy().argsort(kind="stable").argsort() + 1
    sample["is_recheck"] = sample["review_rank"] <= settings.recheck_size
    by_episode = sample.groupby(["source", "episode_index"]).size()
    facts = {
        "seed": settings.seed,
        "horizon": settings.horizon,
        "population": "windows table" if settings.windows and episodes is None else "episodes",
        "n_population": sum(sizes.values()),
        "n_recheck": int(sample["is_recheck"].sum()),
        "n_episodes": len(by_episode),
        "most_from_one_episode": int(by_episode.max()),
    }
    without = {name: 0 for name in settings.sources if not sizes.get(name)}
    outcomes = [
        check.none_of(pd.DataFrame(list(found.items()), columns=["source", "windows"]), problem)
        for check, found, problem in (
            (SOURCES_SAMPLED, without, "sources with no window, of which the estimates say nothing"),
            (LISTED_ONCE, repeats, "sources with windows listed again, each counted once here"),
            (LISTED_KNOWN, strangers, "sources that are not in [audit.sources], and were left out"),
        )
    ]
    return TableResult(sample, outcomes, facts)


def _lengths(settings: AuditSettings) -> pd.DataFrame:
    rows, damaged = [], []
    for name, source in settings.sources.items():
        dataset = read_source(source)
        rows += [(name, episode.index, episode.length) for episode in dataset.episodes]
        damaged += [error for _, error in dataset.damaged]
    if not rows and damaged:
        raise damaged[0]
    return pd.DataFrame(rows, columns=["source", "episode_index", "length"])


def _every_window(episodes: pd.DataFrame) -> Iterator[np.ndarray]:
    counts = episodes["n"].to_numpy(np.int64)
    ends = counts.cumsum()
    # A window's key is its place in the source plus a number that is the same throughout its episode.
    shifts = pack(episodes["episode_index"].to_numpy(np.int64), 0) - (ends - counts)
    for first in range(0, ends[-1], _AT_ONCE):
        last = min(first + _AT_ONCE, ends[-1])
        low, high = np.searchsorted(ends, [first, last - 1], "right")
        taken = np.diff(np.minimum(ends[low : high + 1], last), prepend=first)
        yield np.arange(first, last) + np.repeat(shifts[low : high + 1], taken)


def _lots(keys: np.ndarray, *salt: object) -> np.ndarray:
    """Two rounds of SplitMix64's mixing function. It is one to one, so no two windows of a source tie."""
    lots = keys.astype(np.uint64)
    for word in np.frombuffer(bytes.fromhex(digest(*salt)), "<u8", 2):
        lots += word
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            lots ^= lots >> shift
            lots *= factor
        lots ^= lots >> 31
    return lots


def _stratum(name: str, windows: Iterable[np.ndarray], size: int, n: int, seed: int) -> pd.DataFrame:
    kept, lots = np.empty(0, np.int64), np.empty(0, np.uint64)
    for keys in windows:
        drawn = _lots(keys, "sample", seed, name)
        better = drawn < lots.max() if len(lots) == n else slice(None)
        kept, lots = np.concatenate([kept, keys[better]]), np.concatenate([lots, drawn[better]])
        best = np.argsort(lots)[:n]
        kept, lots = kept[best], lots[best]
    kept.sort()
    episodes, starts = unpack(kept)
    columns = {"source": name, "episode_index": episodes, "start_frame": starts, "weight": size / n}
    return pd.DataFrame(columns | {"n_source_windows": size, "lot": _lots(kept, "review", seed, name)})
