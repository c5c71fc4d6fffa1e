"""Fades, dissolves and flashes: the frames that show no shot as it is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .alignment import Floats
from .cuts import MOMENT, UNRELATED, is_back
from .measures import Measures, unlike, widespread
from .mismatch import slopes

BLANK = 2.0  # grey levels of contrast
BLACK = 24  # grey levels; some files put black at 16
FADED = 0.15  # of the contrast on either side
LONGEST = 3.0  # seconds that a dissolve, or half of a fade, may take
STRAY = 0.2  # how far a dissolve's middle may be from a mix of its ends; a cut or wipe has 0.25
FLASH = 25  # grey levels
_CHUNK = 1024


class Transition(NamedTuple):
    """Rows `first` to `stop` - 1 show no shot purely. A new one starts at `start`, if at all."""

    first: int
    stop: int
    start: int | None


def _runs(flags: NDArray[np.bool_]) -> list[list[int]]:
    """[first, stop] of each run of True."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2).tolist()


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
    for dark, light in _runs(low):
        earliest = walls[np.searchsorted(walls, dark, side="right") - 1]
        latest = walls[np.searchsorted(walls, light)]
        first = dark - _ramp(contrast[earliest:dark][::-1], rate)
        stop = light + _ramp(contrast[light:latest], rate)
        if fades and first < fades[-1].stop:
            first = fades.pop().first
        if (first, stop) == (dark, light) and (light - dark > MOMENT * rate or low.all()):
            continue  # a shot of its own, between cuts
        start = light if stop == light else dark if first == dark else (dark + light) // 2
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


def _edges(measures: Measures, rows: NDArray[np.int64]) -> Floats:
    layouts = measures["layout"][rows].astype(np.float32)
    return slopes(layouts).reshape(len(rows), 2 * layouts.shape[1] * layouts.shape[2])


def _mix(old: Floats, middle: Floats, new: Floats) -> tuple[Floats, Floats]:
    """How far along the line from `old` to `new` each middle is, and its squared stray from it."""
    line, offset = new - old, middle - old
    length = np.vecdot(line, line) + line.shape[-1]
    along = np.vecdot(offset, line) / length
    return along, np.vecdot(offset, offset) / length - along**2


def _mixes(measures: Measures, rows: NDArray[np.int64], half: int) -> list[tuple[float, int, int]]:
    """(score, row, half) for the rows that mix the pictures `half` frames before and after them."""
    detail = measures["detail"]
    # Implied by the limits on `along` and `kept` below, and far cheaper.
    rows = rows[detail[rows] < 0.81 * np.maximum(detail[rows - half], detail[rows + half])]
    old, middle, new = (_edges(measures, rows + shift) for shift in (-half, 0, half))
    along, stray = _mix(old, middle, new)
    stray /= np.maximum(4 * along * (1 - along), 1e-3)
    apart = np.vecdot(new - old, new - old) / (np.vecdot(old, old) + np.vecdot(new, new) + 1)
    # Slow movement also passes along that line, but keeps its fine detail. The details of two
    # unrelated pictures partly cancel.
    of_old, of_new = (1 - along) * detail[rows - half] ** 0.5, along * detail[rows + half] ** 0.5
    kept = (detail[rows] - of_old**2 - of_new**2) / np.maximum(2 * of_old * of_new, 1e-3)
    likely = (np.abs(along - 0.5) < 0.3) & (stray < STRAY) & (apart > 0.4) & (np.abs(kept) < 0.4)
    rows, scores = rows[likely], (apart * (1 - stray))[likely]
    ends = rows - half, rows + half
    differ = (unlike(measures, *ends) > UNRELATED) & widespread(measures, *ends)
    return [(score, row, half) for score, row in zip(scores[differ], rows[differ], strict=True)]


def find_dissolves(measures: Measures, rate: float, taken: NDArray[np.bool_]) -> list[Transition]:
    """Stretches that are a mix of two different scenes, outside the (n,) rows already `taken`."""
    count = len(measures)
    found = []
    halves = np.unique(np.round(1.4 ** np.arange(16)).astype(int))
    for half in halves[halves <= max(1, rate * LONGEST / 2)].tolist():
        centres = np.arange(half, count - half, max(1, half // 4))
        for first in range(0, len(centres), _CHUNK):
            found += _mixes(measures, centres[first : first + _CHUNK], half)
    taken, dissolves = taken.copy(), []
    for _, row, half in sorted(found, reverse=True):
        rows = np.arange(row - half, row + half + 1)
        if taken[rows].any():
            continue
        edges = _edges(measures, rows)
        along, _ = _mix(edges[:1], edges, edges[-1:])
        if np.diff(along).max() > max(0.5, 0.85 / half):
            continue  # a cut
        # The ramp is timed by its middle half: its ends are lost in the shots' own movement.
        middle = int(rows[0] + (along < 0.5).sum())
        reach = int((np.abs(along - 0.5) < 0.3).sum())
        first, stop = max(middle - reach, 1), min(middle + reach, count - 1)
        taken[min(first, rows[1]) : max(stop, rows[-1])] = True
        dissolves.append(Transition(first, stop, middle))
    return dissolves
