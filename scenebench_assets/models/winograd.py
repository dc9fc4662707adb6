"""3×3 convolution by Winograd's F(4×4, 3×3) (Lavin and Gray, 2016), which takes a quarter of the multiplications.

torch's own CPU convolution is direct, and already near the processor's peak, so fewer operations are the only gain.
The products are 1×1 convolutions for oneDNN: `bmm` goes to MKL, which runs at half the speed on AMD's AVX-512.
"""

import functools
import math
from collections.abc import Iterator

import torch
from torch.nn import functional

from scenebench_assets.models.buffers import recycled, several

SUITS_PROCESSOR = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")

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
_BAND_TILES, _BAND_ROWS = 480, 16
_FEWEST_CHANNELS = 16
"""With fewer, such as red, green and blue, the transforms cost more than the products they save."""
_SIX_GROUPS = ([0, 0], [1, 1], [1, 1], 6)
"""Padding, stride, dilation and groups."""


class Convolution:
    """`relu(conv2d(image, weight, bias, padding=1))`, for an image of height × width × channels."""

    def __init__(self, weight: torch.Tensor, bias: torch.Tensor) -> None:
        self._weight, self._bias = weight, bias
        # Of a tile's 36 products, this one is added once to each of its outputs.
        biases = bias.new_zeros(6, 6, len(bias))
        biases[1, 1] = bias
        self._biases = biases.flatten(1)
        self._kernels = functools.lru_cache(1)(self._packed)

    def __call__(self, image: torch.Tensor) -> torch.Tensor:
        """Overwrites the image if the result has its shape. Rows go in bands that stay in the processor's cache."""
        height, width, channels = image.shape
        result = image if channels == len(self._bias) else recycled(height, width, len(self._bias))
        top = 0
        for band in self._tiled(image) if channels >= _FEWEST_CHANNELS else self._direct(image):
            torch.clamp_min(band[: height - top, :width], 0, out=result[top : top + len(band)])
            top += len(band)
        return result

    def _direct(self, image: torch.Tensor) -> Iterator[torch.Tensor]:
        padded = functional.pad(image, (0, 0, 1, 1, 1, 1))[None].permute(0, 3, 1, 2)
        for top in range(0, len(image), _BAND_ROWS):
            band = functional.conv2d(padded[:, :, top : top + _BAND_ROWS + 2], self._weight, self._bias)
            yield band[0].permute(1, 2, 0)

    def _tiled(self, image: torch.Tensor) -> Iterator[torch.Tensor]:
        height, width, channels = image.shape
        # With a column of zeros between them, all of a band's rows can be cut into tiles as one.
        down, across = math.ceil(height / 4), width // 4 + 1
        # Bands are equal, so that one packing of the weights fits them all.
        rows = math.ceil(down / max(1, round(down * across / _BAND_TILES)))
        kernels, tiles, outputs = self._kernels(rows * across), rows * across, len(self._bias)
        padded, tall, spread, wide, band = several(
            (4 * rows + 2, 4 * across, channels),
            (24 * tiles + 2, channels),
            (tiles, 6, channels),
            (6, tiles, 4, outputs),
            (4 * rows, 4 * across, outputs),
        )
        padded[:] = tall[-2:] = 0
        parts = list(zip(_tiles(tall).chunk(6), kernels, self._biases, wide, strict=True))
        for top in range(0, height, len(band)):
            inside = image[top : top + len(band) + 1]
            # The row above may be overwritten in the image by now.
            padded[0] = padded[-2]
            padded[1 : 1 + len(inside), 1 : 1 + width] = inside
            padded[1 + len(inside) :] = 0
            _times(_INPUT, _tiles(padded.flatten(1)), tall[:-2].view(6, rows, -1).transpose(0, 1))
            for part, kernel, bias, place in parts:
                inputs = _times(_INPUT, part, spread).view(1, 1, tiles, -1).permute(0, 3, 1, 2)
                products = torch.ops.mkldnn._convolution_pointwise(inputs, kernel, bias, *_SIX_GROUPS, "none", [], "")
                _times(_OUTPUT, products.permute(0, 2, 3, 1).view(tiles, 6, -1), place)
            _times(_OUTPUT, wide.view(6, rows, -1).transpose(0, 1), band.view(rows, 4, -1))
            yield band

    def _packed(self, tiles: int) -> list[torch.Tensor]:
        """The weights for each row of a tile, laid out as oneDNN wants them for this many tiles."""
        outputs, channels = self._weight.shape[:2]
        taps, shape = self._weight.permute(0, 2, 3, 1).flatten(1, 2), [1, 6 * channels, 1, tiles]
        # One place for all six, since the heap would keep a hole for each.
        row, packed = recycled(6, outputs, channels, 1, 1), []
        for matrix in torch.kron(_KERNEL, _KERNEL).chunk(6):
            _times(matrix, taps, row.flatten(2).transpose(0, 1))
            packed.append(torch.ops.mkldnn._reorder_convolution_weight(row.flatten(0, 1), *_SIX_GROUPS, shape))
        return packed


def works() -> bool:
    """Whether torch's two private oneDNN operators are there, and still give what its public convolution does."""
    weight = torch.arange(_FEWEST_CHANNELS * 18.0).sin().view(2, -1, 3, 3)
    image, bias = torch.arange(_FEWEST_CHANNELS * 35.0).cos().view(5, 7, -1), torch.ones(2)
    direct = functional.conv2d(image.permute(2, 0, 1), weight, bias, padding=1).relu().permute(1, 2, 0)
    try:
        return torch.allclose(Convolution(weight, bias)(image), direct, atol=1e-3)
    except AttributeError, RuntimeError, TypeError:
        return False


def _tiles(rows: torch.Tensor) -> torch.Tensor:
    """Six rows at a time, from every fourth."""
    return rows.unfold(0, 6, 4).mT


def _times(matrix: torch.Tensor, batch: torch.Tensor, out: torch.Tensor) -> torch.Tensor:
    return torch.bmm(matrix.expand(len(batch), -1, -1), batch, out=out)
