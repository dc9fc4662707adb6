"""`out/paper/`: the same bytes for the same inputs, wherever and whenever they are run."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from scenebench_assets.core.errors import sentences
from scenebench_assets.core.files import write
from scenebench_assets.core.own_files import OwnFiles, begins_with
from scenebench_assets.pipeline.published import Published
from scenebench_assets.report import formats, latex
from scenebench_assets.report.cells import caption
from scenebench_assets.report.content import FigureBlock, Section, TableBlock
from scenebench_assets.report.figures import figure
from scenebench_assets.report.origins import SIGNATURE, SYNTHETIC, header
from scenebench_assets.report.scrubbing import Scrub, scrubber

_BEHIND = "These files may be out of date."
_CAPTION = re.compile(r"\\newcommand\{\\sb(?:Figure)?Caption\w+\}\{(?!OUT OF DATE)")
_MARK = r"\sbOutOfDate{}"
_WARNING = r"""\providecommand{\sbOutOfDate}{OUT OF DATE. }
\PackageWarningNoLine{scenebench}{Out of date: a run has failed. See STALE.txt}
"""


def write_paper(tables: Published, sections: Sequence[Section]) -> list[Path]:
    """Write every table, figure and macro, and remove the files of ours that are no longer current."""
    folder = tables.out / "paper"
    blocks = [block for section in sections for block in _paper_blocks(section)]
    tabulars = [block for block in blocks if isinstance(block, TableBlock)]
    scrub = scrubber(tables)
    names = latex.macro_names("sbName", (name for block in tabulars for name in latex.names_in(block)))
    files: dict[str, str | bytes] = {"STALE.txt": _stale_notice(tables, scrub)} if tables.stale else {}
    files |= {"macros.tex": _macros(tables, names), "numbers.tex": _numbers(tables, sections, scrub)}
    for block in blocks:
        if isinstance(block, FigureBlock):
            files[f"{block.name}.pdf"] = figure(tables, block, "pdf")
        else:
            files |= _table_files(tables, block, names, scrub)
    # With its mark, the file would pass for one that the user has edited.
    _edit(folder / "numbers.tex", _unmarked)
    return sorted(OwnFiles(folder, _looks_ours, tables.out / "replaced").replace(files, [folder / "STALE.txt"]))


def mark_paper_behind(out: Path, notice: str, *, has_failed: bool) -> None:
    """Put the notice in `STALE.txt`. After a failure, LaTeX also warns, and the captions say that they are old."""
    folder = out / "paper"
    listed = folder / "STALE.txt"
    if folder.is_dir() and not listed.exists():
        write(listed, f"{SIGNATURE}.\n")

    def with_notice(text: str) -> str:
        first, *rest = (line for line in text.splitlines(keepends=True) if not line.startswith(_BEHIND))
        return "".join([first, f"{_BEHIND} {notice}\n", *rest])

    _edit(listed, with_notice)
    if has_failed:
        _edit(
            folder / "numbers.tex",
            lambda text: _CAPTION.sub(lambda start: start[0] + _MARK, _unmarked(text)) + _WARNING,
        )


def _unmarked(numbers: str) -> str:
    return numbers.replace(_WARNING, "").replace(_MARK, "")


def _edit(path: Path, change: Callable[[str], str]) -> None:
    """A file of ours, if that changes it."""
    if _looks_ours(path):
        text = path.read_bytes().decode(errors="surrogateescape")
        if (changed := change(text)) != text:
            write(path, changed.encode(errors="surrogateescape"))


def _paper_blocks(section: Section) -> list[TableBlock | FigureBlock]:
    return [
        block
        for block in [*section.blocks, *(section.review.blocks if section.review else ())]
        if isinstance(block, FigureBlock) or (isinstance(block, TableBlock) and block.paper)
    ]


def _looks_ours(path: Path) -> bool:
    if path.suffix == ".csv":
        return path.is_file() and _looks_ours(path.with_suffix(".json"))
    if path.suffix != ".pdf":
        return begins_with(path, SIGNATURE.encode(), within=80)
    # A paper that includes one of our figures holds that figure's metadata, but another producer's too.
    content = path.read_bytes()
    return SIGNATURE.encode() in content and b"/Producer" not in content and content.count(b"/Creator") == 1


def _table_files(tables: Published, block: TableBlock, names: dict[str, str], scrub: Scrub) -> dict[str, str | bytes]:
    lines = header(tables, block.source, list(block.notes), scrub)
    return {
        f"{block.name}.tex": latex.comment(lines) + latex.tabular(block, names),
        f"{block.name}.md": formats.markdown(block, lines) + (f"\n{SYNTHETIC}\n" if tables.synthetic else ""),
        f"{block.name}.json": formats.json_document(block, lines),
        f"{block.name}.csv": formats.comma_separated(block, tables.synthetic),
    }


def _preamble(tables: Published, advice: str) -> str:
    lines = [f"{SIGNATURE}, and replaced by every run.", *([SYNTHETIC] if tables.synthetic else []), advice]
    return latex.comment(lines) + latex.PREAMBLE


def _macros(tables: Published, names: dict[str, str]) -> str:
    advice = r"To print a name your way, \newcommand its macro in your paper, before this file is read."
    return _preamble(tables, advice) + latex.definitions("providecommand", names, {name: name for name in names})


def _numbers(tables: Published, sections: Sequence[Section], scrub: Scrub) -> str:
    texts: dict[str, dict[str, str]] = {section.lane: {} for section in sections}
    for section in sections:
        # The lane comes first in every name, so that two lanes can each have an `n`.
        lane = section.lane.replace("_", " ")
        for key, text in section.numbers.items():
            texts[section.lane][key if key.replace("_", " ").startswith(lane) else f"{lane} {key}"] = text
        for block in _paper_blocks(section):
            is_table = isinstance(block, TableBlock)
            stale = block.source in tables.stale if isinstance(block, TableBlock) else tables.has_stale(section.lane)
            text = caption(block) if isinstance(block, TableBlock) else block.caption
            marks = ("OUT OF DATE. " if stale else "") + ("Synthetic data. " if tables.synthetic else "")
            texts[section.lane][f"{'caption' if is_table else 'figure caption'} {block.name}"] = marks + text
    names = latex.macro_names("sb", (key for lane in texts.values() for key in lane))
    parts = [_preamble(tables, "Numbers for prose to cite, and a caption for each table and figure.")]
    if tables.stale:
        warning = f"Out of date: {', '.join(sorted(tables.stale))}. See STALE.txt"
        parts.append(f"\\PackageWarningNoLine{{scenebench}}{{{warning}}}\n")
    for section in sections:
        scrubbed = {key: scrub(text) for key, text in texts[section.lane].items()}
        parts.append("\n" + latex.comment([section.title]) + latex.definitions("newcommand", names, scrubbed))
    return "".join(parts)


def _stale_notice(tables: Published, scrub: Scrub) -> str:
    reasons = "".join(f"[{lane}] {scrub(sentences(causes))}\n" for lane, causes in tables.causes.items())
    advice = "Some results no longer match their inputs. Mend any failed check, then run again or materialize them."
    return f"{SIGNATURE}.\n{advice}\n\n{reasons}\nThe tables that are out of date: {', '.join(sorted(tables.stale))}\n"
