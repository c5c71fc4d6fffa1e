"""Hard cuts: frames that match their predecessor far worse than their neighbours match theirs."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .alignment import Floats
from .measures import Measures, unlike

RISE = 0.2  # of mismatch above that of the neighbouring frames
UNRELATED = 0.4  # a mismatch that only a cut or violent movement reaches
SAME_SCENE = 0.25  # layouts that match better than this show one scene
MOMENT = 0.4  # seconds; the longest flash, and the longest that a low frame rate holds a picture
FLAT = 8  # grey levels of contrast, below which only colour can tell pictures apart
REPEAT = 0.5  # grey levels; a layout that changes less, on average, is the last frame again
_CHUNK = 4096


def _changes(measures: Measures) -> tuple[Floats, Floats]:
    """(n,) mean changes, in grey levels, of the layout and of the colours wherever they lie."""
    layout, colour = np.zeros((2, len(measures)), np.float32)
    for first in range(1, len(measures), _CHUNK):
        chunk, rows = measures[first - 1 : first + _CHUNK], slice(first, first + _CHUNK)
        layout[rows] = np.abs(np.diff(chunk["layout"].astype(np.int16), axis=0)).mean((1, 2))
        palette = np.sort(chunk["colours"].astype(np.int16).reshape(len(chunk), 3, -1))
        colour[rows] = np.abs(np.diff(palette, axis=0)).mean((1, 2))
    return layout, colour


def _usual(values: Floats) -> float:
    """The level of some neighbours' changes, were one of them a cut too."""
    return float(np.sort(values)[-2:].sum() / 2)


def _is_flash(measures: Measures, times: NDArray[np.float64], row: int) -> bool:
    """Whether the scene from shortly before `row` is back shortly after it."""
    first, stop = np.searchsorted(times, [times[row] - MOMENT, times[row] + MOMENT])
    step = max(1, (stop - first) // 10)
    before = np.arange(row - 1, min(first, row - 1) - 1, -step)
    after = np.arange(row, max(stop, row + 1), step)
    across = unlike(measures, before.repeat(len(after)), np.tile(after, len(before)))
    return bool(across.min() < min(SAME_SCENE, across[0] / 2))


def find_cuts(measures: Measures, times: NDArray[np.float64]) -> tuple[list[int], list[int]]:
    """The rows that follow a cut, and those at which a flash comes or goes."""
    layout, colour = _changes(measures)
    flat = measures["contrast"] < FLAT
    change = measures["mismatch"].astype(np.float32)
    change = np.maximum(change, (flat & np.roll(flat, 1)) * np.minimum(colour / 60, 1))
    fresh = np.flatnonzero(layout > REPEAT)
    cuts: list[int] = []
    flashes: list[int] = []
    for place in np.flatnonzero(change[fresh] > RISE):
        row = int(fresh[place])
        near = np.append(fresh[max(place - 2, 0) : place], fresh[place + 1 : place + 3])
        near = near[(np.abs(near - row) <= 2) | (np.abs(times[near] - times[row]) <= MOMENT)]
        sudden = change[row] > _usual(change[near]) + RISE
        # In violent movement no edges match, but the colours stay.
        recoloured = change[row] > UNRELATED and colour[row] > 3 * _usual(colour[near]) + FLAT
        if sudden or recoloured:
            (flashes if _is_flash(measures, times, row) else cuts).append(row)
    return cuts, flashes
