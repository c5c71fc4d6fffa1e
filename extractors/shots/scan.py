"""One look at every frame of a video: its shots, its camera's path and what keyframes need."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .alignment import Floats
from .camera import camera_path, steady
from .cuts import MOMENT, find_cuts
from .gradual import covered, find_blanks, find_blends, find_fades, find_flashes
from .measures import MEASURES, Measures, measure
from .network import chances_of

THUMBNAIL = (64, 48)  # width and height, whatever the video's proportions
_BLOCK = 48  # frames measured at once: enough to spread NumPy's overhead, and still in the cache
_FASTEST = 240.0  # frames a second; windows in seconds must not grow with a nonsense time base


@dataclass(frozen=True)
class Scan:
    """What is known of n frames. Rows count from the first frame scanned."""

    starts: NDArray[np.int64]  # (S,) the first row of each shot, beginning with 0
    camera: Floats  # (n, 3) [s, tx, ty] since the shot's first frame; see `camera_path`
    clear: NDArray[np.bool_]  # (n,) not blank, and not in a fade, a dissolve, a wipe or a flash
    measures: Measures  # (n,)
    rate: float  # mean frames a second

    def shot_of(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.searchsorted(self.starts, rows, side="right") - 1


class Scanner:
    """Takes a thumbnail for each of the (n,) `times`, of a video displayed at `size`."""

    def __init__(self, times: NDArray[np.float64], size: tuple[int, int]) -> None:
        self._times, self._size = times, size
        self._measures = np.empty(len(times), MEASURES)
        # Row 0 is the last frame of the block before.
        self._block = np.empty((_BLOCK + 1, THUMBNAIL[1], THUMBNAIL[0], 3), np.uint8)
        self._measured = self._waiting = 0

    def add(self, thumbnail: NDArray[np.uint8]) -> None:
        """The next frame, as (48, 64, 3) RGB."""
        if self._measured == self._waiting == 0:
            self._block[0] = thumbnail
        self._waiting += 1
        self._block[self._waiting] = thumbnail
        if self._waiting == _BLOCK:
            self._flush()

    def _flush(self) -> None:
        stop = self._measured + self._waiting
        self._measures[self._measured : stop] = measure(self._block[: self._waiting + 1])
        self._block[0] = self._block[self._waiting]
        self._measured, self._waiting = stop, 0

    def finish(self) -> Scan:
        if self._waiting:
            self._flush()
        return interpret(
            self._measures[: self._measured], self._times[: self._measured], self._size
        )


def interpret(measures: Measures, times: NDArray[np.float64], size: tuple[int, int]) -> Scan:
    """Shots and camera movement from the measures of (n,) frames."""
    count, duration = len(times), float(times[-1] - times[0])
    rate = (count - 1) / duration if duration > 0 else 1.0
    rate = min(rate, _FASTEST)
    chances = chances_of(measures, rate)
    cuts, jolts = find_cuts(measures, times, chances)
    fades = find_fades(measures, rate, cuts, jolts)
    transitions = fades + find_blends(measures, chances, cuts, fades)
    mixed = covered(transitions, count)
    # A quick transition also looks like a cut or two, and counts once.
    starts = [row for row in cuts if not mixed[row - 1 : row + 1].any()]
    starts += [start for _, _, start in transitions if start is not None]
    firsts = np.unique([0, *starts])

    lengths = np.diff(firsts, append=count)
    clear = ~mixed & ~find_blanks(measures)
    moves = measures["move"] * (clear & np.roll(clear, 1))[:, None]
    moves[[*firsts, *jolts]] = 0
    # A brief bright shot is no flash.
    clear &= ~find_flashes(measures, rate) | (lengths < 2 * MOMENT * rate).repeat(lengths)
    camera = camera_path(steady(moves, rate, THUMBNAIL), firsts, THUMBNAIL, size)
    return Scan(firsts, camera, clear, measures, rate)
