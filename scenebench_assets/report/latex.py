"""LaTeX text: tabulars, and the macros for names, numbers and captions."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache

from pylatexenc.latexencode import get_builtin_uni2latex_dict

from scenebench_assets.report.cells import BLANK, Cell, cells, is_numeric, panels, spans, widest_intervals
from scenebench_assets.report.content import Column, TableBlock

_DIGITS = ("Zero", "One", "Two", "Three", "Four", "Five", "Six", "Seven", "Eight", "Nine")
_OURS = {
    "−": r"\ensuremath{-}",
    "|": r"\textbar{}",
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
    "`": r"\textasciigrave{}",
    "–": "--",
}
# Beyond these, pylatexenc's macros need packages that a paper may not load.
_PORTABLE = re.compile("[ -~°±·×à-ïñ-öø-ýα-ωΓΔΘΛΞΠΣΦΨΩ—‘’“”†‡•…←-↓∞≈≠≤≥]")

PREAMBLE = r"""% pdfLaTeX stops at a character that it has no font for, so there its code point is printed instead.
\ProvideDocumentCommand{\sbChar}{mm}{\ifdefined\Umathcode#2\else\ifcsname u8:\detokenize{#2}\endcsname
  {\def\TextSymbolUnavailable##1{[U+#1]}#2}\else{[U+#1]}\fi\fi}
\providecommand{\sbInterval}[1]{{\scriptsize #1}}
\providecommand{\sbIntervals}[1]{#1}
\providecommand{\sbLetters}[1]{\textsuperscript{#1}}
"""


@cache
def _character(character: str) -> str:
    if character in _OURS:
        return _OURS[character]
    if unicodedata.category(character).startswith("C"):
        return ""
    if not _PORTABLE.match(character):
        return rf"\sbChar{{{ord(character):04X}}}{{{character}}}"
    macro = get_builtin_uni2latex_dict().get(ord(character), character)
    return macro + "{}" if macro[0] == "\\" and macro[-1].isalpha() else macro


def escape(text: str) -> str:
    """Text that prints as it reads, on one line."""
    pieces = map(_character, unicodedata.normalize("NFC", " ".join(text.split())))
    return "".join(re.sub("^-$", "-{}", piece) if "--" in text else piece for piece in pieces)


def macro_names(prefix: str, keys: Iterable[str]) -> dict[str, str]:
    """A control word for each key. These hold letters only, so keys that would share one each get a digest."""
    plain = {key: _letters(key) for key in sorted(set(keys))}
    uses = Counter(plain.values())
    names = {}
    for key, letters in plain.items():
        tag = "".join(chr(ord("a") + byte % 26) for byte in hashlib.sha256(key.encode()).digest()[:8])
        names[key] = f"\\{prefix}{letters}" + (f"X{tag}" if uses[letters] > 1 or not letters else "")
    return names


def _letters(key: str) -> str:
    words = re.findall(r"[A-Za-z]+|[0-9]", unicodedata.normalize("NFKD", key))
    return "".join(_DIGITS[int(word)] if word.isdigit() else word[0].upper() + word[1:] for word in words)


def names_in(block: TableBlock) -> set[str]:
    keys = [column.key for column in block.columns if column.kind == "name"]
    return {str(name) for key in keys for name in block.frame[key].dropna()}


def tabular(block: TableBlock, names: dict[str, str]) -> str:
    """A booktabs tabular and nothing else: the float, its caption and its size are the paper's."""
    parts = panels(block)
    alignment = "".join("lr"[is_numeric(column)] for column in parts[0].columns)
    body = "\n\\midrule\n".join(_panel(part, names) for part in parts)
    return "\n".join([rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", body, r"\bottomrule", r"\end{tabular}", ""])


def _panel(block: TableBlock, names: dict[str, str]) -> str:
    lines = []
    if groups := spans(block):
        lines.append(_row(rf"\multicolumn{{{width}}}{{c}}{{{escape(group)}}}" for group, width in groups))
        end, rules = 0, []
        for group, width in groups:
            if group:
                rules.append(rf"\cmidrule(lr){{{end + 1}-{end + width}}}")
            end += width
        lines.append(" ".join(rules))
    lines += [_row(escape(column.header) for column in block.columns), r"\midrule"]
    rows = cells(block)
    widest = widest_intervals(rows)
    letters = [max((cell.letters for cell in column), key=len) for column in zip(*rows, strict=True)]
    inline = [""] * len(widest) if block.stacked else widest
    for row in rows:
        lines.append(_row(_cell(*parts, names) for parts in zip(row, block.columns, inline, letters, strict=True)))
        if block.stacked:
            below = (_interval(cell.interval) if cell.interval else "" for cell in row)
            lines.append(rf"\sbIntervals{{{_row(below)}[2pt]}}")
    return "\n".join(lines)


def _row(texts: Iterable[str]) -> str:
    return " & ".join(texts) + r" \\"


def _cell(cell: Cell, column: Column, widest: str, letters: str, names: dict[str, str]) -> str:
    if column.kind == "name" and cell.value != BLANK:
        return names[cell.value] + "{}"
    value = rf"\textbf{{{escape(cell.value)}}}" if cell.bold else escape(cell.value)
    value += r"\rlap{\textsuperscript{\dag}}" if cell.too_small else ""
    if letters:
        value += rf"\sbLetters{{\rlap{{{cell.letters}}}\hphantom{{{letters}}}}}"
    if not widest:
        return value
    lacking = "".join((Counter(_shape(widest)) - Counter(_shape(cell.interval))).elements())
    padding = rf"\hphantom{{{lacking}}}" if lacking else ""
    return f"{value} {_interval(cell.interval, padding)}"


def _interval(text: str, padding: str = "") -> str:
    return rf"\sbInterval{{{escape(text).replace('{[}', '[').replace('{]}', ']')}{padding}}}"


def _shape(interval: str) -> str:
    """All digits are one width, and so are both signs."""
    return re.sub(r"\d", "0", interval).replace("−", "+").replace(" ", "~")


def comment(lines: Iterable[str]) -> str:
    printable = ("".join(filter(str.isprintable, " ".join(line.split()))) for line in lines)
    return "".join(f"% {line}\n" for line in printable)


def definitions(command: str, names: dict[str, str], texts: dict[str, str]) -> str:
    return "".join(f"\\{command}{{{names[key]}}}{{{escape(text)}}}\n" for key, text in texts.items())
