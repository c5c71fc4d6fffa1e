"""The Zarr v3 groups and arrays that a store is made of.

An array is one uncompressed shard whose inner chunks lie in order. Zarr reads it a chunk at a
time, and we read any run of rows as one range of bytes, which is many times faster. Text is one
chunk of Zarr's `vlen-utf8`, in which a run of rows is one range of bytes too.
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
TEXT = "string"  # the type of an array of text
_RAW = {"name": "bytes", "configuration": {"endian": "little"}}

File = tuple[str, Iterable[bytes | Bytes]]  # a path, and its content in pieces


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


def dtype_name(array: NDArray[Any]) -> str:
    return TEXT if array.dtype.kind == "T" else array.dtype.name


def numpy_dtype(name: str) -> np.dtype[Any]:
    return np.dtype("T" if name == TEXT else name)


def storable(name: str, value: Any) -> NDArray[Any]:
    """`value` as a contiguous little-endian array; a copy only if it is not one already."""
    array = np.asarray(value)
    kind = array.dtype.kind
    if array.ndim and (kind in "TU" or (kind == "O" and all(type(x) is str for x in array.flat))):
        return array.astype("T")
    if array.ndim == 0 or kind not in "biuf" or array.dtype.itemsize > 8:
        raise StoreError(
            f"{name} is {array.dtype} of shape {array.shape}, but a store takes arrays of "
            "booleans, integers, floats or text with at least one axis"
        )
    return np.ascontiguousarray(array, array.dtype.newbyteorder("<"))


def is_finite(array: NDArray[Any], block: int = 1 << 20) -> bool:
    """In blocks, so that checking a long video's features takes no memory to speak of."""
    flat = array.reshape(-1) if array.dtype.kind == "f" else np.empty(0)
    blocks = (flat[i : i + block] for i in range(0, len(flat), block))
    if flat.dtype == "<f2":  # NumPy would convert each value; no finite one has all exponent bits
        return all((each.view("<u2") & 0x7C00).max() < 0x7C00 for each in blocks)
    return all(np.isfinite(each).all() for each in blocks)


def encode(array: NDArray[Any]) -> Bytes:
    """The bytes of a `storable` array. Each text is its length in four bytes, then its UTF-8."""
    if array.dtype.kind != "T":
        return as_bytes(array)
    texts = [text.encode() for text in array.ravel().tolist()]
    return np.frombuffer(b"".join(len(t).to_bytes(4, "little") + t for t in texts), np.uint8)


def decode_text(data: bytes) -> list[str]:
    texts, end = [], 0
    while end < len(data):
        start, end = end + 4, end + 4 + int.from_bytes(data[end : end + 4], "little")
        texts.append(data[start:end].decode())
    return texts


class Layout(NamedTuple):
    """The type and shape of one stored array."""

    dtype: str
    shape: tuple[int, ...]
    axes: tuple[str, ...] | None = ()  # the names of its first axes; None in format 1
    text_bytes: int = 0

    @classmethod
    def parse(cls, record: Mapping[str, Any]) -> Layout:
        axes = tuple(record["axes"]) if "axes" in record else None
        return cls(record["dtype"], tuple(record["shape"]), axes, record.get("text_bytes", 0))

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * np.dtype(self.dtype).itemsize

    @property
    def nbytes(self) -> int:
        return self.text_bytes if self.dtype == TEXT else self.shape[0] * self.row_bytes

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

    def header(self) -> bytes:
        """What precedes the rows in the shard: of text, how many there are."""
        return math.prod(self.shape).to_bytes(4, "little") if self.dtype == TEXT else b""

    def trailer(self) -> bytes:
        """What follows the rows in the shard: the last chunk's padding, then the shard index."""
        if self.dtype == TEXT:
            return b""
        count, rows = self._chunking()
        size = rows * self.row_bytes
        index = np.stack([np.arange(count) * size, np.full(count, size)], 1).astype("<u8").tobytes()
        return bytes(count * size - self.nbytes) + index + checksum(index).to_bytes(4, "little")

    def metadata(self, path: str, attributes: Mapping[str, Any] | None = None) -> bytes:
        chunk = [max(1, length) for length in self.shape]
        codec: dict[str, Any] = {"name": "vlen-utf8", "configuration": {}}
        if self.dtype != TEXT:
            count, rows = self._chunking()
            sharding = {
                "chunk_shape": [rows, *chunk[1:]],
                "codecs": [_RAW],
                "index_codecs": [_RAW, {"name": "crc32c"}],
                "index_location": "end",
            }
            chunk[0], codec = count * rows, {"name": "sharding_indexed", "configuration": sharding}
        document = {
            "zarr_format": 3,
            "node_type": "array",
            "shape": self.shape,
            "data_type": self.dtype,
            "fill_value": {"bool": False, TEXT: ""}.get(self.dtype, 0),
            "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": chunk}},
            "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
            "codecs": [codec],
            "attributes": attributes or {},
        }
        if self.axes is not None:
            others = (f"{path.rpartition('/')[2]}_{i}" for i in range(len(self.shape)))
            document["dimension_names"] = [*self.axes, *list(others)[len(self.axes) :]]
        return canonical(document).encode()

    def files(
        self, path: str, rows: Iterable[Bytes], metadata: bytes | None = None
    ) -> Iterator[File]:
        """The files of the array at `path`."""
        if self.nbytes:
            yield f"{path}/{self.shard}", chain([self.header()], rows, [self.trailer()])
        yield f"{path}/{METADATA}", [metadata or self.metadata(path)]


def group(attributes: Mapping[str, Any]) -> bytes:
    return canonical({"zarr_format": 3, "node_type": "group", "attributes": attributes}).encode()


def ensure_group(folder: Folder, path: str) -> None:
    """Make a folder of the store's own a group, so that Zarr's listings go through it."""
    try:
        folder.read(f"{path}/{METADATA}")
    except FileNotFoundError:
        folder.publish(f"{path}/{METADATA}", [group({})])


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


def check_envelope(folder: Folder, path: str, layout: Layout, metadata: int | None = None) -> None:
    """Check the bytes round an array's rows, which only other Zarr readers use.

    `metadata` is the checksum of its zarr.json, if that has attributes.
    """
    file = f"{path}/{METADATA}"
    try:
        if checksum(folder.read(file)) != (metadata or checksum(layout.metadata(path))):
            raise DamageError(folder.place(file), "is cut or altered")
        if layout.nbytes:
            file, header, trailer = f"{path}/{layout.shard}", layout.header(), layout.trailer()
            if header and folder.read_range(file, 0, len(header)) != header:
                raise DamageError(folder.place(file), "is cut or altered at its start")
            if folder.read_range(file, len(header) + layout.nbytes, len(trailer) + 1) != trailer:
                raise DamageError(folder.place(file), "is cut or altered at its end")
    except FileNotFoundError:
        raise DamageError(folder.place(file), "is missing") from None
