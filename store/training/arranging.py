"""A video's arrays as trainers want them: linked clips, the top slots, relative boxes, graphs."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import StoreError
from ..format.spec import FRAME, SAMPLE, SLOT
from ..reader import Record

# Arrays that are computed on reading, with the stored arrays that each needs.
_EDGES = ("graph/edges", "objects/valid")
DERIVED = {
    "objects/relative_boxes": ("objects/boxes", "objects/valid", "frames/size"),
    "graph/adjacency": _EDGES,
    "graph/edge_index": _EDGES,
    "graph/edge_type": _EDGES,
    "graph/edge_weight": (*_EDGES, "graph/scores"),
    "graph/num_nodes": _EDGES,
}


def relative_boxes(boxes: NDArray[Any], size: NDArray[Any]) -> NDArray[np.float32]:
    """(..., 4) xyxy pixels to (..., 5): corners over the frame's (w, h), then share of its area.

    As in VGT's loader, a side is x2 - x1 + 1 pixels long.
    """
    area = np.prod((boxes[..., 2:] - boxes[..., :2] + 1) / size, axis=-1, keepdims=True)
    return np.concatenate([boxes / np.tile(size, 2), area], axis=-1, dtype=np.float32)


def normalised_adjacency(edges: NDArray[Any], valid: NDArray[np.bool_]) -> NDArray[np.float32]:
    """(T, N, N): D^-1/2 (A + I) D^-1/2 a frame, from `graph/edges` (E, 4) and `valid` (T, N).

    A is 1 where two slots are related in either direction. An empty slot's row is zero.
    """
    t, subject, _, object = edges.T
    linked = valid[:, :, None] * np.eye(valid.shape[1], dtype=np.float32)
    linked[t, subject, object] = linked[t, object, subject] = 1
    scale = np.maximum(linked.sum(-1), 1) ** np.float32(-0.5)
    return np.asarray(linked * scale[:, :, None] * scale[:, None, :], np.float32)


class Pending(NamedTuple):
    """An array whose memory the caller provides, so that it can be read straight into a batch."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fill: Callable[[NDArray[Any]], object]

    def array(self) -> NDArray[Any]:
        self.fill(out := np.empty(self.shape, self.dtype))
        return out


class Arrangement:
    """One video with its `top` slots only and, given a `clip_length`, as linked clips."""

    def __init__(self, record: Record, top: int | None, clip_length: int | None) -> None:
        self._record, self._top, self._clip_length = record, top, clip_length

    @cached_property
    def _frames(self) -> NDArray[np.int64]:
        """(T,) or (K, L): the stored frame at each place. The last one fills up the last clip."""
        count = self._record.shape("frames/index")[0]
        if not (length := self._clip_length):
            return np.arange(count)
        return np.arange(-(-count // length) * length).clip(max=count - 1).reshape(-1, length)

    @cached_property
    def _width(self) -> int:
        return self._record.shape("objects/valid")[1]

    @cached_property
    def _nodes(self) -> NDArray[np.int64]:
        """(T, n) or (K, L, n): the stored object at each place, as t * N + slot."""
        linked = self._clip_length is not None
        slots = self._record["tracks/slots"][self._frames] if linked else np.arange(self._width)
        return np.asarray(self._frames[..., None] * self._width + slots[..., : self._top])

    def _places(self, name: str) -> tuple[NDArray[np.int64], int] | None:
        """Where each entry of a stored array comes from, and how many of its axes that indexes."""
        axes = self._record.axes(name) if self._top or self._clip_length else ()
        if axes[:2] == (SAMPLE, SLOT):
            raise StoreError(f"top and clips go by frames/index, but {name} has frames of its own")
        if axes[:2] == (FRAME, SLOT) and (self._clip_length or name != "tracks/slots"):
            return self._nodes, 2
        if axes[:1] == (FRAME,) and self._clip_length:
            return self._frames, 1
        return None

    def pending(self, name: str) -> Pending:
        if (array := self._computed(name)) is not None:
            return Pending(array.shape, array.dtype, lambda out: np.copyto(out, array))
        record = self._record
        shape, dtype = record.shape(name), record.dtype(name)
        if (found := self._places(name)) is None:
            return Pending(shape, dtype, lambda out: record.read(name, out))
        places, axes = found

        def fill(out: NDArray[Any]) -> None:
            rows = record[name].reshape(-1, *shape[axes:])
            rows.take(places, axis=0, out=out, mode="clip")  # the default mode copies twice

        return Pending((*places.shape, *shape[axes:]), dtype, fill)

    def array(self, name: str) -> NDArray[Any]:
        return self.pending(name).array()

    @cached_property
    def _edges(self) -> tuple[NDArray[Any], NDArray[np.int64]]:
        """`graph/edges` by the new frames and slots, and the stored row that each came from."""
        stored, frames = self._record["graph/edges"], self._frames.ravel()
        nodes = self._nodes.reshape(len(frames), -1)
        moved = np.full(len(frames) * self._width, -1)
        moved[nodes] = np.arange(nodes.shape[1])
        # The frames that fill up the last clip have the last frame's edges.
        fillers = np.arange(frames[-1] + 1, len(frames))
        last = np.flatnonzero(stored[:, 0] == frames[-1])
        rows = np.concatenate([np.arange(len(stored)), np.tile(last, len(fillers))])
        edges = stored[rows]
        edges[:, 1::2] = moved[edges[:, :1] * self._width + edges[:, 1::2]]
        edges[len(stored) :, 0] = np.repeat(fillers, len(last))
        kept = (edges[:, 1::2] >= 0).all(1)
        return edges[kept], rows[kept]

    def _computed(self, name: str) -> NDArray[Any] | None:
        match name, bool(self._top or self._clip_length):
            case "objects/relative_boxes", _:
                boxes = relative_boxes(self.array("objects/boxes"), self._record["frames/size"])
                return np.asarray(boxes * self.array("objects/valid")[..., None])
            case "graph/adjacency", _:
                valid = self.array("objects/valid")
                slots = valid.shape[-1]
                adjacency = normalised_adjacency(self._edges[0], valid.reshape(-1, slots))
                return adjacency.reshape(*valid.shape, slots)
            case "graph/edge_index", _:
                edges = self._edges[0].astype(np.int64)
                return np.asarray(edges[:, 0] * self._nodes.shape[-1] + edges[:, 1::2].T)
            case "graph/edge_type", _:
                return self._edges[0][:, 2].astype(np.int64)
            case "graph/num_nodes", _:
                return np.array(self._nodes.size)
            case ("graph/edge_weight", _) | ("graph/scores", True):
                return self._record["graph/scores"][self._edges[1]]
            case "graph/edges", True:
                return self._edges[0]
            case "tracks/slots", _ if self._clip_length:  # which stored slot each place holds
                return (self._nodes % self._width).astype(self._record.dtype(name))
        return None
