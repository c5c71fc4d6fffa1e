"""Memory for batches. Fresh pages cost more than reading into them, so large buffers are reused.

A buffer is handed out again only once nothing, in any process, refers to it.
"""

import ctypes
import math
import os
import sys
import weakref
from collections import defaultdict, deque
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor, UntypedStorage
from torch.utils.data import get_worker_info

from ..format.files import Bytes

LARGE = 1 << 20
_CLOEXEC = 1
SHARED_FILES = 6  # for each array: those prefetched, in use, and being read

# By array name, since batches of one array are of about one size.
_spare: dict[str, deque[Bytes]] = defaultdict(lambda: deque(maxlen=2))
_files: dict[str, deque[int]] = defaultdict(deque)


def allocate(name: str, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """An unfilled tensor. In a DataLoader's worker it is shared, so it is sent without a copy."""
    size = math.prod(shape) * dtype.itemsize
    if size < LARGE:
        return torch.empty(shape, dtype=dtype)
    storage = _shared(name, size) if get_worker_info() else _private(name, size)
    # Not a view: `collate` knows a batch by its items' base.
    return torch.empty(0, dtype=dtype).set_(storage).resize_(*shape)


def _private(name: str, size: int) -> UntypedStorage:
    buffer = np.empty(0, np.uint8)
    with suppress(IndexError):
        buffer = _spare[name].pop()
    if len(buffer) < size:
        buffer = np.empty(size, np.uint8)  # NumPy asks for huge pages; torch does not
    lent = buffer[:size]  # lives as long as the storage
    weakref.finalize(lent, _spare[name].append, buffer)
    return torch.from_numpy(lent).untyped_storage()


def _shared(name: str, size: int) -> UntypedStorage:
    """Each loan opens a memory file anew and locks it. torch passes that very description to the
    main process, and the kernel drops the lock when its last copy is closed."""
    if sys.platform != "linux":
        return UntypedStorage._new_shared(size)  # as `default_collate` does
    files = _files[name]
    for file in files:
        if (storage := _borrow(file, size)) is not None:
            return storage
    if len(files) == SHARED_FILES:  # the caller is keeping its batches
        os.close(files.popleft())
    # Portable builds of Python, such as conda's and uv's, lack `os.memfd_create`.
    if (file := ctypes.CDLL(None, use_errno=True).memfd_create(b"vidgraph-batch", _CLOEXEC)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    files.append(file)
    storage = _borrow(files[-1], size)
    assert storage is not None  # nobody else has seen this file
    return storage


def _borrow(file: int, size: int) -> UntypedStorage | None:
    import fcntl

    loan = os.open(f"/proc/self/fd/{file}", os.O_RDWR)
    try:
        fcntl.flock(loan, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if os.fstat(loan).st_size < size:
            os.ftruncate(loan, size)
        # It keeps a duplicate of the descriptor.
        storage = UntypedStorage._new_shared_fd_cpu(loan, size)  # type: ignore[attr-defined]
        # A fault on reading maps 64 kB at once; one on writing would map a single page.
        torch.empty(0, dtype=torch.uint8).set_(storage).numpy()[:: 1 << 16].max()
        return storage
    except BlockingIOError:
        return None
    finally:
        os.close(loan)
