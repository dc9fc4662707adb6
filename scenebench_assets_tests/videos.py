"""The plainest reader of a video, to check ours and what they write against."""

from scenebench_assets.formats.video import open_video, rgb


def read_frames(path):
    with open_video(path) as (container, stream):
        yield from map(rgb, container.decode(stream))
