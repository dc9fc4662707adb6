"""Figures as PDF, SVG and PNG, drawn once for each frame."""

import inspect
import io
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from scenebench_assets.core.cache import Cache
from scenebench_assets.core.digests import digest, file_digest
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.content import FigureBlock
from scenebench_assets.report.origins import SIGNATURE

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which readers with any kind of colour blindness can tell apart.
_COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#8c6d31"]
_CJK_FONTS = ("Noto Sans CJK JP", "Noto Sans CJK KR", "Apple SD Gothic Neo", "PingFang SC", "Malgun Gothic")
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#555555",
    "axes.axisbelow": True,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    # Dollar signs in a strategy's name are not mathematics.
    "text.parse_math": False,
    # Conferences refuse Type 3 fonts.
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.hashsalt": "scenebench",
}
_NARROW_IN, _LEGEND_IN, _HALF_A_LINE = 3.5, 0.4, 20
_METADATA = {
    "pdf": {"Creator": SIGNATURE, "Producer": None, "CreationDate": None},
    "svg": dict.fromkeys(("Creator", "Date", "Format", "Type")),
    "png": {"Software": None},
}


def figure_png(tables: Published, block: FigureBlock) -> bytes:
    return figure(tables, block, "png")


def figure(tables: Published, block: FigureBlock, kind: Literal["pdf", "svg", "png"], *, narrow: bool = False) -> bytes:
    """A `narrow` one fits a phone with its text at full size."""
    drawing = [file_digest(Path(inspect.getfile(block.draw))), block.name, file_digest(Path(__file__))]
    key = digest(block.frame.to_csv(), block.size_in, drawing, version("matplotlib"), tables.synthetic, kind, narrow)
    cache = Cache(tables.out / "cache" / "figures")
    if (picture := cache.get(key)) is None:
        picture = _draw(block, kind, tables.synthetic, narrow)
        cache.put(key, picture)
    return picture


def _draw(block: FigureBlock, kind: str, synthetic: bool, narrow: bool) -> bytes:
    from matplotlib import font_manager, style, ticker
    from matplotlib.figure import Figure

    fonts = ["DejaVu Sans", *(name for name in _CJK_FONTS if name in font_manager.get_font_names()), "sans-serif"]
    ours = _STYLE | {"axes.prop_cycle": f"cycler(color={_COLOURS})", "font.family": fonts}
    # Starting from the defaults keeps a user's matplotlibrc from changing the bytes.
    with style.context(["default", ours]), warnings.catch_warnings():
        if kind == "svg":
            # Its text is drawn by the browser, which has fonts of its own.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            # Very long names leave a narrow figure no room, and it is then widened to hold them.
            warnings.filterwarnings("ignore", "constrained_layout not applied")
        size = (_NARROW_IN, block.size_in[1] + _LEGEND_IN) if narrow else block.size_in
        canvas = Figure(figsize=size, layout="constrained")
        axes = canvas.subplots()
        block.draw(axes, block.frame)
        for axis in (axes.xaxis, axes.yaxis):
            # A logarithmic axis writes its ticks as mathematics, which is turned off.
            if isinstance(axis.get_major_formatter(), ticker.LogFormatterMathtext):
                axis.set_major_formatter("{x:g}")
            if isinstance(axis.get_minor_formatter(), ticker.LogFormatterMathtext):
                axis.set_minor_formatter(ticker.NullFormatter())
        if narrow:
            _fit_narrow(axes)
        if synthetic:
            axes.set_title("synthetic data", loc="right", fontsize=8 if narrow else 7, color="#777777")
        picture = io.BytesIO()
        canvas.savefig(picture, format=kind, dpi=110, bbox_inches="tight" if narrow else None, metadata=_METADATA[kind])
    return picture.getvalue()


def _fit_narrow(axes: Axes) -> None:
    """The legend goes below, and tick labels that would run together are turned."""
    from matplotlib.ticker import FixedLocator

    if legend := axes.get_legend():
        handles, labels = [*filter(None, legend.legend_handles)], [text.get_text() for text in legend.get_texts()]
        columns = 2 if max(map(len, labels), default=0) <= _HALF_A_LINE else 1
        axes.figure.legend(handles, labels, loc="outside lower center", ncols=columns)
        legend.remove()
    letters = sum(len(label.get_text()) for label in axes.get_xticklabels())
    if isinstance(axes.xaxis.get_major_locator(), FixedLocator) and letters > _HALF_A_LINE:
        axes.tick_params("x", labelrotation=90)
