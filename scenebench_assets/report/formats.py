"""A table as Markdown, CSV and JSON. CSV has no place for the header that says what it came from."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

import orjson

from scenebench_assets.report.cells import Cell, cells, full_header, is_numeric, records, value_keys
from scenebench_assets.report.content import TableBlock


def markdown(block: TableBlock, header: list[str]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_|<>&~$]|\](?=[(\[])", r"\\\g<0>", " ".join(text.split()))

    def shown(cell: Cell) -> str:
        text = escaped(str(cell))
        return text.replace(cell.value, f"**{cell.value}**", 1) if cell.bold else text

    def line(texts: Iterable[str]) -> str:
        return f"| {' | '.join(texts)} |\n"

    comment = "\n".join(header).replace("--", "- -").replace("->", "- >")
    return "".join(
        [
            f"<!--\n{comment}\n-->\n\n",
            line(escaped(full_header(column)) for column in block.columns),
            line(["--:" if is_numeric(column) else ":--" for column in block.columns]),
            *(line(map(shown, row)) for row in cells(block)),
        ]
    )


def inert(value: Any) -> Any:
    """A spreadsheet runs text that starts with a formula sign. Numbers are not text, so -0.5 stays a number."""
    if isinstance(value, list):
        value = ", ".join(map(str, value))
    return f"'{value.lstrip()}" if isinstance(value, str) and re.match(r"\s*[=+@-]", value) else value


def comma_separated(block: TableBlock, synthetic: bool) -> str:
    mark = {"synthetic": "Synthetic data"} if synthetic else {}
    text = io.StringIO()
    # With all text quoted, a `#` in a name is no comment to a reader that skips them.
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(inert, [*value_keys(block), *mark]))
    writer.writerows(map(inert, (row | mark).values()) for row in records(block))
    return text.getvalue()


def json_document(block: TableBlock, header: list[str]) -> bytes:
    options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY
    return orjson.dumps({"header": header, "rows": records(block)}, option=options)
