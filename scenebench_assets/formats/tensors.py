"""The tensors of a `.safetensors` or `.pt` file, as views of its bytes. Nothing in it is run."""

import functools
import io
import math
import struct
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import orjson

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.torch_pickle import Placement, placements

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
_INFINITY = {"bfloat16": 0x7F80, "float16": 0x7C00}
_HEADER_BYTES = 1 << 20


@dataclass(frozen=True)
class Tensor:
    dtype: str
    raw: np.ndarray
    """Its values, or for bfloat16 their bits."""
    stored_bytes: int
    """More than `raw` takes, if a slice was saved with all of the tensor that it was cut from."""

    def is_finite(self) -> bool:
        if self.dtype not in _INFINITY:
            return bool(np.isfinite(self.raw).all())
        # Infinities and NaNs are the largest bit patterns of each sign.
        positive, negative = (self.raw.view(bits).max(initial=0) for bits in ("<i2", "<u2"))
        return bool(positive < _INFINITY[self.dtype] and negative < 0x8000 + _INFINITY[self.dtype])

    def values(self) -> np.ndarray:
        return (self.raw.astype(np.uint32) << 16).view(np.float32) if self.dtype == "bfloat16" else self.raw


def read_tensors(path: Path) -> dict[str, Tensor]:
    """By name. A `.pt` file that is one bare tensor gives it the name ``."""
    try:
        with path.open("rb", buffering=0) as file:
            if (size := file.seek(0, io.SEEK_END)) > limits.TENSOR_BYTES:
                raise InputError(f"tensor files are limited to {limits.TENSOR_BYTES:,} bytes")
            file.seek(0)
            return parse_tensors(file.read(size), path.suffix)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    except InputError as error:
        raise InputError(str(error), path) from error


def parse_tensors(data: bytes, suffix: str) -> dict[str, Tensor]:
    try:
        tensors = _safetensors(data) if suffix == ".safetensors" else _torch(data)
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, NotImplementedError) as error:
        raise InputError(f"this {suffix} file is damaged: {error}") from error
    except (zipfile.BadZipFile, struct.error) as error:
        raise InputError(f"this {suffix} file is cut short, damaged, or from a torch older than 1.6") from error
    # Views may repeat their bytes any number of times.
    if sum(tensor.raw.nbytes for tensor in tensors.values()) > limits.TENSOR_BYTES:
        raise InputError(f"tensors are limited to {limits.TENSOR_BYTES:,} bytes")
    return tensors


def _view(stored: memoryview, name: str, place: Placement) -> Tensor:
    kind = np.dtype(_TYPES[place.dtype][1])
    counts = (*place.shape, *(place.strides or ()), place.offset)
    if not all(type(count) is int and 0 <= count <= limits.TENSOR_BYTES for count in counts):
        raise InputError(f"the tensor `{name}` has an impossible shape, or one past {limits.TENSOR_BYTES:,} bytes")
    strides = None if place.strides is None else [stride * kind.itemsize for stride in place.strides]
    # NumPy checks the bounds of every buffer but an empty one.
    reach = math.prod(place.shape) if place.strides is None else _reach(place)
    if reach * kind.itemsize > len(stored):
        raise InputError(f"the tensor `{name}` needs {reach * kind.itemsize:,} bytes, and has {len(stored):,}")
    return Tensor(
        place.dtype, np.ndarray(place.shape, kind, stored, place.offset * kind.itemsize, strides), len(stored)
    )


def _reach(place: Placement) -> int:
    steps = zip(place.shape, place.strides or (), strict=True)
    return place.offset + sum((size - 1) * stride for size, stride in steps) + 1 if all(place.shape) else 0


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
        (entry["data_offsets"], name, Placement(_BY_CODE[entry["dtype"]], tuple(entry["shape"])))
        for name, entry in orjson.loads(header).items()
        if name != "__metadata__"
    )


def _torch(data: bytes) -> dict[str, Tensor]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        members = {member.filename.partition("/")[2]: member for member in archive.filelist}

    def content(name: str) -> memoryview:
        member = members[name]
        mark, name_bytes, extra_bytes = struct.unpack_from("<4s22xHH", data, member.header_offset)
        if mark != b"PK\x03\x04" or member.header_offset < 0 or member.compress_type != zipfile.ZIP_STORED:
            raise InputError("this .pt file is damaged, or was not written by torch.save")
        start = member.header_offset + 30 + name_bytes + extra_bytes
        return memoryview(data)[start : start + member.file_size]

    if len(pickled := content("data.pkl")) > _HEADER_BYTES:
        raise InputError(f"the index of a .pt file is limited to {_HEADER_BYTES:,} bytes")
    if "byteorder" in members and content("byteorder") != b"little":
        raise InputError("this .pt file is not little-endian")
    return {
        name: _view(content(f"data/{place.key}"), name, place) for name, place in placements(bytes(pickled)).items()
    }
