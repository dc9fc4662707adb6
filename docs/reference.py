"""Writes settings.md and tables.md from the models. `make docs` runs it, and a test keeps the pages current."""

import inspect
import json
import typing
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from scenebench_assets.config import settings_model
from scenebench_assets.core.schema import arrow_schema, description
from scenebench_assets.core.settings import Settings
from scenebench_assets.lanes import LANES

NOTICE = "<!-- Generated from the models by `make docs`. -->\n"
EFFECTS = {"block": "withholds the table", "error": "fails the run", "warn": "warns"}


def _table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(
        "| " + " | ".join(" ".join(cell.split()).replace("|", "\\|") for cell in line) + " |\n" for line in lines
    )


def _parts(annotation: Any) -> Iterator[Any]:
    yield annotation
    for argument in typing.get_args(annotation):
        yield from _parts(argument)


def _sections_in(field: FieldInfo) -> list[type[Settings]]:
    return [part for part in _parts(field.annotation) if inspect.isclass(part) and issubclass(part, Settings)]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "" if value is None or isinstance(value, Settings | dict) else f"`{json.dumps(value)}`"


def _meaning(field: FieldInfo) -> str:
    literals = [part for part in _parts(field.annotation) if typing.get_origin(part) is typing.Literal]
    choices = " or ".join(f'`"{choice}"`' for part in literals for choice in typing.get_args(part))
    meaning = field.description or "See below."
    return f"{choices}. {meaning}" if choices else meaning


def _settings(model: type[Settings], section: str = "") -> Iterator[str]:
    rows = [[f"`{name}`", _default(field), _meaning(field)] for name, field in model.model_fields.items()]
    rows.sort(key=lambda row: row[1] != "required")
    yield f"## `[{section}]`\n" if section else "# Settings\n"
    yield f"{inspect.cleandoc(model.__doc__ or '')}\n"
    yield _table(["setting", "default", "meaning"], rows)
    described: set[type[Settings]] = set()
    for name, field in model.model_fields.items():
        named = ".<name>" if typing.get_origin(field.annotation) is dict else ""
        for inner in _sections_in(field):
            if inner not in described:
                yield from _settings(inner, f"{section}.{name}{named}".lstrip("."))
            described.add(inner)


def _tables() -> Iterator[str]:
    yield "# Tables\n\nEach is `out/tables/<name>.parquet` and an asset. Every one also has the check `schema`.\n"
    for lane in LANES:
        yield f"## `[{lane.name}]`\n"
        for table in lane.tables.values():
            types, columns = arrow_schema(table.model), table.model.to_schema().columns
            said = [description(table.model)]
            for words, names in (("Built from", table.upstream), ("Reads the settings", table.settings)):
                if names:
                    said.append(f"{words} {', '.join(f'`{name}`' for name in names)}.")
            if table.costly:
                said.append(
                    "[Costly](freshness.md#while-the-ui-runs)."
                    if table.costly is True
                    else "Costly where it calls a model."
                )
            yield f"### {table.name}\n\n{' '.join(said)}\n"
            rows = [
                [
                    f"`{name}`",
                    f"`{types.field(name).type}`{' or blank' if column.nullable else ''}",
                    column.description or "",
                ]
                for name, column in columns.items()
            ]
            yield _table(["column", "type", "meaning"], rows)
            if checks := [[f"`{check.name}`", EFFECTS[check.level], check.description] for check in table.checks[1:]]:
                yield _table(["check", "on failure", "passes when"], checks)


def pages() -> dict[str, str]:
    return {
        "settings.md": "\n".join([NOTICE, *_settings(settings_model())]),
        "tables.md": "\n".join([NOTICE, *_tables()]),
    }


if __name__ == "__main__":
    for name, text in pages().items():
        Path(__file__).with_name(name).write_text(text, encoding="utf-8")
