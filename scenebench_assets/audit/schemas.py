"""The tables that say what the sources hold, which windows were drawn, and what was found."""

import pandas as pd
import pandera.pandas as pa

from scenebench_assets.audit.faults import FAULTS
from scenebench_assets.core.schema import Table

WINDOW_KEY = ["source", "episode_index", "start_frame"]

_SOURCE = "The source's name in `[audit.sources]`."
_EPISODE = "The episode's index in its source."
_WINDOW = "The window's id in this sample. It changes with the sample, so labels never use it."
_START = "The window's current frame, counted from the start of its episode."
_CHECKS = "The check behind each finding about this row. `audit_findings` has them one to a row."
_PATHS = "The file that each finding is about, or an empty text."
_DETAILS = "What each finding is."


class AuditSample(Table):
    """A window drawn for the audit, by stratified sampling without replacement."""

    window_id: str = pa.Field(unique=True, str_matches=r"^w\d{5,}$", description=_WINDOW)
    source: str = pa.Field(description=_SOURCE)
    episode_index: int = pa.Field(description=_EPISODE)
    start_frame: int = pa.Field(description=_START)
    weight: float = pa.Field(ge=1, description="N_h / n_h: how many of its source's windows this one stands for.")
    is_recheck: bool = pa.Field(description="In the random recheck set, which is drawn with the sample.")
    review_rank: int = pa.Field(unique=True, ge=1, description="A random order, whose start is the recheck set.")
    n_source_windows: int = pa.Field(ge=1, description="N_h: the windows that its source has.")

    class Config:
        name = "audit_sample"
        unique = WINDOW_KEY


class AuditEpisodes(Table):
    """An episode of a source, sampled or not, after a scan of its rows and of its videos' frame times."""

    source: str = pa.Field(description=_SOURCE)
    episode_index: int = pa.Field(ge=0, description=_EPISODE)
    length: int = pa.Field(ge=0, description="Its frames, by the metadata.")
    data: str = pa.Field(description="The Parquet file that holds its rows, or its HDF5 file and group.")
    is_readable: bool = pa.Field(description="Whether its rows could be read.")
    fps: float = pa.Field(gt=0, description="Rows a second: by its timestamps if they are even, else by the metadata.")
    cameras: list[str] = pa.Field(description="The cameras whose files could be opened, the one to show first.")
    videos: list[str] = pa.Field(description="Each camera's video, or the Parquet file that holds its images.")
    video_starts_s: list[float] = pa.Field(description="The time of the episode's first frame in each video.")
    video_offsets_s: list[float] = pa.Field(description="Each camera's `from_timestamp`.")
    own_levels: list[str] = pa.Field(description="The text levels that it annotates. Others repeat the level above.")
    l1_texts: list[str] = pa.Field(description="The atomic action of each span, in order. Empty in a gap.")
    l1_starts: list[int] = pa.Field(description="The first frame of each of those spans.")
    l2_texts: list[str] = pa.Field(description="The sub-task of each span, in order. Empty in a gap.")
    l2_starts: list[int] = pa.Field(description="The first frame of each of those spans.")
    l3_texts: list[str] = pa.Field(description="The goal of each span: usually there is one.")
    l3_starts: list[int] = pa.Field(description="The first frame of each of those spans.")
    trim_start: int = pa.Field(ge=0, description="Frames to drop from a long idle start.")
    trim_end: int = pa.Field(ge=0, description="Frames to drop from a long idle end.")
    unchecked: list[str] = pa.Field(description="Why the content of its rows could not be checked, or not wholly.")
    shown_check: str = pa.Field(nullable=True, description="Its worst finding about content, which is plotted.")
    shown_channel: pd.Int64Dtype = pa.Field(
        nullable=True, description="Where: the state's channels, then the action's."
    )
    shown_frame: pd.Int64Dtype = pa.Field(nullable=True, description="When, for a finding about one frame.")
    duplicate_of: pd.Int64Dtype = pa.Field(nullable=True, description="The earlier episode whose rows it repeats.")
    checks: list[str] = pa.Field(description=_CHECKS)
    paths: list[str] = pa.Field(description=_PATHS)
    details: list[str] = pa.Field(description=_DETAILS)

    class Config:
        name = "audit_episodes"
        unique = ["source", "episode_index"]


class AuditSources(Table):
    """A source, which is one stratum of the sample."""

    source: str = pa.Field(unique=True, description=_SOURCE)
    version: str = pa.Field(description="Its LeRobot format, or its HDF5 layout.")
    revision: str = pa.Field(nullable=True, description="The commit that was audited, for a source on the Hub.")
    fps: float = pa.Field(nullable=True, gt=0, description="Its declared frame rate. Blank if `info.json` is damaged.")
    n_episodes: int = pa.Field(ge=0, description="Episodes that its metadata lists.")
    n_frames: int = pa.Field(ge=0, description="Their frames.")
    n_windows: int = pa.Field(ge=0, description="N_h: its windows, by the trainer's table where there is one.")
    n_sampled: int = pa.Field(ge=0, description="n_h: its windows in the sample.")
    n_episodes_sampled: int = pa.Field(ge=0, description="Distinct episodes among them.")
    most_from_one_episode: int = pa.Field(ge=0, description="The most sampled windows that share an episode.")
    own_levels: list[str] = pa.Field(description="The text levels that it annotates.")
    checks: list[str] = pa.Field(description=_CHECKS)
    paths: list[str] = pa.Field(description=_PATHS)
    details: list[str] = pa.Field(description=_DETAILS)

    class Config:
        name = "audit_sources"


class AuditWindows(Table):
    """A sampled window, rebuilt from its source and compared with what the trainer is fed."""

    window_id: str = pa.Field(unique=True, description=_WINDOW)
    source: str = pa.Field(description=_SOURCE)
    episode_index: int = pa.Field(description=_EPISODE)
    start_frame: int = pa.Field(description=_START)
    is_rebuilt: bool = pa.Field(description="Whether its rows could be read. One that could not stays in the sample.")
    l1: str = pa.Field(nullable=True, description="The atomic action at the current frame.")
    l2: str = pa.Field(nullable=True, description="The sub-task at the current frame.")
    l3: str = pa.Field(nullable=True, description="The goal at the current frame.")
    l1_ticks_left: pd.Int64Dtype = pa.Field(nullable=True, ge=0, description="Further ticks that have this `l1`.")
    length: pd.Int64Dtype = pa.Field(nullable=True, ge=0, description="The frames of its episode.")
    fps: float = pa.Field(nullable=True, gt=0, description="Ticks a second.")
    camera: str = pa.Field(nullable=True, description="The camera that is shown and screened. Blank if none opens.")
    video: str = pa.Field(nullable=True, description="That camera's video, or the Parquet file with its images.")
    video_time_s: float = pa.Field(nullable=True, description="The current frame's time in that video.")
    state_moves: bool = pa.Field(description="Whether the state moves enough that the picture should change.")
    moving_ticks: int = pa.Field(ge=0, description="Over how many ticks it does, which may exceed the horizon. Else 0.")
    state_names: list[str] = pa.Field(description="The state channels that move most in the window, four at most.")
    state_curve: list[float] = pa.Field(description="Their values at nine evenly spaced ticks, channel after channel.")
    checks: list[str] = pa.Field(description=_CHECKS)
    paths: list[str] = pa.Field(description=_PATHS)
    details: list[str] = pa.Field(description=_DETAILS)

    class Config:
        name = "audit_windows"


class AuditStrips(Table):
    """A sampled window's frames, decoded: the picture that the report shows, and what decoding found."""

    window_id: str = pa.Field(unique=True, description=_WINDOW)
    image: str = pa.Field(nullable=True, description="A JPEG of frames side by side, relative to `scenebench.toml`.")
    thumbnail: str = pa.Field(nullable=True, description="Its coarse grey levels, which labels are tied to.")
    ticks: list[int] = pa.Field(description="How far after the current frame each of its frames is.")
    checks: list[str] = pa.Field(description=_CHECKS)
    paths: list[str] = pa.Field(description=_PATHS)
    details: list[str] = pa.Field(description=_DETAILS)

    class Config:
        name = "audit_strips"


class AuditFindings(Table):
    """Something wrong with a source, an episode, a sampled window or a text cache."""

    source: str = pa.Field(nullable=True, description=f"{_SOURCE} Blank for a cache that no sampled window uses.")
    episode_index: pd.Int64Dtype = pa.Field(nullable=True, description="Blank for a finding about a whole source.")
    window_id: str = pa.Field(nullable=True, description="Blank for a finding about a whole episode or source.")
    path: str = pa.Field(nullable=True, description="The file concerned, relative to `scenebench.toml`.")
    check: str = pa.Field(isin=list(FAULTS), description="The kind of fault.")
    severity: str = pa.Field(isin=["error", "warn"], description="An error fails the run. A warning does not.")
    detail: str = pa.Field(description="What was found, and what was expected.")

    class Config:
        name = "audit_findings"
