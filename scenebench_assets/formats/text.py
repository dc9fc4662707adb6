"""A file's bytes as text, in the encodings that spreadsheets and editors save in."""

import codecs
import io
import operator
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import chardet

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError

_CODE_PAGES = ("cp1252", "cp949", "gb18030", "big5hkscs", "cp932", "cp1250", "cp1251", "cp1253", "cp1254", "cp1257")
_CELL = re.compile(r'[^,;\t\r\n"]+')
_NON_ASCII_CELL = re.compile(rb'[,;\t\r\n"]([^,;\t\r\n"\x80-\xff]*+[\x80-\xff][^,;\t\r\n"]*)')
# A cell that is whole in UTF-8, with letters that no code page spells so by chance.
_UTF_8_CELL = re.compile(r"(?m)^(?!.*[\udc80-\udcff]).*(?:[\u3000-\ud7ff]|[a-z][À-ſ]|[À-ſ][a-z])")


class Reading(NamedTuple):
    text: str
    encoding: str


def read_text(path: Path, encoding: str | None = None) -> str:
    """A file's text, every letter of which counts."""
    return read_parsed(path, str, encoding=encoding)


def read_parsed[Parsed](
    path: Path,
    parse: Callable[[str], Parsed],
    same: Callable[[Parsed, Parsed], bool] = operator.eq,
    encoding: str | None = None,
) -> Parsed:
    """What `parse` makes of a file's text. The file is refused if two likely readings both parse, and differ."""
    parsed, errors = [], []
    for reading in readings(path, encoding):
        try:
            parsed.append((reading, parse(reading.text)))
        except InputError as error:
            errors.append(error)
    if not parsed:
        raise errors[0]
    (likeliest, result), *others = parsed
    for other, rival in others:
        if not same(result, rival):
            raise _in_doubt(path, likeliest, other)
    return result


def readings(path: Path, named: str | None = None) -> list[Reading]:
    """The likeliest text of a file, then any that are nearly as likely: a few letters can fit several encodings."""
    try:
        if path.stat().st_size > limits.TEXT_TABLE_BYTES:
            raise InputError(f"text files are limited to {limits.TEXT_TABLE_BYTES:,} bytes. Save it as Parquet", path)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", path) from error
    found: list[Reading] = []
    errors = []
    for encoding in ["utf-8-sig", named] if named else _likely_encodings(data):
        try:
            if (text := data.decode(encoding)) not in (reading.text for reading in found):
                found.append(Reading(text, encoding))
        except UnicodeDecodeError as error:
            errors.append(error)
    if not found:
        row = len(errors[0].object[: errors[0].start + 1].splitlines())
        raise InputError("this is not text in one known encoding. Save the whole file as UTF-8", path, row)
    return found


def _likely_encodings(data: bytes) -> list[str]:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return ["utf-16"]
    # A table's ids and numbers say nothing of its encoding, and would drown the one name in it that does.
    lines = b"".join(line for line in io.BytesIO(data) if not line.isascii())
    telling = b"\n".join(dict.fromkeys(_NON_ASCII_CELL.findall(b"\n" + lines)))
    if _UTF_8_CELL.search(telling.decode(errors="surrogateescape")):
        # Files joined with `cat` can mix encodings. A code page would take all of it, and garble the UTF-8 part.
        return ["utf-8-sig"]
    ranked = chardet.detect_all(
        telling,
        ignore_threshold=True,
        compat_names=False,
        include_encodings=("utf-8", "utf-8-sig", *_CODE_PAGES),
        no_match_encoding=None,
    )
    scores = {found["encoding"] or "utf-8": found["confidence"] for found in ranked}
    # The less text, the wider the lead must be. benchmarks/text_encodings.py counts what this refuses and lets by.
    lead = 1.2 + 8 / (len(telling) or 1)
    # Western names often score a little higher as Central European. A score near zero rules nothing out.
    scores |= {name: scores.get(name, 0) * (lead if name == "cp1252" else 1) + 0.001 for name in _CODE_PAGES}
    least = max(scores.values()) / lead
    return sorted((name for name in scores if scores[name] > least), key=lambda name: -scores[name])


def _in_doubt(path: Path, *rivals: Reading) -> InputError:
    lines = zip(*(re.split(r"\r\n?|\n", reading.text) for reading in rivals), strict=False)
    row, pair = next((row, pair) for row, pair in enumerate(lines, 1) if pair[0] != pair[1])
    cells = zip(*map(_CELL.findall, pair), strict=False)
    differing = next((both for both in cells if both[0] != both[1]), pair)
    shown = " and ".join(f"{cell[:60]!r} in {rival.encoding}" for cell, rival in zip(differing, rivals, strict=True))
    problem = f"this file is not UTF-8, and its encoding is in doubt: it reads {shown}"
    return InputError(f"{problem}. Save it as UTF-8 (in Excel, as CSV UTF-8 or xlsx)", path, row)
