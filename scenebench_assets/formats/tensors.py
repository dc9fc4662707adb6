"""The tensors of a `.safetensors` or `.pt` file, as views of its bytes. Nothing in it is run."""

import functools
import math
import os
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
import orjson

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.damage import damaged
from scenebench_assets.formats.torch_pickle import Placement, counts, placements

_TYPES = {
    "bfloat16": ("BF16", "<u2"),
    "float16": ("F16", "<f2"),
    "float32": ("F32", "<f4"),
    "float64": ("F64", "<f8"),
    "bool": ("BOOL", "u1"),
    "uint8": ("U8", "u1"),
    "int8": ("I8", "i1"),
    "int16": ("I16", "<i2"),
    "int32": ("I32", "<i4"),
    "int64": ("I64", "<i8"),
}
_BY_CODE = {code: name for name, (code, _) in _TYPES.items()}
_KINDS = {name: np.dtype(kind) for name, (_, kind) in _TYPES.items()}
_INFINITY = {"bfloat16": 0x7F80, "float16": 0x7C00}
_HEADER_BYTES = 1 << 20
_ZIP_ENTRY = struct.Struct("<4s6xH12xIHHH8xI")


class Tensor(NamedTuple):
    dtype: str
    raw: np.ndarray
    """Its values, or for bfloat16 their bits."""
    stored_bytes: int
    """More than `raw` takes, if a slice was saved with all of the tensor that it was cut from."""

    def is_finite(self) -> bool:
        if self.dtype not in _INFINITY:
            return not self.non_finite().any()
        # Infinities and NaNs are the largest bit patterns of each sign.
        bits, infinity = self.raw.ravel("K").view(np.uint16), _INFINITY[self.dtype]
        signed, largest = bits.view(np.int16), np.maximum.reduce
        return not bits.size or (int(largest(signed)) < infinity and int(largest(bits)) < 0x8000 + infinity)

    def non_finite(self) -> np.ndarray:
        """True at each NaN or infinity."""
        bits = _INFINITY.get(self.dtype)
        return self.raw.view(np.uint16) & bits == bits if bits else ~np.isfinite(self.raw)

    def values(self) -> np.ndarray:
        return (self.raw.astype(np.uint32) << 16).view(np.float32) if self.dtype == "bfloat16" else self.raw


def read_tensors(path: Path | str) -> dict[str, Tensor]:
    """By name. A `.pt` file that is one bare tensor gives it the name ``."""
    try:
        # Each system call hands the interpreter to another thread, and a file object would add two.
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))
        try:
            if (size := os.fstat(descriptor).st_size) > limits.TENSOR_BYTES:
                raise InputError(f"tensor files are limited to {limits.TENSOR_BYTES:,} bytes")
            data = os.read(descriptor, size)
        finally:
            os.close(descriptor)
        return parse_tensors(data, "." + str(path).rpartition(".")[2])
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    except InputError as error:
        raise damaged(str(error), path) from error


def parse_tensors(data: bytes, suffix: str) -> dict[str, Tensor]:
    try:
        tensors = _safetensors(data) if suffix == ".safetensors" else _torch(data)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, struct.error) as error:
        raise InputError(f"this {suffix} file is damaged: {error}") from error
    # Views may repeat their bytes any number of times.
    if sum(tensor.raw.nbytes for tensor in tensors.values()) > limits.TENSOR_BYTES:
        raise InputError(f"tensors are limited to {limits.TENSOR_BYTES:,} bytes")
    return tensors


def _view(stored: memoryview, name: str, place: Placement) -> Tensor:
    kind = _KINDS[place.dtype]
    # NumPy checks the bounds of every buffer but an empty one.
    if (needed := _reach(place) * kind.itemsize) > len(stored):
        raise InputError(f"the tensor `{name}` needs {needed:,} bytes, and has {len(stored):,}")
    strides = None if place.strides is None else [stride * kind.itemsize for stride in place.strides]
    raw = np.ndarray(place.shape, kind, stored, place.offset * kind.itemsize, strides)
    return Tensor(place.dtype, raw, len(stored))


@functools.lru_cache(256)
def _reach(place: Placement) -> int:
    """How many stored values a tensor needs."""
    if place.strides is None or not all(place.shape):
        return math.prod(place.shape)
    return place.offset + sum((size - 1) * stride for size, stride in zip(place.shape, place.strides, strict=True)) + 1


def _safetensors(data: bytes) -> dict[str, Tensor]:
    (length,) = struct.unpack_from("<Q", data)
    if length > min(_HEADER_BYTES, len(data) - 8):
        raise InputError("this .safetensors file is cut short, or its header is damaged")
    body, tensors, reached = memoryview(data)[8 + length :], {}, 0
    for (start, end), name, place in _entries(data[8 : 8 + length]):
        if start != reached or end > len(body):
            raise InputError(f"the header puts `{name}` at bytes {start:,} to {end:,}, of {len(body):,} in the file")
        tensors[name] = tensor = _view(body[start:end], name, place)
        if tensor.raw.nbytes != end - start:
            raise InputError(f"the tensor `{name}` needs {tensor.raw.nbytes:,} bytes, and has {end - start:,}")
        reached = end
    if reached != len(body):
        raise InputError(f"the header accounts for {reached:,} bytes, and the file has {len(body):,}")
    return tensors


@functools.lru_cache(16)
def _entries(header: bytes) -> list[tuple[list[int], str, Placement]]:
    return sorted(
        (entry["data_offsets"], name, Placement(_BY_CODE[entry["dtype"]], counts(entry["shape"])))
        for name, entry in orjson.loads(header).items()
        if name != "__metadata__"
    )


def _members(data: bytes) -> dict[bytes, tuple[int, int]]:
    """The place and size of each file in a zip archive. `zipfile` takes as long over this as the rest of a scan."""
    count, at = struct.unpack_from("<10xH4xI2x", data, data.rindex(b"PK\x05\x06", max(0, len(data) - (1 << 16))))
    members = {}
    for _ in range(count):
        mark, compression, size, name_bytes, extra_bytes, note_bytes, place = _ZIP_ENTRY.unpack_from(data, at)
        if mark != b"PK\x01\x02" or compression:
            raise InputError("this .pt file is damaged, or was compressed after torch.save wrote it")
        at += _ZIP_ENTRY.size
        members[data[at : at + name_bytes].partition(b"/")[2]] = (place, size)
        at += name_bytes + extra_bytes + note_bytes
    return members


def _torch(data: bytes) -> dict[str, Tensor]:
    try:
        members = _members(data)
    except ValueError as error:
        raise InputError("this .pt file is cut short, damaged, or from a torch older than 1.6") from error

    def content(name: str) -> memoryview:
        place, size = members[name.encode()]
        mark, name_bytes, extra_bytes = struct.unpack_from("<4s22xHH", data, place)
        if mark != b"PK\x03\x04":
            raise InputError("this .pt file is damaged")
        start = place + 30 + name_bytes + extra_bytes
        return memoryview(data)[start : start + size]

    if len(pickled := content("data.pkl")) > _HEADER_BYTES:
        raise InputError(f"the index of a .pt file is limited to {_HEADER_BYTES:,} bytes")
    if b"byteorder" in members and content("byteorder") != b"little":
        raise InputError("this .pt file is not little-endian")
    return {
        name: _view(content(f"data/{place.key}"), name, place) for name, place in placements(bytes(pickled)).items()
    }
