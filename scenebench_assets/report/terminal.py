"""The findings and headline tables, as `scenebench run` ends with them."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from scenebench_assets.core.published import Published
from scenebench_assets.report.cells import TOO_SMALL_NOTE, cells, is_numeric
from scenebench_assets.report.content import Section, TableBlock
from scenebench_assets.report.origins import SYNTHETIC

_ROWS = 24


def show(console: Console, tables: Published, sections: Sequence[Section]) -> None:
    if tables.synthetic:
        console.print(_text(SYNTHETIC, "yellow"))
    for section in sections:
        console.print()
        console.rule(_text(section.title, "bold"), align="left", style="dim")
        findings = Table.grid(padding=(0, 1))
        for finding in section.findings:
            findings.add_row("•", _text(finding))
        console.print(findings)
        for block in section.blocks:
            if isinstance(block, TableBlock) and block.headline:
                console.print()
                console.print(_text(block.title, "bold"))
                if block.source in tables.stale:
                    console.print(_text(f"Out of date: {tables.stale[block.source]}", "bold red"))
                console.print(_table(block, console.width))


def _text(text: str, style: str = "") -> Text:
    """Never markup, and never an escape sequence for the terminal."""
    return Text("".join(filter(str.isprintable, " ".join(text.split()))), style)


def _table(block: TableBlock, width: int) -> Table:
    rows = cells(block, _ROWS)
    notes = [TOO_SMALL_NOTE] * any(cell.too_small for row in rows for cell in row)
    notes += [f"The report has all {len(block.frame):,} rows."] * (len(block.frame) > _ROWS)
    table = Table(
        box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), caption=" ".join(notes), caption_justify="left"
    )
    headers = [[text for text in (column.group, column.header) if text] for column in block.columns]
    for column, header in zip(block.columns, headers, strict=True):
        justify = "right" if is_numeric(column) else "left"
        table.add_column(Text("\n").join(map(_text, header)), justify=justify, overflow="fold")  # type: ignore[arg-type]
    # Where intervals do not fit beside their values they go below them, and never break in the middle.
    fits = sum(max(len(str(cell)) for cell in column) + 2 for column in zip(*rows, strict=True)) <= width
    for row in rows:
        shown = []
        for cell in row:
            text = _text(str(cell).removesuffix(cell.interval))
            shown.append(text.append((" " if fits else "\n") + cell.interval, "dim") if cell.interval else text)
        table.add_row(*shown)
    return table
