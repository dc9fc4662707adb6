"""How often `[visibility]` makes a false claim or misses a true value, and its power. All simulated."""

from pathlib import Path

import numpy as np
import pandas as pd
from harness import run
from scipy.special import ndtri

from scenebench_assets.visibility.claims import LARGER, UNDECIDED, standing, with_verdicts
from scenebench_assets.visibility.estimates import ScoreArray

UNEQUAL = [1, 2, 2, 3, 5, 6, 9, 12, 20, 30]
DESIGNS = {
    "30 episodes of 10 queries": ([5] * 30, [5] * 30),
    "60 episodes of 1": ([1] * 30 + [0] * 30, [0] * 30 + [1] * 30),
    "5 episodes of 12": ([6] * 5, [6] * 5),
    "10 episodes of 2 to 60": (UNEQUAL, UNEQUAL),
    "unseen queries in 3 episodes of 30": ([0] * 3 + [10] * 27, [12] * 3 + [0] * 27),
    "half of all queries in 1 episode of 20": ([60] + [3] * 19, [60] + [3] * 19),
}
"""Each episode's numbers of seen and of unseen queries."""
RATE, CORRELATION, GAIN = 0.7, 0.3, 0.2
rng = np.random.default_rng(0)


def simulated(episodes: np.ndarray, seen: np.ndarray, gain: float, n_studies: int) -> ScoreArray:
    """Each model is a study of its own. Scores are 0 or 1, and `memory` gains on unseen queries only."""
    queries = pd.DataFrame({"query_id": range(len(episodes)), "episode_id": episodes, "kind": None})
    groups = {str(model): [str(model)] for model in range(n_studies)}
    shared = rng.normal(0, CORRELATION**0.5, (2, n_studies, episodes.max() + 1))[..., episodes]
    latent = shared + rng.normal(0, (1 - CORRELATION) ** 0.5, shared.shape)
    rates = RATE + gain * np.outer([0, 1], ~seen)[:, None]
    runs = pd.MultiIndex.from_product([["blind", "memory"], groups, queries["query_id"]])
    scores = runs.to_frame(False, ["strategy", "model", "query_id"]).assign(loc=1.0 * (latent < ndtri(rates)).ravel())
    return ScoreArray(queries, scores, "blind", groups)


def measured(n_seen: list[int], n_unseen: list[int], n_studies: int) -> dict[str, float]:
    episodes = np.repeat([*range(len(n_seen))] * 2, n_seen + n_unseen)
    seen = np.arange(len(episodes)) < sum(n_seen)
    equal, apart = (simulated(episodes, seen, gain, n_studies) for gain in (0, GAIN))
    cells = equal.cells({False: ~seen})
    return {
        "false gap": (with_verdicts(equal.gaps(seen, ~seen))["verdict"] != UNDECIDED).mean(),
        "false best": np.mean([bool(standing(equal, group, ~seen)["best"]) for group in equal.groups]),
        "loc missed": ((cells["loc_ci_low"] > RATE) | (cells["loc_ci_high"] < RATE)).mean(),
        "true gap found": (with_verdicts(apart.gaps(seen, ~seen))["verdict"] == LARGER).mean(),
    }


def main(_: Path, scale: float) -> None:
    n_studies = max(10, round(2000 * scale))
    found = pd.DataFrame({name: measured(*design, n_studies) for name, design in DESIGNS.items()})
    print(f"Of {n_studies:,} studies:", found.T.to_string(float_format="{:.1%}".format), sep="\n")


if __name__ == "__main__":
    run(main)
