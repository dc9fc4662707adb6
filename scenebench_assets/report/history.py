"""`out/history/<lane>/<label digest>/`: the results under each label set, and what changed since the previous one."""

from dataclasses import astuple, fields, replace
from pathlib import Path
from typing import Any

import orjson
import pandas as pd

from scenebench_assets.core.digests import digest
from scenebench_assets.core.errors import some
from scenebench_assets.core.files import write
from scenebench_assets.core.own_files import OwnFiles
from scenebench_assets.core.store import Store
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report.cells import BLANK, records
from scenebench_assets.report.changes import Move, compare
from scenebench_assets.report.content import Column, Review, Section, TableBlock

_NO_LABELS = "no-labels"
_TOLD = 6


def record(tables: Published, section: Section) -> None:
    """Keep the lane's tables under the current label set, which becomes the latest in `order.json`."""
    if (current := _label_set(tables, section)) is None:
        return
    folder, store = _folder(tables, section.lane), Store(tables.out / "tables")
    shown = {block.name: records(block) for block in _compared(section)}
    snapshot = {"basis": _basis(tables, section), "tables": shown, "numbers": section.numbers}
    files = {path.name: path.read_bytes() for path in map(store.path, _labelled(tables, section.lane))}
    files["shown.json"] = orjson.dumps(snapshot, option=orjson.OPT_SERIALIZE_NUMPY)
    # The folder is named by a digest of ours, so a file in it with one of these names is ours too.
    OwnFiles(folder / current, lambda _: True).replace(files)
    write(folder / "order.json", orjson.dumps([*_earlier(folder, current), current]))
    if review := section.review:
        name = _name(review)
        changes = next((block.frame for block in review.blocks if block.name == name), _frame([]))
        write(folder / f"{name}.parquet", changes.to_parquet(index=False))


def change_tables(out: Path, lane: str) -> list[Path]:
    """The file, once there is one, of all that changed since the lane's previous label set."""
    return list((out / "history" / lane).glob("*_changes.parquet"))


def with_changes(tables: Published, section: Section) -> Section:
    """The same before and after `record`, since the previous set is the latest that is not the current one."""
    folder, current = _folder(tables, section.lane), _label_set(tables, section)
    if current is None or section.review is None or not (earlier := _earlier(folder, current)):
        return section
    if (before := _read(folder / earlier[-1] / "shown.json")) is None:
        return section
    moves: list[tuple[str, Move]] = []
    for block in _compared(section):
        if block.name in before["tables"]:
            moves += [
                (block.title, move) for move in compare(block.columns, before["tables"][block.name], records(block))
            ]
    cited = [
        ("numbers.tex", Move(key, BLANK, old, new))
        for key in section.numbers | before["numbers"]
        if (old := before["numbers"].get(key, BLANK)) != (new := section.numbers.get(key, BLANK))
    ]
    flips = [(title, move) for title, move in moves if move.flip]
    cells = sum(move.flip != "ranking" for _, move in moves)
    since = (
        "the last run without labels" if earlier[-1] == _NO_LABELS else f"the previous label set ({earlier[-1][:8]})"
    )
    counts = (
        f"{cells:,} table cells and {len(cited):,} cited numbers changed" if moves or cited else "no number changed"
    )
    flipped = (
        f"Flips of ranking, sign or significance: {len(flips):,}."
        if flips
        else "No ranking, sign or significance flipped."
    )
    changes = [f"Since {since}, {counts}. {flipped}"]
    if added := [block.title for block in _compared(section) if block.name not in before["tables"]]:
        changes[0] += f" New tables: {some(added)}."
    if before["basis"] != _basis(tables, section):
        changes[0] += " Other inputs, settings or scenebench itself changed too, so the labels may not be the cause."
    changes += [
        f"{move.flip.capitalize()}: {move.after}, where it was {move.before} (“{title}”; {move.row}; {move.column})."
        for title, move in flips[:_TOLD]
    ]
    rows = [*flips, *cited, *(row for row in moves if not row[1].flip)]
    blocks = [*section.review.blocks, *([_table(section.lane, section.review, rows)] if rows else [])]
    return replace(section, review=replace(section.review, changes=changes, blocks=blocks))


def _name(review: Review) -> str:
    return f"{review.prefix}_changes"


def _frame(moves: list[tuple[str, Move]]) -> pd.DataFrame:
    columns = ["table", *(field.name for field in fields(Move))]
    return pd.DataFrame([(title, *astuple(move)) for title, move in moves], columns=columns, dtype="str")


def _table(lane: str, review: Review, moves: list[tuple[str, Move]]) -> TableBlock:
    frame = _frame(moves)
    return TableBlock(
        _name(review),
        "What changed since the previous label set",
        "Flips come first, and then the numbers that prose cites: reread the sentences that rest on them. A difference "
        f"is significant where its 95% interval leaves out zero. The earlier tables are in out/history/{lane}.",
        frame,
        [Column(key, key.capitalize()) for key in frame],
        review.table,
        paper=False,
        sql_name=_name(review),
    )


def _folder(tables: Published, lane: str) -> Path:
    return tables.out / "history" / lane


def _compared(section: Section) -> list[TableBlock]:
    blocks = [block for block in section.blocks if isinstance(block, TableBlock) and block.paper]
    return sorted(blocks, key=lambda block: not block.headline)


def _labelled(tables: Published, lane: str) -> list[str]:
    return [name for name in tables.provenance if f"labels/{lane}" in tables.inputs(name)]


def _label_set(tables: Published, section: Section) -> str | None:
    """None while some table is out of date, because the results are then of no one label set."""
    review = section.review
    if review is None or review.table not in tables or set(_labelled(tables, section.lane)) & set(tables.stale):
        return None
    return tables.facts(review.table)["labels"][:16] or _NO_LABELS


def _basis(tables: Published, section: Section) -> str:
    """A digest of all that the results rest on besides the labels."""
    names = _labelled(tables, section.lane)
    read = {path: mark for name in names for path, mark in tables.inputs(name).items()}
    recipes = [(tables.provenance[name].settings, tables.provenance[name].code) for name in names]
    return digest(read | {f"labels/{section.lane}": ""}, recipes)


def _earlier(folder: Path, current: str) -> list[str]:
    return [name for name in _read(folder / "order.json") or [] if name != current]


def _read(path: Path) -> Any:
    try:
        return orjson.loads(path.read_bytes())
    except FileNotFoundError, orjson.JSONDecodeError:
        return None
