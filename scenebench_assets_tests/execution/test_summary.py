import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.proportion import proportion_confint

from scenebench_assets import execution
from scenebench_assets.stats.proportions import clustered_wilson
from scenebench_assets_tests.execution.helpers import BOWLS, MUG, episodes, failed, pairs, scores, summary


def test_rates_have_wilson_intervals_and_ties_share_a_rank():
    rates = summary(episodes("a", [1] * 7 + [0] * 3) + episodes("b", [0] * 3 + [1] * 7) + episodes("c", [0] * 10))
    assert rates["rank"].tolist() == [1, 1, 3]
    for _, row in rates.iterrows():
        assert (row.ci_low, row.ci_high) == pytest.approx(
            proportion_confint(row.n_success, row.n_planned, method="wilson")
        )


def test_queries_that_share_an_episode_widen_the_interval():
    wins = [1] * 20 + [0] * 15 + [1] * 5
    queries = [MUG | {"query_id": f"q{i}", "episode_id": f"e{i // 10}" if i < 38 else None} for i in range(40)]
    row = summary(episodes("a", wins), queries).iloc[0]
    assert row.n_episodes == 6
    assert (row.ci_low, row.ci_high) == pytest.approx(clustered_wilson([10, 10, 0, 3, 1, 1], [10, 10, 10, 8, 1, 1]))
    assert row.ci_low < summary(episodes("a", wins)).iloc[0].ci_low - 0.1


def test_lifting_counts_pick_answers_and_false_claims_count_queries():
    queries = [BOWLS | {"query_id": name} for name in "wxyz"]
    table = {"w": (True, True, True), "x": (True, False, True), "y": (False, False, True), "z": (True, False, False)}
    results = []
    for name, (reached, lifted, claimed) in table.items():
        run = {"query_id": name, "cell": "a", "claimed_done": claimed}
        results.append(run | {"answer_id": "on_table", "reached": reached, "lifted": lifted})
        results.append(run | {"answer_id": "on_floor", "reached": True})
    row = summary(results, queries).loc["a", "all"]
    assert (row.n_pick_reached, row.lift_given_reached) == (3, 1 / 3)
    assert (row.n_claimed, row.false_claim_rate) == (3, 2 / 3)
    assert (row.lift_ci_low, row.lift_ci_high) == pytest.approx(proportion_confint(1, 3, method="wilson"))


def test_pairs_agree_with_statsmodels_on_common_queries():
    rng = np.random.default_rng(0)
    wins = {cell: rng.random(n) < rate for cell, n, rate in (("a", 80, 0.76), ("b", 60, 0.76), ("c", 80, 0.3))}
    found = pairs([row for cell, won in wins.items() for row in episodes(cell, won)])
    expected = []
    for row in found.itertuples():
        a, b = wins[row.cell_a][: row.n_common], wins[row.cell_b][: row.n_common]
        assert row.n_common == min(len(wins[row.cell_a]), len(wins[row.cell_b]))
        assert row.gap == pytest.approx(a.mean() - b.mean())
        expected.append(mcnemar([[0, (a & ~b).sum()], [(b & ~a).sum(), 0]], exact=True).pvalue)
    assert found.p_value.tolist() == pytest.approx(expected)
    assert found.p_holm.tolist() == pytest.approx(multipletests(expected, method="holm")[1])
    assert found.significant.tolist() == (found.p_holm < 0.05).tolist() == [False, True, True]


def test_a_gap_made_of_errors_vanishes_on_scored_queries():
    crashing = episodes("b", [1] * 30)
    for row in crashing[:15]:
        row["error"] = "timeout"
    row = pairs(episodes("a", [1] * 30) + crashing).iloc[0]
    assert (row.significant, row.n_common_scored, row.p_holm_scored) == (True, 15, 1.0)


def test_cells_that_never_differ_get_an_interval_that_claims_little():
    row = pairs(episodes("a", [1, 0]) + episodes("b", [1, 0])).iloc[0]
    assert (row.p_holm, row.gap) == (1.0, 0)
    assert (row.gap_ci_low, row.gap_ci_high) == pytest.approx((-0.658, 0.658), abs=1e-3)


@pytest.mark.parametrize(
    ("change", "check"), [({"success_strict": True}, "sr_c_at_least_strict"), ({"status": "lost"}, "all_rows_counted")]
)
def test_scores_that_do_not_add_up_are_refused(change, check):
    assert list(failed(execution.summarize(scores(episodes("a", [1, 0])).assign(**change)))) == [check]
