"""From queries and trajectory files to each query's pixel count and machine label."""

from collections import defaultdict
from functools import partial
from pathlib import Path

import pandas as pd

from scenebench_assets.core.checks import Check, TableResult
from scenebench_assets.core.digests import digest, stamp
from scenebench_assets.core.errors import InputError, some
from scenebench_assets.core.file_scans import scan_files
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.trajectories import PIXELS_PATH, Lookup, Sighting, scan_pixels
from scenebench_assets.visibility.queries import checked_queries, episode_columns, paths_of
from scenebench_assets.visibility.settings import THRESHOLD_PX

FRAME_NEAR = Check("frame_near_query", "warn", "Each computed frame is within 30 frames of the one asked for.")
ROWS_WHOLE = Check("rows_whole", "warn", "No row that was read is cut short or leaves out one of its query's answers.")
CHECKS = (FRAME_NEAR, ROWS_WHOLE)

_NEAR_FRAMES = 30


def tracked_pixels(
    queries: pd.DataFrame,
    trajectories: Path | str,
    camera: str,
    threshold_px: int = THRESHOLD_PX,
    pixels_path: str = PIXELS_PATH,
    work: WorkContext | None = None,
) -> TableResult:
    """A query is seen when its largest answer has at least `threshold_px` pixels in the query frame."""
    queries = checked_queries(queries)
    shown = queries[~queries["hidden"]]
    sightings = _sightings(shown, trajectories, camera, pixels_path, work or WorkContext())
    counts = [[count or 0 for count in sighting.pixels] for sighting in sightings]
    found = pd.DataFrame(
        {
            "frame": [sighting.frame for sighting in sightings],
            "n_frames": [sighting.n_frames for sighting in sightings],
            "pixels": [max(row) for row in counts],
            "answer_id": [ids[row.index(max(row))] for ids, row in zip(shown["answers"], counts, strict=True)],
            "cut": [sighting.cut for sighting in sightings],
            "answer_absent": [None in sighting.pixels for sighting in sightings],
        },
        index=shown.index,
    ).astype(
        dict.fromkeys(("frame", "n_frames", "pixels"), "Int64") | dict.fromkeys(("cut", "answer_absent"), "boolean")
    )
    table = queries[["query_id", "episode_id", "question", "answers", "kind", "is_last_event", "hidden", "query_frame"]]
    naming = episode_columns(queries, trajectories)
    table.insert(2, "episode", [*map("/".join, queries[naming].fillna("").to_numpy())])
    table = table.join(found).assign(seen=lambda table: table["pixels"] >= threshold_px)

    lag = table["query_frame"].fillna(table["n_frames"] - 1) - table["frame"]
    far = table.loc[lag > _NEAR_FRAMES, ["query_id", "query_frame", "frame", "n_frames"]]
    partial_rows = table.loc[table["cut"] | table["answer_absent"], ["query_id", "frame", "cut", "answer_absent"]]
    return TableResult(
        table.drop(columns=["cut", "answer_absent"]),
        [
            FRAME_NEAR.none_of(far, f"queries labelled on a frame more than {_NEAR_FRAMES} before the one asked for"),
            ROWS_WHOLE.none_of(
                partial_rows,
                "queries whose row is cut short after their counts, or leaves out an answer (counted as 0 pixels)",
            ),
        ],
        {
            "camera": camera,
            "threshold_px": threshold_px,
            "episode_columns": naming,
            "largest_lag_frames": int(lag.fillna(0).max()),
        },
    )


def _sightings(
    queries: pd.DataFrame, template: Path | str, camera: str, dataset: str, work: WorkContext
) -> list[Sighting]:
    paths = pd.Series(paths_of(queries, template, camera), index=queries.index, dtype="str")
    # Episodes that share a file must each have their own group in it.
    shared = queries["episode_id"].groupby(paths).transform("nunique") > 1
    groups = queries["trajectory"].fillna(queries["episode_id"].where(shared))
    frames, groups = (column.to_numpy(object, na_value=None) for column in (queries["query_frame"], groups))
    files: dict[str, list[Lookup]] = defaultdict(list)
    for path, *lookup in zip(paths.tolist(), queries["answers"], frames, groups, strict=True):
        files[path].append(Lookup(*lookup))
    results = {path: iter(rows) for path, rows in _read(files, camera, dataset, work).items()}
    return [Sighting(*next(results[path])) for path in paths.tolist()]


def _read(files: dict[str, list[Lookup]], camera: str, dataset: str, work: WorkContext) -> dict[str, list]:
    """Each file's sightings."""
    read = partial(scan_pixels, camera=camera, dataset=dataset)
    # h5py holds one lock for the whole process, so threads would only queue for it.
    found = scan_files(read, [*files.items()], work, "tracked_pixels", "Reading pixel counts", key=_key,
                       scope=[camera, dataset], batch=100, gil_s=len(files) / 1000, threads=False)  # fmt: skip
    results = dict(zip(files, found, strict=True))
    if failed := [path for path, result in results.items() if "error" in result]:
        first, *others = failed
        also = f"\nThese cannot be used either: {some(others)}" if others else ""
        raise InputError(results[first]["error"] + also)
    return results


def _key(job: tuple[str, list[Lookup]]) -> str:
    path, lookups = job
    try:
        return digest(path, stamp(path), [*map(tuple, lookups)])
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
