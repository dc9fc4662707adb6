import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import norm, ttest_rel

from scenebench_assets import visibility
from scenebench_assets.core.errors import InputError
from scenebench_assets.stats.means import mean_interval
from scenebench_assets_tests.visibility.studies import failures, pixel_table, random_study, score_table

PIXELS, SCORES = random_study()
LABELS = visibility.visibility_labels(PIXELS).frame
GROUPS = {"pair": ["a", "b"], "single": ["c"]}


def ablation(pixels, scores, **options):
    built = visibility.visibility_ablation(pixels, scores, visibility.visibility_labels(pixels).frame, **options)
    return built.frame.set_index(["model_group", "strategy", "seen"]).sort_index()


def per_query(models):
    wide = SCORES[SCORES["model"].isin(models)].pivot_table("loc", "query_id", "strategy")
    rows = PIXELS.join(wide, on="query_id")
    return rows.assign(delta=rows["memory"] - rows["blind"])


@pytest.mark.parametrize("seen", [True, False])
@pytest.mark.parametrize("group", GROUPS)
def test_cells_are_those_of_the_per_query_means(group, seen):
    cell = ablation(PIXELS, SCORES, model_groups=GROUPS).loc[group, "memory", seen]
    rows = per_query(GROUPS[group])[PIXELS["seen"] == seen]
    assert cell["n"] == len(rows)
    expected = mean_interval(rows["delta"], rows["episode_id"])
    assert cell[["delta", "delta_ci_low", "delta_ci_high"]].tolist() == pytest.approx(expected)
    mean, _, high = mean_interval(rows["memory"], rows["episode_id"])
    size = mean * (1 - mean) * (norm.isf(0.025) / (high - mean)) ** 2
    expected = mean, *sm.stats.proportion_confint(mean * size, size, method="wilson")
    assert cell[["loc", "loc_ci_low", "loc_ci_high"]].tolist() == pytest.approx(expected)


def test_on_episodes_of_one_size_the_gap_is_a_paired_t_test():
    rng, pixels = np.random.default_rng(0), pixel_table([0, 0, 0, 90, 90] * 12, np.repeat(range(12), 5))
    blind, memory = rng.random((2, 60))
    scores = score_table(pixels, {"blind@a": blind, "memory@a": memory})
    gain = visibility.visibility_gain(pixels, scores, visibility.visibility_labels(pixels).frame).frame
    delta = (memory - blind).reshape(12, 5)
    test = ttest_rel(delta[:, :3].mean(axis=1), delta[:, 3:].mean(axis=1))
    assert gain.loc[0, ["ci_low", "ci_high", "p"]].tolist() == pytest.approx([*test.confidence_interval(), test.pvalue])


def test_p_values_are_corrected_within_each_group():
    gain = visibility.visibility_gain(PIXELS, SCORES, LABELS, model_groups=GROUPS).frame
    for group in GROUPS:
        rows = gain[gain["model_group"] == group]
        assert list(rows["strategy"]) == ["a_map", "memory"]
        assert rows["p_holm"].tolist() == pytest.approx(sm.stats.multipletests(rows["p"], method="holm")[1])


def test_the_same_gain_everywhere_is_no_gap():
    pixels = pixel_table([0] * 31 + [90] * 47)
    scores = score_table(pixels, {"blind@a": 0.1, "memory@a": 0.8})
    gain = visibility.visibility_gain(pixels, scores, visibility.visibility_labels(pixels).frame).frame
    assert gain["p_holm"].tolist() == [1]


def test_one_episode_on_a_side_gives_a_gap_and_no_interval():
    pixels = pixel_table([0, 0, 90, 90, 90], episodes="aabcd")
    scores = score_table(pixels, {"blind@a": [0] * 5, "memory@a": [0.5, 1, 0.1, 0.2, 0.45]})
    gain = visibility.visibility_gain(pixels, scores, visibility.visibility_labels(pixels).frame).frame
    assert gain.loc[0, ["gap", "ci_low", "ci_high"]].tolist() == pytest.approx([0.5, np.nan, np.nan], nan_ok=True)


def test_missing_scores_keep_models_equal_and_differences_paired():
    pixels = pixel_table([0, 0, 0])
    runs = {"blind@a": [0.1, 0.2, 0.6], "memory@a": [0.4, 0.6, 0.8], "blind@b": [0.2, 0.9, 0.9]}
    checked = visibility.visibility_scores(pixels, score_table(pixels, runs | {"memory@b": [0.3, None, None]}))
    assert "memory@b lacks 2" in failures(checked)["scores_complete"]
    cell = ablation(pixels, checked.frame).loc["all", "memory", False]
    assert cell[["loc", "delta", "n", "n_missing"]].tolist() == pytest.approx([(0.6 + 0.3) / 2, (0.3 + 0.1) / 2, 3, 2])

    lacking = visibility.visibility_scores(pixels, score_table(pixels, runs))
    assert "memory@b lacks 3" in failures(lacking)["scores_complete"]
    cell = ablation(pixels, lacking.frame).loc["all", "memory", False]
    assert cell[["delta", "n_models", "n_missing"]].tolist() == pytest.approx([0.3, 1, 3])


def test_intervals_cover_when_scores_are_missing():
    rng, covered = np.random.default_rng(0), []
    pixels = pixel_table([0] * 120, np.repeat(range(30), 4))
    labels, template = visibility.visibility_labels(pixels).frame, {"blind@a": 0.2, "blind@b": 0.2}
    scores = score_table(pixels, template | {"memory@a": 0.4, "memory@b": 0.8})
    for _ in range(300):
        noise = np.tile(rng.normal(0, 0.03, 30).repeat(4), 4) * (scores["strategy"] == "memory")
        drawn = scores.assign(loc=scores["loc"] + noise + rng.normal(0, 0.03, len(scores)))
        kept = drawn[(drawn["model"] == "a") | (rng.random(len(drawn)) < 0.7)]
        cell = visibility.visibility_ablation(pixels, kept, labels).frame.iloc[-1]
        covered.append(cell["delta_ci_low"] < 0.4 < cell["delta_ci_high"])
    assert 0.92 < np.mean(covered) < 0.98


def test_thirty_queries_are_enough_to_cite_and_every_model_needs_them():
    pixels = pixel_table([0] * 30 + [90] * 29)
    scores = score_table(pixels, dict.fromkeys(("blind@a", "blind@b", "memory@a", "memory@b"), 0.5))
    built = visibility.visibility_ablation(pixels, scores, visibility.visibility_labels(pixels).frame)
    assert built.frame["too_small"].tolist() == [True, False, True, False]
    assert "too small to cite: 2" in failures(built)["cells_large_enough"]
    assert ablation(pixels, scores[1:])["too_small"].all()


def test_each_breakdown_is_the_main_table_on_its_subset():
    built = visibility.visibility_breakdowns(PIXELS, SCORES, LABELS, model_groups=GROUPS)
    parts = built.frame.set_index(["breakdown", "level", "model_group", "strategy", "seen"]).sort_index()
    subsets = {
        ("kind", "target"): PIXELS[PIXELS["kind"] == "target"],
        ("last_event", "no"): PIXELS[~PIXELS["is_last_event"]],
        ("sensitivity", "all"): PIXELS[~PIXELS["pixels"].isin([50, 120, 199])],
    }
    for key, pixels in subsets.items():
        expected = ablation(pixels, SCORES[SCORES["query_id"].isin(pixels["query_id"])], model_groups=GROUPS)
        pd.testing.assert_frame_equal(parts.loc[key], expected)
    pd.testing.assert_frame_equal(
        parts.loc["model", "all", "b"], ablation(PIXELS, SCORES.query("model == 'b'")).loc["all"]
    )
    hidden = per_query(["c"])[PIXELS["hidden"]]
    cell = parts.loc["hidden", "all", "single", "memory", False]
    assert cell[["n", "delta"]].tolist() == pytest.approx([len(hidden), hidden["delta"].mean()])

    moved = expected["loc"] - ablation(PIXELS, SCORES, model_groups=GROUPS)["loc"]
    change = built.facts["changes"]["loc"]
    assert (change["model_group"], change["strategy"], change["seen"]) == moved.abs().idxmax()
    assert abs(change["change"]) == pytest.approx(moved.abs().max())
    assert built.facts["n_grey"] == len(PIXELS) - len(pixels)


def test_a_query_without_a_kind_stays_in_that_breakdown():
    pixels = PIXELS.assign(kind=PIXELS["kind"].where(PIXELS.index > 9))
    cells = visibility.visibility_breakdowns(pixels, SCORES, LABELS).frame
    assert cells.query("breakdown == 'kind' and strategy == 'blind'")["n"].sum() == len(LABELS)


@settings(max_examples=15)
@given(st.integers(1, 1000), st.integers(0, 99))
def test_labels_written_from_a_threshold_give_that_thresholds_tables(threshold, seed):
    pixels, scores = random_study(seed, 40)
    rerun = pixels.assign(seen=pixels["pixels"] >= threshold)
    official = visibility.visibility_labels(pixels, rerun[["query_id", "seen"]].sample(frac=1, random_state=0)).frame
    assert set(official["source"]) == {"official"}
    for table in (visibility.visibility_ablation, visibility.visibility_breakdowns, visibility.visibility_gain):
        expected = table(rerun, scores, visibility.visibility_labels(rerun).frame).frame
        assert table(pixels, scores, official).frame.to_csv() == expected.to_csv()
    sweep = visibility.visibility_thresholds(pixels, scores, threshold_px=threshold).frame
    assert sweep[sweep.pop("threshold_px") == threshold].to_csv(index=False) == expected.to_csv(index=False)


@pytest.mark.parametrize(
    ("scores", "problem"),
    [
        (pd.concat([SCORES, SCORES[:1]]), "strategy blind, model a, query_id q000 is also in the scores, row 0"),
        (SCORES.assign(loc=SCORES["loc"] * 100), "row 0: loc is .* from 0 to 1"),
        (SCORES.assign(query_id="x" + SCORES["query_id"]), "no query has a score.*q000.*xq000"),
        (SCORES[:0], "no query has a score"),
        (SCORES.query("model != 'c'"), "model group single: c has no scores. The models are a, b"),
        (SCORES.replace("blind", "Blind"), "baseline blind has no scores. The strategies are Blind"),
    ],
)
def test_bad_scores_are_refused(scores, problem):
    with pytest.raises(InputError, match=problem):
        ablation(PIXELS, visibility.visibility_scores(PIXELS, scores, GROUPS).frame)


def test_blank_unknown_and_ungrouped_scores_are_counted():
    scores = pd.concat([SCORES.assign(loc=SCORES["loc"].where(SCORES.index > 0)), SCORES[:1].assign(query_id="q?")])
    built = visibility.visibility_scores(PIXELS, scores, {"pair": ["a", "b"]})
    assert len(built.frame) == len(SCORES) - 1
    assert built.facts == {"n_missing_scores": 1, "n_unknown_scores": 1, "ungrouped_models": ["c"]}
    assert set(failures(built)) == {"scores_complete", "scores_known", "models_grouped"}
