"""Replaying a network of many small kernels as one CUDA graph."""

import logging
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..runtime.weights import first_line

log = logging.getLogger(__name__)

WARM_UP_CALLS = 1  # also keeps a shape that comes once from being captured
MAX_GRAPHS = 96  # they share their activations and their input, and each holds only its results

Results = dict[str, Tensor]


class Replayed:
    """`fn(x)`, replayed for the shapes that recur on a GPU. `fn` must never wait for the device."""

    def __init__(self, fn: Callable[[Tensor], Results]) -> None:
        self.fn, self._most = fn, MAX_GRAPHS
        self._forget()

    def _forget(self) -> None:
        self.calls: Counter[torch.Size] = Counter()
        self.graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, Results]] = {}
        self._input = torch.empty(0)
        self._pool: Any = None

    @torch.inference_mode()
    def __call__(self, x: Tensor) -> Results:
        if not x.is_cuda:
            return self.fn(x)
        try:
            if x.shape not in self.graphs:
                self.calls[x.shape] += 1
                is_due = self.calls[x.shape] > WARM_UP_CALLS and len(self.graphs) < self._most
                if not (is_due and self._try_capture(x)):
                    return self.fn(x)
            graph, source, results = self.graphs[x.shape]
            source.copy_(x)
            graph.replay()
            return {name: result.clone() for name, result in results.items()}
        except torch.OutOfMemoryError:
            self._forget()
            raise

    def _try_capture(self, x: Tensor) -> bool:
        try:
            self._capture(x)
        except torch.OutOfMemoryError:
            raise
        except RuntimeError as error:  # what may be captured differs between versions of torch
            log.warning("CUDA graphs are not used (%s)", first_line(error))
            self._most = 0
        return self._most > 0

    def _capture(self, x: Tensor) -> None:
        if len(self._input) < x.numel():
            self._input = x.new_empty(max(x.numel(), 2 * len(self._input)))
        source = self._input[: x.numel()].view(x.shape)
        if self._pool is None:
            self._pool, self._stream = torch.cuda.graph_pool_handle(), torch.cuda.Stream()
            # cuBLAS sets up a workspace for each stream, which it must not do during capture.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self.fn(x[:1])
            torch.cuda.synchronize()
            torch.cuda.empty_cache()
        graph = torch.cuda.CUDAGraph()
        # Not `torch.cuda.graph`, which first waits for the device to run dry.
        with torch.cuda.stream(self._stream):
            graph.capture_begin(self._pool, capture_error_mode="thread_local")
            try:
                results = self.fn(source)
            finally:
                graph.capture_end()
        self.graphs[x.shape] = graph, source, results
