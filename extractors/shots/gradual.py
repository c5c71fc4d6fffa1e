"""Fades, dissolves, wipes and flashes: the frames that show no shot as it is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .alignment import Floats
from .cuts import FLAT, MOMENT, SURE, differ, is_back
from .measures import Measures, recolouring, widespread
from .network import Chances

BLANK = 2.0  # grey levels of contrast
BLACK = 24  # grey levels; some files put black at 16
FADED = 0.15  # of the contrast on either side
LONGEST = 3.0  # seconds that half of a fade may take
LIKELY = 0.9  # the chance that a dissolve or wipe must reach; real videos have few
CERTAIN = 0.97  # and one that leaves the colours as they were, as movement does
FLASH = 25  # grey levels


class Transition(NamedTuple):
    """Rows `first` to `stop` - 1 show no shot purely. A new one starts at `start`, if at all."""

    first: int
    stop: int
    start: int | None


def runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """[first, stop] of each run of True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


def covered(transitions: list[Transition], count: int) -> NDArray[np.bool_]:
    """(count,) whether a row is in any of them."""
    inside = np.zeros(count, bool)
    for first, stop, _ in transitions:
        inside[first:stop] = True
    return inside


def _peaks(values: Floats, reach: int) -> tuple[Floats, Floats]:
    """The greatest value within `reach` rows up to each row, and from each row on."""
    padded = np.pad(values, reach, mode="edge")
    peaks = np.lib.stride_tricks.sliding_window_view(padded, reach + 1).max(1)
    return peaks[: len(values)], peaks[reach:]


def _ramp(contrast: Floats, rate: float) -> int:
    """For how many frames the contrast, read away from a blank frame, keeps growing."""
    ahead = max(1, round(rate / 4))
    contrast = contrast[: int(LONGEST * rate) + ahead]
    later = contrast[np.minimum(np.arange(len(contrast)) + ahead, len(contrast) - 1)]
    growing = later > contrast * (1 + 0.75 * ahead / rate / LONGEST)
    length = int(np.append(growing, False).argmin())
    return length if length and contrast[0] < 0.7 * contrast[length] else 0


def find_fades(
    measures: Measures, rate: float, cuts: list[int], jolts: list[int]
) -> list[Transition]:
    """Passages through black, white or any plain colour.

    `rate` is in frames a second. No fade reaches past the rows that `find_cuts` returned.
    """
    contrast, count = measures["contrast"], len(measures)
    # A quick fade may skip the blank frame, and a logo may outlast it.
    low = contrast < np.maximum(BLANK, FADED * np.minimum(*_peaks(contrast, round(rate))))
    fades: list[Transition] = []
    # The step into or out of the blank may look like a cut, however long the fade.
    inner = [row for row in cuts if not low[max(row - 2, 0) : row + 2].any()]
    walls = np.unique([0, *inner, *jolts, count])
    for dark, light in runs(low):
        earliest = walls[np.searchsorted(walls, dark, side="right") - 1]
        latest = walls[np.searchsorted(walls, light)]
        first = dark - _ramp(contrast[earliest:dark][::-1], rate)
        stop = light + _ramp(contrast[light:latest], rate)
        if fades and first < fades[-1].stop:
            first = fades.pop().first
        if (first, stop) == (dark, light) and (light - dark > MOMENT * rate or low.all()):
            continue  # a shot of its own, between cuts
        blankest = contrast[dark:light] < contrast[dark:light].min() + BLANK / 2
        dawn = light - int(blankest[::-1].argmax())
        start = light if stop == light else dark if first == dark else dawn
        ends = np.array([first - 1, stop]).clip(0, count - 1)
        is_quick = stop - first <= 1.5 * MOMENT * rate
        divides = (
            0 < dark < light < count
            and widespread(measures, ends, np.full(2, dark)).any()
            and not (is_quick and is_back(measures, ends[:1], ends[1:], dark))
        )
        fades.append(Transition(first, stop, start if divides else None))
    return fades


def find_flashes(measures: Measures, rate: float) -> NDArray[np.bool_]:
    """(n,) whether a frame is far brighter than some shortly before it and some shortly after."""
    brightness, reach = measures["layout"].mean((1, 2)), int(MOMENT * rate / 2)
    return brightness + np.minimum(*_peaks(-brightness, reach)) > FLASH


def find_blanks(measures: Measures) -> NDArray[np.bool_]:
    """(n,) whether a frame is black, but for a logo at most, or plain white."""
    layouts = measures["layout"]
    black = ((layouts > BLACK).mean((1, 2)) < 0.02) & (measures["colours"].max((1, 2, 3)) < 128)
    return black | ((measures["contrast"] < BLANK) & (layouts.min((1, 2)) > 255 - BLACK))


def find_blends(
    measures: Measures, chances: Chances, cuts: list[int], fades: list[Transition]
) -> list[Transition]:
    """Dissolves and wipes between two different scenes, outside the `fades`."""
    count, sure = len(measures), np.array([row for row in cuts if chances.cut[row] > SURE], int)
    taken = covered(fades, count)
    halves = {row: (stop - first) / 2 for first, stop, _ in fades for row in (first, stop)}
    middles = runs((chances.middle > 0.5) & ~taken)
    middles = [[a, b] for a, b in middles if chances.middle[a:b].max() > LIKELY]
    pure = (chances.inside < 0.4) | taken
    pure[sure] = pure[sure - 1] = True  # so a cut just before or after still counts
    outside = np.r_[-1, np.flatnonzero(pure), count]
    blends: list[Transition] = []
    for place, (begin, end) in enumerate(middles):
        earliest = blends[-1].stop if blends else 0
        latest = (end + middles[place + 1][0]) // 2 if place + 1 < len(middles) else count
        first = max(outside[np.searchsorted(outside, begin) - 1] + 1, earliest)
        stop = min(outside[np.searchsorted(outside, end)], latest)
        ends = np.array([[first - 1], [stop]]).clip(0, count - 1)
        needed = LIKELY if recolouring(measures, *ends)[0] > FLAT else CERTAIN
        is_likely = chances.middle[begin:end].max() > needed
        if begin and end < count and is_likely and differ(measures, *ends):
            start = min(sure[(first <= sure) & (sure <= stop)], default=(begin + end + 1) // 2)
            # A fade's ramp is found too short where the picture moves. The rest counts no more.
            is_ramp = any(halves.get(row, count) < stop - first for row in (first, stop))
            blends.append(Transition(int(first), int(stop), None if is_ramp else int(start)))
    return blends
