"""The real video is refused as a prediction, and nothing else is."""

import shutil
from itertools import islice

import numpy as np
import pytest
from PIL import Image, ImageFilter

from scenebench_assets.formats.video import write_video
from scenebench_assets.world_model import wm_rollouts
from scenebench_assets_tests.videos import read_frames
from scenebench_assets_tests.world_model.small_models import slides
from scenebench_assets_tests.world_model.studies import (
    episodes_of,
    failed,
    python,
    save,
    study,
    table,
    textured,
    write_episodes,
    write_project,
)

RECORDED = {"kind": "recorded", "videos": "predicted.mp4"}


def refused(root, backend=RECORDED, **settings):
    given = study(root, n=[1], chunk=16, backend=backend, **settings)
    problem = failed(wm_rollouts(given, episodes_of(given))).get("complete")
    assert problem is None or "this is the real video" in problem
    return problem is not None


@pytest.fixture
def clip(tmp_path, shared_data):
    frames = list(islice(read_frames(shared_data / "rt1_pair/real.mp4"), 17))
    write_episodes(tmp_path, frames=lambda *_: frames)
    return frames


@pytest.mark.parametrize(
    "give",
    [
        shutil.copy,
        lambda real, path: path.symlink_to(real),
        lambda real, path: path.hardlink_to(real),
        lambda real, path: save(path, list(read_frames(real))[1:]),
        lambda real, path: write_video(path, read_frames(real), 15),
    ],
    ids=["copy", "link", "hard link", "no conditioning frame", "re-encoded"],
)
def test_the_real_video_is_refused_however_it_is_given(tmp_path, give):
    write_episodes(tmp_path, frames=textured)
    give(tmp_path / "real/e0.mp4", tmp_path / "predicted.mp4")
    assert refused(tmp_path) and refused(tmp_path)


@pytest.mark.parametrize("crf", [10, 23, 32])
def test_real_footage_is_known_after_encoding(tmp_path, clip, crf):
    write_video(tmp_path / "predicted.mp4", clip, 15, crf=crf)
    assert refused(tmp_path)


def test_good_predictions_pass(tmp_path, clip, shared_data):
    rng = np.random.default_rng(0)
    predictions = {
        "a real model's": islice(read_frames(shared_data / "rt1_pair/predicted.mp4"), 17),
        "nine tenths of the way": (0.9 * frame + 0.1 * clip[0] for frame in clip),
        "noisy": (frame + rng.normal(0, 3, frame.shape) for frame in clip),
        "blurred": (Image.fromarray(frame).filter(ImageFilter.GaussianBlur(1.5)) for frame in clip),
        "brighter": (frame + 4.0 for frame in clip),
        "a step late": [clip[0], *clip[:-1]],
    }
    for name, frames in predictions.items():
        save(tmp_path / "predicted.mp4", [np.clip(frame, 0, 255).round().astype(np.uint8) for frame in frames])
        assert not refused(tmp_path), name


def test_a_still_scene_may_be_predicted_perfectly_but_not_by_its_own_file(tmp_path):
    write_episodes(tmp_path, frames=lambda count, _: textured(1) * count)
    save(tmp_path / "predicted.mp4", textured(1) * 17)
    assert not refused(tmp_path)
    write_video(tmp_path / "predicted.mp4", textured(1) * 17, 15)
    assert not refused(tmp_path)
    assert refused(tmp_path, RECORDED | {"videos": "real/e0.mp4"})


def test_a_view_that_shows_the_truth_is_refused(tmp_path):
    write_episodes(tmp_path, frames=lambda count, _: textured(count, size=(64, 32)))
    real = textured(17, size=(64, 32))
    save(tmp_path / "predicted.mp4", [np.vstack([frame[:32], real[0][32:]]) for frame in real])
    assert refused(tmp_path, view=[0, 0, 32, 32]) and not refused(tmp_path, view=[0, 32, 32, 32])


def test_a_function_that_is_exact_is_scored_with_a_warning(tmp_path):
    write_episodes(tmp_path, frames=textured)
    given = study(tmp_path, n=[8], backend=python(slides))
    assert list(failed(wm_rollouts(given, episodes_of(given)))) == ["no_foresight"]


def test_the_run_fails_and_publishes_no_score(tmp_path, run_project):
    write_episodes(tmp_path, 2, frames=textured)
    backend = RECORDED | {"videos": "real/{episode_id}.mp4"}
    assert not run_project(write_project(tmp_path, n=[8], backend=backend)).ok
    assert table(tmp_path, "wm_horizon").empty and table(tmp_path, "wm_summary")["n_failed"].item() == 2
