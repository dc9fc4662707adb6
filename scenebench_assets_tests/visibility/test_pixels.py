import numpy as np
import pandas as pd
import pytest
from PIL import Image

from scenebench_assets.core.compute import ComputeSettings
from scenebench_assets.core.errors import InputError
from scenebench_assets.core.schema import validated
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats import trajectories
from scenebench_assets.formats.video import write_video
from scenebench_assets.visibility import frames, tracked_pixels, visibility_frames
from scenebench_assets.visibility.schemas import TrackedPixels
from scenebench_assets_tests.visibility.studies import failures, padded, write_counts, write_h5


def row(**counts):
    return {name: {"exo": count} for name, count in counts.items()}


def queries(*rows):
    defaults = {"episode_id": "007", "answers": ["mug"]}
    return pd.DataFrame([{"query_id": f"q{n}"} | defaults | given for n, given in enumerate(rows)], dtype=object)


def count(folder, given, **options):
    return tracked_pixels(given, folder / "{episode_id}.h5", "exo", **options)


def test_the_largest_answer_decides_and_the_threshold_itself_is_seen(tmp_path):
    write_counts(tmp_path / "007.h5", [row(mug=49, cup=30), None, row(mug=3, cup=50), None])
    given = queries(
        {"answers": ["mug", "cup"], "query_frame": 1},
        {"answers": [{"answer_id": "mug"}, {"answer_id": "cup"}]},
        {"answers": "mug"},
        {"answers": None, "hidden": True, "episode_id": "has no file"},
    )
    built = count(tmp_path, given)
    table = validated(TrackedPixels, built.frame)
    assert table[["frame", "answer_id", "pixels", "seen"]][:3].to_numpy().tolist() == [
        [0, "mug", 49, False],
        [2, "cup", 50, True],
        [2, "mug", 3, False],
    ]
    assert table.loc[3, ["pixels", "seen"]].isna().all()
    assert not failures(built)


@pytest.mark.parametrize(
    ("given", "problem"),
    [
        ([{}, {"query_id": "q0"}], "row 1: query_id q0 is also in the queries, row 0"),
        ([{"answers": []}], "no answers"),
        ([{"answers": [{"id": "mug"}]}], "no answer_id"),
        ([{"query_frame": -1}], "negative"),
        ([{"episode_id": "../007"}], "leave its folder"),
        ([{"episode_id": "a"}, {"episode_id": "b"}], r"(?s)a\.h5: there is no such file.*either: .*b\.h5"),
        ([], "no queries"),
    ],
)
def test_bad_queries_are_refused(tmp_path, given, problem):
    with pytest.raises(InputError, match=problem):
        count(tmp_path, queries(*given))


def test_old_frames_and_absent_answers_warn(tmp_path):
    write_counts(tmp_path / "007.h5", [row(mug=90), row(cup=1), *[None] * 40])
    built = count(tmp_path, queries({"query_frame": 0}, {"query_frame": 1}, {"answers": ["cup"]}))
    assert built.frame["pixels"].tolist() == [90, 0, 1]
    assert "1 (first: query_id q1" in failures(built)["rows_whole"]
    assert "1 (first: query_id q2" in failures(built)["frame_near_query"]


def test_episodes_in_one_file_each_read_their_own_group(tmp_path):
    path = write_h5(tmp_path / "h1.h5", {f"traj_{n}/px": padded([row(mug=n)]) for n in (2, 10)})
    by_id = queries({"episode_id": "10"}, {"episode_id": "traj_2"})
    assert tracked_pixels(by_id, path, "exo", pixels_path="px").frame["pixels"].tolist() == [10, 2]
    by_column = queries({"house": "h1", "trajectory": 2}, {"house": "h1", "trajectory": 10, "episode_id": "x"})
    assert tracked_pixels(by_column, tmp_path / "{house}.h5", "exo", 50, "px").frame["pixels"].tolist() == [2, 10]
    with pytest.raises(InputError, match="under 10"):
        tracked_pixels(by_id, write_counts(tmp_path / "one.h5", [row(mug=1)]), "exo")


def test_only_changed_files_are_read_again(tmp_path, monkeypatch):
    opened, real = [], trajectories.open_hdf5
    monkeypatch.setattr(trajectories, "open_hdf5", lambda path: opened.append(path[-4]) or real(path))
    given, work = queries(*({"episode_id": name} for name in "abc")), WorkContext(tmp_path / "cache")

    def rerun(**options):
        opened.clear()
        return count(tmp_path, given, work=work, **options).frame["pixels"].tolist(), "".join(opened)

    for name in "ab":
        write_counts(tmp_path / f"{name}.h5", [row(mug=1, cup=4)])
    with pytest.raises(InputError):
        rerun()
    write_counts(tmp_path / "c.h5", [row(mug=3)])
    assert rerun() == ([1, 1, 3], "c")
    assert rerun(threshold_px=2) == ([1, 1, 3], "")
    write_counts(tmp_path / "b.h5", [row(mug=2), None])
    assert rerun() == ([1, 2, 3], "b")
    given.loc[0, "answers"] = "cup"
    assert rerun() == ([4, 2, 3], "a")
    next((tmp_path / "cache").rglob("*.gz")).write_bytes(b"damaged")
    assert rerun() == ([4, 2, 3], "abc")


@pytest.mark.slow
def test_many_files_are_read_in_other_processes(tmp_path, monkeypatch):
    contents = [write_counts(tmp_path / f"{number}.h5", [row(mug=number)]).read_bytes() for number in range(5)]
    numbers = np.random.default_rng(0).permutation(2100)
    for number in numbers:
        (tmp_path / f"{number}.h5").write_bytes(contents[number % 5])
    monkeypatch.delattr(trajectories, "open_hdf5")
    given = queries(*({"query_id": f"q{at:04}", "episode_id": str(number)} for at, number in enumerate(numbers)))
    built = count(tmp_path, given, work=WorkContext(compute=ComputeSettings(workers=2)))
    assert built.frame["pixels"].tolist() == (numbers % 5).tolist()


def test_pictures_show_the_frame_that_was_counted(tmp_path, monkeypatch):
    for name, length in (("007", 6), ("short", 5), ("other", 9), ("lost", 0)):
        write_counts(tmp_path / f"{name}.h5", [row(mug=1), None, row(mug=1), None, None, row(mug=1)])
        if length:
            write_video(
                tmp_path / f"{name}.exo.mp4", [np.full((32, 32, 3), 25 * k, np.uint8) for k in range(length)], 5
            )
    others = ({"episode_id": name} for name in ("short", "other", "lost"))
    given = queries({"query_id": "../a", "query_frame": 4}, {}, *others, {"hidden": True})
    pixels, folder = count(tmp_path, given).frame, tmp_path / "media"

    def extract(rows):
        videos = tmp_path / "{episode_id}.{camera}.mp4"
        return visibility_frames(given[:rows], pixels, videos, "exo", folder, WorkContext(tmp_path / "cache"))

    built = extract(6)
    assert [round(np.asarray(Image.open(path)).mean() / 25) for path in built.files] == [2, 5]
    assert {path.parent for path in built.files} == {folder}
    ends, differs, lost = built.frame["problem"].dropna()
    assert ("ends before" in ends, "9 frames, and its trajectory 6" in differs, "missing" in lost) == (True,) * 3
    assert "picture: 3" in failures(built)["frames_extracted"]
    assert not built.reusable
    monkeypatch.delattr(frames, "open_frames")
    assert extract(2).files == built.files
