"""3×3 convolution by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016), which takes a quarter of the multiplications.

torch's own CPU convolution is direct, and already near the processor's peak, so fewer operations are the only gain.
Everything here is a matrix product, which needs no compiler, and a batched one, which threads can share.
"""

import math

import numpy as np
import torch
from torch.nn import functional

_INPUT = torch.tensor(
    [
        [4, 0, -5, 0, 1, 0],
        [0, -4, -4, 1, 1, 0],
        [0, 4, -4, -1, 1, 0],
        [0, -2, -1, 2, 1, 0],
        [0, 2, -1, -2, 1, 0],
        [0, 4, 0, -5, 0, 1],
    ]
).float()
_KERNEL = torch.tensor([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
_OUTPUT = torch.tensor([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0], [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]]).float()
_BAND_TILES = 160


def transformed(weight: torch.Tensor) -> torch.Tensor:
    """An out × in × 3 × 3 weight as 36 matrices of in × out."""
    return (torch.kron(_KERNEL, _KERNEL) @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(36, weight.shape[1], -1)


def convolve_relu(signal: torch.Tensor, kernels: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """`relu(conv2d(signal, weight, bias, padding=1))` for a channels-last signal, given `transformed(weight)`.

    It goes a band of tiles at a time, so that the transforms stay in the processor's cache.
    """
    pixels = signal.permute(0, 2, 3, 1)
    count, height, width, channels = pixels.shape
    down, across = math.ceil(height / 4), math.ceil(width / 4)
    # numpy asks for huge pages and torch does not. Faulting in small ones is a fifth of the first layer's time.
    result = torch.from_numpy(np.empty((count, down, 4, across, 4, len(bias)), np.float32))
    rows = math.ceil(down / max(1, round(count * down * across / _BAND_TILES)))
    for first in range(0, down, rows):
        place = result[:, first : first + rows]
        top, bottom = 4 * first - 1, 4 * (first + place.shape[1]) + 1
        margins = (0, 0, 1, 4 * across + 1 - width, max(0, -top), max(0, bottom - height))
        band = functional.pad(pixels[:, max(0, top) : bottom], margins)
        tall = _INPUT @ band.flatten(2).unfold(1, 6, 4).transpose(2, 3)
        tiles = tall.unflatten(3, (-1, channels)).unfold(3, 6, 4).permute(2, 5, 0, 1, 3, 4).reshape(6, 6, -1)
        products = torch.bmm((_INPUT @ tiles).view(36, -1, channels), kernels)
        outputs = _OUTPUT @ (_OUTPUT @ products.view(6, 6, -1)).transpose(0, 1)
        torch.add(outputs.view(4, 4, count, -1, across, len(bias)).permute(2, 3, 1, 4, 0, 5), bias, out=place).relu_()
    return result.view(count, 4 * down, 4 * across, -1)[:, :height, :width].permute(0, 3, 1, 2)
