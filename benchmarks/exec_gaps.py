"""How often `[exec]` calls equal cells different, its power, and the coverage of a gap's interval. All simulated."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import run

from scenebench_assets.stats.gaps import ALPHA, Arms, Gap, paired_gap, unpaired_gap
from scenebench_assets.stats.proportions import mcnemar

RATES = [(0.03, 0.03), (0.5, 0.5), (0.8, 0.8), (0.97, 0.97), (0.6, 0.5), (0.97, 0.9), (0.8, 0.3)]
rng = np.random.default_rng(0)


def chances(rate: float, correlation: float, shape: tuple[int, int], rng: np.random.Generator = rng) -> np.ndarray:
    """Each episode's chance of success, such that two of its queries have this correlation."""
    if not correlation:
        return np.full(shape, rate)
    weight = 1 / correlation - 1
    return rng.beta(weight * rate, weight * (1 - rate), shape)


def measured(gap: Gap, truth: float) -> dict[str, float]:
    low, high = gap.interval()
    called = gap.p_value < ALPHA
    disagree = (called != ((low > 0) | (high < 0))).sum()
    return {
        "gap": truth,
        "called": called.mean(),
        "covered": np.mean((low <= truth) & (truth <= high)),
        "disagree": disagree,
    }


def paired_studies(
    sizes: np.ndarray, rates: tuple[float, float], correlations: tuple[float, float], studies: int
) -> dict[str, float]:
    """Two cells on the same episodes of these sizes. `mcnemar` is how often a test blind to episodes finds a gap."""
    clusters = np.repeat(np.arange(len(sizes)), sizes)
    a, b = (
        rng.random((studies, len(clusters))) < chances(rate, correlation, (studies, len(sizes)))[:, clusters]
        for rate, correlation in zip(rates, correlations, strict=True)
    )
    gap = paired_gap(a.astype(np.int8) - b, np.ones_like(a), clusters)
    plain = np.mean(mcnemar((a & ~b).sum(axis=1), (b & ~a).sum(axis=1)) < ALPHA)
    return measured(gap, rates[0] - rates[1]) | {"mcnemar": plain}


def typical(studies: int) -> Iterator[dict[str, object]]:
    for correlation, rate in itertools.product((0, 0.1, 0.3, 0.5), (0.5, 0.6, 0.7)):
        yield {"correlation": correlation} | paired_studies(np.full(30, 10), (rate, 0.5), (correlation,) * 2, studies)


def unlike(studies: int) -> Iterator[dict[str, object]]:
    """Equal rates, where A fails whole episodes and B single queries, so that the two cannot be swapped."""
    for episodes, rate in itertools.product((10, 30, 100), (0.5, 0.9)):
        found = paired_studies(np.full(episodes, 10), (rate, rate), (0.9, 0), studies)
        yield {"episodes": episodes, "rate": rate} | found


def paired(studies: int) -> Iterator[dict[str, object]]:
    shapes = {"1": [1], "10": [10], "1 to 30": [30, 1, 2, 5, 12]}
    for episodes, shape, correlation, rates in itertools.product((5, 10, 30, 100), shapes, (0, 0.1, 0.5, 0.9), RATES):
        if shape == "1" and correlation:
            continue
        setting = {"episodes": episodes, "queries": shape, "correlation": correlation, "rate": rates[0]}
        yield setting | paired_studies(np.resize(shapes[shape], episodes), rates, (correlation,) * 2, studies)


def arms(rates: np.ndarray, strata: np.ndarray, size: int, correlation: float, studies: int) -> Arms:
    """`strata` is each query's, and an episode is `size` queries in a row."""
    episode = np.arange(len(strata)) // size
    # A query repeats its episode's luck with the chance that gives the correlation, and otherwise has its own.
    shared, own = rng.random((studies, episode[-1] + 1))[:, episode], rng.random((studies, len(strata)))
    won = np.where(rng.random(own.shape) < correlation**0.5, shared, own) < rates[strata]
    ids = np.broadcast_arrays(np.arange(studies)[:, None], strata, episode)
    return Arms.of(won.ravel(), *(each.ravel() for each in ids), shape=(studies, len(rates)))


def unpaired(studies: int) -> Iterator[dict[str, object]]:
    designs = [([5], [5]), ([3], [30]), ([20], [40]), ([100], [100]), ([4, 16], [16, 4]), ([2, 5] * 4, [5, 2] * 4)]
    alike = [(1, 0), (10, 0), (10, 0.1), (10, 0.5), (10, 0.9)]
    for counts, (size, correlation), rates, spanning in itertools.product(designs, alike, RATES, (False, True)):
        n_strata = len(counts[0])
        if spanning and 1 in (size, n_strata):
            continue
        # Strata differ in difficulty as far as the rates leave room.
        ease = np.resize([-0.8, 0.8], n_strata) * min(*rates, 1 - max(rates)) if n_strata > 1 else np.zeros(1)
        strata = [np.repeat(np.arange(n_strata), np.multiply(episodes, size)) for episodes in counts]
        if spanning:
            strata = [each.reshape(size, -1).T.ravel() for each in strata]
        a, b = (arms(rate + ease, each, size, correlation, studies) for rate, each in zip(rates, strata, strict=True))
        setting = {"episodes": " v ".join(str(sum(each)) for each in counts), "strata": n_strata, "spanning": spanning}
        setting |= {"queries": size, "correlation": correlation, "rate": rates[0]}
        yield setting | measured(unpaired_gap(a, b), rates[0] - rates[1])


def main(_: Path, scale: float) -> None:
    studies = max(10, round(2000 * scale))
    for design in (typical, unlike):
        print(f"\n{design.__name__}: episodes of 10 queries, {10 * studies:,} studies a row")
        print(pd.DataFrame(design(10 * studies)).to_string(index=False))
    for design in (paired, unpaired):
        found = pd.DataFrame(design(studies))
        equal = found[found["gap"] == 0]
        print(f"\n{design.__name__}: {len(found)} settings of {studies:,} studies")
        print(f"Intervals that disagree with their test: {found['disagree'].sum()}")
        print("Most false gaps:", equal.nlargest(4, "called").to_string(index=False), sep="\n")
        print("Least coverage:", found.nsmallest(6, "covered").to_string(index=False), sep="\n")
        power = found[(found["correlation"] == 0) & found["gap"].between(0.05, 0.2)]
        print("Power on independent queries:", power.to_string(index=False), sep="\n")


if __name__ == "__main__":
    run(main)
