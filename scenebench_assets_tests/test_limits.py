"""Input past each limit is refused quickly, by a process that has too little memory to unpack it."""

import io
import struct
import sys
import zipfile
import zlib
from subprocess import PIPE, Popen

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scenebench_assets.core import limits

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")

SPARE_BYTES = 768 << 20
CPU_SECONDS = 20
# Each file is read in a fork, so that the imports are paid for once and count against neither cap.
READER = f"""
import os, resource, sys
from pathlib import Path
import psutil
from scenebench_assets import execution
from scenebench_assets.audit.trainer_table import listed_windows
from scenebench_assets.config import load_project
from scenebench_assets.formats.frames import decode_image
from scenebench_assets.formats.lerobot_rows import read_columns
from scenebench_assets.formats.tensors import read_tensors
from scenebench_assets.formats.trajectories import Lookup, read_pixels
from scenebench_assets_tests.videos import read_frames

readers = dict(
    results=lambda path: execution.score_results(execution.read_results(path)),
    windows=lambda path: listed_windows(path, dict()),
    episode=lambda path: read_columns(path, bool),
    scenebench=load_project,
    cache=read_tensors,
    traj=lambda path: read_pixels(path, [Lookup(["cup"])], "cam"),
    video=lambda path: next(read_frames(path)),
    image=lambda path: decode_image(path.read_bytes()),
)
while line := sys.stdin.readline().strip():
    if os.fork() == 0:
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + {SPARE_BYTES},) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, ({CPU_SECONDS},) * 2)
        try:
            readers[Path(line).stem](Path(line))
            print("accepted", flush=True)
        except Exception as error:
            print(repr(error), flush=True)
        os._exit(0)
    if status := os.wait()[1]:
        print("killed with status", status, flush=True)
"""
CASES = {}


def refused(name, message):
    return lambda write: CASES.setdefault(write.__name__, (name, write, message))


def sparse(path, size):
    with path.open("wb") as file:
        file.truncate(size)


def workbook(path, rows, text=b""):
    """`rows` are pieces of the sheet's XML, and `text` is its one shared string."""
    book, blank = openpyxl.Workbook(), io.BytesIO()
    book.save(blank)
    kind = b"application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    space = b'xmlns="http://schemas.openxmlformats.org/spreadsheetml/2006/main"'
    with zipfile.ZipFile(blank) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as target:
        for name in set(source.namelist()) - {"xl/worksheets/sheet1.xml", "xl/sharedStrings.xml"}:
            listed = b'<Override PartName="/xl/sharedStrings.xml" ContentType="%s"/></Types>' % kind
            target.writestr(name, source.read(name).replace(b"</Types>", listed))
        target.writestr("xl/sharedStrings.xml", b"<sst %s><si><t>%s</t></si></sst>" % (space, text))
        with target.open("xl/worksheets/sheet1.xml", "w") as sheet:
            sheet.writelines([b"<worksheet %s><sheetData>" % space, *rows, b"</sheetData></worksheet>"])


def repeated(path, table, times):
    with pq.ParquetWriter(path, table.schema, compression="zstd", store_schema=False) as writer:
        for _ in range(times):
            writer.write_table(table)


def one_text(count):
    return pa.DictionaryArray.from_arrays(np.zeros(count, np.int32), ["x" * 100_000])


@refused("results.csv", "limited to 1,073,741,824 bytes")
def a_long_text_file(path):
    sparse(path, limits.TEXT_TABLE_BYTES + 1)


@refused("results.csv", "100,000 rows and 10,000 columns")
def a_wide_header_over_short_rows(path):
    path.write_text(",".join(f"c{i}" for i in range(10_000)) + "\n" + "q\n" * 100_000)


@refused("results.jsonl", "50,000 rows and 50,000 columns")
def json_rows_that_each_have_their_own_key(path):
    path.write_text("".join(f'{{"q{i}": true}}\n' for i in range(50_000)))


@refused("results.json", "nested 64 deep")
def deep_json(path):
    path.write_text("[" * 1_000_000)


@refused("results.csv", "row 2: position: JSON may be nested 64 deep")
def deep_json_in_a_cell(path):
    path.write_text("query_id,position\nq," + "[" * 100_000 + "'a'" + "]" * 100_000)


@refused("scenebench.toml", "not valid TOML")
def deep_toml(path):
    path.write_text("a = " + "[" * 100_000)


@refused("results.csv", "has 5,000 cells")
def a_cell_for_every_row(path):
    path.write_text("query_id,cell,success\n" + "".join(f"q,run{i},1\n" for i in range(5000)))


@refused("results.xlsx", "bytes unpacked")
def a_workbook_that_unzips_past_the_limit(path):
    workbook(path, [b" " * (1 << 20)] * 1025)


@refused("results.xlsx", "20,000,000 cells")
def a_workbook_of_many_cells(path):
    workbook(path, [b"<row>" + b"<c><v>1</v></c>" * 1000 + b"</row>"] * 20_001)


@refused("results.xlsx", "20,000,000 cells")
def a_workbook_filled_down_its_last_column(path):
    workbook(path, [b'<row><c r="XFD%d"><v>1</v></c></row>' % row for row in range(1, 100_000)])


@refused("results.xlsx", "bytes unpacked")
def a_workbook_that_repeats_one_long_text(path):
    workbook(path, [b"<row>" + b'<c t="s"><v>0</v></c>' * 100 + b"</row>"] * 1000, b"x" * 32_000)


@refused("results.parquet", "50,000,000 rows")
def parquet_of_many_rows(path):
    repeated(path, pa.table({"success": np.ones(1_000_000, bool)}), 51)


@refused("results.parquet", "bytes unpacked")
def parquet_that_repeats_one_long_text(path):
    repeated(path, pa.table({"query_id": one_text(100_000)}), 1)


@refused("results.parquet", "bytes unpacked")
def parquet_that_repeats_it_inside_a_list(path):
    answers = pa.ListArray.from_arrays([0, 100_000], pa.StructArray.from_arrays([one_text(100_000)], ["id"]))
    repeated(path, pa.table({"answers": answers}), 1)


@refused("windows.parquet", "row is limited to")
def a_window_that_repeats_it(path):
    state = pa.ListArray.from_arrays([0, 100_000], one_text(100_000))
    repeated(path, pa.table({"source": state, "episode_index": [0], "start_frame": [0]}), 1)


@refused("episode.parquet", "bytes unpacked")
def an_episode_of_very_long_states(path):
    state = pa.ListArray.from_arrays([0, 1 << 24], pa.array(np.zeros(1 << 24, bool)))
    repeated(path, pa.table({"observation.state": state}), 33)


@refused("cache.safetensors", "limited to 1,073,741,824 bytes")
def a_long_tensor_file(path):
    sparse(path, limits.TENSOR_BYTES + 1)


@refused("cache.pt", "limited to 1,073,741,824 bytes")
def a_view_of_one_number(path):
    import torch

    torch.save(torch.zeros(1).expand(1 << 20, 1 << 16), path)


@refused("cache.pt", "was compressed")
def a_compressed_pt_file(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive, archive.open("a/b", "w") as file:
        file.writelines([bytes(1 << 20)] * 1025)


@refused("traj.h5", "datasets are limited to")
def a_dataset_that_declares_a_huge_shape(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("obs/extra/tracked_obj_pixels/cup/cam", (1 << 40,), "i4", chunks=(1024,))


def png(side):
    """Black, at one bit a pixel."""

    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header, rows = struct.pack(">IIBBBBB", side, side, 1, 0, 0, 0, 0), zlib.compress(bytes(side * (side // 8 + 1)), 1)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (b"IHDR" + header, b"IDAT" + rows, b"IEND")))


@refused("video.mov", "frames are limited to")
def a_huge_video_frame(path):
    import av

    with av.open(path, "w") as container:
        stream = container.add_stream("png", 1, width=16_000, height=16_000, pix_fmt="monob")
        packet = av.Packet(png(16_000))
        packet.stream, packet.pts, packet.dts = stream, 0, 0
        container.mux(packet)


@refused("image.png", "frames are limited to")
def a_huge_image(path):
    path.write_bytes(png(9000))


@pytest.fixture(scope="module")
def capped():
    with Popen([sys.executable, "-c", READER], stdin=PIPE, stdout=PIPE, text=True, bufsize=1) as process:

        def read(path):
            print(path, file=process.stdin)
            return process.stdout.readline()

        yield read


@pytest.mark.parametrize(("name", "write", "message"), CASES.values(), ids=CASES)
def test_input_past_a_limit_is_refused_under_a_cap(capped, tmp_path, name, write, message):
    write(tmp_path / name)
    answer = capped(tmp_path / name)
    assert answer.startswith("InputError") and message in answer, answer
