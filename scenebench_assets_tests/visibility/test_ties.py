"""Intervals hold whichever side the queries with tied raters are."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from scenebench_assets import visibility
from scenebench_assets_tests.visibility.studies import pixel_table, score_table

PIXELS = pixel_table([0, 90] * 42, np.repeat(range(21), 4))
UNSEEN, TIED = ~PIXELS["seen"].to_numpy(bool), np.arange(len(PIXELS)) % 21 == 0


def scores(seed, gain):
    """Memory gains more on unseen queries. On tied ones it does very well or very badly."""
    rng = np.random.default_rng(seed)
    memory = np.where(TIED, rng.choice([0.0, 1.0], len(TIED)), 0.5 + gain * UNSEEN + rng.normal(0, 0.03, len(TIED)))
    return score_table(PIXELS, {"blind@a": np.full(len(TIED), 0.4), "memory@a": memory})


def labels(seen):
    return PIXELS[["query_id"]].assign(seen=seen)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("build", "columns"),
    [
        (visibility.visibility_gain, ["gap", "ci_low", "ci_high"]),
        (visibility.visibility_ablation, ["delta", "delta_ci_low", "delta_ci_high"]),
    ],
)
def test_they_hold_the_intervals_of_the_lowest_and_the_highest_of_all_ways_that_the_ties_could_fall(
    seed, build, columns
):
    given = scores(seed, 0.1)

    def last_row(labelled, tied=()):
        return build(PIXELS, given, labelled, tied=tied).frame[columns].iloc[-1].tolist()

    ways = []
    for sides in product([False, True], repeat=TIED.sum()):
        seen = ~UNSEEN
        seen[TIED] = sides
        ways.append(last_row(labels(seen)))
    decided = labels(~UNSEEN)[~TIED]
    spanned = [last_row(decided), min(ways), max(ways)]
    expected = spanned[0][0], min(low for _, low, _ in spanned), max(high for _, _, high in spanned)
    assert last_row(decided, PIXELS["query_id"][TIED]) == pytest.approx(expected, abs=1e-3)


def test_a_gap_that_the_ties_could_undo_is_undecided():
    votes = labels(np.where(UNSEEN, "no", "yes")).assign(rater="one")
    second = votes[TIED].assign(rater="two", seen=np.where(UNSEEN[TIED], "yes", "no"))
    decided = visibility.visibility_labels(PIXELS, pd.concat([votes, second]))
    without, with_ties = (
        visibility.visibility_gain(PIXELS, scores(0, 0.04), decided.frame, tied=tied).frame.iloc[0]
        for tied in ((), decided.facts["tied_queries"])
    )
    assert (without["verdict"], with_ties["verdict"]) == ("larger", "undecided")
    assert with_ties["gap"] == without["gap"] and with_ties["ci_low"] < 0 and with_ties["p"] > 0.05
