"""Compiling a loop on first use, keeping it between runs, and calling it on tensors."""

import ctypes
import hashlib
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise, starmap
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import torch
from numba.core.registry import cpu_target
from torch import Tensor

PROCESSOR = str(cpu_target.target_context.codegen().magic_tuple())  # its name and features
_TORCH = ctypes.CDLL(torch._C.__file__)

helper = numba.njit(forceinline=True)


class Loop:
    """A function of `(start, stop, *arguments)` whose steps are independent.

    Call it with the number of steps, and contiguous tensors or numbers. The steps are shared among
    as many threads as torch would use.
    """

    def __init__(self, function: Callable[..., None]) -> None:
        self._function = function
        self._compiled: dict[tuple[Any, ...], Any] = {}

    def __call__(self, steps: int, *arguments: Tensor | float) -> None:
        given = [_array(each) if isinstance(each, Tensor) else each for each in arguments]
        kinds = tuple(getattr(each, "dtype", type(each)) for each in given)
        if kinds not in self._compiled:
            self._compiled[kinds] = self._compile(tuple(map(_type, (0, steps, *given))))
        run, parts = self._compiled[kinds], min(torch.get_num_threads(), steps)
        if parts <= 1:
            run(0, steps, *given)
        else:
            spans = pairwise(steps * part // parts for part in range(parts + 1))
            _in_parallel(run, [(*span, *given) for span in spans])

    def _compile(self, signature: tuple[Any, ...]) -> Any:
        # Numba names its cache files after the function, and numbers the variants. Processes on
        # different processors could claim one number, and a changed helper would go unnoticed. So
        # each variant gets a name of its own.
        sources = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
        variant = repr((signature, PROCESSOR, numba.__version__, sources))
        named = FunctionType(self._function.__code__, self._function.__globals__)
        named.__qualname__ += "_" + hashlib.sha256(variant.encode()).hexdigest()[:16]
        options: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
        with suppress(Exception):  # the cache may be read-only, full or damaged
            return numba.njit([signature], cache=True, **options)(named)
        return numba.njit([signature], **options)(named)


def _array(tensor: Tensor) -> Any:
    return (tensor.view(torch.uint16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _type(value: Any) -> Any:
    """Vectors are read from adjacent memory, so an array with gaps must fit no signature."""
    kind = numba.typeof(value)
    return kind.copy(layout="C") if isinstance(kind, numba.types.Array) else kind


def _in_parallel(run: Callable[..., None], calls: list[tuple[Any, ...]]) -> None:
    """On torch's own OpenMP threads: they spin between layers, and would starve any others."""
    done: deque[None] = deque()
    # No line of Python runs in the callback, where ctypes would swallow a KeyboardInterrupt.
    work = ctypes.CFUNCTYPE(None)(partial(done.extend, starmap(run, calls)))
    _TORCH.GOMP_parallel(work, None, torch.get_num_threads(), 0)
    if len(done) < len(calls):
        raise RuntimeError("a compiled loop failed on one of its threads")
