"""The frames that are worth showing to a network, judged from the scan alone."""

from __future__ import annotations

import heapq
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..shots.alignment import Floats
from ..shots.scan import Scan

ALIKE = 2.0  # grey levels; a stretch whose frames deviate less from their mean is not split
_POINTS = 256  # a longer stretch is judged by so many of its frames


@dataclass(frozen=True)
class Candidates:
    """C frames in order, each of which stands for a stretch of one shot."""

    rows: NDArray[np.int64]  # (C,) rows of the scan
    shots: NDArray[np.int64]  # (C,)
    seconds: NDArray[np.float64]  # (C,) the length of the stretch
    looks: Floats  # (C, 336) the frame's layout and colours, in grey levels


def _looks(scan: Scan, rows: NDArray[np.int64]) -> Floats:
    parts = [scan.measures[name][rows].reshape(len(rows), -1) for name in ("layout", "colours")]
    return np.hstack(parts).astype(np.float32)


def _spaced(rows: NDArray[np.int64]) -> NDArray[np.int64]:
    return rows[:: -(-len(rows) // _POINTS)]


def _split(scan: Scan, rows: NDArray[np.int64]) -> tuple[float, int]:
    """How much there is to gain by splitting a stretch, and after how many frames to do it."""
    points = _spaced(rows)
    looks = _looks(scan, points)
    looks -= looks.mean(0)
    spread = float(np.sqrt(np.square(looks).mean()))
    if spread < ALIKE:
        return 0.0, 0
    left = np.arange(1, len(points))
    explained = np.square(looks.cumsum(0)[:-1]).sum(1) / (left * left[::-1])
    # The root evens things out: a network sees more change in a calm shot than its pixels show.
    return len(rows) * spread**0.5, int(np.searchsorted(rows, points[explained.argmax() + 1]))


def _representative(scan: Scan, rows: NDArray[np.int64], free: NDArray[np.bool_]) -> int:
    """A frame that is sharp and typical of the stretch; a `free` one if it is nearly as good."""
    rows = np.union1d(_spaced(rows), rows[free[rows]][:_POINTS])
    looks, detail = _looks(scan, rows), scan.measures["detail"][rows] + 1
    odd = np.square(looks - looks.mean(0)).mean(1) + ALIKE**2
    blur = np.log(np.quantile(detail, 0.75) / detail).clip(0)
    return int(rows[(odd / odd.mean() + 2 * blur - 0.5 * free[rows]).argmin()])


def propose(scan: Scan, limit: int, free: NDArray[np.int64]) -> Candidates:
    """At least one frame and at most `limit`, from every shot that has a picture if that allows.

    The `free` rows are preferred, because the network sees them anyway.
    """
    clear = np.flatnonzero(scan.clear)
    if not len(clear):
        # Nothing but darkness or a fade: the frames that show the most have to do.
        shown = scan.measures["contrast"] + scan.measures["layout"].mean((1, 2))
        clear = np.flatnonzero(shown >= shown.max() / 2)
    shots = np.split(clear, np.flatnonzero(np.diff(scan.shot_of(clear))) + 1)
    heap: list[tuple[float, int, int, NDArray[np.int64]]] = []

    def push(rows: NDArray[np.int64]) -> None:
        gain, place = _split(scan, rows)
        heapq.heappush(heap, (-gain, int(rows[0]), place, rows))

    for rows in sorted(shots, key=len, reverse=True)[:limit]:
        push(rows)
    while len(heap) < limit and heap[0][0] < 0:
        _, _, place, rows = heapq.heappop(heap)
        push(rows[:place])
        push(rows[place:])

    stretches = [rows for *_, rows in sorted(heap, key=lambda item: item[1])]
    is_free = np.zeros(len(scan.clear), bool)
    is_free[free] = True
    chosen = np.array([_representative(scan, rows, is_free) for rows in stretches])
    seconds = np.array([len(rows) for rows in stretches]) / scan.rate
    return Candidates(chosen, scan.shot_of(chosen), seconds, _looks(scan, chosen))
