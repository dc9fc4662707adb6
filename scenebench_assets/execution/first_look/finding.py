"""Which files in a folder hold results."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import pandas as pd

from scenebench_assets.core.errors import InputError
from scenebench_assets.core.paths import is_clutter
from scenebench_assets.execution.first_look.columns import KNOWN_HEADERS, outcome_settings
from scenebench_assets.execution.result_files import ResultFiles
from scenebench_assets.formats.cells import normalized, texts
from scenebench_assets.formats.headers import Expected
from scenebench_assets.formats.rows import TABLE_SUFFIXES
from scenebench_assets.formats.tables import FileRows

# Enough to show a layout. A folder may also hold a data set or a Python environment.
_ENTRIES, _FILES, _FILE_BYTES, _BYTES = 200_000, 3000, 32 << 20, 256 << 20
_SKIPPED = ("labels", "node_modules", "site-packages", "__pycache__", "videos", "wandb")


def parts_of(files: Iterable[Path]) -> Iterator[FileRows]:
    named: dict[Path, dict[str, str]] = {path: {} for path in files}
    return ResultFiles({str(path): path.parent.name for path in named}, Expected(KNOWN_HEADERS)).parts(named)


def result_sets(folder: Path) -> list[list[Path]]:
    """Files that lie equally deep and give their outcomes alike. The set with most files is first, then the longest."""
    sets, sizes, kinds, spent = defaultdict(list), defaultdict[object, int](int), {}, 0
    for path in itertools.islice(_tables(folder), _FILES):
        try:
            if (size := path.stat().st_size) > _FILE_BYTES or (spent := spent + size) > _BYTES:
                continue
            frame = next((part.rows.frame for part in parts_of([path])), pd.DataFrame())
        except InputError, OSError:
            continue
        if len(frame) and (headers := tuple(frame.columns)) not in kinds:
            kinds[headers] = repr(outcome_settings(pd.DataFrame({normalized(k): texts(v) for k, v in frame.items()})))
        if len(frame) and kinds[headers] != "None":
            key = len(path.parts), path.suffix, kinds[headers]
            sets[key].append(path)
            sizes[key] += len(frame)
    return [sets[key] for key in sorted(sets, key=lambda key: (len(sets[key]), sizes[key]), reverse=True)]


def _tables(folder: Path) -> Iterator[Path]:
    seen = 0
    for above, folders, names in folder.walk(follow_symlinks=True):
        if (seen := seen + len(folders) + len(names) + 1) > _ENTRIES:
            return
        folders[:] = (
            [] if "pyvenv.cfg" in names else sorted(set(itertools.filterfalse(is_clutter, folders)) - {*_SKIPPED})
        )
        paths = (above / name for name in sorted(names) if not is_clutter(name))
        yield from (path for path in paths if path.suffix.lower() in TABLE_SUFFIXES)
