"""Every kind of finding, and how a finding is carried on the row that it is about."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

from scenebench_assets.core.errors import InputError


class Fault(NamedTuple):
    severity: Literal["error", "warn"]
    area: Literal["metadata", "alignment", "content", "text"]
    """`alignment` faults change what a window holds, and count against every sampled window that they touch."""
    description: str


FAULTS = {
    "metadata_file": Fault("error", "metadata", "A metadata file is damaged, repeats an episode, or misorders tasks."),
    "metadata_totals": Fault("error", "metadata", "`total_episodes` or `total_frames` differs from the episode list."),
    "task_total": Fault("warn", "metadata", "`total_tasks` differs from the task table."),
    "task_mismatch": Fault("warn", "metadata", "The rows' task is not one that the episode list gives."),
    "repeated_task": Fault("warn", "metadata", "Two task indexes have one text."),
    "stats_missing": Fault("warn", "metadata", "No statistics are stored for the state or the action."),
    "stats_damaged": Fault("error", "metadata", "Stored statistics are unreadable, not finite or of another width."),
    "stats_zero_spread": Fault("error", "metadata", "The stored spread of a channel that moves is zero."),
    "stats_wrong": Fault("error", "metadata", "Stored statistics would put normalized values far out of range."),
    "stats_stale": Fault("warn", "metadata", "Stored statistics are not those of these rows."),
    "stats_quantiles": Fault("warn", "metadata", "The stored 1st and 99th percentiles are far from the true ones."),
    "episode_order": Fault("error", "alignment", "Row i of the episode table is not episode i."),
    "stray_rows": Fault("error", "alignment", "`data/` holds rows that the episode table does not list."),
    "row_order": Fault("error", "alignment", "An episode's rows are not at its `dataset_from_index`."),
    "task_order": Fault("error", "alignment", "`task_index` does not count the task table's rows from 0."),
    "late_timestamps": Fault("error", "alignment", "Timestamps start after 0, and the video does not."),
    "declared_features": Fault("error", "alignment", "The Parquet file contradicts a declared shape or column."),
    "loader_specific": Fault("warn", "metadata", "One loader misreads the set, and others read it rightly."),
    "missing_camera": Fault("error", "alignment", "A declared camera has no file at all."),
    "missing_file": Fault("error", "alignment", "An episode's Parquet file or video is not there."),
    "unreadable_file": Fault("error", "alignment", "A Parquet file, video or image is damaged or cut short."),
    "wrong_file": Fault("error", "alignment", "The file that an episode points at holds other episodes."),
    "missing_column": Fault("error", "alignment", "A declared state, action, time or text column is not in the file."),
    "row_count": Fault("error", "alignment", "An episode has more or fewer rows than its `length`."),
    "row_index": Fault("error", "alignment", "`frame_index` or `index` is out of step with the rows or the metadata."),
    "non_finite": Fault("error", "alignment", "A value is NaN, infinite or null."),
    "timestamps": Fault("error", "alignment", "Timestamps do not advance by 1/fps, or are wall-clock times."),
    "video_time": Fault("error", "alignment", "The rows' times miss their frames, as when `from_timestamp` drifts."),
    "frame_count": Fault("error", "alignment", "A video has fewer frames than the episode has rows."),
    "extra_frames": Fault("warn", "alignment", "A video goes on after the episode's last row."),
    "frozen_video": Fault("error", "alignment", "The shown camera's picture stands still while the state moves."),
    "frozen_other_camera": Fault("warn", "alignment", "Another camera's does. It may just face away."),
    "wrong_video": Fault("error", "alignment", "A video is that of another episode."),
    "video_shift": Fault("error", "alignment", "A video runs 0.3 s or more ahead of its rows, or behind them."),
    "video_lag": Fault("warn", "alignment", "A video seems a little out of step, or all those of a camera are."),
    "video_unlike_rows": Fault("warn", "alignment", "A video's motion does not fit its rows, for no known cause."),
    "bgr_video": Fault("error", "alignment", "A video has red and blue exchanged."),
    "turned_video": Fault("error", "alignment", "A video is turned, flipped or mirrored."),
    "exchanged_cameras": Fault("error", "alignment", "A video shows the view of another camera."),
    "unusual_picture": Fault("warn", "alignment", "A video seems to be in BGR, turned, frozen or another camera's."),
    "dead_channel": Fault("error", "alignment", "State channels are stuck, as when one arm is recorded as zeros."),
    "quaternion_norm": Fault("error", "alignment", "An EE16 quaternion is more than 0.01 from unit length."),
    "empty_instruction": Fault("error", "alignment", "The goal has no letter or digit."),
    "unknown_task": Fault("error", "alignment", "A row's task or sub-task index is not in its table."),
    "span_gap": Fault("warn", "alignment", "Some frames have no sub-task or action text."),
    "span_overlap": Fault("error", "alignment", "Sub-task spans overlap, run backwards or leave the episode."),
    "other_units": Fault("error", "content", "Channels are in another unit than in the other episodes."),
    "inverted_channel": Fault("error", "content", "A gripper, a hand or a command runs the other way."),
    "channel_order": Fault("error", "content", "Channels are in another order than in the other episodes."),
    "quaternion_order": Fault("error", "content", "A quaternion is xyzw among wxyz, or the reverse."),
    "unlike_source": Fault("warn", "content", "Values are far from the usual ones, which a rare task could explain."),
    "jump": Fault("warn", "content", "A channel leaps within one frame, far more than in other episodes."),
    "idle_ends": Fault("warn", "content", "The robot rests for over 3 s at the start or the end."),
    "action_lag": Fault("warn", "content", "The state follows the action sooner or later than in other episodes."),
    "episode_length": Fault("warn", "content", "An episode is far shorter or longer than those of its task."),
    "duplicate_episode": Fault("error", "content", "The rows, goal and picture are those of an earlier episode."),
    "near_duplicate": Fault("warn", "content", "The rows repeat an earlier episode's, but something differs."),
    "action_copies_state": Fault("error", "content", "The action is the same row's state."),
    "action_is_next_state": Fault("warn", "content", "The action is the next row's state."),
    "window_bounds": Fault("error", "alignment", "A listed window leaves its episode unpadded, or names none."),
    "state_mismatch": Fault("error", "alignment", "The trainer's state or action differs from the source's."),
    "text_mismatch": Fault("error", "alignment", "A text level of the trainer's differs from the source's."),
    "episode_mismatch": Fault("error", "alignment", "The trainer's window is of another episode or frame."),
    "camera_mismatch": Fault("error", "alignment", "The trainer's video file or time differs from the source's."),
    "hash_mismatch": Fault("error", "alignment", "The trainer's text hash is not that of the rendered text."),
    "loader_error": Fault("error", "alignment", "The loader raised an error, or returned nothing to compare."),
    "encoder_tokens": Fault("error", "text", "A rendered text has more than `max_tokens` tokens."),
    "decoder_tokens": Fault("error", "text", "The hidden levels have more than `max_target_tokens` tokens."),
    "cache_missing": Fault("error", "text", "A rendered text has no cache file."),
    "cache_unreadable": Fault("error", "text", "A cache file is damaged, has a wrong byte count, or holds code."),
    "cache_bytes": Fault("warn", "text", "A cache stores more bytes than its vectors take, as a saved slice does."),
    "cache_dtype": Fault("error", "text", "A cache's vectors are not of the expected type."),
    "cache_shape": Fault("error", "text", "A cache's vectors are not of the expected shape."),
    "cache_mask": Fault("error", "text", "A cache's mask has the wrong length, a hole, or the wrong token count."),
    "cache_mask_full": Fault("warn", "text", "A mask is all true and no token count explains it: the text may be cut."),
    "cache_non_finite": Fault("error", "text", "A cache holds NaN or infinity."),
    "cache_stale": Fault("error", "text", "A cache's vectors are not what the encoder gives for its text."),
}
ALIGNMENT_ERRORS = [name for name, fault in FAULTS.items() if fault[:2] == ("error", "alignment")]


class Finding(NamedTuple):
    check: str
    detail: str
    path: str = ""
    causes: tuple[str, ...] = ()
    """What a whole source could have alike, such as the stuck channels. With none, it is the episode's own."""


OWN_CAUSE = "own"
"""Among `causes`: something more is wrong, in this episode alone."""


def as_columns(findings: Iterable[Finding]) -> dict[str, list[str]]:
    """The `checks`, `paths` and `details` of a row."""
    listed = list(dict.fromkeys(findings))
    return {f"{part}s": [getattr(finding, part) for finding in listed] for part in ("check", "path", "detail")}


def is_settled(checks: Iterable[str]) -> bool:
    """Whether the same files must give the same findings. A file on a network disk may read well next time."""
    return {"unreadable_file", "metadata_file", "cache_unreadable"}.isdisjoint(checks)


def rounded(value: float) -> str:
    """A measured value in a finding's detail: three digits, and `1,000` where `g` would give `1e+03`."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def without_path(error: InputError, path: Path) -> str:
    """A reader's message as a finding's detail. The file has a column of its own, and tables hold no absolute path."""
    message = str(error).removeprefix(f"{path}: ").removeprefix(f"{path}, ")
    return message.replace(f"{path.parent}{os.sep}", "")
