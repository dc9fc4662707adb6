import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.schema import validated
from scenebench_assets.core.work import WorkContext
from scenebench_assets.world_model import (
    schemas,
    videos,
    wm_control,
    wm_episodes,
    wm_frame_metrics,
    wm_horizon,
    wm_rollouts,
    wm_seed_signal,
    wm_seed_spread,
    wm_videos,
)
from scenebench_assets.world_model.horizon import improvement
from scenebench_assets.world_model.regrounding import predicted_frames
from scenebench_assets.world_model.seeds import auroc
from scenebench_assets.world_model.study import rows
from scenebench_assets_tests.models.lpips_package import reference
from scenebench_assets_tests.videos import read_frames
from scenebench_assets_tests.world_model.small_models import fades, follow, ignores_actions
from scenebench_assets_tests.world_model.studies import (
    failed,
    python,
    rolled_out,
    save,
    study,
    textured,
    write_episodes,
)


def sliding(root, count=1, size=(32, 32)):
    """Episode k slides k + 1 pixels a step."""

    def frames(length, number):
        return textured(length * (number + 1), number, size)[:: number + 1]

    write_episodes(root, count, frames, actions=lambda number: [[number + 1, 0]] * 16)


def scored(given):
    return validated(schemas.WmFrameMetrics, wm_frame_metrics(given, *rolled_out(given)).frame)


def test_each_step_is_scored_on_the_view_against_its_own_real_frame_and_anchor(tmp_path, alexnet):
    sliding(tmp_path, size=(48, 64))
    given = study(tmp_path, n=[1, 3], view=[8, 4, 40, 32], lpips_weights=alexnet, backend=python(fades))
    lpips, metrics = reference("alex", alexnet), scored(given).set_index(["n", "step"])
    real = [frame[4:36, 8:48] for frame in textured(17, size=(48, 64))]
    assert len(metrics) == 32
    for rollout in rows(rolled_out(given)[1]):
        for step, frame in enumerate(predicted_frames(given, rollout), 1):
            anchor = max(fed for fed in range(0, 16, 2 * rollout.n) if fed < step)
            for suffix, other in {"": frame[4:36, 8:48], "_persistence": real[anchor]}.items():
                pair = real[step], other
                expected = [lpips(*pair), peak_signal_noise_ratio(*pair), structural_similarity(*pair, channel_axis=2)]
                found = metrics.loc[(rollout.n, step), [name + suffix for name in ("lpips", "psnr", "ssim")]]
                assert found.tolist() == pytest.approx(expected, abs=1e-5)


def test_each_distinct_frame_passes_the_backbone_once_and_never_again(tmp_path, alexnet, backbone_passes):
    sliding(tmp_path)
    settings = {"lpips_weights": alexnet, "backend": python(fades)}
    first = scored(study(tmp_path, **settings))
    # Two frames in each of 20 chunks, and 17 real ones.
    assert len(backbone_passes) == 20 * 2 + 17
    backbone_passes.clear()
    assert scored(study(tmp_path, **settings)).equals(first) and not backbone_passes
    scored(study(tmp_path, n=[1, 2, 3, 4, 6, 8], **settings))
    # Two more chunks, their real frames, and the one that they start from.
    assert len(backbone_passes) == 4 + 4 + 1


def test_a_perfect_prediction_of_a_still_scene_stays_finite(tmp_path, alexnet):
    write_episodes(tmp_path, frames=lambda count, _: textured(1, size=(44, 32)) * count)
    save(tmp_path / "p.mp4", [textured(1, size=(44, 32))[0][:32]] * 16)
    given = study(tmp_path, n=[1], chunk=5, lpips_weights=alexnet, backend={"kind": "recorded", "videos": "p.mp4"})
    metrics = scored(given)
    assert metrics[["lpips", "psnr", "ssim"]].drop_duplicates().to_numpy().tolist() == [[0, 100, 1]]
    table = validated(schemas.WmHorizon, wm_horizon(given.settings, metrics).frame)
    assert table["step"].tolist() == [5, 10, 15, 16] and table["improvement"].isna().all()


def test_the_horizon_is_of_means_over_episodes_and_names_how_long_persistence_is_beaten(tmp_path):
    model = {"a": [0.1, 0.1, 0.5, 0.1], "b": [0.1, 0.5, 0.5, 0.1], "c": [0.13, 0.3, 0.6, 0.1]}
    records = [
        {"episode_id": name, "n": 3, "seed": seed, "step": 2 * place, "lpips": value + shift, "lpips_persistence": 0.4}
        for name, values in model.items()
        for place, value in enumerate(values, 1)
        for seed, shift in ({0: -0.05, 1: 0.05} if name == "a" else {0: 0}).items()
    ]
    metrics = pd.DataFrame(records).assign(psnr=1.0, ssim=1.0, psnr_persistence=1.0, ssim_persistence=1.0)
    built = wm_horizon(study(tmp_path, steps=8, fps=2).settings, metrics, n_planned=4)
    assert built.frame["horizon_s"].tolist() == [1, 2, 3, 1]
    assert built.frame["improvement"].tolist() == pytest.approx([0.725, 0.25, -1 / 3, 0.75])
    assert built.frame[["n_episodes", "n_failed"]].iloc[0].tolist() == [3, 1]
    assert built.facts["beats_persistence_s"] == 1


@pytest.mark.parametrize("count", [2, 3, 6, 32])
@pytest.mark.parametrize(("still_share", "floor"), [(0, 0), (0.5, 0), (0, 0.5)])
def test_the_improvements_interval_covers_the_truth(count, still_share, floor):
    rng = np.random.default_rng(0)
    persistence = rng.gamma(2, 0.2, (2000, count)) * np.where(rng.random((2000, count)) < still_share, 0.01, 1)
    model = 0.6 * (floor * 0.4 + (1 - floor) * persistence * rng.gamma(9, 1 / 9, persistence.shape))
    _, low, high = np.array([improvement(*pair) for pair in zip(model, persistence, strict=True)]).T
    assert np.mean((low > 0.4) | (high < 0.4)) < 0.06
    assert count < 32 or np.mean(low > 0) > 0.95


def test_one_moving_episode_among_still_ones_bounds_nothing():
    gain, low, high = improvement(np.array([0.1, 0, 0, 0]), np.array([0.4, 0, 0, 0]))
    assert gain == 0.75 and np.isnan(low) and high == 1


def test_a_model_that_is_far_worse_is_shown_to_be_however_little_some_episodes_move():
    model = np.array([0.669, 0.572, 0.543, 0.674, 0.498, 0.638, 0.615])
    persistence = np.array([0.003, 0.047, 0.293, 0.235, 0.027, 0.076, 0.003])
    gain, low, high = improvement(model, persistence)
    assert gain == pytest.approx(-5.15, abs=0.01) and np.isnan(low) and gain < high < 0


def test_auroc_is_the_mann_whitney_statistic_with_an_interval_that_covers():
    rng = np.random.default_rng(0)
    positive, negative = rng.integers(0, 6, 20) + 1.0, rng.integers(0, 6, 12) + 0.0
    assert auroc(positive, negative)[0] == pytest.approx(mannwhitneyu(positive, negative).statistic / 240)
    area, low, high = auroc(np.ones(5), np.zeros(5))
    assert area == high == 1 and 0.5 < low < 0.8
    _, low, high = np.array([auroc(rng.normal(1, 1, 16), rng.normal(0, 1, 16)) for _ in range(600)]).T
    assert 0.93 < np.mean((low <= 0.7602) & (high >= 0.7602)) < 0.98


def test_spread_is_the_mean_distance_between_final_frames(tmp_path, alexnet):
    sliding(tmp_path)
    given = study(tmp_path, n=[8], seeds=[0, 1, 2], lpips_weights=alexnet, backend=python(fades))
    rollouts = rolled_out(given)[1]
    a, b, c = (list(predicted_frames(given, rollout))[-1] for rollout in rows(rollouts))
    lpips, spread = reference("alex", alexnet), validated(schemas.WmSeedSpread, wm_seed_spread(given, rollouts).frame)
    assert spread["spread"].item() == pytest.approx((lpips(a, b) + lpips(a, c) + lpips(b, c)) / 3, abs=1e-5)


def test_spread_is_tried_as_a_signal_of_both_kinds_of_failure():
    spread = pd.DataFrame({"episode_id": list("abcde"), "n": 1, "spread": [0.1, 0.2, 0.3, 0.4, None]})
    verdicts = spread.assign(
        success=[True, True, False, False, True],
        verdict=["object_lost", "match", None, "match", "match"],
        source="human",
    )
    signal = validated(schemas.WmSeedSignal, wm_seed_signal(spread, verdicts).frame).set_index("target")
    assert signal[["n_positive", "n_negative", "n_unknown", "auroc"]].T.to_dict("list") == {
        "episode_failed": [2, 2, 1, 1],
        "model_wrong": [1, 2, 2, 0],
    }


def test_a_model_is_not_called_right_while_a_seed_has_no_verdict():
    spread = pd.DataFrame({"episode_id": list("abc"), "n": 1, "spread": [0.1, 0.2, 0.3]})
    verdicts = pd.concat([spread] * 2).assign(
        success=True, verdict=["match", "match", "no_match", "match", None, None], source="human"
    )
    signal = wm_seed_signal(spread, verdicts).frame.set_index("target")
    assert signal.loc["model_wrong", ["n_positive", "n_negative", "n_unknown"]].tolist() == [1, 1, 1]


@pytest.mark.parametrize(("function", "listens"), [(fades, True), (ignores_actions, False)])
def test_the_control_tells_whether_a_model_ignores_its_actions(tmp_path, alexnet, function, listens):
    sliding(tmp_path, 4)
    given = study(tmp_path, n=[4], chunk=4, control=True, lpips_weights=alexnet, backend=python(function))
    episodes, metrics = rolled_out(given)[0], scored(given)
    built = wm_control(given, episodes, metrics)
    table = validated(schemas.WmControl, built.frame)
    assert list(failed(built)) == ([] if listens else ["listens_to_actions"])
    assert (
        sorted(table["actions_from"]) == list(table["episode_id"])
        and (table["actions_from"] != table["episode_id"]).all()
    )
    with pytest.raises(InputError, match="two episodes with different actions"):
        wm_control(given, episodes[:1], metrics)


def test_the_comparison_video_shows_ticks_and_the_gripper_on_one_clock(tmp_path):
    write_episodes(tmp_path, actions=lambda _: np.column_stack([np.arange(16), np.arange(16) >= 12]))
    given = study(tmp_path, n=[2, 8], backend=python(follow))
    frames = np.array(list(read_frames(*wm_videos(given, *rolled_out(given)).files)), int)
    real, short, long = np.array_split(frames, 3, axis=2)

    def showing(colour, row):
        return np.abs(row - colour).max(axis=1) < 70

    assert [
        int(np.diff(showing(videos.BLUE, panel[2, -20]), prepend=False).sum()) // 2 for panel in (real, short, long)
    ] == [0, 4, 1]
    strip = real[0, -9]
    assert showing(videos.GREEN, strip).sum() / showing(videos.RED, strip).sum() == pytest.approx(3, abs=0.4)
    assert np.abs(np.array([panel[:, 100, 100, 0] for panel in (real, short, long)]) - np.arange(17)).max() <= 3


def test_all_heavy_work_can_be_sent_to_another_machine(tmp_path, alexnet):
    class Pickling(WorkContext):
        def map(self, function, items, label, **_):
            return (pickle.loads(pickle.dumps(partial(function, item)))() for item in items)

    sliding(tmp_path, 2)
    given = study(tmp_path, n=[8], seeds=[0, 1], control=True, lpips_weights=alexnet, backend=python(fades))
    work = Pickling()
    episodes = wm_episodes(given, work=work).frame
    rollouts = wm_rollouts(given, episodes, work).frame
    metrics = wm_frame_metrics(given, episodes, rollouts, work).frame
    others = (
        wm_seed_spread(given, rollouts, work),
        wm_videos(given, episodes, rollouts, work),
        wm_control(given, episodes, metrics, work),
    )
    assert [len(metrics), *(len(built.frame.dropna(axis=1, how="all").dropna()) for built in others)] == [64, 2, 2, 2]
