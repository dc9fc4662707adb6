import io
import json
import struct
import subprocess
import sys
import zipfile
from collections import OrderedDict
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.tensors import Tensor, parse_tensors, read_tensors

CACHE = {"context": torch.arange(24.0).reshape(4, 6).bfloat16(), "mask": torch.arange(4) < 3}


def saved(value, **options):
    data = io.BytesIO()
    torch.save(value, data, **options)
    return data.getvalue()


FILES = {".pt": saved(CACHE), ".safetensors": safetensors.torch.save(CACHE)}
PICKLE = zipfile.ZipFile(io.BytesIO(FILES[".pt"])).read("archive/data.pkl")


def with_member(name, content):
    data = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(FILES[".pt"])) as old, zipfile.ZipFile(data, "w") as new:
        for member in old.namelist():
            new.writestr(member, content if member.endswith(name) else old.read(member))
    return data.getvalue()


def with_header(entry, body):
    header = json.dumps({"x": entry}).encode()
    return struct.pack("<Q", len(header)) + header + body


@pytest.mark.parametrize("suffix", FILES)
def test_values_are_those_that_torch_saved(suffix):
    tensors = parse_tensors(FILES[suffix], suffix)
    assert {name: tensor.dtype for name, tensor in tensors.items()} == {"context": "bfloat16", "mask": "bool"}
    assert all(np.array_equal(tensors[name].values(), value.float()) for name, value in CACHE.items())


@pytest.mark.parametrize("protocol", [2, 4])
def test_views_parameters_and_plain_values(protocol):
    view = torch.arange(60.0).reshape(5, 12)[1:, 2::3].T
    content = OrderedDict(
        view=view, weight=torch.nn.Parameter(torch.ones(2)), text="컵", notes=[1.5, None, {"n": 2**40}]
    )
    tensors = parse_tensors(saved(content, pickle_protocol=protocol), ".pt")
    assert list(tensors) == ["view", "weight"]
    assert np.array_equal(tensors["view"].values(), view)


@pytest.mark.parametrize("dtype", ["bfloat16", "float16"])
def test_finiteness_of_every_bit_pattern(dtype):
    bits = np.arange(1 << 16).astype("<u2")
    expected = torch.from_numpy(bits.view("<i2")).view(getattr(torch, dtype)).isfinite().tolist()
    assert [Tensor(dtype, one, 2).is_finite() for one in bits[:, None]] == expected


def test_a_pickle_is_never_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    with pytest.raises(InputError, match="would run"):
        parse_tensors(saved(CACHE | {"extra": Touches()}), ".pt")
    assert not (tmp_path / "ran").exists()


def test_torch_is_not_imported(tmp_path):
    (tmp_path / "a.pt").write_bytes(FILES[".pt"])
    code = "import sys, pathlib, scenebench_assets.formats.tensors as t; t.read_tensors(pathlib.Path(sys.argv[1]))"
    result = subprocess.run([sys.executable, "-c", f"{code}; sys.exit('torch' in sys.modules)", tmp_path / "a.pt"])
    assert result.returncode == 0


@pytest.mark.parametrize(
    ("data", "suffix", "message"),
    [
        (with_member("data/0", bytes(46)), ".pt", "needs 48 bytes, and has 46"),
        (with_member("data/0", b""), ".pt", "needs 48 bytes, and has 0"),
        (saved(torch.ones(1).expand(1 << 20, 1 << 20)), ".pt", "limited to"),
        (saved(CACHE, _use_new_zipfile_serialization=False), ".pt", "older than 1.6"),
        (FILES[".safetensors"] + b"\0", ".safetensors", "accounts for 52 bytes"),
        (with_header({"dtype": "BF16", "shape": [3], "data_offsets": [0, 8]}, bytes(8)), ".safetensors", "needs 6"),
        (with_header({"dtype": "BF16", "shape": [-1], "data_offsets": [0, 8]}, bytes(8)), ".safetensors", "impossible"),
        (struct.pack("<Q", 1 << 60), ".safetensors", "header"),
    ],
    ids=range(8),
)
def test_wrong_byte_counts_and_sizes_are_refused(data, suffix, message):
    with pytest.raises(InputError, match=message):
        parse_tensors(data, suffix)


def test_a_file_past_the_limit_is_not_read(tmp_path):
    with (tmp_path / "a.pt").open("wb") as file:
        file.truncate(limits.TENSOR_BYTES + 1)
    with pytest.raises(InputError, match="limited to"):
        read_tensors(tmp_path / "a.pt")


@pytest.mark.parametrize("suffix", FILES)
def test_every_truncation_is_refused(suffix):
    for length in range(len(FILES[suffix])):
        with pytest.raises(InputError):
            parse_tensors(FILES[suffix][:length], suffix)


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 4000), st.integers(0, 2), st.binary(max_size=3)), min_size=1, max_size=4))
def test_damage_gives_tensors_or_an_input_error(edits):
    def damaged(data):
        data = bytearray(data)
        for at, removed, added in edits:
            data[at % len(data) : at % len(data) + removed] = added
        return bytes(data)

    files = [(damaged(data), suffix) for suffix, data in FILES.items()]
    for data, suffix in [*files, (with_member("data.pkl", damaged(PICKLE)), ".pt")]:
        with suppress(InputError):
            for tensor in parse_tensors(data, suffix).values():
                assert tensor.is_finite() == np.isfinite(tensor.values()).all()
