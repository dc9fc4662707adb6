import io
from collections import Counter

import av
import pytest
from PIL import Image

from scenebench_assets.audit import window_frames
from scenebench_assets_tests.audit.datasets import (
    HEAD,
    LENGTH,
    audit,
    declare,
    findings,
    kinds,
    recordings,
    shown,
    write_source,
)


def png(pixels):
    data = io.BytesIO()
    Image.fromarray(pixels).save(data, "PNG")
    return {"bytes": data.getvalue(), "path": None}


def write_images(root, damaged=None):
    episodes = recordings()
    for episode in episodes:
        episode.columns["top"], episode.frames = [png(frame) for frame in episode.frames[HEAD]], {}
    if damaged:
        episodes[1].columns["top"][0] = {"bytes": damaged, "path": None}
    declare(write_source(root, episodes=episodes), "top", dtype="image", shape=[16, 32, 3])


@pytest.mark.parametrize("write", [write_source, lambda root: write_source(root, "v2.0"), write_images])
def test_each_window_gets_its_own_frames_and_none_of_a_neighbouring_episode(tmp_path, write):
    write(tmp_path)
    windows, offsets = audit(tmp_path)["audit_windows"].frame, [-4, 0, 8, 3, 11]
    results = {result.window_id: result for result in window_frames(windows, offsets, tmp_path)}
    for window in windows.itertuples():
        expected = [(window.episode_index, min(max(window.start_frame + at, 0), LENGTH - 1)) for at in offsets]
        assert [shown(frame) for frame in results[window.window_id].value] == expected
    assert results["w00001"].ticks == [-1, 0, 8, 3, 11]


def test_each_video_is_opened_once(tmp_path, monkeypatch):
    write_source(tmp_path)
    windows, opened, real = audit(tmp_path)["audit_windows"].frame, Counter(), av.open
    monkeypatch.setattr(av, "open", lambda path, **options: opened.update([path]) or real(path, **options))
    assert len(list(window_frames(windows, [0, 8], tmp_path))) == 48
    assert list(opened.values()) == [1, 1]


def test_a_frame_that_does_not_decode_spares_the_other_windows_of_its_video(tmp_path):
    path = write_source(tmp_path) / f"videos/{HEAD}/chunk-000/file-000.mp4"
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, options={"g": "1"}, width=32, height=16, pix_fmt="yuv420p")
        for frame in (frame for episode in recordings(2) for frame in episode.frames[HEAD]):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
        container.mux(stream.encode())
    with av.open(str(path)) as container:
        place = container.streams.video[0].index_entries[1].pos
    with path.open("r+b") as file:
        file.seek(place)
        file.write(b"\xff" * 8)
    in_sample = findings(tmp_path, video_content=False)
    assert in_sample[["check", "window_id"]].to_numpy().tolist() == [["unreadable_file", "w00001"]]
    found = findings(tmp_path)
    assert (kinds(found), found["window_id"].count()) == ({("unreadable_file", 0)}, 0)
    assert "1 of its frames do not decode, from frame 1" in found["detail"][0]


def test_a_damaged_image_is_a_finding_of_the_window_that_shows_it(tmp_path):
    write_images(tmp_path, damaged=b"\x89PNG")
    assert kinds(findings(tmp_path, sample_size=1)) == {("unreadable_file", 1)}
    found = findings(tmp_path, video_content=False)
    assert (kinds(found), found["window_id"].tolist()) == ({("unreadable_file", 1)}, ["w00012"])
