from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from statsmodels.stats.proportion import proportion_confint

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.schema import validated
from scenebench_assets.world_model import (
    WorldModelSettings,
    judging,
    schemas,
    wm_judged,
    wm_summary,
    wm_summary_dynamic,
    wm_verdicts,
)
from scenebench_assets.world_model.labels import VERDICTS
from scenebench_assets_tests.models.judge_double import JudgeDouble, Raw
from scenebench_assets_tests.world_model.small_models import follow
from scenebench_assets_tests.world_model.studies import failed, python, rolled_out, study, write_episodes

STUDY = Path(__file__).parents[2] / "data" / "wm_study"
ONE = WorldModelSettings(episodes="unused", n=[1])
EPISODES = pd.DataFrame({"episode_id": list("abcd"), "success": [True, True, False, False]})


def votes(*rows, columns=("episode_id", "verdict"), **same):
    return pd.DataFrame(rows, columns=list(columns)).assign(**{"n": 1} | same)


def made(digest="r1"):
    return EPISODES[["episode_id"]].assign(n=1, seed=0, rollout=[digest, "r2", "r3", None])


def test_the_study_has_its_known_values():
    settings = WorldModelSettings(episodes=STUDY / "episodes.csv")
    verdicts = wm_verdicts(settings, pd.read_csv(settings.episodes), pd.read_csv(STUDY / "verdicts.csv"))
    built = wm_summary(settings, verdicts.frame)
    table = validated(schemas.WmSummary, built.frame)
    assert table[
        ["n_episodes", "n_match", "n_failure_match", "n_success_match", "n_decidable"]
    ].T.to_numpy().tolist() == [
        [32, 32, 32, 32],
        [32, 31, 27, 21],
        [16, 16, 13, 13],
        [16, 15, 14, 8],
        [32, 31, 29, 25],
    ]
    assert table["horizon_s"].round(2).tolist() == [1.07, 2.13, 4.27, 8.53] and not failed(verdicts)
    interval = table[["outcome_accuracy_ci_low", "outcome_accuracy_ci_high"]].iloc[-1]
    assert interval.tolist() == pytest.approx(proportion_confint(21, 25, method="wilson"))
    assert built.facts == {"label_source": "human", "trusted_horizon_s": None}


def test_every_rate_has_its_own_denominator_and_static_failures_can_be_left_out():
    failures = ["match"] * 5 + ["under_commit"] + ["over_commit"] * 2 + ["object_lost"] * 3
    successes = ["match"] * 4 + ["under_commit"] * 3 + ["over_commit", "object_lost", None]
    cases = pd.DataFrame({"verdict": failures + successes, "success": [False] * 11 + [True] * 10, "n": 1})
    cases = cases.assign(episode_id=cases.index, dynamic=[False] * 3 + [None] + [True] * 7 + [False] * 10)
    verdicts = wm_verdicts(ONE, cases, cases).frame
    row = wm_summary(ONE, verdicts).frame.iloc[0]
    expected = {
        "n_planned": 21,
        "n_unjudged": 1,
        "state_match": 9 / 20,
        "outcome_accuracy": 9 / 16,
        "n_false_success": 2,
    }
    expected |= {
        "failure_match": 5 / 11,
        "success_match": 4 / 9,
        "failure_accuracy": 5 / 8,
        "precision": 6 / 9,
        "recall": 6 / 8,
    }
    assert row[list(expected)].to_dict() == pytest.approx(expected)
    dynamic = validated(schemas.WmSummaryDynamic, wm_summary_dynamic(ONE, verdicts).frame).iloc[0]
    assert dynamic[["n_static", "n_motion_unknown", "n_failures", "n_failure_match", "recall"]].tolist() == [
        3,
        1,
        7,
        1,
        0.5,
    ]


@pytest.mark.parametrize(
    ("cast", "status", "verdict", "readings"),
    [
        ("under_commit over_commit", "judged", "no_match", "under_commit over_commit"),
        ("match under_commit object_lost", "judged", "no_match", "under_commit object_lost"),
        ("match match under_commit under_commit over_commit", "judged", "under_commit", "under_commit"),
        ("match match over_commit", "judged", "match", "match"),
        ("match object_lost", "tied", "", "match object_lost"),
        ("match match under_commit over_commit", "tied", "", "match under_commit over_commit"),
    ],
)
def test_votes_decide_first_whether_it_is_a_match_and_then_why_not(cast, status, verdict, readings):
    dropped = pd.DataFrame({"episode_id": "a", "n": 1, "verdict": cast.split()}).reset_index(names="rater")
    built = wm_verdicts(ONE, EPISODES[:1], dropped)
    row = validated(schemas.WmVerdicts, built.frame).fillna({"verdict": ""}).iloc[0]
    assert (row["status"], row["verdict"], row["readings"]) == (status, verdict, readings.split())
    assert list(failed(built)) == (["no_ties"] if status == "tied" else [])


def summary_of(episodes, **raters):
    dropped = pd.concat(episodes.assign(n=1, verdict=given, rater=name) for name, given in raters.items())
    return validated(schemas.WmSummary, wm_summary(ONE, wm_verdicts(ONE, episodes, dropped).frame).frame).iloc[0]


def test_three_of_six_and_four_of_six_are_three_of_six_and_a_tie():
    episodes = pd.DataFrame({"episode_id": list("abcdef"), "success": False})
    kim = ["match"] * 3 + ["under_commit"] * 3
    row = summary_of(episodes, kim=kim, li=["match"] * 4 + ["under_commit", "over_commit"])
    assert row[["n_match", "n_judged", "n_decidable", "n_tied", "n_unjudged"]].tolist() == [3, 6, 6, 1, 0]
    (low, _), (_, high) = (proportion_confint(hits, 6, method="wilson") for hits in (3, 4))
    assert row[["state_match_ci_low", "state_match_ci_high"]].tolist() == pytest.approx([low, high])
    # Both readings of the tie detect the failure, and only one reading of the last episode is a false success.
    assert row[["n_detected", "n_false_success"]].tolist() == [5, 0]
    assert row["false_success_rate_ci_high"] == pytest.approx(proportion_confint(1, 6, method="wilson")[1])


def test_every_interval_holds_whichever_rater_is_right():
    rng = np.random.default_rng(0)
    episodes = pd.DataFrame({"episode_id": range(12), "success": [True, False] * 6})
    for kim, li in rng.choice(VERDICTS, (5, 2, 12), p=[0.4, 0.2, 0.2, 0.2]):
        both = summary_of(episodes, kim=kim, li=li)
        for alone in (summary_of(episodes, one=kim), summary_of(episodes, one=li)):
            lows, highs = (alone.filter(like=bound).dropna() for bound in ("ci_low", "ci_high"))
            assert (both[lows.index] <= lows).all() and (both[highs.index] >= highs).all()


def test_seeds_that_agree_do_not_narrow_the_interval():
    settings, dropped = ONE.model_copy(update={"seeds": [3, 4]}), votes(*zip("abcd", ["match"] * 4, strict=True))
    both = wm_summary(
        settings, wm_verdicts(settings, EPISODES, pd.concat([dropped, dropped.assign(seed=4)])).frame
    ).frame
    assert both[["n_episodes", "n_judged"]].iloc[0].tolist() == [4, 8]
    assert both["state_match_ci_low"].item() == pytest.approx(proportion_confint(4, 4, method="wilson")[0])


def test_people_come_before_dropped_models_before_the_judge_and_their_tie_stands():
    columns = ("episode_id", "verdict", "rater", "rater_kind")
    dropped = votes(
        ("a", "Under-Commit", "kim", None),
        ("a", "match", "vlm", "model"),
        ("b", "object lost", "vlm", "model"),
        ("c", "match", "kim", None),
        ("c", "over_commit", "li", None),
        columns=columns,
    )
    built = wm_verdicts(ONE, EPISODES, dropped, judged=made().assign(verdict="match"))
    assert validated(schemas.WmVerdicts, built.frame)[["status", "verdict", "source"]].fillna(
        ""
    ).to_numpy().tolist() == [
        ["judged", "under_commit", "human"],
        ["judged", "object_lost", "model"],
        ["tied", "", "human"],
        ["judged", "match", "judge"],
    ]
    assert wm_summary(ONE, built.frame).frame[["source", "n_human"]].iloc[0].tolist() == ["mixed", 2]
    assert list(failed(built)) == ["no_ties"]


def test_no_rollout_leaves_the_counts_and_unknown_ids_are_reported():
    built = wm_verdicts(ONE, EPISODES, votes(("a", "match"), ("d", "match"), ("z", "match")), made())
    row = wm_summary(ONE, built.frame).frame.iloc[0]
    assert row[["n_planned", "n_judged", "n_unjudged", "n_failed"]].tolist() == [4, 1, 2, 1]
    assert "without a verdict: 2" in failed(built)["all_judged"]
    assert "episode_id z" in failed(built)["labels_known"]
    nothing = validated(schemas.WmSummary, wm_summary(ONE, wm_verdicts(ONE, EPISODES, votes()).frame).frame).iloc[0]
    assert nothing["source"] == "none" and pd.isna(nothing["state_match"])


def test_a_verdict_on_a_regenerated_rollout_is_reported_and_not_used():
    dropped = votes(("a", "match", "r1"), ("a", "object_lost", "r9"), columns=("episode_id", "verdict", "rollout"))
    for digest, verdict in {"r1": "match", "r9": "object_lost", "r5": ""}.items():
        built = wm_verdicts(ONE, EPISODES, dropped, made(digest))
        assert built.frame["verdict"].fillna("")[0] == verdict
        assert ("labels_current" in failed(built)) == (not verdict)


def test_one_rater_cannot_answer_twice_by_leaving_a_column_out():
    twice = votes(("a", "match"), ("a", "object_lost"), seed=[None, 0], rollout=[None, "r1"])
    with pytest.raises(InputError, match="answers object_lost here and match"):
        wm_verdicts(ONE, EPISODES, twice, made())


def judge(root, double, **settings):
    given = study(root, n=[1, 8], backend=python(follow), judge=double.settings(**settings))
    episodes, rollouts = rolled_out(given)
    built = wm_judged(given, episodes, rollouts)
    return built, wm_verdicts(
        given.settings, episodes, votes(), rollouts, validated(schemas.WmJudged, built.frame)
    ).frame


@pytest.mark.slow
def test_the_judge_sees_two_final_frames_and_nothing_that_tells_the_outcome_or_n(tmp_path):
    def answer(asked):
        real, predicted = (image[0, 0].astype(int) for image in asked.images)
        return {"reason": "compared", "verdict": "match" if real[1] - predicted[1] < 8 else "under_commit"}

    write_episodes(tmp_path, 2, task="stack the mugs")
    with JudgeDouble(answer) as double:
        built, verdicts = judge(tmp_path, double)
        judge(tmp_path, double)
    assert verdicts["verdict"].tolist() == ["match", "under_commit"] * 2 and set(verdicts["source"]) == {"judge"}
    assert len(double.asked) <= 4 and built.reusable and not failed(built)
    (text,) = {asked.text for asked in double.asked}
    assert "stack the mugs" in text and "e0" not in text


@pytest.mark.slow
def test_the_judge_is_sent_the_first_wording_unless_it_has_answered_on_them_all(tmp_path, monkeypatch):
    write_episodes(tmp_path, task="stack the mugs | pile them")
    with JudgeDouble(lambda _: {"reason": "alike", "verdict": "match"}) as double:
        with monkeypatch.context() as patch:
            patch.setattr(judging, "first_wording", lambda text: text)
            judge(tmp_path, double)
        assert all("pile them" in asked.text for asked in double.asked)
        double.asked.clear()
        assert set(judge(tmp_path, double)[1]["verdict"]) == {"match"} and not double.asked
        write_episodes(tmp_path, task="lift the mugs | raise them")
        judge(tmp_path, double)
    assert double.asked and all("lift the mugs\n" in asked.text for asked in double.asked)


@pytest.mark.slow
@pytest.mark.parametrize("reply", ["I think they match.", {"reason": "", "verdict": "maybe"}, Raw(500)])
def test_a_malformed_reply_is_retried_then_unjudged_and_never_a_verdict(tmp_path, reply):
    write_episodes(tmp_path)
    with JudgeDouble(lambda _: reply) as double:
        built, verdicts = judge(tmp_path, double, attempts=2, retries=1)
    assert len(double.asked) == 4 and set(failed(built)) == {"answered", "judge_reached"} and not built.reusable
    assert set(verdicts["status"]) == {"unjudged"} and verdicts["verdict"].isna().all()
