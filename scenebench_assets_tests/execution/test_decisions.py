"""What is needed to decide, when to stop, the gate, the metrics and the tracks."""

import json

import numpy as np
import pytest
import scipy
from statsmodels.stats.proportion import power_proportions_2indep

from scenebench_assets import execution
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.schema import validated
from scenebench_assets.execution.schemas import ExecGate, ExecMetricPairs, ExecMetrics, ExecTrackAgreement
from scenebench_assets.execution.settings import Gate
from scenebench_assets_tests.execution.helpers import counted, episodes, failed, pairs, scores, trials, write


def test_an_undecided_pair_says_how_many_trials_would_decide_it():
    needed = pairs([counted("a", 16, 20), counted("b", 12, 20)]).n_needed.item()
    assert 0.8 < power_proportions_2indep(0.2, 0.6, needed, return_results=False) < 0.87
    assert pairs([counted("a", 8 * needed // 10, needed), counted("b", 6 * needed // 10, needed)]).significant.item()
    for decided_or_level in ((19, 2), (10, 10)):
        assert pairs([*map(counted, "ab", decided_or_level, (20, 20), strict=True)]).n_needed.isna().all()


def test_the_anytime_p_asks_for_more_evidence_and_gets_there():
    weak, strong = (pairs([counted("a", a, 20), counted("b", b, 20)]).iloc[0] for a, b in ((16, 8), (19, 6)))
    assert weak.p_value < 0.05 < weak.p_anytime and strong.p_value < strong.p_anytime < 0.01
    assert pairs(trials("a", 10, 30) + trials("b", 0, 30)).p_anytime.item() == pytest.approx(11 / 2**10)


def test_tasks_of_differing_difficulty_hide_no_unpaired_gap():
    rows = [
        counted(cell, wins, 30, task=task)
        for cell, both in (("a", (30, 6)), ("b", (24, 0)))
        for task, wins in zip("xy", both, strict=True)
    ]
    assert pairs(rows).p_value.item() < 0.001 < 0.04 < scipy.stats.fisher_exact([[36, 24], [24, 36]]).pvalue


def gate(rows, **settings):
    built = execution.check_gate(scores(rows), Gate(baseline="main", candidate="new", **settings))
    assert bool(failed(built)) == (validated(ExecGate, built.frame).verdict != "passed").any()
    return built.frame.verdict.tolist(), built.outcomes[0].message


@pytest.mark.parametrize(
    ("wins", "n", "verdict"),
    [(900, 1000, "passed"), (980, 1000, "passed"), (700, 1000, "worse"), (18, 20, "undecided")],
)
def test_the_gate_passes_only_where_a_drop_is_ruled_out(wins, n, verdict):
    verdicts, message = gate([counted("main", 900, 1000), counted("new", wins, n), counted("other", 1, 10)])
    assert verdicts == [verdict] and f"says {verdict}" in message


def test_a_candidate_cannot_pass_by_skipping_what_is_hard_or_on_the_baselines_crashes():
    main = trials("main", 400, 400) + trials("main", 50, 100, "hard")
    assert gate(main + trials("new", 400, 400))[0] == ["undecided"]
    crashed = [row | {"error": "crash"} for row in trials("main", 0, 400, "r")]
    assert gate(trials("main", 400, 400) + crashed + trials("new", 300, 400) + trials("new", 300, 400, "r"))[0] == [
        "undecided"
    ]


def test_nor_by_trying_it_only_a_few_times():
    sizes = {("main", "a"): (900, 1000), ("main", "b"): (900, 1000), ("new", "a"): (910, 1000), ("new", "b"): (0, 10)}
    assert gate([counted(cell, *size, task=task) for (cell, task), size in sizes.items()])[0] == ["undecided"]
    sizes["new", "b"] = 720, 800
    assert gate([counted(cell, *size, task=task) for (cell, task), size in sizes.items()])[0] == ["passed"]


def test_the_gate_holds_on_every_track_of_the_baseline_unless_one_is_named():
    rows = [
        counted("main", 900, 1000, track="sim"),
        counted("new", 900, 1000, track="sim"),
        counted("main", 9, 10, track="real"),
    ]
    assert (gate(rows)[0], gate(rows, track="sim")[0]) == (["passed", "undecided"], ["passed"])
    with pytest.raises(InputError, match=r"candidate: there is no cell 'new'\. There are: main"):
        gate(rows, track="real")


def test_a_failed_gate_fails_the_run_and_keeps_the_tables(tmp_path, run_project):
    write(tmp_path, "r.csv", "cell,n_success,n_trials,training_seed\nmain,90,100,1\nnew,50,100,1\n")
    write(tmp_path, "scenebench.toml", "[exec]\nresults = 'r.csv'\n[exec.gate]\nbaseline = 'main'\ncandidate = 'new'\n")
    result = run_project(tmp_path)
    assert not result.ok and [record.check for record in result.failed] == ["no_regression"]
    checks = json.loads((tmp_path / "out/checks.json").read_text())
    assert any("says worse: new less main is −40.0 points" in check["message"] for check in checks)
    assert "about this checkpoint alone" in (tmp_path / "out/paper/numbers.tex").read_text()


def timed(cell, times, ids="q", **more):
    return [
        row | {"time": time} for row, time in zip(episodes(cell, [1] * len(times), ids, **more), times, strict=True)
    ]


def test_a_metric_has_students_interval_and_test_where_it_is_not_skewed():
    a, b = np.array([1.0, 2, 3, 4, 5, 6]), np.array([2.0, 4, 6, 5, 7, 9])
    found = scores(timed("a", a) + timed("b", b), metrics=["time"])
    mean = validated(ExecMetrics, execution.average_metrics(found).frame).iloc[0]
    assert (mean["mean"], mean.ci_low, mean.ci_high) == pytest.approx(
        (3.5, *scipy.stats.ttest_1samp(a, 0).confidence_interval())
    )
    pair = validated(ExecMetricPairs, execution.compare_metrics(found).frame).iloc[0]
    assert (pair.test, pair.higher, pair.p_value) == (
        "paired_t",
        "b",
        pytest.approx(scipy.stats.ttest_rel(a, b).pvalue),
    )
    pair = execution.compare_metrics(found, paired=False).frame.iloc[0]
    t = scipy.stats.ttest_ind(a, b, equal_var=False).statistic
    assert (pair.test, pair.p_value) == ("welch_t", pytest.approx(2 * scipy.stats.t.cdf(t, 5)))


def test_a_metric_is_compared_within_tasks_and_over_seeds():
    rng = np.random.default_rng(0)
    sizes = {("a", 10): 40, ("a", 50): 10, ("b", 10): 10, ("b", 50): 40}
    rows = [
        row
        for (cell, mean), n in sizes.items()
        for row in timed(cell, rng.normal(mean, 1, n), f"{cell}{mean}", task=mean)
    ]
    assert abs(execution.compare_metrics(scores(rows, metrics=["time"])).frame.gap.item()) < 1
    means = {"a": (10, 14, 12), "b": (11, 15, 13)}
    rows = [
        row
        for cell in means
        for mean in means[cell]
        for row in timed(cell, rng.normal(mean, 0.1, 99), training_seed=mean)
    ]
    found = scores(rows, metrics=["time"])
    assert execution.compare_metrics(found).frame[["test", "significant"]].to_numpy().tolist() == [
        ["welch_seeds", False]
    ]
    assert execution.average_metrics(found).frame.ci_low[0] < 8


def test_metrics_without_spread_get_no_interval_but_a_test():
    found = scores(timed("a", [0.5] * 10) + timed("b", [0.25] * 10), metrics=["time"])
    assert execution.average_metrics(found).frame.ci_low.isna().all()
    assert execution.compare_metrics(found).frame.p_value.item() == 2 / 2**10
    found = scores(timed("a", [1] * 10) + timed("b", [0] * 10), metrics=["time"])
    assert execution.average_metrics(found).frame.ci_low[0] == pytest.approx(0.722, abs=1e-3)


# SIMPLER (Li et al., 2024): six policies' real and simulated rates in thousandths, as its repository publishes them,
# and the MMRV and Pearson's r that its own script gives for them.
SIMPLER = {
    "coke": ([907, 853, 920, 760, 133, 293], [787, 857, 710, 567, 27, 170], 0.0313, 0.9754),
    "near": ([733, 633, 583, 450, 17, 350], [779, 442, 354, 317, 50, 42], 0.1110, 0.8561),
}


def test_track_agreement_equals_simplers_published_values():
    rows = [
        counted(f"p{at}", wins, 1000, track=track, task=task)
        for task, (real, sim, _, _) in SIMPLER.items()
        for track, rates in (("real", real), ("sim", sim))
        for at, wins in enumerate(rates)
    ]
    summary = execution.summarize(scores(rows, strata=["task"])).frame
    found = validated(ExecTrackAgreement, execution.compare_tracks(summary, "real").frame).set_index("stratum")
    for task, (_, _, mmrv, r) in SIMPLER.items():
        row = found.loc[f"task={task}"]
        assert (row.track, row.n_cells, row.mmrv, row.pearson_r) == (
            "sim",
            6,
            pytest.approx(mmrv, abs=5e-5),
            pytest.approx(r, abs=5e-5),
        )
        assert row.mmrv_ci_low < row.mmrv < row.mmrv_ci_high and row.pearson_ci_low < r < row.pearson_ci_high
    with pytest.raises(InputError, match="there is no track 'Real'"):
        execution.compare_tracks(summary, "Real")
