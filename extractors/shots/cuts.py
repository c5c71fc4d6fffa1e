"""Hard cuts: frames that match their predecessor far worse than their neighbours match theirs."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from .alignment import Floats
from .measures import Measures, recolouring, unlike, widespread
from .network import Chances

RISE = 0.2  # of mismatch above that of the neighbouring frames
UNRELATED = 0.4  # a mismatch that only a cut or violent movement reaches
MONTAGE = 0.5  # above this, equal jumps a few frames away are more cuts, not a low frame rate
SAME_SCENE = 0.25  # layouts that match better than this show one scene
MOMENT = 0.4  # seconds; the longest flash, and the longest that a low frame rate holds a picture
FLAT = 8  # grey levels of contrast, below which only colour can tell pictures apart
REPEAT = 0.5  # grey levels; a layout that changes less, on average, is the last frame again
UNLIKELY, SURE = 0.05, 0.7  # chances of a cut
_CHUNK = 4096


def _fresh(measures: Measures) -> NDArray[np.int64]:
    """The rows that do not repeat the one before."""
    change = np.zeros(len(measures))
    for first in range(1, len(measures), _CHUNK):
        layouts = measures["layout"][first - 1 : first + _CHUNK].astype(np.int16)
        change[first : first + _CHUNK] = np.abs(np.diff(layouts, axis=0)).mean((1, 2))
    return np.flatnonzero(change > REPEAT)


def _usual(values: Floats) -> float:
    """The level of some neighbours' changes, which one cut among them only half raises."""
    return float(np.sort(values)[-2:].sum() / 2)


def is_back(
    measures: Measures, before: NDArray[np.int64], after: NDArray[np.int64], row: int
) -> bool:
    """Whether a row of `after` shows what one of `before` did, in spite of the jump at `row`."""
    first = np.append(row - 1, before.repeat(len(after)))
    second = np.append(row, np.tile(after, len(before)))
    edges, colours = unlike(measures, first, second), recolouring(measures, first, second)
    # Movement during a flash spoils the match of edges, so they need match less if the colours do.
    same_edges = edges[1:] < min(SAME_SCENE, edges[0] / 2)
    same_colours = (edges[1:] < UNRELATED) & (colours[1:] + FLAT < colours[0] / 3)
    return bool((same_edges | same_colours).any())


def differ(measures: Measures, first: NDArray[np.int64], second: NDArray[np.int64]) -> bool:
    """Whether two rows, each in an array of its own, show different scenes."""
    plain = measures["contrast"][[first, second]].max() < FLAT
    changed = plain or unlike(measures, first, second)[0] > SAME_SCENE
    return bool(changed and widespread(measures, first, second)[0])


def _is_passing(measures: Measures, times: NDArray[np.float64], row: int) -> bool:
    first, stop = np.searchsorted(times, [times[row] - MOMENT, times[row] + MOMENT])
    step = max(1, (stop - first) // 10)
    before = np.arange(row - 1, min(first, row - 1) - 1, -step)
    return is_back(measures, before, np.arange(row, max(stop, row + 1), step), row)


def find_cuts(
    measures: Measures, times: NDArray[np.float64], chances: Chances
) -> tuple[list[int], list[int]]:
    """The rows that follow a cut, and those that only jump as a flash or a glitch comes or goes.

    The network's `chances` decide where it is sure, and the rules elsewhere.
    """
    fresh = _fresh(measures)
    change = measures["mismatch"].astype(np.float32)
    flat = measures["contrast"] < FLAT
    plain = np.flatnonzero(flat[1:] & flat[:-1])
    for rows in np.split(plain, np.arange(_CHUNK, len(plain), _CHUNK)):
        change[rows + 1] = np.maximum(change[rows + 1], recolouring(measures, rows, rows + 1) / 60)
    cuts: list[int] = []
    jolts: list[int] = []
    sure = (chances.cut > SURE) & (change > RISE / 2)
    for place in np.flatnonzero(((change > RISE) | sure)[fresh]):
        row = int(fresh[place])
        near = np.append(fresh[max(place - 2, 0) : place], fresh[place + 1 : place + 3])
        near = near[(np.abs(near - row) <= 2) | (np.abs(times[near] - times[row]) <= MOMENT)]
        sudden = sure[row] or change[row] > _usual(change[near]) + RISE
        if not sudden and change[row] > UNRELATED:
            # In violent movement no edges match, but the colours stay.
            rows = np.append(row, near)
            colour = recolouring(measures, rows - 1, rows)
            if change[row] > MONTAGE:
                colour[1:] *= np.abs(times[near] - times[row]) < MOMENT / 3
            sudden = colour[0] > 3 * _usual(colour[1:]) + FLAT
        if sudden and widespread(measures, np.array([row - 1]), np.array([row]))[0]:
            # To the network, a cut with one mixed frame is a dissolve. It knows no plain colours.
            chance = chances.cut[row] + chances.middle[row - 1 : row + 1].max()
            unlikely = chance < UNLIKELY and not flat[row - 1 : row + 1].any()
            (jolts if unlikely or _is_passing(measures, times, row) else cuts).append(row)
    return cuts, jolts
