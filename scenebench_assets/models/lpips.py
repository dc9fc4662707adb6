"""LPIPS v0.1 (Zhang et al., 2018), split so that a frame's features are computed once however often it is compared.

Importing this module imports torch.
"""

import functools
import importlib.util
import io
import pickle
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

import httpx
import numpy as np
import safetensors
import torch
from torch.nn import functional

from scenebench_assets.core.digests import stamp
from scenebench_assets.core.errors import InputError, ServiceError
from scenebench_assets.models import winograd
from scenebench_assets.models.buffers import recycled

type Features = list[torch.Tensor]
"""Positions × channels for each of the five layers, scaled so that LPIPS sums their mean squared distances.

They are computed in float32 and stored in float16, which halves their memory and moves LPIPS by 1e-6 to 2e-5.
"""

VGG_REPOSITORY = "timm/vgg16.tv_in1k"
SMALLEST_SIDE_PX = {"alex": 31, "vgg": 16}
_SHIFT, _SCALE = (-0.030, -0.088, -0.188), (0.458, 0.448, 0.450)
_BATCH_PIXELS = 1 << 17
_BLOCK = 1 << 17
_LARGE = range(1 << 13, sys.maxsize)
_MOST_FEATURES_A_PIXEL = 64 + 128 // 4 + 256 // 16 + 512 // 64 + 512 // 256
_LINEAR_SHA256 = {
    "alex": "df73285e35b22355a2df87cdb6b70b343713b667eddbda73e1977e0c860835c0",
    "vgg": "a78928a0af1e5f0fcb1f3b9e8f8c3a2a5a3de244d830ad5c1feddc79b8432868",
}


@dataclass(frozen=True)
class _Layer:
    """Convolutions, by their place in torchvision's `features`, whose last output LPIPS compares."""

    convolutions: tuple[int, ...]
    kernel: int = 3
    stride: int = 1
    padding: int = 1
    pool: int = 0
    """The window of the max-pooling that follows."""
    winograd_px: range = range(0)
    """The sizes of frame for which it convolves by Winograd's method. Smaller ones gain more from being batched."""


_LAYERS = {
    "alex": (_Layer((0,), 11, 4, 2, pool=3), _Layer((3,), 5, 1, 2, pool=3), _Layer((6,)), _Layer((8,)), _Layer((10,))),
    "vgg": (
        *(_Layer(places, pool=2, winograd_px=_LARGE) for places in ((0, 2), (5, 7), (10, 12, 14), (17, 19, 21))),
        # Its transformed weights take 113 MB, which the features of the largest frames need more.
        _Layer((24, 26, 28), winograd_px=range(_LARGE.start, 1 << 18)),
    ),
}


class Lpips:
    """Runs in float32, on CUDA where there is one. Frames are RGB `uint8`, and all of one size."""

    def __init__(self, net: str, backbone: dict[str, torch.Tensor]) -> None:
        self.net = net
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        # Copies, so that the file they came from is unmapped.
        self._weights = {
            place: (
                backbone[f"features.{place}.weight"].to(self._device, torch.float32, memory_format=torch.channels_last),
                backbone[f"features.{place}.bias"].to(self._device, torch.float32, copy=True),
            )
            for layer in _LAYERS[net]
            for place in layer.convolutions
        }
        by_winograd = self._device.type == "cpu" and winograd.SUITS_PROCESSOR and winograd.works()
        self._winograd = {
            place: (winograd.Convolution(*self._weights[place]), layer.winograd_px)
            for layer in _LAYERS[net]
            for place in layer.convolutions
            if layer.winograd_px and by_winograd
        }
        self._channel_scales = [weight.flatten().sqrt().to(self._device) for weight in linear_weights(net).values()]
        self._shift, self._scale = torch.tensor(_SHIFT).to(self._device), torch.tensor(_SCALE).to(self._device)

    def features(self, frames: Sequence[np.ndarray]) -> Iterator[Features]:
        """Large frames go one at a time, since VGG's features take 245 bytes a pixel. Small ones are batched."""
        if not frames:
            return
        height, width, _ = frames[0].shape
        if min(height, width) < (least := SMALLEST_SIDE_PX[self.net]):
            raise InputError(f"LPIPS with {self.net} needs a view of {least} pixels a side, not {width}×{height}")
        fast = {place: convolve for place, (convolve, sizes) in self._winograd.items() if height * width in sizes}
        size = 1 if fast else max(1, _BATCH_PIXELS // (height * width))
        for start in range(0, len(frames), size):
            yield from map(list, zip(*self._layers(np.stack(frames[start : start + size]), fast), strict=True))

    @torch.inference_mode()
    def distance(self, first: Features, second: Features) -> float:
        total = torch.zeros((), dtype=torch.float64, device=self._device)
        for ours, theirs in zip(first, second, strict=True):
            for left, right in zip(_blocks(ours), _blocks(theirs), strict=True):
                difference = left.float().sub_(right.float()).flatten()
                total.add_(difference @ difference, alpha=1 / len(ours))
        return float(total)

    @torch.inference_mode()
    def _layers(self, batch: np.ndarray, fast: dict[int, winograd.Convolution]) -> list[torch.Tensor]:
        pixels = torch.from_numpy(batch).to(self._device, torch.float32)
        signal = ((pixels / 127.5 - 1 - self._shift) / self._scale).permute(0, 3, 1, 2)
        # One allocation, since five would leave the heap hundreds of MB larger.
        free = _empty(pixels, _MOST_FEATURES_A_PIXEL * batch[..., 0].size, dtype=torch.float16)
        layers = []
        # TF32, cuDNN's default, keeps ten bits of each number.
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            for layer, channel_scale in zip(_LAYERS[self.net], self._channel_scales, strict=True):
                for place in layer.convolutions:
                    if place in fast:
                        signal = fast[place](signal[0].permute(1, 2, 0))[None].permute(0, 3, 1, 2)
                    else:
                        signal = functional.conv2d(signal, *self._weights[place], layer.stride, layer.padding).relu_()
                layers.append(_normalized(signal, channel_scale, free[: signal.numel()]))
                free = free[signal.numel() :]
                signal = _pooled(signal, layer.pool) if layer.pool else signal
        return layers


def _empty(like: torch.Tensor, *shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return like.new_empty(shape, dtype=dtype) if like.is_cuda else recycled(*shape, dtype=dtype)


def _pooled(signal: torch.Tensor, window: int) -> torch.Tensor:
    """Max-pooling with a stride of 2. torch's own also works out an index for each value, at twice its size."""
    windows = signal.unfold(2, window, 2).unfold(3, window, 2)
    count, channels, height, width, *_ = windows.shape
    largest = _empty(signal, count, height, width, channels).permute(0, 3, 1, 2).copy_(windows[..., 0, 0])
    for place in range(1, window**2):
        torch.maximum(largest, windows[..., place // window, place % window], out=largest)
    return largest


def _blocks(rows: torch.Tensor) -> Sequence[torch.Tensor]:
    """Pieces whose temporaries stay in the processor's cache, and whose sums are short enough for float32."""
    return rows.split(len(rows) if rows.is_cuda else max(1, _BLOCK // rows[0].numel()))


def _normalized(signal: torch.Tensor, channel_scale: torch.Tensor, into: torch.Tensor) -> torch.Tensor:
    rows = signal.permute(0, 2, 3, 1).flatten(0, 1)
    stored = into.view(rows.shape)
    for block, place in zip(_blocks(rows), _blocks(stored), strict=True):
        length = torch.linalg.vector_norm(block, dim=2, keepdim=True).add_(1e-10)
        place.copy_((block / length).mul_(channel_scale))
    return stored.view(len(signal), -1, signal.shape[1])


def load(net: str, weights: Path | None = None) -> Lpips:
    """The trained metric, kept for the life of the process. `weights` replaces the download of its backbone."""
    return _load(net, weights, stamp(weights) if weights else None)


@functools.lru_cache(maxsize=1)
def _load(net: str, weights: Path | None, _stamp: str | None) -> Lpips:
    return Lpips(net, backbone_weights(net, weights))


def backbone_weights(net: str, weights: Path | None = None) -> dict[str, torch.Tensor]:
    """ImageNet weights under torchvision's names. There is no way to get a random backbone from here."""
    state = _read(weights) if weights else _download(net)
    for layer in _LAYERS[net]:
        for place in layer.convolutions:
            kernel = getattr(state.get(f"features.{place}.weight"), "shape", ())[2:]
            if kernel != (layer.kernel, layer.kernel) or f"features.{place}.bias" not in state:
                raise InputError(f"these are not torchvision's weights for lpips_net = {net!r}", weights)
    return state


def linear_weights(net: str) -> dict[str, torch.Tensor]:
    """The learned weight of each channel, from the lpips package."""
    package = importlib.util.find_spec("lpips")
    path = Path(str(package and package.origin)).parent / "weights" / "v0.1" / f"{net}.pth"
    content = path.read_bytes()
    if sha256(content).hexdigest() != _LINEAR_SHA256[net]:
        raise InputError("this is not the file that lpips 0.1.4 ships. Install that package again", path)
    # The file predates torch's safe format, so it is unpickled, and only because these exact bytes are known.
    return torch.load(io.BytesIO(content), map_location="cpu", weights_only=False)


def _read(path: Path) -> dict[str, torch.Tensor]:
    try:
        if path.suffix != ".safetensors":
            return dict(torch.load(path, map_location="cpu", weights_only=True))
        with safetensors.safe_open(path, "pt") as file:
            names = [name for name in file.keys() if name.startswith("features.")]  # noqa: SIM118
            return {name: file.get_tensor(name) for name in names}
    except (OSError, RuntimeError, EOFError, TypeError, pickle.UnpicklingError, safetensors.SafetensorError) as error:
        raise InputError("this is missing, or neither a .safetensors file nor a plain state dict", path) from error


def _download(net: str) -> dict[str, torch.Tensor]:
    try:
        if net == "vgg":
            from huggingface_hub import hf_hub_download

            return _read(Path(hf_hub_download(VGG_REPOSITORY, "model.safetensors")))
        from torchvision.models import AlexNet_Weights

        return AlexNet_Weights.IMAGENET1K_V1.get_state_dict(progress=False, check_hash=True, weights_only=True)
    except (OSError, RuntimeError, pickle.UnpicklingError, httpx.HTTPError) as error:
        other = "alex" if net == "vgg" else "vgg"
        raise ServiceError(
            f"the LPIPS backbone {net} could not be downloaded ({type(error).__name__}). Set `lpips_weights` to a "
            f'file of torchvision\'s weights for it, or set `lpips_net = "{other}"`, whose values are not comparable'
        ) from error
