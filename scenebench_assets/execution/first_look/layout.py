"""What the folders and names of some result files most likely mean."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scenebench_assets.execution.first_look.columns import SUITE_WORDS, TRACK_WORDS

_SEED = re.compile(r"(?i)(.*?)((?<![a-z])seed[-_=]?|^s)(\d+)(.*)")
_DATED = re.compile(r"\d{4}-?\d\d-?\d\d|\d\d[-:]\d\d[-:]\d\d")
_SHARD = re.compile(r"(?i)(shard|rank|part|worker|chunk)[-_]?\d+")
_POLICY = re.compile(
    r"(?i)ours|mine|base|vla|diffusion|octo|gr00t|policy|model|ckpt|checkpoint|(?<![a-z])(act|dp|bc|pi_?0\d?|rt-?[12])(?![a-z])"
)


@dataclass(eq=False)
class Piece:
    """A stretch of every file's path."""

    values: list[str]
    role: str = ""
    """The column that it gives, or `*`. Empty while that is open, or if it never varies."""

    @property
    def is_open(self) -> bool:
        return not self.role and len(set(self.values)) > 1

    @property
    def likeness(self) -> float:
        """How much more its values sound like policies than like suites."""
        names = set(self.values)
        return sum(bool(_POLICY.search(name)) - bool(SUITE_WORDS.search(name)) for name in names) / len(names)

    @property
    def may_be_policies(self) -> bool:
        """Many names that do not sound like it are those of tasks."""
        return self.likeness > (0 if len(set(self.values)) > 12 else -0.5)


def levels_of(files: Sequence[Path], root: Path) -> list[list[Piece]]:
    """The pieces of each folder, and of the name, below `root`. The files lie equally deep."""
    *folders, names = map(list, zip(*(path.relative_to(root).parts for path in files), strict=True))
    suffixes = [Path(name).suffix for name in names]
    stems = [name.removesuffix(suffix) for name, suffix in zip(names, suffixes, strict=True)]
    ending = Piece(suffixes, "*" if len(set(suffixes)) > 1 else "")
    return [*map(_pieces, folders), [*_of_stems(stems), ending]]


def _of_stems(stems: list[str]) -> list[Piece]:
    """Without the words that all begin or end with, as in `ours_results`."""
    if len(set(stems)) == 1:
        return [Piece(stems)]
    start = re.sub(r"[^_\-. ]*$", "", os.path.commonprefix(stems), count=1)  # noqa: RUF071
    end = re.sub(r"[^_\-. ]*$", "", os.path.commonprefix([stem[::-1] for stem in stems]), count=1)[::-1]  # noqa: RUF071
    middles = [stem[len(start) : len(stem) - len(end)] for stem in stems]
    if not all(middles) or any(middle[0].isdigit() and not SUITE_WORDS.search(start) for middle in middles):
        return _pieces(stems)
    return [Piece([start] * len(stems)), *_pieces(middles), Piece([end] * len(stems))]


def _pieces(values: list[str]) -> list[Piece]:
    seeds = [match.groups() for value in values if (match := _SEED.fullmatch(value))]
    if len(seeds) == len(values) and len({words for _, words, _, _ in seeds}) == 1:
        before, words, numbers, after = map(list, zip(*seeds, strict=True))
        joints = [re.sub(r".*?([_\-. ]*)$", r"\1", name, count=1) for name in before]
        names = [name.removesuffix(joint) for name, joint in zip(before, joints, strict=True)]
        if len(set(joints)) == len(set(after)) == len(set(map(bool, names))) == 1:
            seed = Piece(numbers, "training_seed" if len(set(numbers)) > 1 else "")
            return [*_pieces(names), Piece(joints), Piece(words), seed, Piece(after)]
    distinct = set(values)
    if len(distinct) == 1:
        return [Piece(values)]
    if all(map(_SHARD.search, distinct)) or all(map(_DATED.search, distinct)):
        return [Piece(values, "*")]
    if all(map(TRACK_WORDS.fullmatch, distinct)):
        return [Piece(values, "track")]
    if all(value.count("_") == 1 for value in distinct):
        left, right = (Piece(list(side)) for side in zip(*(value.split("_") for value in values), strict=True))
        if left.is_open and right.is_open and len(set(left.values)) * len(set(right.values)) == len(distinct):
            return [*_pieces(left.values), Piece(["_"] * len(values)), *_pieces(right.values)]
    return [Piece(values)]


def is_dated(piece: Piece) -> bool:
    return piece.role == "*" and all(map(_DATED.search, piece.values))


def pattern_of(levels: list[list[Piece]]) -> str:
    """Folders that exist as written need no escapes."""
    parts, literal = [], True
    for level in levels:
        literal = literal and not any(piece.role for piece in level)
        fixed = (lambda text: text) if literal else (lambda text: re.sub("[{}]", "?", glob.escape(text)))
        parts.append(
            "".join({"": fixed(piece.values[0]), "*": "*"}.get(piece.role, f"{{{piece.role}}}") for piece in level)
        )
    return "/".join(parts)
