"""The Zarr v3 groups and arrays that a store is made of.

An array is one uncompressed shard whose inner chunks lie in order. Zarr reads it a chunk at a
time, and we read any run of rows as one range of bytes, which is many times faster.
"""

from __future__ import annotations

import json
import math
from collections.abc import Iterable, Iterator, Mapping
from hashlib import blake2b
from itertools import chain
from typing import Any, NamedTuple

import crc32c
import numpy as np
from numpy.typing import NDArray

from ..errors import DamageError, StoreError
from .files import Bytes, Folder

METADATA = "zarr.json"
CHUNK_BYTES = 1 << 20
_RAW = {"name": "bytes", "configuration": {"endian": "little"}}


def checksum(data: bytes | Bytes, so_far: int = 0) -> int:
    # This package releases the GIL; Google's, which Zarr brings, does not.
    return crc32c.crc32c(np.frombuffer(data, np.uint8).data, so_far)


def hash64(text: str) -> int:
    digest = blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest()
    return int.from_bytes(digest, "little", signed=True)


def hex64(text: str) -> str:
    """`hash64` as 16 characters, for the names of files."""
    return f"{hash64(text) % 2**64:016x}"


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False)


def as_bytes(array: NDArray[Any]) -> Bytes:
    """A flat view of a contiguous array."""
    return array.reshape(-1).view(np.uint8)


def storable(name: str, value: NDArray[Any]) -> NDArray[Any]:
    """`value` as a contiguous little-endian array; a copy only if it is not one already."""
    array = np.asarray(value)
    if array.ndim == 0 or array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise StoreError(
            f"{name} is {array.dtype} of shape {array.shape}, but a store takes arrays of "
            "booleans, integers or floats with at least one axis"
        )
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<"))


class Layout(NamedTuple):
    """The type and shape of one stored array."""

    dtype: str
    shape: tuple[int, ...]

    @classmethod
    def parse(cls, record: Mapping[str, Any]) -> Layout:
        return cls(record["dtype"], tuple(record["shape"]))

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize

    @property
    def nbytes(self) -> int:
        return self.shape[0] * self.row_bytes

    @property
    def shard(self) -> str:
        """The name of the array's one data file. An empty array has none."""
        return "c" + ".0" * len(self.shape)

    def _chunking(self) -> tuple[int, int]:
        """How many inner chunks there are, and their rows: even, to leave little padding."""
        rows = max(1, self.shape[0])
        most = max(1, CHUNK_BYTES // max(1, self.row_bytes))
        count = -(-rows // most)
        return count, -(-rows // count)

    def trailer(self) -> bytes:
        """What follows the rows in the shard: the last chunk's padding, then the shard index."""
        count, rows = self._chunking()
        size = rows * self.row_bytes
        index = np.stack([np.arange(count) * size, np.full(count, size)], 1).astype("<u8").tobytes()
        return bytes(count * size - self.nbytes) + index + checksum(index).to_bytes(4, "little")

    def metadata(self, attributes: Mapping[str, Any] | None = None) -> bytes:
        count, rows = self._chunking()
        rest = [max(1, length) for length in self.shape[1:]]
        sharding = {
            "chunk_shape": [rows, *rest],
            "codecs": [_RAW],
            "index_codecs": [_RAW, {"name": "crc32c"}],
            "index_location": "end",
        }
        grid = {"chunk_shape": [count * rows, *rest]}
        document = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.dtype,
            "fill_value": False if self.dtype == "bool" else 0,
            "chunk_grid": {"name": "regular", "configuration": grid},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [{"name": "sharding_indexed", "configuration": sharding}],
            "attributes": attributes or {},
        }
        return canonical(document).encode()

    def files(
        self, path: str, rows: Iterable[Bytes], metadata: bytes | None = None
    ) -> Iterator[tuple[str, Iterable[bytes | Bytes]]]:
        """The files of the array at `path`, each with its content in pieces."""
        if self.nbytes:
            yield f"{path}/{self.shard}", chain(rows, [self.trailer()])
        yield f"{path}/{METADATA}", [metadata or self.metadata()]


def group(attributes: Mapping[str, Any]) -> bytes:
    return canonical({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


def sealed_group(record: Mapping[str, Any]) -> bytes:
    """A group whose attributes carry their own checksum."""
    return group({**record, "checksum": checksum(canonical(record).encode())})


def read_sealed(folder: Folder, path: str) -> dict[str, Any]:
    """The attributes of the sealed group at `path`."""
    file = f"{path}/{METADATA}"
    data = folder.read(file)
    try:
        document = json.loads(data)
        record: dict[str, Any] = document["attributes"]
        is_group = (document["zarr_format"], document["node_type"]) == (3, "group")
        if is_group and record.pop("checksum") == checksum(canonical(record).encode()):
            return record
    except (ValueError, KeyError, TypeError, AttributeError):
        pass
    raise DamageError(folder.place(file), "is cut or altered")


def read_checked(folder: Folder, path: str, offset: int, out: Bytes, expected: int) -> None:
    """Fill `out` from a file, or raise: FileNotFoundError if it is gone, DamageError if wrong."""
    if len(out) and folder.read_into(path, offset, out) < len(out):
        raise DamageError(folder.place(path), "is cut short")
    if checksum(out) != expected:
        raise DamageError(folder.place(path), "is altered: its checksum differs")


def check_frame(folder: Folder, path: str, layout: Layout, metadata: int | None = None) -> None:
    """Check the bytes round an array's rows, which only other Zarr readers use.

    `metadata` is the checksum of its zarr.json, if that has attributes.
    """
    file = f"{path}/{METADATA}"
    try:
        if checksum(folder.read(file)) != (metadata or checksum(layout.metadata())):
            raise DamageError(folder.place(file), "is cut or altered")
        if layout.nbytes:
            file, trailer = f"{path}/{layout.shard}", layout.trailer()
            found = np.empty(len(trailer) + 1, np.uint8)
            if found[: folder.read_into(file, layout.nbytes, found)].tobytes() != trailer:
                raise DamageError(folder.place(file), "is cut or altered at its end")
    except FileNotFoundError:
        raise DamageError(folder.place(file), "is missing") from None
