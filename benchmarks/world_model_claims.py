"""How often `[world_model]` makes a claim that is false, and how often one that is true. All simulated."""

import itertools
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from harness import run

from scenebench_assets.stats.proportions import clustered_wilson, holm
from scenebench_assets.world_model.claims import better_model, spread_is_signal, trusted
from scenebench_assets.world_model.comparison import paired_means
from scenebench_assets.world_model.horizon import improvement
from scenebench_assets.world_model.seeds import auroc
from scenebench_assets.world_model.study import TableRow

rng = np.random.default_rng(0)


@cache
def decided(matches: int, episodes: int, seeds: int, low: float, high: float, level: float) -> tuple[bool, bool]:
    """Whether one horizon, with a decidable verdict on every rollout, is trusted, and whether it falls short."""
    row = dict.fromkeys(("n_planned", "n_judged", "n_decidable"), episodes * seeds)
    row |= dict.fromkeys(("n_tied", "n_unjudged", "n_failed"), 0) | {"n_episodes": episodes, "n_match": matches}
    reach = trusted(pd.DataFrame([row | {"horizon_s": 1.0, "trust_ci_low": low, "trust_ci_high": high}]), level)
    return bool(reach.held), reach.refuted


def trust(rate: float, level: float, episodes: int, seeds: int, correlation: float, studies: int) -> dict[str, float]:
    chances = np.full((studies, episodes), rate)
    if correlation:
        weight = 1 / correlation - 1
        chances = rng.beta(weight * rate, weight * (1 - rate), chances.shape)
    claims = []
    for matches in rng.binomial(seeds, chances):
        low, high = clustered_wilson(matches, np.full(episodes, seeds))
        # Only the side of the level matters, which lets studies share a decision.
        bounds = level if low >= level else 0.0, float(high >= level)
        claims.append(decided(int(matches.sum()), episodes, seeds, *bounds, level))
    return dict(zip(("trusted", "falls_short"), np.mean(claims, axis=0), strict=True))


def on_the_level(studies: int) -> Iterator[dict[str, float]]:
    """Accuracy is exactly `min_accuracy`, where a claim either way is likeliest to be false."""
    designs = [(1, 0), (3, 0.1), (3, 0.5), (10, 0.1), (10, 0.5), (10, 0.9)]
    for level, episodes, (seeds, correlation) in itertools.product((0.7, 0.9), (2, 5, 10, 35, 100), designs):
        setting = {"level": level, "episodes": episodes, "seeds": seeds, "correlation": correlation}
        yield setting | trust(level, level, episodes, seeds, correlation, studies)


def power(studies: int) -> Iterator[dict[str, float]]:
    for rate, episodes in itertools.product((0.7, 0.97, 0.99), (35, 100)):
        yield {"rate": rate, "episodes": episodes} | trust(rate, 0.9, episodes, 1, 0, studies)


def persistence(studies: int) -> Iterator[dict[str, float]]:
    """A share of the episodes hardly moves, and a share of the model's error does not depend on the motion."""
    for episodes, still, floor, gain in itertools.product((2, 3, 6, 12, 32), (0, 0.5), (0, 0.5), (0, 0.4)):
        shape = (studies, episodes)
        baseline = rng.gamma(2, 0.2, shape) * np.where(rng.random(shape) < still, 0.01, 1)
        mean = 0.4 * (1 - 0.99 * still)
        model = (1 - gain) * (floor * mean + (1 - floor) * baseline * rng.gamma(9, 1 / 9, shape))
        _, low, high = np.array([improvement(*pair) for pair in zip(model, baseline, strict=True)]).T
        yield {
            **{"episodes": episodes, "still": still, "floor": floor, "gain": gain},
            "covered": 1 - np.mean((low > gain) | (high < gain)),
            "beats": np.mean(low > 0),
            "does_not": np.mean(high <= 0),
        }


def spread(studies: int) -> Iterator[dict[str, float]]:
    """The spread tells nothing."""
    for positive, negative in ((1, 40), (2, 8), (2, 30), (3, 3), (4, 4), (4, 28), (8, 8), (16, 16)):
        called = 0
        for _ in range(studies):
            _, low, high = auroc(rng.random(positive), rng.random(negative))
            called += spread_is_signal(TableRow(n_positive=positive, n_negative=negative, ci_low=low, ci_high=high))
        yield {"positive": positive, "negative": negative, "signal": called / studies}


def comparison(studies: int) -> Iterator[dict[str, float]]:
    """Two models on LPIPS, PSNR and SSIM, which are independent here, as is least favourable to Holm's correction."""
    noises = {"normal": lambda shape: rng.normal(0, 1, shape), "skewed": lambda shape: rng.gamma(2, 0.5**0.5, shape)}
    for episodes, noise, gap in itertools.product((3, 6, 12, 32), noises, (0, 1)):
        # Only one model has the noise, so skewed noise gives skewed differences.
        differences = noises[noise]((studies, 3, episodes)) - (noise == "skewed") * 2**0.5 + gap
        covered = called = 0
        for study in differences:
            tests = [paired_means(one, np.zeros(episodes)) for one in study]
            covered += tests[0]["ci_low"] <= gap <= tests[0]["ci_high"]
            adjusted = holm(np.array([test["p_value"] for test in tests]))
            names = {"metric": "psnr", "model_a": "a", "model_b": "b", "n_episodes": episodes}
            called += any(
                better_model(TableRow(**names, **test, p_holm=p)) for test, p in zip(tests, adjusted, strict=True)
            )
        yield {
            "episodes": episodes,
            "noise": noise,
            "gap": gap,
            "covered": covered / studies,
            "better": called / studies,
        }


def main(_: Path, scale: float) -> None:
    studies = max(10, round(2000 * scale))
    for design in (on_the_level, power, persistence, spread, comparison):
        print(f"\n{design.__name__}: {studies:,} studies a row")
        print(pd.DataFrame(design(studies)).to_string(index=False), flush=True)


if __name__ == "__main__":
    run(main)
