"""What the lane claims, in its tables and in words, and how often a claim is false."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtri

from scenebench_assets import visibility
from scenebench_assets.core.errors import InputError
from scenebench_assets.visibility.report import section
from scenebench_assets_tests.visibility.studies import failures, pixel_table, score_table, write_counts

PIXELS = pixel_table([0, 0, 0, 0, 90, 90] * 25, np.repeat(range(25), 6))
UNSEEN = ~PIXELS["seen"].to_numpy(bool)


class Tables(dict):
    """As the report is given them."""

    def __getitem__(self, name):
        return super().__getitem__(name).frame

    def facts(self, name):
        counts = dict.fromkeys(("n_seen", "n_unseen", "n_hidden", "n_unknown_scores"), 0)
        return counts | {"label_source": "pixels", "threshold_px": 50, "camera": "exo"} | self.get(name).facts


def told(runs, pixels=PIXELS):
    """The findings as one text, the macros, and the gain table."""
    scores, labels = score_table(pixels, runs), visibility.visibility_labels(pixels).frame
    builds = (visibility.visibility_ablation, visibility.visibility_gain)
    tables = Tables({build.__name__: build(pixels, scores, labels) for build in builds})
    said = section(tables)
    return " ".join(said.findings), said.numbers, tables["visibility_gain"].set_index("strategy")


def noisy(mean, seed):
    return (mean + np.random.default_rng(seed).normal(0, 0.05, len(PIXELS))).clip(0, 1)


def test_a_clear_winner_and_a_clear_gap_are_named():
    text, numbers, _ = told(
        {"blind@a": noisy(0.3, 0), "map@a": noisy(0.4 + 0.4 * UNSEEN, 1), "recent@a": noisy(0.6 - 0.2 * UNSEEN, 2)}
    )
    assert "map does best" in text
    assert "is larger on unseen than on seen queries for 1 of 2 strategies: map +0.4" in text
    assert "is smaller on unseen than on seen queries for 1 of 2 strategies: recent −0.2" in text
    assert [numbers[key] for key in ("all best unseen", "all map gap verdict")] == ["map", "larger"]


def test_a_lead_within_the_noise_is_undecided():
    text, numbers, _ = told({"blind@a": noisy(0.3, 0), "one@a": noisy(0.6, 1), "two@a": noisy(0.6, 2)})
    assert "which strategy does best is undecided" in text
    assert "is undecided between unseen and seen queries for 2 of 2" in text
    assert [numbers[key] for key in ("all best unseen", "all one gap verdict")] == ["undecided"] * 2


def test_no_strategy_does_best_below_the_baseline():
    text, numbers, _ = told({"blind@a": noisy(0.7, 0), "memory@a": noisy(0.4, 1)})
    assert "the baseline blind does best" in text
    assert numbers["all best unseen"] == "blind"


@pytest.mark.parametrize(("level", "best"), [(0.8, "whole"), (0.98, "undecided")])
def test_an_unfinished_strategy_is_never_best_but_can_deny_it(level, best):
    easy = PIXELS.index < 60
    runs = {"blind@a": noisy(0.2, 0), "whole@a": noisy(np.where(easy, 0.9, 0.3), 1)}
    text, numbers, _ = told(runs | {"part@a": np.where(easy, noisy(level, 2), np.nan)})
    assert numbers["all best unseen"] == best
    assert "unseen scores: part." in text


def test_a_strategy_that_ran_only_its_best_model_is_not_best():
    runs = {"blind@a": noisy(0.2, 0), "blind@b": noisy(0.2, 1), "whole@a": noisy(0.9, 2), "whole@b": noisy(0.3, 3)}
    assert told(runs | {"part@a": noisy(0.8, 4)})[1]["all best unseen"] == "whole"


def test_a_strategy_that_left_out_a_small_kind_is_not_best():
    rare = PIXELS.index < 12
    pixels = PIXELS.assign(kind=np.where(rare, "hard", "easy"))
    text, numbers, _ = told({"blind@a": noisy(0.2, 0), "part@a": np.where(rare, np.nan, noisy(0.8, 1))}, pixels)
    assert numbers["all best unseen"] == "undecided"
    assert "blind is −0." in text


def test_one_lost_episode_unranks_nothing():
    runs = {"blind@a": noisy(0.2, 0), "memory@a": np.where(PIXELS.index < 6, np.nan, noisy(0.8, 1))}
    assert told(runs)[1]["all best unseen"] == "memory"


def test_a_gap_between_models_is_no_gap_between_sides():
    runs = {"blind@a": noisy(0.2, 0), "blind@b": noisy(0.2, 1), "memory@a": noisy(0.3, 2)}
    gain = told(runs | {"memory@b": np.where(UNSEEN, noisy(0.9, 3), np.nan)})[2]
    assert gain.loc["memory", "verdict"] == "undecided"


@pytest.mark.parametrize(("n_episodes", "verdict"), [(2, "undecided"), (5, "undecided"), (6, "larger")])
def test_episodes_that_all_agree_count_as_in_a_sign_test(n_episodes, verdict):
    pixels = pixel_table([0, 90] * 30 * n_episodes, np.repeat(range(n_episodes), 60))
    gain = told({"blind@a": 0, "memory@a": ~pixels["seen"]}, pixels)[2].loc["memory"]
    assert (gain["p"], gain["verdict"]) == (2 * 0.5**n_episodes, verdict)
    assert (gain["ci_low"] > 0) == (verdict == "larger")


def test_a_perfect_score_has_an_interval():
    pixels = pixel_table([0] * 30)
    scores = score_table(pixels, {"blind@a": 1})
    cell = visibility.visibility_ablation(pixels, scores, visibility.visibility_labels(pixels).frame).frame.iloc[1]
    assert cell[["loc_ci_low", "loc_ci_high", "delta_ci_high"]].tolist() == pytest.approx([0.8843, 1, 0], abs=1e-4)


DESIGNS = {
    "30 episodes of 10 queries": ([5] * 30, [5] * 30),
    "unseen queries in 3 of 30": ([0] * 3 + [10] * 27, [12] * 3 + [0] * 27),
    "half of all queries in 1 of 20": ([60] + [3] * 19, [60] + [3] * 19),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_false_claims_are_rare(design):
    """Each of 1,000 models is a study of its own, in which both strategies score 1 on 80% of queries and else 0."""
    rng, (seen, unseen) = np.random.default_rng(0), DESIGNS[design]
    episodes = np.repeat([*range(len(seen))] * 2, seen + unseen)
    pixels = pixel_table([90] * sum(seen) + [0] * sum(unseen), episodes)
    groups = {f"m{at}": [f"m{at}"] for at in range(1000)}
    runs = pd.MultiIndex.from_product([["blind", "memory"], groups, pixels["query_id"]])
    latent = 0.55 * rng.normal(size=(2000, len(seen)))[:, episodes] + 0.835 * rng.normal(size=(2000, len(pixels)))
    scores = runs.to_frame(False, ["strategy", "model", "query_id"]).assign(loc=1.0 * (latent < ndtri(0.8)).ravel())
    given = (pixels, scores, visibility.visibility_labels(pixels).frame, "blind", groups)
    gain, ablation = visibility.visibility_gain(*given).frame, visibility.visibility_ablation(*given)
    cells = ablation.frame.query("strategy == 'memory' and not seen")
    errors = {
        "false gap": (gain["verdict"] != "undecided").mean(),
        "false best": np.mean([bool(found["best"]) for found in ablation.facts["unseen_standings"].values()]),
        "loc missed": ((cells["loc_ci_low"] > 0.8) | (cells["loc_ci_high"] < 0.8)).mean(),
    }
    assert max(errors.values()) < 0.065
    assert ((gain["p"] < 0.05) == ((gain["ci_low"] > 0) | (gain["ci_high"] < 0))).all()


def test_spaces_split_no_name_and_case_is_warned_of():
    pixels = pixel_table([0, 0], kind=["target", "Target"])
    names = {
        "strategy": ["no memory", "no\xa0memory", "\x1b[32mOurs\x1b[0m", "ours"],
        "model": ["m 1", "m  1\u200b", "m 1\u200d", "\u3164m 1"],
    }
    scores = pd.DataFrame(names | {"query_id": ["q000", "q001"] * 2, "loc": 0.5})
    built = visibility.visibility_scores(pixels, scores, {"api": ["m\xa01"]})
    assert failures(built)["names_distinct"].endswith("Ours and ours, Target and target")
    labels = visibility.visibility_labels(pixels).frame
    cells = visibility.visibility_ablation(pixels, built.frame, labels, "no\xa0memory", {"api": ["m\xa01"]}).frame
    assert cells.query("not seen").set_index("strategy")["n"].to_dict() == {"no memory": 2, "Ours": 1, "ours": 1}


@pytest.mark.parametrize(
    ("template", "episodes"),
    [
        ("{house}/{episode_id}.h5", ["a/0", "a/1", "b/0", "b/1"]),
        ("{episode_id}/{house}.h5", ["0", "1", "0", "1"]),
        ("{query_id}.h5", ["0", "1", "0", "1"]),
        ("{clip}.h5", ["0", "1", "0", "1"]),
    ],
)
def test_an_episode_id_that_restarts_names_separate_episodes(tmp_path, template, episodes):
    queries = pd.DataFrame({"query_id": [*"pqrs"], "house": [*"aabb"], "episode_id": [0, 1] * 2, "answers": "cup"})
    queries["clip"] = range(4)
    for row in queries.to_dict("records"):
        write_counts(tmp_path / template.format(**row), [{"cup": {"exo": 0}}])
    pixels = visibility.tracked_pixels(queries, tmp_path / template, "exo").frame
    assert pixels["episode"].tolist() == episodes
    scores = score_table(pixels, {"blind@a": 0})
    cell = visibility.visibility_ablation(pixels, scores, visibility.visibility_labels(pixels).frame).frame.iloc[1]
    assert cell["loc_ci_high"] == pytest.approx(1 - 0.025 ** (1 / len(set(episodes))))


def test_a_column_that_fills_a_path_is_used(tmp_path):
    house = "집".encode("cp949").decode(errors="surrogateescape")
    queries = pd.DataFrame([["q", house, "e", "cup"]], [2], ["query_id", "house", "episode_id", "answers"], object)
    with pytest.raises(InputError, match=r"row 2: house is not UTF-8.*`encoding"):
        visibility.tracked_pixels(queries, tmp_path / "{house}.h5", "exo")
