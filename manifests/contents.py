"""Hashes of what a video's files hold."""

import hashlib
import os
from collections.abc import Callable
from typing import IO

from .locations import is_folder, open_bytes, reaching
from .series import frame_files

_BLOCK = 1 << 20
_recent: dict[tuple[int, ...], int] = {}

Beat = Callable[[], object]  # called for each block read, so that a watcher can tell slow from hung


def content_of(location: str, beat: Beat = lambda: None) -> int:
    """64 bits of the SHA-256 of a file, or of the hashes of a folder's frames in order. Never 0."""
    with reaching(location):
        if is_folder(location):
            hashes = [content_of(frame, beat) for frame in frame_files(location)]
            return _number(hashlib.sha256(repr(hashes).encode()).digest())
        with open_bytes(location) as file:
            return _hash(lambda _: file.read(_BLOCK), beat)


def content_of_open(file: IO[bytes], beat: Beat) -> int:
    """The same of an open local file. The segments of one file, read in a row, hash it once."""
    status = os.fstat(file.fileno())
    identity = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
    content = _recent.get(identity) or _hash(lambda at: os.pread(file.fileno(), _BLOCK, at), beat)
    _recent.clear()
    _recent[identity] = content
    return content


def _hash(read: Callable[[int], bytes], beat: Beat) -> int:
    digest, done = hashlib.sha256(), 0
    while block := read(done):
        digest.update(block)
        done += len(block)
        beat()
    return _number(digest.digest())


def _number(digest: bytes) -> int:
    return int.from_bytes(digest[:8], signed=True) or 1
