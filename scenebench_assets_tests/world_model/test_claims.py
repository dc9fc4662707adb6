"""What the lane's findings, captions and macros claim, against the evidence for it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binom

from scenebench_assets.world_model import WorldModelSettings, wm_horizon, wm_seed_signal, wm_summary, wm_verdicts
from scenebench_assets.world_model.claims import trusted
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.report import section
from scenebench_assets.world_model.study import rows
from scenebench_assets_tests.world_model.small_models import follow
from scenebench_assets_tests.world_model.studies import failed, python, rolled_out, study, write_episodes

STUDY = Path(__file__).parents[2] / "data" / "wm_study"
MATCH, MISS, LOST, TIE = "match", "under_commit", "object_lost", "match under_commit"


@dataclass
class Tables:
    """Stands in for `Published`."""

    given: WorldModelSettings
    frames: dict[str, pd.DataFrame]
    known: dict

    def __contains__(self, name):
        return name in self.frames

    def __getitem__(self, name):
        return self.frames[name]

    def facts(self, _):
        return self.known

    def settings(self, _):
        return self.given.model_dump()


def settings_with(**given):
    return WorldModelSettings(episodes="unused", **{"fps": 16} | given)


def judged(by_n, **given):
    """Each condition's votes on each episode. N chunks are N seconds. `failed` is a rollout that was not made."""
    settings = settings_with(n=list(by_n), **given)
    cases = pd.DataFrame(
        {"episode_id": f"e{place}", "n": n, "seed": 0, "verdict": cast, "rollout": None if cast == "failed" else "r"}
        for n, casts in by_n.items()
        for place, cast in enumerate(casts)
    )
    votes = cases[cases["rollout"].notna()].assign(verdict=cases["verdict"].str.split()).explode("verdict")
    votes["rater"] = votes.groupby(level=0).cumcount()
    episodes = cases[["episode_id"]].drop_duplicates().assign(success=False)
    verdicts = wm_verdicts(settings, episodes, votes.reset_index(drop=True), cases).frame
    summary = wm_summary(settings, verdicts)
    return Tables(settings, {"wm_verdicts": verdicts, "wm_summary": summary.frame}, summary.facts)


@pytest.mark.parametrize(
    ("by_n", "macro", "words"),
    [
        ({8: [MATCH]}, "undecided", "about 35 episodes would decide it"),
        ({8: [MISS]}, "undecided", "would decide it"),
        ({8: [MATCH] + [""] * 31}, "undecided", "judge the rollouts without a verdict (31)"),
        ({8: [MATCH] + [""] * 31}, "undecided", "Even if all match, trust takes 35 episodes"),
        ({8: [MATCH] + [LOST] * 31}, "undecided", "31 of 32 is object_lost"),
        ({8: [LOST] * 32}, "undecided", "no rollout has a decidable verdict"),
        ({8: [""] * 32}, "undecided", "No rollout has a verdict yet"),
        ({8: [MATCH] * 34}, "undecided", "about 35 episodes"),
        ({8: [MATCH] * 35}, "8.00", "stays at 90% or more for 8.00 s"),
        ({8: [MATCH] * 99 + [LOST]}, "8.00", "stays at 90% or more"),
        ({8: [MATCH] * 50 + [LOST] * 50}, "undecided", "no number of episodes would decide it"),
        ({8: [MATCH] * 50 + [""] * 50}, "undecided", "without a verdict (50)"),
        ({8: [MATCH] * 50 + [TIE] * 50}, "undecided", "settle the ties (50)"),
        ({8: [MATCH] * 50 + ["failed"] * 50}, "undecided", "mend the failed rollouts (50)"),
        ({8: [MISS] * 3 + [""] * 97}, "undecided", "without a verdict (97)"),
        ({8: [MATCH] * 20 + [MISS] * 20}, "none", "No horizon is trusted"),
        ({1: [""] * 40, 8: [MATCH] * 40}, "undecided", "undecided: at 1.00 s"),
        ({1: [MATCH] * 40, 2: [MATCH] * 38 + [MISS] * 2, 4: [MATCH] * 40}, "1.00", "undecided: at 2.00 s"),
        ({1: [MATCH] * 40, 2: [MISS] * 40, 4: [MATCH] * 40}, "1.00", "falls under 90%: at 2.00 s"),
        ({2: [MATCH] * 40, 3: [""] * 40, 4: [MATCH] * 40, 6: [MATCH] * 40}, "4.00", "for 4.00 s"),
        ({2: [MATCH] * 40, 4: [MATCH] * 40, 6: [MISS] * 40}, "undecided", "undecided: at 2.00 s"),
    ],
)
def test_the_trusted_horizon_needs_its_evidence(by_n, macro, words):
    content = section(judged(by_n))
    assert content.numbers["trusted horizon s"] == macro and words in content.findings[0]
    assert ("stays at" in content.findings[0]) == macro[0].isdigit()


@pytest.mark.parametrize(("level", "seconds"), [(0.9, None), (0.8, 32 / 15), (0.65, 64 / 15)])
def test_the_real_study_is_trusted_as_far_as_its_intervals_go(level, seconds):
    settings = WorldModelSettings(episodes=STUDY / "episodes.csv", min_accuracy=level)
    verdicts = wm_verdicts(settings, pd.read_csv(settings.episodes), pd.read_csv(STUDY / "verdicts.csv")).frame
    assert wm_summary(settings, verdicts).facts["trusted_horizon_s"] == seconds


@pytest.mark.parametrize(("count", "level"), [(1, 0.9), (3, 0.95), (4, 0.5), (5, 0.9), (10, 0.7)])
def test_an_accuracy_on_the_level_is_seldom_put_on_either_side_of_it(count, level):
    above = below = 0
    for hits in range(count + 1):
        reach = trusted(judged({8: [MATCH] * hits + [MISS] * (count - hits)})["wm_summary"], level)
        above += binom.pmf(hits, count, level) * bool(reach.held)
        below += binom.pmf(hits, count, level) * reach.refuted
    assert max(above, below) <= 0.05


@pytest.mark.parametrize(
    ("misses", "level", "macro"),
    [
        ([1] + [0] * 9, 0.8, "undecided"),
        ([1] + [0] * 29, 0.8, "8.00"),
        ([10] * 2, 0.7, "undecided"),
        ([10] * 3, 0.7, "none"),
    ],
)
def test_seeds_do_not_stand_in_for_episodes(misses, level, macro):
    settings = settings_with(n=[8], seeds=list(range(10)), min_accuracy=level)
    votes = pd.DataFrame(
        {"episode_id": f"e{place}", "n": 8, "seed": seed, "verdict": MISS if seed < missed else MATCH}
        for place, missed in enumerate(misses)
        for seed in settings.seeds
    )
    verdicts = wm_verdicts(settings, votes[["episode_id"]].drop_duplicates().assign(success=False), votes).frame
    summary = wm_summary(settings, verdicts)
    content = section(Tables(settings, {"wm_summary": summary.frame}, summary.facts))
    assert content.numbers["trusted horizon s"] == macro


def test_ties_are_called_ties_wherever_the_rate_is_shown():
    content = section(judged({8: [MATCH] * 3 + [TIE, MISS, "under_commit over_commit"]}))
    assert "3 of 6 (50%, 95% interval 18.8% to 90.3%)" in content.findings[1] and "Ties" in content.findings[1]
    assert content.numbers["ties"] == "1" and content.numbers["state_match n 8"] == "50.0%"
    *tables, grid = content.blocks
    assert all("Ties between raters" in table.caption for table in tables)
    assert {"tied", "no_match"} <= set(grid.frame["N = 8"]) <= set(grid.categories)


def test_a_verdict_is_reported_under_the_time_that_its_frame_was_imagined(tmp_path):
    write_episodes(tmp_path, length=129)
    given = study(tmp_path, n=[1, 2, 3, 4, 6, 8, 16], chunk=16, steps=128, backend=python(follow))
    episodes, rollouts = rolled_out(given)
    finals = [next(predicted_frames(given, rollout, 128))[0, 0] for rollout in rows(rollouts)]
    imagined = [int(step - last_real) for step, last_real, _ in finals]
    verdicts = wm_verdicts(given.settings, episodes, rollouts.assign(verdict=MATCH), rollouts)
    assert imagined == [16, 32, 32, 64, 32, 128, 128]
    assert (wm_summary(given.settings, verdicts.frame).frame["horizon_s"] * 15).round().tolist() == imagined
    assert "N = 3 for 2.13 s and not 3.20 s, N = 6 for 2.13 s and not 6.40 s." in failed(verdicts)["whole_horizons"]


@pytest.mark.parametrize(("conditions", "shared"), [((2, 3, 6), True), ((2, 4, 8), False)])
def test_the_caption_says_where_conditions_end_on_one_frame(conditions, shared):
    caption = section(judged({n: [MATCH] for n in conditions})).blocks[0].caption
    assert ("not separate evidence" in caption) == shared


def test_perfect_accuracy_cannot_be_shown_but_can_be_refuted():
    for cast, macro in (("", "undecided"), (MATCH, "undecided"), (MISS, "none")):
        assert section(judged({8: [MATCH] * 50 + [cast]}, min_accuracy=1)).numbers["trusted horizon s"] == macro


def test_the_longest_horizon_need_not_be_the_largest_n():
    content = section(judged({4: [MISS] * 4, 6: [MATCH] * 4}))
    assert content.findings[1].startswith("At 4.00 s the final state matches in 0 of 4")


GOOD, BAD, MIXED = [0.1, 0.12, 0.11], [0.8, 0.82, 0.81], [0.1, 0.3, 0.55]


@pytest.mark.parametrize(
    ("by_chunk", "beats", "first_lost", "words"),
    [
        ([[0.1]], "undecided", "undecided", "one episode, so no interval"),
        ([[0.1, 0.3]], "undecided", "undecided", "More episodes would decide it"),
        ([MIXED, GOOD], "undecided", "undecided", "undecided: at 1.00 s"),
        ([GOOD, GOOD], "2.00", "none", "up to 2.00 s"),
        ([GOOD, MIXED, BAD], "1.00", "undecided", "Finally, at 3.00 s the improvement is -10"),
        ([GOOD, BAD], "1.00", "2.00", "After that it does not: at 2.00 s"),
        ([BAD, GOOD], "none", "1.00", "does not beat persistence: at 1.00 s"),
    ],
)
def test_beating_persistence_needs_its_evidence(by_chunk, beats, first_lost, words):
    settings = settings_with(n=[8], steps=16 * len(by_chunk))
    metrics = pd.DataFrame(
        {"episode_id": episode, "step": 16 * chunk, "lpips": error}
        for chunk, errors in enumerate(by_chunk, 1)
        for episode, error in enumerate(errors)
    ).assign(n=8, lpips_persistence=0.4, psnr=1.0, ssim=1.0, psnr_persistence=1.0, ssim_persistence=1.0)
    content = section(Tables(settings, {"wm_horizon": wm_horizon(settings, metrics).frame}, {}))
    assert (content.numbers["beats persistence s"], content.numbers["persistence horizon s"]) == (beats, first_lost)
    assert words in content.findings[0] and ("beats" in content.findings[0]) == beats[0].isdigit()


def test_a_bound_that_does_not_exist_is_explained():
    settings = settings_with(n=[1], steps=16)
    metrics = pd.DataFrame({"episode_id": range(3), "lpips": [0.1, 0, 0], "lpips_persistence": [0.4, 0, 0]})
    metrics = metrics.assign(n=1, step=16, psnr=1.0, ssim=1.0, psnr_persistence=1.0, ssim_persistence=1.0)
    content = section(Tables(settings, {"wm_horizon": wm_horizon(settings, metrics).frame}, {}))
    assert all("no lower bound" in text for text in (content.findings[0], *(block.caption for block in content.blocks)))


@pytest.mark.parametrize(
    ("count", "failures_first", "words"), [(6, False, "undecided"), (20, False, "larger"), (20, True, "smaller")]
)
def test_the_spread_is_a_signal_only_where_its_interval_says_so(count, failures_first, words):
    spread = pd.DataFrame({"episode_id": range(count), "n": 1, "spread": np.arange(count) / count})
    verdicts = spread.assign(success=(spread["spread"] < 0.5) ^ failures_first, verdict=None, source=None)
    built = wm_seed_signal(spread, verdicts)
    (finding,) = section(Tables(settings_with(), {"wm_seed_signal": built.frame}, built.facts)).findings
    assert words in finding and ("signals" in finding) == (words != "undecided")


@pytest.mark.parametrize(("swapped", "words"), [([0.9], "undecided"), (MIXED, "undecided"), (GOOD, "no better")])
def test_a_control_that_shows_no_gap_claims_none(swapped, words):
    control = pd.DataFrame({"lpips": 0.3, "lpips_swapped": swapped})
    (finding,) = section(Tables(settings_with(), {"wm_control": control}, {"listens": False})).findings
    assert words in finding and "nan" not in finding
