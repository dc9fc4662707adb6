from dataclasses import replace

import numpy as np
import pytest

from scenebench_assets.demo.scene import CAMERAS, OUTCOMES, Scene, Thing, container, pick_and_place, render


@pytest.mark.parametrize("outcome", OUTCOMES)
@pytest.mark.parametrize("steps", [24, 96])
def test_the_target_ends_in_the_bowl_only_in_a_success(outcome, steps):
    for seed in range(25):
        episode = pick_and_place(seed, outcome, steps)
        assert len(episode.scenes) == len(episode.phases) == steps
        assert (container(episode.scenes[-1], episode.target) == episode.destination) == episode.success
        assert any(scene.held for scene in episode.scenes) == (outcome in ("success", "drop"))


def test_a_box_hides_a_cube_from_one_camera():
    cube = Thing("cube", "cube", "red", (0.45, 0.0, 0.0))
    open_view = Scene((cube,), gripper=(0.3, 0.3, 0.3))
    hidden = replace(open_view, things=(cube, Thing("box", "box", "brown", (0.52, 0.065, 0.0), yaw=0.75)))
    view = render(open_view, "exterior_left")
    red = (view.rgb[..., 0] > 2 * view.rgb[..., 2].astype(int)) & (view.rgb[..., 1] < 80)
    assert view.pixels["cube"] == pytest.approx(red.sum(), rel=0.3)
    assert render(hidden, "exterior_left").pixels["cube"] == 0
    assert render(hidden, "exterior_right").pixels["cube"] > 50


@pytest.mark.parametrize("camera", CAMERAS)
def test_pictures_follow_the_seed(camera):
    first, again, other = (render(pick_and_place(seed).scenes[30], camera, (64, 48)).rgb for seed in (1, 1, 2))
    assert first.shape == (48, 64, 3)
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
