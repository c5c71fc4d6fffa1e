"""Replaying a network of many small kernels as one CUDA graph."""

from collections import Counter
from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_CALLS = 3  # also keeps shapes that come once or twice from being captured
MAX_GRAPHS = 8  # each holds its activations for good


class Replayed:
    """`fn(x)`, replayed for the shapes that recur on a GPU. `fn` must never wait for the device."""

    def __init__(self, fn: Callable[[Tensor], tuple[Tensor, ...]]) -> None:
        self.fn = fn
        self.calls: Counter[torch.Size] = Counter()
        self.graphs: dict[torch.Size, tuple[torch.cuda.CUDAGraph, Tensor, tuple[Tensor, ...]]] = {}

    @torch.inference_mode()
    def __call__(self, x: Tensor) -> tuple[Tensor, ...]:
        if not x.is_cuda:
            return self.fn(x)
        if x.shape not in self.graphs:
            self.calls[x.shape] += 1
            if self.calls[x.shape] <= WARM_UP_CALLS or len(self.graphs) == MAX_GRAPHS:
                return self.fn(x)
            self._capture(x.clone())
        graph, source, results = self.graphs[x.shape]
        source.copy_(x)
        graph.replay()
        return tuple(result.clone() for result in results)

    def _capture(self, source: Tensor) -> None:
        # cuBLAS sets up a workspace for each stream, which it must not do during capture.
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            self.fn(source)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
            results = self.fn(source)
        self.graphs[source.shape] = graph, source, results
