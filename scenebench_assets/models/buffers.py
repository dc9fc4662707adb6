"""CPU tensors that reuse each other's memory.

torch's own large ones come as new pages, and faulting those in is a quarter of VGG's time. Its smaller ones leave
holes in the heap that add up to hundreds of MB.
"""

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np
import torch

_MAPPED_BYTES = 1 << 25
"""Below this, malloc reuses memory itself."""
_ROUNDED_BYTES = 1 << 24
"""So that a frame's features and its first layers, which differ a little in size, can swap places."""
_CACHE_LINE = 64
_spare: deque[np.ndarray] = deque(maxlen=3)


def recycled(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    """Like `torch.empty`. Its memory is lent again once the tensor and all its views are gone."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8) if size < _MAPPED_BYTES else _large(size + _CACHE_LINE)
    lent = memory[-memory.ctypes.data % _CACHE_LINE :][:size]
    if size >= _MAPPED_BYTES:
        weakref.finalize(lent, _spare.append, memory)
    return torch.from_numpy(lent).view(dtype).view(shape)


def several(*shapes: tuple[int, ...]) -> list[torch.Tensor]:
    """Tensors in one allocation."""
    sizes = [math.prod(shape) for shape in shapes]
    return [part.view(shape) for part, shape in zip(recycled(sum(sizes)).split(sizes), shapes, strict=True)]


def _large(size: int) -> np.ndarray:
    with suppress(IndexError):
        if len(memory := _spare.pop()) >= size:
            return memory
    return np.empty(size + -size % _ROUNDED_BYTES, np.uint8)
