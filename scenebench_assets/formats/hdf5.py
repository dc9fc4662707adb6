"""Opening HDF5 files so that nothing outside them is read.

This uses h5py's low-level API, which lets each link be inspected before it is followed, and halves the time a file
takes when only a few of its rows are wanted.
"""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
from h5py import h5d, h5f, h5g, h5l, h5o, h5s

from scenebench_assets.core import limits
from scenebench_assets.core.errors import InputError
from scenebench_assets.formats.damage import damaged

_TREE_LINES = 30


@dataclass(frozen=True)
class Array:
    """A dataset that lies within its file, and within the size limit."""

    id: h5d.DatasetID
    shape: tuple[int, ...]
    dtype: np.dtype

    def rows(self, start: int, stop: int) -> np.ndarray:
        rows = np.empty((stop - start, *self.shape[1:]), self.dtype)
        if rows.size:
            space = self.id.get_space()
            space.select_hyperslab((start,) + (0,) * (rows.ndim - 1), rows.shape)
            self.id.read(h5s.create_simple(rows.shape), space, rows)
        return rows


@dataclass(frozen=True)
class Group:
    id: h5g.GroupID
    path: Path | str

    def names(self) -> list[str]:
        names: list[bytes] = []
        self.id.links.iterate(names.append)
        return [name.decode(errors="backslashreplace") for name in names]

    def attribute(self, name: str) -> object:
        """A text or a number as Python's own, or None if there is no such attribute."""
        value = h5py.Group(h5o.open(self.id, b".")).attrs.get(name)
        value = value.item() if isinstance(value, np.generic) else value
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def find(self, name: str, *, whole: bool = True) -> Group | Array | None:
        """What is at a path below this group, if anything. A link on the way is an error.

        The size limit is for one row of a dataset that will not be read `whole`.
        """
        links, walked = self.id.links, b"."
        for part in filter(None, name.encode().split(b"/")):
            parent, walked = walked, walked + b"/" + part
            try:
                if part == b"." or b"\0" in part or not links.exists(walked):
                    return None
            except RuntimeError:
                # Raised on damage, and where the path runs through a dataset. Opening each step to see costs more.
                if isinstance(h5o.open(self.id, parent), h5g.GroupID):
                    raise
                return None
            if links.get_info(walked).type != h5l.TYPE_HARD:
                raise InputError(f"{name} is behind a link, and links are not followed. Copy the data in", self.path)
        node = h5o.open(self.id, walked)
        if isinstance(node, h5d.DatasetID):
            return self._array(node, name, whole)
        return Group(node, self.path) if isinstance(node, h5g.GroupID) else None

    def _array(self, dataset: h5d.DatasetID, name: str, whole: bool) -> Array:
        storage = dataset.get_create_plist()
        layout = storage.get_layout()
        # Asking a virtual dataset for its shape can already open the files behind it.
        if layout == h5d.VIRTUAL or storage.get_external_count():
            raise InputError(f"{name} is stored in other files, which are not read. Copy the data in", self.path)
        shape, dtype = dataset.shape or (), dataset.dtype
        largest = max(
            math.prod(shape if whole else shape[1:]), math.prod(storage.get_chunk()) if layout == h5d.CHUNKED else 0
        )
        if largest * dtype.itemsize > limits.TENSOR_BYTES or (shape and shape[0] > limits.TABLE_ROWS):
            limit = f"{limits.TENSOR_BYTES:,} bytes and {limits.TABLE_ROWS:,} rows"
            raise InputError(f"{name} has shape {shape}, and datasets are limited to {limit}", self.path)
        return Array(dataset, shape, dtype)

    def tree(self) -> str:
        """The first datasets and links below this group, one a line. No value is read."""
        lines: list[str] = []

        def describe(name: bytes, link: h5l.LinkInfo) -> bool | None:
            shown = name.decode(errors="backslashreplace")
            if link.type != h5l.TYPE_HARD:
                lines.append(f"{shown} (a link)")
            elif isinstance(node := h5o.open(self.id, name), h5d.DatasetID):
                virtual = node.get_create_plist().get_layout() == h5d.VIRTUAL
                lines.append(f"{shown} (virtual)" if virtual else f"{shown} {node.shape} {node.dtype}")
            return len(lines) > _TREE_LINES or None

        self.id.links.visit(describe, info=True)
        if len(lines) > _TREE_LINES:
            lines[_TREE_LINES:] = ["…"]
        return "".join(f"\n  {line}" for line in lines or ["no dataset"])


@contextmanager
def open_hdf5(path: Path | str) -> Iterator[Group]:
    """The root group. Any failure of the HDF5 library inside the block becomes an `InputError`."""
    try:
        file = h5f.open(os.fsencode(path), h5f.ACC_RDONLY)
        try:
            yield Group(file, path)
        finally:
            file.close()
    except FileNotFoundError as error:
        raise InputError("there is no such file", path) from error
    # h5py maps the library's errors onto all of these.
    except (OSError, KeyError, RuntimeError, ValueError, TypeError, SystemError) as error:
        raise damaged(f"this HDF5 file is damaged, cut short or being written: {error}", path) from error
