"""The settings of the whole process that inference wants, and putting them back."""

import ctypes
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from .device import Device, stop_threads

SWITCH_SECONDS = 1e-4

M_TRIM_THRESHOLD, M_TOP_PAD, M_MMAP_THRESHOLD, M_MMAP_MAX = -1, -2, -3, -4
# Unmapping large blocks makes every layer fault its output in. Threads' arenas are made of 64 MB
# heaps, which only a pad as large keeps from being freed.
KEEPING = {M_MMAP_MAX: 0, M_TRIM_THRESHOLD: 1 << 30, M_TOP_PAD: 64 << 20}
# glibc cannot be asked. These are its defaults, with the thresholds at which it arrives by itself
# in a process that frees large blocks.
USUAL = {
    M_MMAP_MAX: 65536,
    M_TRIM_THRESHOLD: 64 << 20,
    M_TOP_PAD: 128 << 10,
    M_MMAP_THRESHOLD: 32 << 20,
}


@contextmanager
def configured_for(device: Device) -> Iterator[None]:
    """Threads, the allocator, the current card and float32's rounding. Random states are kept."""
    with ExitStack() as undo:
        on_gpu = device.torch.type == "cuda"
        undo.enter_context(torch.random.fork_rng([device.torch] if on_gpu else []))
        undo.callback(torch.set_num_threads, torch.get_num_threads())
        undo.callback(stop_threads)
        torch.set_num_threads(device.threads)
        backends: Any = torch.backends
        exact = [backends.mkldnn.matmul, backends.mkldnn.conv]
        if on_gpu:
            undo.enter_context(torch.cuda.device(device.torch))
            # cuDNN's attention plans each new shape for the time of many batches.
            undo.callback(backends.cuda.enable_cudnn_sdp, backends.cuda.cudnn_sdp_enabled())
            backends.cuda.enable_cudnn_sdp(False)
            # A thread that wants the interpreter back waits so long, after each of torch's calls.
            undo.callback(sys.setswitchinterval, sys.getswitchinterval())
            sys.setswitchinterval(min(SWITCH_SECONDS, sys.getswitchinterval()))
            # cuDNN rounds float32 inputs to 10 bits, unless it is told not to.
            exact = [backends.cuda.matmul, *[backends.cudnn.conv] * (device.precision == "float32")]
        for backend in (each for each in exact if each.fp32_precision not in ("ieee", "none")):
            undo.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
            backend.fp32_precision = "ieee"
        undo.enter_context(_keeping_freed_memory())
        yield


@contextmanager
def _keeping_freed_memory() -> Iterator[None]:
    is_users = any(name.startswith(("MALLOC_", "GLIBC_TUNABLES")) for name in os.environ)
    if is_users or platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    for option in KEEPING.items():
        libc.mallopt(*option)
    try:
        yield
    finally:
        for option in USUAL.items():
            libc.mallopt(*option)
        libc.malloc_trim(0)
