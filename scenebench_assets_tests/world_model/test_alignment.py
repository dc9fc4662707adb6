import re

import numpy as np
import pytest

from scenebench_assets.world_model import wm_frame_metrics
from scenebench_assets.world_model.alignment import misalignments, outcome
from scenebench_assets.world_model.footage import thumbnail
from scenebench_assets.world_model.offsets import is_other_picture
from scenebench_assets_tests.world_model.damage import (
    DAMAGE,
    HONEST,
    causes,
    first_frames,
    found,
    levels,
    retimed,
    warped,
)
from scenebench_assets_tests.world_model.studies import failed, rolled_out, save, study, write_episodes


def scene(count, seed=0):
    """A synthetic coloured floor that stays, and a square that crosses it."""
    rng = np.random.default_rng(seed)
    floor = rng.integers(0, 256, (6, 8, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    frames = np.array([floor] * count)
    for step, frame in enumerate(frames):
        frame[18:30, 2 * step : 2 * step + 12] = 255, 0, 128
    return list(frames)


@pytest.fixture(scope="module")
def rt1(shared_data):
    return [first_frames(shared_data / "rt1_pair" / name) for name in ("real.mp4", "predicted.mp4")]


@pytest.mark.parametrize("change", HONEST)
def test_a_real_model_passes_however_poor_blurred_or_slow(rt1, change):
    real, predicted = rt1
    episodes = [(real, HONEST[change](predicted))]
    assert causes(episodes, first=0) == causes(episodes, first=1) == []


@pytest.mark.parametrize("change", DAMAGE)
def test_each_kind_of_damage_to_a_real_prediction_is_named(rt1, change):
    (real, predicted), (cause, damaged) = rt1, DAMAGE[change]
    assert causes([(real, damaged(predicted))]) == [cause]


@pytest.mark.parametrize("first", [0, 1])
def test_a_finding_gives_the_size(first):
    real = scene(25)
    for late, words in ((1, "1 step late"), (4, "4 steps late"), (-2, "2 steps early")):
        assert words in found([(real, retimed(lambda step, late=late: step - late)(real))], first)["time_shift"]
    moved = found([(real, warped(1.1, right=3)(real))], first)["space_shift"]
    assert [*map(float, re.findall(r"[\d.]+", moved)[:4])] == pytest.approx([110, 110, 3, 0], abs=0.7)
    assert "order GBR" in found([(real, [frame[..., [1, 2, 0]] for frame in real])], first)["channel_order"]


def test_a_camera_that_drifts_is_the_models_doing_and_a_zoom_behind_a_true_first_frame_is_not():
    real = scene(9)
    assert causes([(real, [np.roll(frame, step, axis=1) for step, frame in enumerate(real)])], first=1) == []
    assert causes([(real, [real[0], *warped(1.1)(real[1:])])]) == ["space_shift"]


def test_a_model_that_paints_one_grey_is_poor_and_not_out_of_line():
    dark = [frame // 4 for frame in scene(9)]
    for level in (40, 140, 220):
        assert causes([(dark, [np.full_like(frame, level) for frame in dark])], first=1) == []


def test_a_first_frame_from_another_episode_is_found_in_one_episode_of_several():
    honest = [(scene(9, seed), scene(9, seed)) for seed in range(3)]
    real, previous, stranger = scene(9, 3), honest[-1][0], scene(9, 99)
    for first, predicted in ((0, [previous[-1], *real[1:]]), (0, stranger), (1, previous)):
        assert found([*honest, (real, predicted)], first) == {
            "other_episode": "its first frame is from another episode in 1 of 4 episodes (e3)"
        }
    assert not found(honest)


def test_only_the_model_that_is_out_of_line_is_withheld_until_its_cause_is_accepted(tmp_path, alexnet):
    write_episodes(tmp_path, 1, scene, 5)
    frozen = [scene(5)[0]] * 5
    save(tmp_path / "good.mp4", frozen)
    save(tmp_path / "bgr.mp4", [frame[..., ::-1] for frame in frozen])

    def scored(*accept):
        models = {name: {"kind": "recorded", "videos": f"{name}.mp4", "accept": accept} for name in ("good", "bgr")}
        both = study(tmp_path, n=[1], chunk=4, steps=4, models=models, lpips_weights=alexnet)
        return wm_frame_metrics(both, *rolled_out(both))

    for built in (scored(), scored("time_shift")):
        assert set(built.frame["model"]) == {"good"}
        assert failed(built)["frames_aligned"].startswith("bgr: no metrics, as its channels are in the order BGR")
        assert 'accept = ["channel_order"]' in failed(built)["frames_aligned"]
    accepted = scored("channel_order")
    assert set(accepted.frame["model"]) == {"good", "bgr"} and not failed(accepted)
    assert [(one["model"], one["is_accepted"]) for one in accepted.facts["misaligned"]] == [("bgr", True)]


def aligned(root, length, late, steps):
    write_episodes(root, 1, scene, length)
    save(root / "drawn.mp4", levels(lambda level: 0.9 * level)(retimed(lambda step: step - late)(scene(length))))
    given = study(root, n=[1], chunk=steps, steps=steps, backend={"kind": "recorded", "videos": "drawn.mp4"})
    return outcome(misalignments(given, *rolled_out(given)))


def test_time_is_judged_on_the_frames_past_the_window(tmp_path):
    assert "its frames are 3 steps late" in aligned(tmp_path / "late", 25, late=3, steps=3).message
    honest = aligned(tmp_path / "honest", 25, late=0, steps=3)
    assert honest.passed and not honest.message


def test_clips_that_are_too_short_to_judge_time_are_said_to_be(tmp_path):
    short = aligned(tmp_path, 5, late=3, steps=4)
    assert short.passed and "too short to rule out a shift in time" in short.message


@pytest.mark.parametrize("first", [0, 1])
def test_black_and_noise_are_poor_drawings_and_levels_left_under_one_are_not(rt1, first):
    real = rt1[0][:5]
    for drawn in (
        0 * real,
        [real[0], *(0 * real[1:])],
        np.random.default_rng(0).integers(0, 256, real.shape, np.uint8),
    ):
        assert causes([(real, drawn), (real // 16, real // 16)], first) == []
    assert causes([(real, levels(lambda level: level / 255)(real))], first) == ["colour_range"]


def test_a_conditioning_frame_may_be_blurred_noisy_or_darker_and_still_be_the_real_one(rt1):
    real = rt1[0][:1]
    for change in (HONEST["blurred by 8 px"], HONEST["noisy"], levels(lambda level: 0.85 * level)):
        assert not is_other_picture(thumbnail(real[0]), thumbnail(change(real)[0]))
    assert is_other_picture(thumbnail(real[0]), thumbnail(real[0][::-1]))


@pytest.mark.parametrize("early", [1, 3])
def test_first_step_is_offered_only_for_the_shift_that_it_mends(tmp_path, early):
    message = aligned(tmp_path, 25, late=-early, steps=3).message
    assert f"Raise `start_frame` by {early}" in message and ("first_step" in message) == (early == 1)
