"""Copies of the user's own videos in the report's folder, which must work wherever it is moved to."""

import re
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.files import replacing
from scenebench_assets.pipeline.published import Published

MOST_BYTES = 1 << 30
_PLAYABLE = (".mp4", ".webm", ".gif")


def copied_videos(tables: Published, lane: str, names: Iterable[str]) -> dict[str, Path | str]:
    """For each path from the project's folder: its copy, or why there is none. The first ones get the room.

    Copies that are no longer asked for are deleted. A hard link would change the times of the user's file, by which
    other tables know it.
    """
    folder, room = tables.out / "report" / "media" / f"{lane}_videos", MOST_BYTES
    copies: dict[str, Path | str] = {}
    for name in dict.fromkeys(names):
        source = tables.absolute(name)
        try:
            if source.suffix.lower() not in _PLAYABLE:
                copies[name] = "the report shows only MP4, WebM and GIF"
            elif (size := source.stat().st_size) > room:
                copies[name] = f"the report holds at most {MOST_BYTES >> 20:,} MiB of such videos"
            else:
                copy = folder / f"{digest(name, stamp(source))[:16]}{source.suffix.lower()}"
                if not copy.is_file():
                    with replacing(copy) as scratch:
                        shutil.copyfile(source, scratch)
                copies[name], room = copy, room - size
        except (OSError, ValueError) as error:
            copies[name] = str(getattr(error, "strerror", None) or error)
    for path in set(folder.glob("*")).difference(copies.values()):
        if re.fullmatch(r"[0-9a-f]{16}", path.stem):
            with suppress(OSError):
                path.unlink()
    return copies
