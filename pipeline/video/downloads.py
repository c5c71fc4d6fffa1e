"""A video is read more than once, so a remote one is fetched, to a file that no kill leaves."""

import fcntl
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from ...manifests.locations import open_bytes, reaching

_BLOCK = 1 << 22


def download(url: str, descriptor: int, beat: Callable[[], object]) -> None:
    """Fill an open, unnamed file, unless another process that shares it has, or is about to."""
    while not _try_lock(descriptor):
        beat()
        time.sleep(0.02)
    try:
        if os.fstat(descriptor).st_mode & stat.S_IWUSR:
            os.ftruncate(descriptor, 0)
            done = 0
            for block in _blocks(url, beat):
                while block:  # the offset too is shared
                    written = os.pwrite(descriptor, block, done)
                    block, done = block[written:], done + written
                beat()
            os.fchmod(descriptor, stat.S_IRUSR)  # the mark of a whole copy
    finally:
        fcntl.lockf(descriptor, fcntl.LOCK_UN)


def _blocks(url: str, beat: Callable[[], object]) -> Iterator[bytes]:
    with reaching(url), open_bytes(url, beat) as remote:
        while block := remote.read(_BLOCK):
            yield block


def _try_lock(descriptor: int) -> bool:
    """This kind of lock belongs to a process, and dies with it."""
    with suppress(BlockingIOError, PermissionError):
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
