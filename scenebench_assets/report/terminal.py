"""The findings and headline tables, as `scenebench run` ends with them."""

import itertools
from collections.abc import Iterator, Sequence

from rich import box
from rich.cells import cell_len
from rich.console import Console, Group, JustifyMethod, RenderableType
from rich.table import Table
from rich.text import Text

from scenebench_assets.core.errors import sentences
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.cells import TOO_SMALL_NOTE, Cell, cells, is_numeric, naming
from scenebench_assets.report.content import Section, TableBlock
from scenebench_assets.report.origins import SYNTHETIC

_FINDINGS, _ROWS = 3, 24


def terminal() -> Console:
    """A log has no width to fit."""
    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, 120)
    return console


def show(console: Console, tables: Published, sections: Sequence[Section], findings: int = _FINDINGS) -> None:
    if tables.synthetic:
        console.print(_text(SYNTHETIC, "yellow"))
    for section in sections:
        console.print()
        console.rule(_text(section.title, "bold"), align="left", style="dim")
        if tables.has_stale(section.lane):
            console.print(_text(f"Out of date: {sentences(tables.causes.get(section.lane, ()))}", "bold red"))
        review = [*section.review.findings[:1], *section.review.changes[:1]] if section.review else []
        for finding in [*section.findings[:findings], *review]:
            for at, line in enumerate(_text(finding).wrap(console, console.width - 2, overflow="fold")):
                console.print(Text(("  " if at else "• ") + line.plain.rstrip()))
        for block in section.blocks:
            if isinstance(block, TableBlock) and block.headline:
                console.print()
                console.print(_text(block.title, "bold"))
                if block.source in tables.stale:
                    console.print(_text("Out of date", "bold red"))
                console.print(Group(*_tables(block, console.width)))


def _text(text: str, style: str = "") -> Text:
    """Never markup, and never an escape sequence for the terminal."""
    return Text("".join(filter(str.isprintable, " ".join(text.split()))), style)


def _tables(block: TableBlock, width: int) -> Iterator[RenderableType]:
    """A table that is too wide goes on in further panels, each of which repeats the columns that name the row."""
    rows = cells(block, _ROWS)
    places = range(len(block.columns))
    # A header wraps between its words, and a cell stays whole.
    words = [f"{column.group} {column.header}".split() for column in block.columns]
    widths = [max(map(cell_len, ["", *words[at], *(str(row[at]) for row in rows)])) + 2 for at in places]
    keys = list(range(len(naming(block))))
    panels: list[list[int]] = [[*keys]]
    for _, run in itertools.groupby(places[len(keys) :], lambda at: block.columns[at].group or at):
        group = list(run)
        if panels[-1] != keys and sum(widths[at] for at in panels[-1] + group) > width:
            panels.append([*keys])
        panels[-1] += group
    for panel in panels:
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
        room = (width - sum(widths[at] for at in panel)) // len(panel)
        for at in panel:
            column = block.columns[at]
            header = Text("\n").join(_text(text) for text in (column.group, column.header) if text)
            justify: JustifyMethod = "right" if is_numeric(column) else "left"
            table.add_column(header, justify=justify, overflow="fold", max_width=widths[at] - 2 + max(room, 0))
        for row in rows:
            table.add_row(*(_cell(row[at]) for at in panel))
        if panel is not panels[0]:
            yield ""
        yield table
    if any(cell.too_small for row in rows for cell in row):
        yield _text(TOO_SMALL_NOTE, "dim")
    if len(block.frame) > _ROWS:
        yield _text(f"These are the first {_ROWS} of {len(block.frame):,} rows. The report has more.", "dim")


def _cell(cell: Cell) -> Text:
    text = _text(str(cell))
    if cell.bold:
        text.stylize("bold", 0, len(cell.value))
    text.stylize("dim", len(text) - len(cell.interval))
    return text
