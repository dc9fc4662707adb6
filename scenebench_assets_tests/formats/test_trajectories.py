import contextlib
import json
import pickle

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.trajectories import PIXELS_PATH, Lookup, Sighting, parse_row, read_pixels
from scenebench_assets_tests.visibility.studies import padded, write_counts, write_h5

MUG, BOWL = [7, -1, -1, 60, -1, -1, 300, -1], [9, -1, -1, 0, -1, -1, 20, -1]
BY_ANSWER = [
    {"mug": {"exo": m, "wrist": 1}, "bowl": {"exo": b}} if m >= 0 else None for m, b in zip(MUG, BOWL, strict=True)
]
BY_CAMERA = [row and {"wrist": {"mug": 1}, "exo": {name: row[name]["exo"] for name in row}} for row in BY_ANSWER]
TEXTS = [json.dumps(row) if row else "" for row in BY_ANSWER]
LAYOUTS = {
    "rows by answer": {"": padded(BY_ANSWER)},
    "rows by camera": {"": padded(BY_CAMERA)},
    "empty objects": {"": padded([row or {} for row in BY_ANSWER])},
    "nulls": {"": padded([row or b"null" for row in BY_ANSWER])},
    "negative in rows": {"": padded([row or {"mug": {"exo": -1}, "bowl": {"exo": None}} for row in BY_ANSWER])},
    "fixed strings": {"": np.array(TEXTS, "S200")},
    "free strings": {"": np.array(TEXTS, h5py.string_dtype())},
    "arrays": {"/mug/exo": MUG, "/bowl/exo": BOWL},
    "arrays by camera": {"/exo/mug": np.array(MUG, ">i4")[:, None], "/exo/bowl": BOWL},
    "arrays with NaN": {"/mug/exo": np.where(np.array(MUG) < 0, np.nan, MUG), "/bowl/exo": BOWL},
}


def read(path, *answers, frame=None, trajectory=None):
    return read_pixels(path, [Lookup(answers or ["mug"], frame, trajectory)], "exo")[0]


@pytest.mark.parametrize("group", ["", "traj_7/"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_last_computed_frame_at_or_before_the_query(tmp_path, layout, group):
    path = write_h5(tmp_path / "t.h5", {group + PIXELS_PATH + name: data for name, data in LAYOUTS[layout].items()})
    sightings = read_pixels(path, [Lookup(["mug", "bowl"], frame) for frame in (None, 99, 6, 5, 3, 0)], "exo")
    last, middle, first = Sighting(6, 8, [300, 20]), Sighting(3, 8, [60, 0]), Sighting(0, 8, [7, 9])
    assert sightings == [last, last, last, middle, middle, first]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_answer_or_camera_that_is_never_tracked_is_an_error(tmp_path, layout):
    path = write_h5(tmp_path / "t.h5", {PIXELS_PATH + name: data for name, data in LAYOUTS[layout].items()})
    with pytest.raises(InputError, match=r"(?s)fork is never tracked in camera exo.*mug"):
        read(path, "mug", "fork")
    with pytest.raises(InputError, match=r"(?s)never tracked in camera head.*exo"):
        read_pixels(path, [Lookup(["mug"])], "head")


def test_an_answer_that_only_other_rows_hold_is_absent(tmp_path):
    path = write_counts(tmp_path / "t.h5", [{"mug": {"exo": 80}}, *[None] * 500, {"bowl": {"exo": 5}}, *[None] * 500])
    assert read(path, "mug", "bowl") == Sighting(501, 1002, [None, 5])


@pytest.mark.parametrize("data", [{"": padded([None, None, {"mug": {"exo": 1}}])}, {"/mug/exo": [-1, -1, 1]}])
def test_a_later_frame_never_stands_in(tmp_path, data):
    path = write_h5(tmp_path / "t.h5", {PIXELS_PATH + name: rows for name, rows in data.items()})
    with pytest.raises(InputError, match="no frame at or before frame 1"):
        read(path, frame=1)


def test_a_cut_row_gives_its_whole_counts_and_never_an_earlier_frame(tmp_path):
    long = b'{"bowl":{"exo":45},"mug":{"exo":1234}}'
    path = write_counts(tmp_path / "t.h5", [{"mug": {"exo": 1}}, long], width=long.index(b"34"))
    assert read(path, "bowl") == Sighting(1, 2, [45], cut=True)
    assert read(path, "mug", frame=0).pixels == [1]
    with pytest.raises(InputError, match="frame 1's row is cut short"):
        read(path, "mug")


@pytest.mark.parametrize(
    ("datasets", "problem"),
    [
        ({"": padded([b'{"mug": {"exo": 4'])}, "frame 0's row .* not JSON"),
        ({"": padded([b"[" * 5000], 5000)}, "not JSON"),
        ({"": padded([pickle.dumps({"mug": {"exo": 4}})])}, "not JSON"),
        *(({"": padded([{"mug": {"exo": bad}}])}, "not a pixel count") for bad in (0.5, "12", True, [3], 1e30)),
        ({"/mug/exo": [0.25]}, "not a pixel count"),
        ({"/mug/exo": [np.inf]}, "not a pixel count"),
        ({"/mug/exo": np.zeros((4, 2))}, "one number a frame"),
        ({"": np.zeros((4, 2))}, r"shape \(4, 2\) float64"),
        ({"": 3}, r"shape \(\)"),
        ({"": np.zeros((0, 9), np.uint8)}, "no frame has"),
    ],
)
def test_what_is_no_count_is_refused(tmp_path, datasets, problem):
    with pytest.raises(InputError, match=problem):
        read(write_h5(tmp_path / "t.h5", {PIXELS_PATH + name: data for name, data in datasets.items()}))


def test_trajectories_and_their_mask_go_by_number(tmp_path):
    datasets = {f"traj_{n}/{PIXELS_PATH}": padded([{"mug": {"exo": n}}]) for n in range(12)}
    path = write_h5(tmp_path / "t.h5", datasets | {"valid_traj_mask": np.arange(12) != 2})
    assert [read(path, trajectory=name).pixels for name in ("10", "traj_3", "011")] == [[10], [3], [11]]
    for trajectory, problem in (("2", "marks traj_2 as unusable"), ("12", "under 12"), (None, "traj_1, traj_2, ")):
        with pytest.raises(InputError, match=problem):
            read(path, trajectory=trajectory)


def test_a_real_file_without_counts_shows_its_tree(shared_data):
    with pytest.raises(InputError, match=r"(?s)there is no obs/extra.*traj_0/obs \(51, 42\) float32"):
        read(shared_data / "maniskill" / "trajectory.h5")


@pytest.mark.parametrize("way", ["external link", "soft link", "virtual", "external storage"])
def test_nothing_outside_the_file_is_read(tmp_path, way):
    rows = padded([{"mug": {"exo": 5}}])
    other = str(write_h5(tmp_path / "other.h5", {PIXELS_PATH: rows}))
    with h5py.File(tmp_path / "t.h5", "w") as file:
        if way == "external link":
            file["obs"] = h5py.ExternalLink(other, "obs")
        elif way == "soft link":
            file["outside"], file["obs"] = h5py.ExternalLink(other, "/"), h5py.SoftLink("/outside/obs")
        elif way == "virtual":
            layout = h5py.VirtualLayout(rows.shape, rows.dtype)
            layout[:] = h5py.VirtualSource(other, PIXELS_PATH, rows.shape)
            file.create_virtual_dataset(PIXELS_PATH, layout)
        else:
            file.create_dataset(PIXELS_PATH, data=rows, external=str(tmp_path / "raw.bin"))
    with pytest.raises(InputError, match="Copy the data in"):
        read(tmp_path / "t.h5")


def test_a_dataset_past_the_limit_is_refused_unread(tmp_path):
    with h5py.File(tmp_path / "t.h5", "w") as file:
        file.create_dataset(PIXELS_PATH, (10**6, 10**6), np.uint8, chunks=(1, 1000))
    with pytest.raises(InputError, match="limited to"):
        read(tmp_path / "t.h5")


def test_missing_and_truncated_files_are_named(tmp_path):
    whole = write_counts(tmp_path / "whole.h5", BY_ANSWER).read_bytes()
    with pytest.raises(InputError, match=r"t\.h5: there is no such file"):
        read(tmp_path / "t.h5")
    for length in range(0, len(whole), 397):
        (tmp_path / "t.h5").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"t\.h5: .*cut short"):
            read(tmp_path / "t.h5")


def test_a_damaged_byte_gives_a_count_or_an_input_error(tmp_path):
    whole = write_h5(tmp_path / "whole.h5", {f"traj_0/{PIXELS_PATH}": padded([{"mug": {"exo": 5}}], 24)}).read_bytes()
    outcomes = set()
    for place in np.flatnonzero(np.frombuffer(whole, np.uint8)):
        path = tmp_path / f"{place}.h5"
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            outcomes.add(read(path).pixels[0])
        except InputError:
            outcomes.add("refused")
    assert outcomes == {5, "refused"}


NAMES = st.text(st.sampled_from('ab1e-.,:{}"\\ 컵'), max_size=5)
COUNTS = st.dictionaries(NAMES, st.dictionaries(NAMES, st.integers(0, 10**6), max_size=3), max_size=4)


@given(COUNTS, st.booleans(), st.integers(0, 9))
def test_a_padded_row_comes_back_whole(counts, escape, padding):
    row = json.dumps(counts, ensure_ascii=escape).encode() + bytes(padding)
    assert parse_row(row, len(row)) == (counts, False)


@settings(max_examples=200)
@given(COUNTS, st.booleans())
def test_a_row_cut_anywhere_never_gives_a_wrong_count(counts, escape):
    row = json.dumps(counts, ensure_ascii=escape).encode()
    for width in range(1, len(row)):
        kept, cut = parse_row(row[:width], width)
        assert cut
        assert all(counts[outer][inner] == count for outer in kept for inner, count in kept[outer].items())


@settings(max_examples=500)
@given(st.binary(max_size=40) | st.text('{}[]":,01e-.nul\0 ', max_size=40).map(str.encode), st.booleans())
def test_any_bytes_give_an_object_or_a_value_error(row, full):
    with contextlib.suppress(ValueError):
        assert isinstance(parse_row(row, len(row) if full else None)[0], dict)
