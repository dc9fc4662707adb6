"""For the worst episodes, a plot of the channel behind the finding, beside the same channel of sound episodes."""

import io
import os
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pandera.pandas as pa

from scenebench_assets.audit.channels import Layout, layout_of
from scenebench_assets.audit.keep import EPISODE_KEY, worst_first
from scenebench_assets.audit.settings import AuditSettings
from scenebench_assets.audit.sources import info_of
from scenebench_assets.core.cache import Cache
from scenebench_assets.core.checks import TableResult
from scenebench_assets.core.digests import digest, file_digest, stamp
from scenebench_assets.core.own_files import OwnFiles
from scenebench_assets.core.schema import Table
from scenebench_assets.core.work import WorkContext
from scenebench_assets.formats.lerobot_rows import episode_rows, read_columns, vectors

MOST_SHOWN = 40
_N_OTHERS = 6
_ABOUT_THE_ACTION = ("action_lag", "action_copies_state", "action_is_next_state", "inverted_channel")
_OWN, _SECOND, _OTHERS = "#d55e00", "#0072b2", "#b0b0b0"


class AuditPlots(Table):
    """One of the worst episodes, and the plot of what was found in its rows."""

    source: str = pa.Field(description="The source's name in `[audit.sources]`.")
    episode_index: int = pa.Field(ge=0, description="The episode's index in its source.")
    check: str = pa.Field(description="The finding that is plotted.")
    image: str = pa.Field(description="A PNG, relative to `scenebench.toml`.")

    class Config:
        name = "audit_plots"
        unique = EPISODE_KEY


@dataclass(frozen=True)
class _Plot:
    layout: Layout
    files: dict[int, str]
    """The episode itself, then its twin or some sound episodes."""
    check: str
    channel: int
    frame: int | None
    twin: int | None
    trims: tuple[int, int]


def draw_plots(
    episodes: pd.DataFrame,
    findings: pd.DataFrame,
    settings: AuditSettings,
    folder: Path,
    root: Path = Path(),
    work: WorkContext | None = None,
) -> TableResult:
    """`audit_plots`, for those of the `MOST_SHOWN` worst episodes that have a finding about content."""
    work, by_key = work or WorkContext(), episodes.set_index(EPISODE_KEY)
    keys = [key for key in worst_first(findings)[:MOST_SHOWN] if pd.notna(by_key["shown_check"].get(key))]
    plots = [_planned(episodes[episodes["source"] == source], index, settings, root) for source, index in keys]
    drawn = list(work.map(partial(_cached, work.cache("audit_plots")), plots, "Plotting episodes", threads=False))
    names = [f"{digest(picture)[:16]}.png" for picture in drawn]
    files = OwnFiles(folder, lambda path: False).replace(dict(zip(names, drawn, strict=True)))
    place = os.path.relpath(folder, root)
    rows = [(*key, plot.check, f"{place}/{name}") for key, plot, name in zip(keys, plots, names, strict=True)]
    return TableResult(pd.DataFrame(rows, columns=list(AuditPlots.to_schema().columns)), files=files)


def _planned(episodes: pd.DataFrame, index: int, settings: AuditSettings, root: Path) -> _Plot:
    (row,) = episodes[episodes["episode_index"] == index].astype(object).replace({pd.NA: None}).to_dict("records")
    twin = row["duplicate_of"] if "duplicate" in row["shown_check"] else None
    sound = episodes[episodes["shown_check"].isna() & (episodes["unchecked"].map(len) == 0)]
    # The nearest are likeliest to share the task, and the file.
    others = sound.loc[(sound["episode_index"] - index).abs().nsmallest(_N_OTHERS).index]
    if twin is not None:
        others = episodes[episodes["episode_index"] == twin]
    paths = {index: row["data"]} | dict(zip(others["episode_index"].tolist(), others["data"], strict=True))
    source = settings.sources[row["source"]]
    return _Plot(
        layout_of(info_of(source), source),
        {int(episode): str(root / path) for episode, path in paths.items()},
        row["shown_check"],
        row["shown_channel"],
        row["shown_frame"],
        twin,
        (row["trim_start"], row["trim_end"]),
    )


def _cached(cache: Cache, plot: _Plot) -> bytes:
    key = digest(plot, [*map(stamp, plot.files.values())], file_digest(Path(__file__)), version("matplotlib"))
    if (picture := cache.get(key)) is None:
        cache.put(key, picture := _drawn(plot))
    return picture


def _rows(plot: _Plot) -> dict[int, tuple[np.ndarray, np.ndarray]]:
    wanted, found = {"episode_index", *plot.layout.state, *plot.layout.action}, {}
    for path in dict.fromkeys(plot.files.values()):
        table = read_columns(Path(path), wanted.__contains__)
        state, action = vectors(table, plot.layout.state), vectors(table, plot.layout.action)
        for episode in (episode for episode, own in plot.files.items() if own == path):
            rows = episode_rows(table, episode)[episode]
            found[episode] = (state[rows].copy(), action[rows].copy())
    return {episode: found[episode] for episode in plot.files}


def _drawn(plot: _Plot) -> bytes:
    from matplotlib import style
    from matplotlib.figure import Figure

    # Dollar signs in a channel's name are not mathematics.
    with style.context(["default", {"font.size": 9, "text.parse_math": False}]):
        figure = Figure(figsize=(6.4, 2.2), layout="constrained")
        _draw(figure.subplots(), plot)
        figure.legend(loc="outside right upper", frameon=False)
        figure.savefig(picture := io.BytesIO(), format="png", dpi=110, metadata={"Software": None})
    return picture.getvalue()


def _draw(axes: Any, plot: _Plot) -> None:
    (index, (state, action)), *others = _rows(plot).items()
    own, split = np.hstack([state, action]), state.shape[1]
    names = plot.layout.all_names(split, action.shape[1])
    axes.plot(own[:, plot.channel], color=_OWN, label=f"episode {index}", zorder=3)
    partner = plot.channel + (split if plot.channel < split else -split)
    if plot.check in _ABOUT_THE_ACTION and split == action.shape[1]:
        label = "its action" if partner >= split else "its state"
        axes.plot(own[:, partner], "--", color=_SECOND, linewidth=1.2, label=label, zorder=4)
    for at, (episode, parts) in enumerate(others):
        values = np.hstack(parts)[:, plot.channel]
        if episode == plot.twin:
            axes.plot(values, "--", color=_SECOND, linewidth=1.2, label=f"episode {episode}", zorder=4)
        elif not plot.check.startswith("action"):
            axes.plot(values, color=_OTHERS, linewidth=0.8, label=None if at else "other episodes")
    if plot.frame is not None:
        axes.axvline(plot.frame, color="#555555", linewidth=0.8, linestyle=":", label=f"frame {plot.frame}")
    idle = [(0, plot.trims[0]), (len(own) - plot.trims[1], len(own))]
    for at, (start, end) in enumerate(span for span in idle if span[0] < span[1]):
        axes.axvspan(start, end, color=_OWN, alpha=0.12, linewidth=0, label=None if at else "to trim")
    axes.set_xlabel("frame")
    axes.set_title(names[plot.channel], loc="left", fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
