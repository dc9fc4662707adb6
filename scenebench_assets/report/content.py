"""What a lane has to say, in a form that the paper, the report and the terminal all render.

Every string here is plain text: the renderers escape it. Paths are of files under `out/report/`.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from scenebench_assets.labels.drops import LabelSpec

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Filters = dict[str, str]
"""The cases that have each of these values among their `facets`."""


@dataclass(frozen=True)
class Column:
    """How one column of a table is shown. CSV and JSON get the unrounded values."""

    key: str
    header: str
    kind: Literal["text", "name", "count", "number", "signed", "percent", "points", "p"] = "text"
    """A `name` (a strategy) goes through `macros.tex`. `percent` and signed `points` show a share times 100."""
    digits: int = 3
    interval: tuple[str, str] | None = None
    """The columns that hold its bounds, shown in brackets after the value."""
    too_small: str | None = None
    """A boolean column that marks cells with too few cases to cite."""
    group: str = ""
    """A header that spans neighbouring columns."""
    link: str = ""
    """Which of the table's `links` its cells open in the report."""
    spread: str | None = None
    """A column of standard deviations. Where a row has one, it is shown after ± in place of the interval."""
    bold: str | None = None
    """A boolean column."""
    letters: str | None = None
    """A text column, set as a superscript."""
    unshown: tuple[str, ...] = ()
    """More columns for CSV and JSON."""


@dataclass(frozen=True)
class TableBlock:
    """A table in the report and, with `paper`, `out/paper/<name>.{tex,md,csv,json}`."""

    name: str
    title: str
    caption: str
    """Ready for a paper. `numbers.tex` defines it as a macro."""
    frame: pd.DataFrame
    columns: Sequence[Column]
    source: str
    """The published table whose provenance heads the files."""
    notes: Sequence[str] = ()
    """Lines for the header comment: the label source, n and rows excluded."""
    paper: bool = True
    headline: bool = False
    """Printed at the end of `scenebench run`, so keep it narrow. The report folds the other tables away."""
    panels: int = 1
    """On a page, the columns after the leading text ones are cut into this many parts, set one under another."""
    stacked: bool = False
    """On a page, each row's intervals stand under its values, so that twice as many columns fit."""
    links: Callable[[dict[str, Any]], dict[str, Filters]] | None = None
    """For a row of the frame, the report's links to its cases, by their text."""
    sql_name: str = ""
    """What `scenebench sql` calls these rows, where that is not `source`."""


@dataclass(frozen=True)
class FigureBlock:
    """A figure in the report and the Dagster UI, and `out/paper/<name>.pdf`."""

    name: str
    title: str
    caption: str
    frame: pd.DataFrame
    draw: Callable[[Axes, pd.DataFrame], None]
    """Depends on the frame alone, because the picture is cached by it."""
    size_in: tuple[float, float] = (6.0, 3.4)


@dataclass(frozen=True)
class Media:
    """An image, or an MP4 that plays in the page."""

    path: Path
    caption: str = ""
    panels: int = 1
    """Of a video that is equal panels side by side. A narrow screen sets them in rows."""
    enlarged: Sequence[int] = ()
    """The panels that matter here, which every screen enlarges."""


@dataclass(frozen=True)
class GalleryBlock:
    """Rows of media side by side, each under its heading."""

    name: str
    title: str
    caption: str
    rows: Sequence[tuple[str, Sequence[Media]]]


@dataclass(frozen=True)
class GridBlock:
    """One coloured cell for each row and column of `frame`, whose values are categories."""

    name: str
    title: str
    caption: str
    frame: pd.DataFrame
    categories: Sequence[str]
    """In legend order, the good one first."""
    cases: pd.DataFrame | None = None
    """Like `frame`: the id of the case that each cell opens."""


@dataclass(frozen=True)
class Case:
    """One query, window or rollout: an entry in the explorer and, with `to_review`, in review mode."""

    id: str
    """What `?case=` names."""
    key: dict[str, str | int]
    """The columns that identify it in a label file."""
    media: Sequence[Media] = ()
    texts: dict[str, str] = field(default_factory=dict)
    """What a rater needs to read, by heading. It must not give the machine's answer away."""
    curves: dict[str, Sequence[float]] = field(default_factory=dict)
    facets: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    """What the explorer filters by, such as the source and the machine's label. Hidden in review mode.

    A tuple holds several values, and is left off the card.
    """
    details: dict[str, str] = field(default_factory=dict)
    """Findings and the machine's reasons. Hidden in review mode."""
    to_review: bool = True
    evidence: dict[str, str] = field(default_factory=dict)
    """More columns for the exported row, which say what the rater was shown."""
    review_rank: int | None = None
    """Its place in a random order that is fixed for every rater. Without one, each rater gets their own shuffle."""
    title: str = ""
    """Heads its card in place of the id. Hidden in review mode."""
    more_media: Sequence[Media] = ()
    """Hidden in review mode."""


type Block = TableBlock | FigureBlock | GalleryBlock | GridBlock


@dataclass(frozen=True)
class Review:
    """How a lane's cases are labelled by people, and what the labels so far show. `with_review` adds it."""

    prefix: str
    """Starts the names of its tables."""
    question: str
    spec: LabelSpec
    meanings: dict[str, str]
    """Each label, in the order of its key on the keyboard."""
    fewest: int = 0
    findings: Sequence[str] = ()
    blocks: Sequence[TableBlock] = ()
    changes: Sequence[str] = ()
    """What differs from the previous label set. It depends on earlier runs, so it never reaches `out/paper/`."""

    @property
    def table(self) -> str:
        """The published table of every label and the machine's answer."""
        return f"{self.prefix}_review"


@dataclass(frozen=True)
class Section:
    """One lane's part of the paper output and the report."""

    lane: str
    title: str
    findings: Sequence[str]
    """Plain sentences computed from the tables, the most important first."""
    blocks: Sequence[Block]
    numbers: dict[str, str] = field(default_factory=dict)
    """Figures that prose would cite, already formatted. Each key, any words, becomes a macro in `numbers.tex`."""
    methods: Sequence[str] = ()
    limits: Sequence[str] = ()
    """What was not done, and what the numbers cannot show."""
    cases: Callable[[], Sequence[Case]] = tuple
    """Called only for the report, since there may be 20,000."""
    review: Review | None = None
    cases_note: str = ""
    """Stands above the cases, as where they are not all that there are."""


@dataclass
class SectionDraft:
    """Collects a `Section`, or one topic's share of it."""

    findings: list[str] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    numbers: dict[str, str] = field(default_factory=dict)
    methods: list[str] = field(default_factory=list)
    limits: list[str] = field(default_factory=list)
