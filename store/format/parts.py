"""A part: the rows of many videos for one stage. It is immutable, and its marker commits it."""

from __future__ import annotations

import json
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import DamageError, StoreError
from .encoding import (
    METADATA,
    Layout,
    as_bytes,
    checksum,
    group,
    read_checked,
    read_sealed,
    sealed_group,
)
from .files import Bytes, Folder

Ints = NDArray[np.int64]

# The first columns of every index. docs/store.md says what each means.
HEAD = ("key", "stamp", "run", "time", "with_frames", "basis", "digest")
KEY, STAMP, RUN, TIME, WITH_FRAMES, BASIS, DIGEST = range(len(HEAD))
RETRACTED = 0  # the digest of a row that only withdraws an earlier one
INDEX = "_index"
NOTES = "_notes"
# Written after the marker and removed before it: it tells a lost marker from an unfinished part.
RECEIPT = f"{INDEX}/committed"
PART_NAME = re.compile(r"[0-9a-f]{16}-[0-9]{19}-[0-9a-f]{12}")  # edition, time, random


class Clock:
    """Nanoseconds, later than every part in `folders` however wrong this machine's clock is."""

    def __init__(self, folder: Folder, folders: Sequence[str]) -> None:
        names = (name for names in folder.map(folder.names, folders) for name in names)
        self._last = max((int(n.split("-")[1]) for n in names if PART_NAME.fullmatch(n)), default=0)

    def tick(self) -> int:
        self._last = max(self._last + 1, time.time_ns())
        return self._last

    def name_part(self, stage: str, edition: str) -> str:
        return f"{stage}/{edition}-{self.tick():019d}-{os.urandom(6).hex()}"


class Column(NamedTuple):
    """One array of n rows about to be written."""

    dtype: str
    tail: tuple[int, ...]  # the shape after the first axis
    lengths: Sequence[int] | Ints  # (n,) along the first axis
    checksums: Sequence[int] | Ints  # (n,)
    data: Iterable[Bytes]  # the rows' bytes in order, in pieces of any size


def write_part(
    folder: Folder,
    path: str,
    ids: Sequence[str],
    head: Ints,
    columns: Mapping[str, Column] | None = None,
    notes: Sequence[Any] | None = None,
) -> None:
    """Write and commit a part. `head` is (len(HEAD), n); `notes` is one JSON value a row."""
    names, table, layouts = list(HEAD), list(head), {}
    files: list[tuple[str, Iterable[bytes | Bytes]]] = []
    for name, column in sorted((columns or {}).items()):
        stops = np.cumsum(column.lengths, dtype=np.int64)
        names += [f"{name}.start", f"{name}.stop", f"{name}.checksum"]
        table += [stops - np.asarray(column.lengths), stops, np.asarray(column.checksums)]
        layouts[name] = Layout(column.dtype, (int(stops[-1]), *column.tail))
        files += layouts[name].files(f"{path}/{name}", column.data)
    index = np.array(table, np.int64)
    layout = Layout("int64", index.shape)
    documents = {INDEX: layout.metadata({"ids": list(ids), "columns": names})}
    files += layout.files(f"{path}/{INDEX}", [as_bytes(index)], documents[INDEX])
    if notes is not None:
        documents[NOTES] = group({"rows": list(notes)})
        files.append((f"{path}/{NOTES}/{METADATA}", [documents[NOTES]]))
    # One checksum for the head, then one for each array's three columns: each is read alone.
    blocks = np.split(index, range(len(HEAD), len(index), 3))
    marker = {
        "rows": len(ids),
        "arrays": {name: layout._asdict() for name, layout in layouts.items()},
        "index": [checksum(as_bytes(block)) for block in blocks],
        "documents": {name: checksum(data) for name, data in documents.items()},
    }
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
    folder.publish(f"{path}/{METADATA}", [sealed_group(marker)])
    with suppress(StoreError):  # the part is committed, whatever becomes of this
        folder.write(f"{path}/{RECEIPT}", [])


def discard(folder: Folder, path: str) -> None:
    """Remove a part so that, killed at any point, what is left is whole or plainly unfinished."""
    folder.remove(f"{path}/{RECEIPT}")
    folder.remove(f"{path}/{METADATA}")
    folder.remove_tree(path)


class Part:
    """A committed part. Reads raise FileNotFoundError if it has been discarded since."""

    def __init__(self, folder: Folder, path: str) -> None:
        self.folder, self.path = folder, path
        marker = read_sealed(folder, path)
        self.rows: int = marker["rows"]
        self.arrays = {name: Layout.parse(item) for name, item in sorted(marker["arrays"].items())}
        self.documents: dict[str, int] = marker["documents"]
        self._checksums: list[int] = marker["index"]
        self._extents: dict[str, Ints] = {}

    @property
    def nbytes(self) -> int:
        return sum(layout.nbytes for layout in self.arrays.values())

    @property
    def index_layout(self) -> Layout:
        return Layout("int64", (len(HEAD) + 3 * len(self.arrays), self.rows))

    def confirm(self) -> None:
        """Raise FileNotFoundError if the part is being discarded, or has been."""
        self.folder.read(f"{self.path}/{METADATA}")

    def missing(self, file: str) -> DamageError:
        """The error for an absent file, unless the whole part is going: that raises."""
        self.confirm()
        return DamageError(self.folder.place(file), "is missing")

    def _read(self, file: str, offset: int, out: NDArray[Any], expected: int) -> None:
        try:
            read_checked(self.folder, f"{self.path}/{file}", offset, as_bytes(out), expected)
        except FileNotFoundError:
            raise self.missing(f"{self.path}/{file}") from None

    def _columns(self, first: int, count: int, expected: int) -> Ints:
        out = np.empty((count, self.rows), np.int64)
        self._read(f"{INDEX}/{self.index_layout.shard}", first * self.rows * 8, out, expected)
        return out

    def head(self) -> Ints:
        """(len(HEAD), rows)."""
        return self._columns(0, len(HEAD), self._checksums[0])

    def extents(self, name: str) -> Ints:
        """(3, rows): each row's start and stop along the array's first axis, and its checksum."""
        if name not in self._extents:
            place = list(self.arrays).index(name)
            self._extents[name] = self._columns(
                len(HEAD) + 3 * place, 3, self._checksums[1 + place]
            )
        return self._extents[name]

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

    @cached_property
    def notes(self) -> list[Any]:
        """Each row's source (frames), or its path and cause (failures)."""
        return list(self.attributes(NOTES)["rows"])

    def shape(self, name: str, row: int) -> tuple[int, ...]:
        start, stop, _ = self.extents(name)[:, row].tolist()
        return (stop - start, *self.arrays[name].shape[1:])

    def read(self, name: str, row: int, out: NDArray[Any] | None = None) -> NDArray[Any]:
        """One row's array, checked. `out` must be contiguous and of its shape and type."""
        layout = self.arrays[name]
        start, stop, expected = self.extents(name)[:, row].tolist()
        if out is None:
            out = np.empty((stop - start, *layout.shape[1:]), layout.dtype)
        self._read(f"{name}/{layout.shard}", start * layout.row_bytes, out, expected)
        return out


class Listing(NamedTuple):
    """The parts of one edition of a stage."""

    parts: list[Part]  # oldest name first
    heads: list[tuple[Ints, Ints]]  # of each part: the head of some rows, and their numbers
    damaged: dict[str, DamageError]  # by path
    unmarked: list[str]  # being written, being removed, or left by a kill


def _lost_marker(folder: Folder, path: str) -> bool:
    files = {file.removeprefix(f"{path}/") for file in folder.sizes(path)}
    return METADATA not in files and {RECEIPT, f"{INDEX}/{METADATA}"} <= files


def list_parts(folder: Folder, stage: str, edition: str, last_key: int | None = None) -> Listing:
    """With `last_key`, rows whose key is greater are left out."""

    def load(path: str) -> tuple[Part, Ints, Ints] | DamageError | None:
        try:
            part = Part(folder, path)
            head = part.head()
            if last_key is None:
                return part, head, np.arange(part.rows)
            rows = np.flatnonzero(head[KEY] <= last_key)
            return part, head[:, rows], rows
        except FileNotFoundError:
            # Twice, because a listing may straddle a commit or a removal.
            lost = _lost_marker(folder, path) and _lost_marker(folder, path)
            return DamageError(folder.place(f"{path}/{METADATA}"), "is missing") if lost else None
        except DamageError as error:
            return error

    found: dict[str, tuple[Part, Ints, Ints] | DamageError | None] = {}
    # A part without a marker may just have been merged into one that we did not see, or saw
    # unfinished. That one was committed first, so another look finds it.
    for _ in range(4):
        names = [n for n in folder.names(stage) if n.startswith(edition) and PART_NAME.fullmatch(n)]
        paths = [path for name in names if not found.get(path := f"{stage}/{name}")]
        loaded = dict(zip(paths, folder.map(load, paths), strict=True))
        settled = all(result or path in found for path, result in loaded.items())
        found |= loaded
        if settled:
            break
    whole = [result for _, result in sorted(found.items()) if isinstance(result, tuple)]
    return Listing(
        [part for part, _, _ in whole],
        [(head, rows) for _, head, rows in whole],
        {path: result for path, result in found.items() if isinstance(result, DamageError)},
        [path for path, result in loaded.items() if result is None],
    )
