"""A part: the rows of many videos for one stage. It is immutable, and its marker commits it."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import DamageError, StoreError
from .encoding import (
    METADATA,
    TEXT,
    File,
    Layout,
    as_bytes,
    checksum,
    decode_text,
    encode,
    group,
    numpy_dtype,
    read_checked,
    read_sealed,
    sealed_group,
)
from .files import Bytes, Folder
from .spec import Fingerprint

Ints = NDArray[np.int64]

# The first columns of every index. docs/store-format.md says what each means.
HEAD = ("key", "footage", "run", "time", "provenance", "digest")
KEY, FOOTAGE, RUN, TIME, PROVENANCE, DIGEST = range(len(HEAD))
EMPTY = 0  # the digest of a row that holds nothing
FILES = (*Fingerprint._fields, "place")  # further columns in the list of videos

INDEX = "_index"
NOTES = "_notes"
# Written after the marker and removed before it: it tells a lost marker from an unfinished part.
RECEIPT = f"{INDEX}/committed"
PART_NAME = re.compile(r"[0-9a-f]{16}-[0-9]{19}-[0-9a-f]{12}")  # lineage, time, random

# The store's own tables have parts as stages do, all of one lineage.
VIDEOS, FAILURES, OWN_LINEAGE = "_videos", "_failures", "0" * 16
REPLACED = "_replaced"  # has a folder a stage, for the parts that readers are not shown


def part_name(lineage: str, time: int) -> str:
    return f"{lineage}-{time:019d}-{os.urandom(6).hex()}"


class Column(NamedTuple):
    """One array of n rows about to be written."""

    dtype: str
    tail: tuple[int, ...]  # the shape after the first axis
    axes: tuple[str, ...]
    lengths: Sequence[int] | Ints  # (n,) along the first axis
    sizes: Sequence[int] | Ints  # (n,) bytes
    checksums: Sequence[int] | Ints  # (n,)
    data: Iterable[Bytes]  # the rows' bytes in order, in pieces of any size


class Draft(NamedTuple):
    """A part of n rows about to be written."""

    ids: Sequence[str]
    head: Ints  # (len(HEAD), n)
    columns: Mapping[str, Column] = {}
    notes: Sequence[Any] | None = None  # one JSON value a row
    files: Ints | None = None  # (len(FILES), n)

    def encoded(self, path: str) -> list[File]:
        """The part's files. The marker is the last."""
        names, blocks, layouts = list(HEAD), [self.head], {}
        files: list[File] = []
        for name, column in sorted(self.columns.items()):
            stops, ends = (
                np.cumsum(each, dtype=np.int64) for each in (column.lengths, column.sizes)
            )
            block = {"start": stops - column.lengths, "stop": stops, "checksum": column.checksums}
            if is_text := column.dtype == TEXT:
                block["bytes"] = ends
            names += [f"{name}.{key}" for key in block]
            blocks.append(np.array(list(block.values()), np.int64))
            shape = int(stops[-1]), *column.tail
            layouts[name] = Layout(column.dtype, shape, column.axes, int(ends[-1]) * is_text)
            files += layouts[name].files(f"{path}/{name}", column.data)
        if self.files is not None:
            names += FILES
            blocks.append(self.files)
        index = np.ascontiguousarray(np.concatenate(blocks))
        layout = Layout("int64", index.shape, ("_column", "_video"))
        documents = {INDEX: layout.metadata(INDEX, {"ids": list(self.ids), "columns": names})}
        files += layout.files(f"{path}/{INDEX}", [as_bytes(index)], documents[INDEX])
        if self.notes is not None:
            documents[NOTES] = group({"rows": list(self.notes)})
            files.append((f"{path}/{NOTES}/{METADATA}", [documents[NOTES]]))
        marker = {
            "rows": len(self.ids),
            "arrays": {name: layout._asdict() for name, layout in layouts.items()},
            # Each block of columns is read alone, so each has a checksum.
            "blocks": [len(block) for block in blocks],
            "index": [checksum(as_bytes(np.ascontiguousarray(block))) for block in blocks],
            "documents": {name: checksum(data) for name, data in documents.items()},
        }
        return [*files, (f"{path}/{METADATA}", [sealed_group(marker)])]


def write_part(folder: Folder, path: str, draft: Draft) -> None:
    *files, marker = draft.encoded(path)
    try:
        for file, pieces in files:
            folder.write(file, pieces)
        folder.sync([file for file, _ in files])
        if not folder.sizes(path).keys() >= {file for file, _ in files}:
            raise StoreError(f"{folder.place(path)} was removed while it was being written")
    except BaseException:
        with suppress(StoreError):
            folder.remove_tree(path)
        raise
    folder.publish(*marker)
    with suppress(StoreError):  # the part is committed, whatever becomes of this
        folder.write(f"{path}/{RECEIPT}", [])


def discard(folder: Folder, path: str) -> None:
    """Remove a part so that, killed at any point, what is left is whole or plainly unfinished."""
    folder.remove(f"{path}/{RECEIPT}")
    folder.remove(f"{path}/{METADATA}")
    folder.remove_tree(path)


class Part:
    """A committed part. Reads raise FileNotFoundError if it has been discarded since."""

    def __init__(self, folder: Folder, path: str, marker: Mapping[str, Any] | None = None) -> None:
        self.folder, self.path = folder, path
        self.group, _, self.name = path.rpartition("/")
        self.stage = self.group.removeprefix(f"{REPLACED}/")
        self.lineage, self.time = self.name[:16], int(self.name[17:36])
        self.marker = marker = marker or read_sealed(folder, path)
        self.rows: int = marker["rows"]
        self.arrays = {name: Layout.parse(item) for name, item in sorted(marker["arrays"].items())}
        self.documents: dict[str, int] = marker["documents"]
        self._extents: dict[str, Ints] = {}

    @property
    def nbytes(self) -> int:
        return sum(layout.nbytes for layout in self.arrays.values())

    @property
    def index_layout(self) -> Layout:
        return Layout("int64", (sum(self.marker["blocks"]), self.rows))

    def confirm(self) -> None:
        """Raise FileNotFoundError if the part is being discarded, or has been."""
        self.folder.confirm(f"{self.path}/{METADATA}")

    def missing(self, file: str) -> DamageError:
        """The error for an absent file, unless the whole part is going: that raises."""
        self.confirm()
        return DamageError(self.folder.place(file), "is missing")

    def _read(self, file: str, offset: int, out: NDArray[Any], expected: int) -> None:
        try:
            read_checked(self.folder, f"{self.path}/{file}", offset, as_bytes(out), expected)
        except FileNotFoundError:
            raise self.missing(f"{self.path}/{file}") from None

    def block(self, number: int) -> Ints:
        """(columns, rows): one block of the index."""
        blocks = self.marker["blocks"]
        out, offset = np.empty((blocks[number], self.rows), np.int64), sum(blocks[:number])
        file = f"{INDEX}/{self.index_layout.shard}"
        self._read(file, offset * self.rows * 8, out, self.marker["index"][number])
        return out

    def head(self) -> Ints:
        """(len(HEAD), rows)."""
        return self.block(0)

    def files(self) -> Ints:
        """(len(FILES), rows), of a part of the list of videos."""
        return self.block(1)

    def extents(self, name: str) -> Ints:
        """(5, rows): each row's start and stop along the array's first axis, its checksum, and its
        start and stop in the array's file."""
        if name not in self._extents:
            layout, block = self.arrays[name], self.block(1 + list(self.arrays).index(name))
            if layout.dtype == TEXT:
                offsets = np.array([np.r_[0, block[3, :-1]], block[3]]) + len(layout.header())
            else:
                offsets = block[:2] * layout.row_bytes
            self._extents[name] = np.concatenate([block[:3], offsets])
        return self._extents[name]

    def axes(self, name: str) -> tuple[str, ...]:
        return self.arrays[name].axes or ()

    def attributes(self, node: str) -> Any:
        file = f"{self.path}/{node}/{METADATA}"
        try:
            data = self.folder.read(file)
        except FileNotFoundError:
            raise self.missing(file) from None
        if checksum(data) != self.documents[node]:
            raise DamageError(self.folder.place(file), "is cut or altered")
        return json.loads(data)["attributes"]

    def ids(self) -> list[str]:
        return list(self.attributes(INDEX)["ids"])

    def read_notes(self) -> list[Any]:
        """Each row's source (videos, frames), or its path and cause (failures)."""
        return list(self.attributes(NOTES)["rows"])

    @cached_property
    def notes(self) -> list[Any]:
        return self.read_notes()

    def shape(self, name: str, row: int) -> tuple[int, ...]:
        start, stop = self.extents(name)[:2, row].tolist()
        return (stop - start, *self.arrays[name].shape[1:])

    def read(self, name: str, row: int, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """One row's array, checked. `out` must be contiguous and of its shape and type."""
        layout = self.arrays[name]
        start, stop, expected, offset, end = self.extents(name)[:, row].tolist()
        if out is None:
            out = np.empty((stop - start, *layout.shape[1:]), numpy_dtype(layout.dtype))
        data = np.empty(end - offset, np.uint8) if layout.dtype == TEXT else out
        self._read(f"{name}/{layout.shard}", offset, data, expected)
        if layout.dtype == TEXT:
            out.reshape(-1)[:] = decode_text(data.tobytes())
        return out

    def read_rows(self, name: str, first: int, stop: int) -> NDArray[Any]:
        """The arrays of consecutive rows, joined and checked, in one read."""
        layout, file = self.arrays[name], f"{self.path}/{name}/{self.arrays[name].shard}"
        sums, offsets, ends = self.extents(name)[2:, first:stop].tolist()
        data = np.zeros(ends[-1] - offsets[0], np.uint8)
        with suppress(FileNotFoundError):
            self.folder.read_into(file, offsets[0], data)
        for row, (expected, offset, end) in enumerate(zip(sums, offsets, ends, strict=True), first):
            if checksum(piece := data[offset - offsets[0] : end - offsets[0]]) != expected:
                piece[:] = encode(self.read(name, row))  # which says what is wrong
        if layout.dtype == TEXT:
            return np.array(decode_text(data.tobytes()), "T").reshape(-1, *layout.shape[1:])
        return data.view(numpy_dtype(layout.dtype)).reshape(-1, *layout.shape[1:])
