import os
import urllib.error
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from scenebench_assets.core.errors import InputError
from scenebench_assets_tests.models.lpips_package import reference
from scenebench_assets_tests.world_model.studies import textured, write_untrained_alexnet


@pytest.fixture
def lpips():
    from scenebench_assets.models import lpips

    return lpips


def distance(metric, first, second):
    return metric.distance(*metric.features([first, second]))


@pytest.mark.slow
def test_the_example_images_have_their_known_scores_as_rgb_in_the_full_range(lpips, shared_data):
    ref, p0, p1 = (
        np.asarray(Image.open(shared_data / "lpips" / f"ex_{name}.png"))[..., :3] for name in ("ref", "p0", "p1")
    )
    metric = lpips.load("vgg")
    assert [distance(metric, ref, p0), distance(metric, ref, p1)] == pytest.approx([0.5686, 0.4217], abs=5e-5)
    # Neither of the usual mistakes, BGR or [0, 1] for [-1, 1], would have given them.
    for mistake in (lambda image: image[..., ::-1], lambda image: image // 2 + 128):
        assert abs(distance(metric, mistake(ref), mistake(p1)) - 0.4217) > 1e-3


@pytest.mark.slow
@pytest.mark.parametrize("net", ["alex", "vgg"])
@pytest.mark.parametrize(("height", "width"), [(67, 93), (131, 157)])
def test_it_agrees_with_the_lpips_package_at_an_awkward_size(lpips, net, height, width, tmp_path):
    weights = write_untrained_alexnet(tmp_path / "alex.safetensors") if net == "alex" else None
    first, *others = (frame[:height, :width] for frame in textured(3, size=(160, 160)))
    theirs, ours = reference(net, weights), lpips.load(net, weights)
    for other in (*others, np.zeros_like(first)):
        assert theirs(first, other) > 1e-3
        assert distance(ours, first, other) == pytest.approx(theirs(first, other), abs=5e-5)


@pytest.mark.parametrize(("channels", "outputs"), [(3, 7), (20, 7), (20, 20)])
def test_winograd_gives_the_direct_convolution_across_bands_and_ragged_edges(channels, outputs):
    import torch

    from scenebench_assets.models import winograd

    if not winograd.SUITS_PROCESSOR:
        pytest.skip("this processor convolves directly")
    assert winograd.works()
    torch.manual_seed(0)
    weight, bias = torch.randn(outputs, channels, 3, 3), torch.randn(outputs)
    convolve = winograd.Convolution(weight, bias)
    for size in [(1, 1), (9, 14), (8, 15), (12, 16), (150, 61), (221, 203), (3, 2500)]:
        image = torch.randn(*size, channels)
        direct = torch.nn.functional.conv2d(image.permute(2, 0, 1), weight, bias, padding=1).relu()
        torch.testing.assert_close(convolve(image), direct.permute(1, 2, 0), atol=1e-3, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("change", ["removed", "other arguments", "other results"])
def test_lpips_is_the_same_where_torchs_private_operators_have_changed(lpips, monkeypatch, change):
    import torch

    def with_other_results(*arguments, real=torch.ops.mkldnn):
        return 2 * real._convolution_pointwise(*arguments)

    weights, frames = lpips.backbone_weights("vgg"), textured(2, size=(96, 96))
    before = distance(lpips.Lpips("vgg", weights), *frames)
    operators = SimpleNamespace()
    if change != "removed":
        operators._reorder_convolution_weight = torch.ops.mkldnn._reorder_convolution_weight
        operators._convolution_pointwise = with_other_results if change == "other results" else torch.ops.aten.relu
    monkeypatch.setattr(torch.ops, "mkldnn", operators)
    assert distance(lpips.Lpips("vgg", weights), *frames) == pytest.approx(before, abs=5e-5)


def test_memory_is_lent_again_only_when_no_view_of_it_is_left():
    from scenebench_assets.models.buffers import recycled

    view = recycled(4, 1 << 22).fill_(1)[2:]
    address = view.untyped_storage().data_ptr()
    others = [recycled(1 << 24).fill_(2) for _ in range(5)]
    assert (view == 1).all() and address not in [other.data_ptr() for other in others]
    del view
    assert recycled(1 << 23).data_ptr() == address


def test_weights_of_another_net_are_refused(lpips, tmp_path):
    with pytest.raises(InputError, match="not torchvision's weights for lpips_net = 'vgg'"):
        lpips.load("vgg", write_untrained_alexnet(tmp_path / "alex.safetensors"))


def test_a_state_dict_is_read_and_a_pickle_is_never_run(lpips, tmp_path):
    import torch

    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    state = lpips.backbone_weights("alex", write_untrained_alexnet(tmp_path / "alex.safetensors"))
    torch.save(state, tmp_path / "alex.pth")
    assert distance(lpips.load("alex", tmp_path / "alex.pth"), *textured(2)) > 0
    torch.save({"features.0.weight": Trap()}, tmp_path / "trap.pth")
    (tmp_path / "cut.pth").write_bytes((tmp_path / "alex.pth").read_bytes()[:5000])
    for name in ("trap.pth", "cut.pth", "absent.pth", "absent.safetensors"):
        with pytest.raises(InputError, match=name):
            lpips.load("alex", tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_without_the_download_the_error_names_both_settings(lpips, monkeypatch):
    from torchvision.models import AlexNet_Weights

    def offline(*_, **__):
        raise urllib.error.URLError("no network")

    monkeypatch.setattr(AlexNet_Weights, "get_state_dict", offline)
    with pytest.raises(InputError, match=r"`lpips_weights`.*`lpips_net = \"vgg\"`"):
        lpips.load("alex")


def test_a_view_too_small_for_the_backbone_is_refused(lpips, tmp_path):
    metric = lpips.load("alex", write_untrained_alexnet(tmp_path / "alex.safetensors"))
    assert distance(metric, *(frame[:31, :31] for frame in textured(2))) > 0
    with pytest.raises(InputError, match="31 pixels a side"):
        distance(metric, *(frame[:30] for frame in textured(2)))


def test_weights_that_were_replaced_with_their_time_kept_are_loaded_again(lpips, tmp_path):
    from safetensors.numpy import load_file, save_file

    path = write_untrained_alexnet(tmp_path / "alex.safetensors")
    before, status = distance(lpips.load("alex", path), *textured(2)), path.stat()
    save_file({name: -weight for name, weight in load_file(path).items()}, path)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert distance(lpips.load("alex", path), *textured(2)) != before
