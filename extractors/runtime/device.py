"""Where networks run, in which number format, and how a batch is spread over the hardware."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch import device as TorchDevice
from torch import dtype as TorchDtype

from ..errors import ModelError
from .cards import find_device
from .cores import usable_cores

# Calls in parallel on a CPU. Each holds a frame's activations; further cores share them.
MAX_CALLS = {torch.bfloat16: 4, torch.float32: 2}
# A full-size R-CNN in float32 is the hungriest user.
GPU_BYTES_PER_FRAME = 1 << 30
GPU_FRAMES = 32  # in one call; more gain nothing

_pools: dict[int, ThreadPoolExecutor] = {}
_thread = threading.local()


class Mark:
    """A moment in a device's work. A CPU is there at once."""

    def __init__(self) -> None:
        self.time = time.perf_counter()

    def is_reached(self) -> bool:
        return True

    def wait(self) -> None:
        """Return when the device has got this far."""

    def since(self, earlier: Any) -> float:
        """Seconds that the device took from an earlier mark. Wait first."""
        return self.time - earlier.time


class CudaMark(Mark):
    def __init__(self, where: TorchDevice) -> None:
        self.event = torch.cuda.Event(enable_timing=True, blocking=True)
        self.event.record(torch.cuda.current_stream(where))

    def is_reached(self) -> bool:
        return self.event.query()

    def wait(self) -> None:
        self.event.synchronize()

    def since(self, earlier: Any) -> float:
        return earlier.event.elapsed_time(self.event) / 1000


@dataclass(frozen=True)
class Device:
    torch: TorchDevice
    dtype: TorchDtype  # of weights and activations
    precision: str  # as the user asked: "auto", "float32" or "int8"
    threads: int = 1
    together: int = 1  # frames in one call on a CPU, if there are enough for every call
    optimize: bool = True  # whether networks may be rewritten
    pads: bool = False  # whether a CPU's calls are filled up to `together`, so that all round alike

    @classmethod
    def choose(cls, name: str | None, precision: str, optimize: bool = True) -> Device:
        """The named device ("cpu", "cuda", "cuda:1", "mps"), or the first card if there is one."""
        where = find_device(name)
        optimize = optimize and where.type != "mps"
        if precision == "int8" and not (where.type == "cpu" and _supports("vnni")):
            raise ModelError(
                'precision "int8" needs device "cpu" and a processor with AVX-512 VNNI; use "auto"'
            )
        dtype = _fastest_dtype(where) if optimize and precision != "float32" else torch.float32
        return cls(where, dtype, precision, usable_cores(), optimize=optimize)

    def upload(self, frames: Sequence[NDArray[np.uint8]]) -> Tensor:
        """Copy (H, W, 3) frames into one (B, H, W, 3) tensor, without waiting for a busy GPU."""
        on_gpu = self.torch.type == "cuda"
        host = torch.empty((len(frames), *frames[0].shape), dtype=torch.uint8, pin_memory=on_gpu)
        np.stack(frames, out=host.numpy())
        if not on_gpu:
            return host.to(self.torch)
        compute = torch.cuda.current_stream(self.torch)
        with torch.cuda.stream(self._copy_stream):
            pixels = host.to(self.torch, non_blocking=True)
        compute.wait_stream(self._copy_stream)
        # Keeps the next upload from reusing this memory while kernels still read it.
        pixels.record_stream(compute)
        return pixels

    @cached_property
    def _copy_stream(self) -> Any:
        return torch.cuda.Stream(self.torch)

    @property
    def runs_ahead(self) -> bool:
        """Whether calls return before the device has done them."""
        return self.torch.type == "cuda"

    def release_memory(self) -> None:
        if self.torch.type == "cuda":
            torch.cuda.synchronize(self.torch)
            torch.cuda.empty_cache()

    def mark(self) -> Mark:
        """The moment at which the device gets through all that it has been given so far."""
        return CudaMark(self.torch) if self.torch.type == "cuda" else Mark()

    def __str__(self) -> str:
        card = f" ({torch.cuda.get_device_name(self.torch)})" if self.torch.type == "cuda" else ""
        numbers = str(self.dtype).removeprefix("torch.")
        return f"{self.torch}{card} in {numbers}{' and int8' * (self.precision == 'int8')}"

    def map[Result: (Tensor, dict[str, Tensor])](
        self, fn: Callable[..., Result], *batches: Tensor, light: bool = False
    ) -> Result:
        """`fn(*batches)` in inference mode, run on slices of the first axis and joined again.

        `fn` returns a tensor or a dict of tensors. On a CPU it gets `together` frames or one, on
        several threads at once: cores that never wait for each other are faster than cores that
        share each layer. On a GPU it gets one of three counts, as each shape must be planned anew,
        and no more than fit unless the network is `light`. The last frame fills up a short call.
        """
        count, calls = len(batches[0]), min(self.threads, MAX_CALLS.get(self.dtype, 1))
        sizes = self._sizes(count, calls, light)
        if spare := sum(sizes) - count:
            batches = tuple(torch.cat([b, b[-1:].expand(spare, *b.shape[1:])]) for b in batches)
        slices = list(zip(*(batch.split(sizes) for batch in batches), strict=True))
        calls = min(calls, len(slices))
        if self.torch.type != "cpu" or calls == 1 or hasattr(_thread, "threads"):
            with torch.inference_mode():
                return _join([fn(*arguments) for arguments in slices], count)
        threads = self.threads // calls
        futures = [_pool(calls).submit(_run_in_pool, fn, each, threads) for each in slices]
        try:
            wait(futures)
        finally:
            for future in futures:
                future.cancel()
        return _join([future.result() for future in futures], count)

    def _sizes(self, count: int, calls: int, light: bool) -> list[int]:
        if self.torch.type == "cpu":
            if self.pads:
                return [self.together] * -(-count // self.together) or [0]
            groups = count // (self.together * calls) * calls
            return [self.together] * groups + [1] * (count - self.together * groups) or [0]
        if light:
            return call_sizes(count, GPU_FRAMES)
        if self.torch.type == "mps":
            memory = torch.mps.recommended_max_memory() // 4  # it is the machine's own
        else:
            memory = torch.cuda.get_device_properties(self.torch).total_memory
        fitting = 1 << (max(1, memory // GPU_BYTES_PER_FRAME).bit_length() - 1)
        return call_sizes(count, min(fitting, GPU_FRAMES))


def call_sizes(count: int, most: int) -> list[int]:
    """Calls of `most` frames, a quarter of that or one, which cover `count` with few to spare."""
    sizes: list[int] = []
    while (left := count - sum(sizes)) > 0:
        shapes = filter(None, (most, most // 4, 1))
        sizes.append(next(size for size in shapes if size - left < min(8, size * 3 / 4)))
    return sizes or [0]


def stop_threads() -> None:
    while _pools:
        _pools.popitem()[1].shutdown()


def _pool(count: int) -> ThreadPoolExecutor:
    return _pools.setdefault(count, ThreadPoolExecutor(count, thread_name_prefix="inference"))


def _run_in_pool[Result: (Tensor, dict[str, Tensor])](
    fn: Callable[..., Result], arguments: Sequence[Tensor], threads: int
) -> Result:
    # Setting the count empties oneDNN's cache of kernels, so do it only on a change.
    if getattr(_thread, "threads", None) != threads:
        torch.get_num_threads()  # torch's own first-use set-up would undo the next line
        torch.set_num_threads(threads)
        _thread.threads = threads
    with torch.inference_mode():
        return fn(*arguments)


def _join[Result: (Tensor, dict[str, Tensor])](parts: list[Result], count: int) -> Result:
    def joined(tensors: list[Any]) -> Tensor:
        return (torch.cat(tensors) if len(tensors) > 1 else tensors[0])[:count]

    if isinstance(first := parts[0], dict):
        return {key: joined([part[key] for part in parts]) for key in first}
    return joined(parts)


def _fastest_dtype(where: TorchDevice) -> TorchDtype:
    if where.type == "cuda":
        # bfloat16 cannot overflow where float32 does not, so it comes first where both are native.
        major, _ = torch.cuda.get_device_capability(where)
        return torch.bfloat16 if major >= 8 else torch.float16 if major == 7 else torch.float32
    # Emulated bfloat16 is slower than float32.
    return torch.bfloat16 if _supports("avx512_bf16") else torch.float32


def _supports(instructions: str) -> bool:
    """Torch tells this only in private, so a version that does not is taken to say no."""
    try:
        allowed = instructions != "avx512_bf16" or torch.ops.mkldnn._is_mkldnn_bf16_supported()
        return bool(allowed and getattr(torch.cpu, f"_is_{instructions}_supported")())
    except AttributeError:
        return False
