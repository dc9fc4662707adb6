"""How often `[exec]` makes a false claim on synthetic studies: of seeds, looks, gates, averages and tracks."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import scipy
from exec_gaps import chances
from harness import run

from scenebench_assets.stats.exact import weighted_sign_flip
from scenebench_assets.stats.gaps import ALPHA, Arms, Gap, paired_gap, unpaired_gap
from scenebench_assets.stats.proportions import average_interval
from scenebench_assets.stats.rankings import agreement, mmrv, pearson
from scenebench_assets.stats.seeds import SeedMeans, seed_gap
from scenebench_assets.stats.sequential import PRIOR_SEEDS, PRIOR_TRIALS, anytime_p, paired_anytime_p, trials_needed
from scenebench_assets.stats.skewed import clustered_mean, stratified_difference

type Setting = dict[str, object]


def outcomes(
    rng: np.random.Generator, rate: float, correlation: float, count: int, size: int, studies: int
) -> np.ndarray:
    """A row a study, of `count` episodes that each have `size` queries."""
    return rng.random((studies, count * size)) < chances(rate, correlation, (studies, count), rng).repeat(size, axis=1)


def seeds(rng: np.random.Generator, studies: int, count: int, trials: int, rate: float, spread: float) -> SeedMeans:
    """Each seed's true rate is drawn from a beta distribution with this standard deviation."""
    true = np.full((studies, 1, count), rate)
    if spread:
        weight = rate * (1 - rate) / spread**2 - 1
        true = rng.beta(weight * rate, weight * (1 - rate), true.shape)
    return SeedMeans(rng.binomial(trials, true), np.full(true.shape, trials), np.ones((studies, 1)))


def over_seeds(rng: np.random.Generator, studies: int) -> Iterator[Setting]:
    counts = [(2, 2), (3, 3), (4, 4), (5, 5), (10, 10), (2, 10), (3, 5), (5, 20), (1, 4)]
    spreads = [(0, 0), (0.03, 0.03), (0.1, 0.1), (0.1, 0.02)]
    for count, trials, rate, spread in itertools.product(counts, (10, 300), (0.5, 0.85), spreads):
        # One seed shows nothing of its own spread.
        if count[0] > 1 or spread[0] == spread[1]:
            a, b = (seeds(rng, studies, k, trials, rate, sd) for k, sd in zip(count, spread, strict=True))
            low, high = np.array((a if count[0] > 1 else b).rate_intervals()).T
            found = {
                "false": np.mean(seed_gap(a, b).p_value < ALPHA),
                "covered": np.mean((low <= rate) & (rate <= high)),
            }
            yield {"seeds": count, "trials": trials, "rate": rate, "spread": spread} | found


def unpaired(a: np.ndarray, b: np.ndarray, size: int = 1, strata: int = 1) -> Gap:
    def arms(won: np.ndarray) -> Arms:
        episodes = np.arange(won.shape[1]) // size
        ids = np.broadcast_arrays(np.arange(len(won))[:, None], episodes % strata, episodes)
        return Arms.of(won.ravel(), *(each.ravel() for each in ids), shape=(len(won), strata))

    return unpaired_gap(arms(a), arms(b))


def paired(a: np.ndarray, b: np.ndarray, size: int = 1) -> Gap:
    return paired_gap(a.astype(np.int8) - b, np.ones_like(a), np.arange(a.shape[1]) // size)


def ever_called(p_values: list[tuple[np.ndarray, np.ndarray]]) -> Setting:
    """From the plain and the anytime p of each look."""
    plain, anytime = (np.array(p_values) < ALPHA).any(axis=0).mean(axis=1)
    return {"false": anytime, "false by the plain p": plain}


def looks(rng: np.random.Generator, studies: int) -> Iterator[Setting]:
    """A look after every 2 episodes up to 40, and then after every 10 up to 200. B may run several `times` as many."""
    designs = [("paired", 1, 1, 1), ("paired", 4, 1, 1)]
    designs += [("unpaired", 1, 1, 1), ("unpaired", 1, 3, 1), ("unpaired", 1, 1, 2), ("unpaired", 4, 1, 1)]
    for rate, (design, size, times, strata) in itertools.product((0.5, 0.9), designs):
        all_a, all_b = (outcomes(rng, rate, 0.3 * (size > 1), 200 * more, size, studies) for more in (1, times))
        found = []
        for n in (*range(2, 40, 2), *range(40, 201, 10)):
            a, b = all_a[:, : n * size], all_b[:, : n * size * times]
            plain = (paired(a, b, size) if design == "paired" else unpaired(a, b, size, strata)).p_value
            if design == "paired" and size == 1:
                found.append((plain, paired_anytime_p((a & ~b).sum(axis=1), (b & ~a).sum(axis=1))))
            else:
                found.append((plain, anytime_p(plain, np.full(studies, 2 * n * times / (1 + times)), PRIOR_TRIALS)))
        yield {"design": design, "size": size, "times": times, "strata": strata, "rate": rate} | ever_called(found)
    sides, found = [seeds(rng, studies, 20, 100, 0.7, 0.1) for _ in "ab"], []
    for n in range(2, 21):
        plain = seed_gap(*(SeedMeans(x.totals[..., :n], x.counts[..., :n], x.weights) for x in sides)).p_value
        found.append((plain, anytime_p(plain, np.full(studies, n), PRIOR_SEEDS)))
    yield {"design": "seeds"} | ever_called(found)


def gates(rng: np.random.Generator, studies: int) -> Iterator[Setting]:
    """A candidate that has dropped by just the margin must not pass."""
    for rate, margin, n, size in itertools.product((0.5, 0.95), (0.02, 0.1), (10, 50, 400), (1, 5)):
        new, old = (outcomes(rng, true, 0.3 * (size > 1), n, size, studies) for true in (rate - margin, rate))
        for design, gap in (
            ("paired", paired(new, old, size)),
            ("unpaired", unpaired(new[:, : n // 2 * size], old, size)),
        ):
            false = np.mean(gap.interval()[0] >= -margin)
            yield {"design": design, "rate": rate, "margin": margin, "n": n, "size": size, "false": false}


def needed(rng: np.random.Generator, studies: int) -> Iterator[Setting]:
    """With the trials that a large pilot says are needed, a gap should be found four times in five."""
    for (high, low), size, test in itertools.product(
        [(0.8, 0.5), (0.95, 0.8), (0.4, 0.25)], (1, 5), (paired, unpaired)
    ):
        pilot = test(*(outcomes(rng, rate, 0.3 * (size > 1), 4000, size, 9) for rate in (high, low)), size)
        n = int(np.median(trials_needed(pilot, np.full(9, 4000 * size), np.full(9, ALPHA))))
        gap = test(*(outcomes(rng, rate, 0.3 * (size > 1), -(-n // size), size, studies) for rate in (high, low)), size)
        yield {
            "rates": (high, low),
            "size": size,
            "design": test.__name__,
            "n": n,
            "found": np.mean(gap.p_value < ALPHA),
        }


def averages(rng: np.random.Generator, studies: int) -> Iterator[Setting]:
    for sizes, rates in itertools.product(
        [[10] * 4, [10, 200, 200], [5, 20, 8, 50], [10] * 30], [(0.5,), (0.95,), (0.8, 0.99, 0.99), (0.1, 0.9)]
    ):
        true, columns = np.resize(rates, len(sizes)), np.repeat(np.arange(len(sizes)), sizes)
        won = rng.random((studies, len(columns))) < true[columns]
        low, high = np.array([average_interval(each, columns, np.arange(len(columns))) for each in won]).T
        covered = np.mean((low <= true.mean()) & (true.mean() <= high))
        p_values = [
            weighted_sign_flip(nets) for nets in (won.astype(int) - np.roll(won, 1, axis=0)) / np.take(sizes, columns)
        ]
        yield {"sizes": sizes[:4], "rates": rates, "covered": covered, "false": np.mean(np.less(p_values, ALPHA))}


def tracks(rng: np.random.Generator, studies: int) -> Iterator[Setting]:
    for count, (n_real, n_sim), spread, noise in itertools.product(
        (3, 6, 12), [(10, 10), (20, 500), (300, 300)], (0.1, 0.4), (0, 0.15)
    ):
        real = 0.5 + spread * np.linspace(-1, 1, count)
        sim = (real + rng.normal(0, noise, count)).clip(0.02, 0.98)
        hits = []
        for _ in range(studies):
            seen = [
                each
                for true, n in ((real, n_real), (sim, n_sim))
                for each in (rng.binomial(n, true) / n, np.full(count, n))
            ]
            found = agreement(*seen)
            # No interval is no claim.
            hits.append(
                [
                    not (found[f.__name__][1] > f(real, sim) + 1e-9 or found[f.__name__][2] < f(real, sim) - 1e-9)
                    for f in (mmrv, pearson)
                ]
            )
        for name, covered in zip(("mmrv", "pearson"), np.mean(hits, axis=0), strict=True):
            yield {
                "of": name,
                "cells": count,
                "trials": (n_real, n_sim),
                "spread": spread,
                "noise": noise,
                "covered": covered,
            }


def metrics(rng: np.random.Generator, studies: int) -> Iterator[Setting]:
    progress = scipy.stats.rv_discrete(values=([0, 1, 2, 3, 4], [0.1, 0.05, 0.1, 0.15, 0.6]))
    shapes = {"normal": scipy.stats.norm(), "time": scipy.stats.lognorm(0.6), "progress": progress}
    for (name, shape), (n_a, n_b) in itertools.product(shapes.items(), [(10, 10), (10, 100), (50, 50)]):
        values, ids = shape.rvs(size=(studies, n_a + n_b), random_state=rng).astype(float), np.arange(n_a + n_b)
        low, high = np.array([clustered_mean(each[:n_a], ids[:n_a]).interval() for each in values]).T
        p_values = np.array([stratified_difference(each, ids < n_a, 0 * ids, ids).p_value for each in values])
        missed = (low > shape.mean()) | (high < shape.mean())
        yield {"shape": name, "n": (n_a, n_b), "false": np.mean(p_values < ALPHA), "covered": 1 - missed.mean()}


def main(_: Path, scale: float) -> None:
    sweeps = {over_seeds: 4000, looks: 1000, gates: 1000, needed: 1000, averages: 1000, tracks: 300, metrics: 2000}
    for sweep, studies in sweeps.items():
        studies = max(10, round(studies * scale))
        found = pd.DataFrame(sweep(np.random.default_rng(0), studies))
        print(f"\n{sweep.__name__}: {len(found)} settings, {studies:,} synthetic studies each. The extremes:")
        highest = [found[name].nlargest(3).index for name in found.filter(regex="^false|found")]
        lowest = [found[name].nsmallest(3).index for name in found.filter(["covered", "found"])]
        print(found.loc[list(dict.fromkeys(itertools.chain(*highest, *lowest)))].to_string(index=False))


if __name__ == "__main__":
    run(main)
