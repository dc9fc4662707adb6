"""The lpips package, as the reference. Its own loader fails on current torch, so both sets of weights are put in."""

import warnings


def reference(net, weights=None):
    """A function from two RGB `uint8` frames to their LPIPS."""
    import lpips
    import torch

    from scenebench_assets.models.lpips import backbone_weights, linear_weights

    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model = lpips.LPIPS(net=net, pretrained=False, pnet_rand=True, verbose=False)
    backbone = backbone_weights(net, weights)
    model.net.load_state_dict({name: backbone["features." + name.split(".", 1)[1]] for name in model.net.state_dict()})
    assert not model.load_state_dict(linear_weights(net), strict=False).unexpected_keys

    def distance(first, second):
        with torch.no_grad():
            return float(model(lpips.im2tensor(first), lpips.im2tensor(second)))

    return distance
