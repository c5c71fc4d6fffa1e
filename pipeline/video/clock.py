"""Making sense of timestamps that restart, leap, go wild or are missing. All are in seconds."""

from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

Seconds = NDArray[np.float64]

_WOBBLE = 4  # frames by which interpolated times may step back, which is no restart
_LONGEST_B_RUN = 3.5  # frames
_MOST_WILD = 0.2  # of the frames; more disorder than that is B-frames with decoding times


def splices(dts: Seconds, period: float, pause: float) -> Seconds:
    """(P,) to add so that a clock runs on where it restarts, strays or leaps over `pause`."""
    known = np.flatnonzero(~np.isnan(dts))
    steps, wobble = np.diff(dts[known]), _WOBBLE * period
    spliced = (steps < -wobble) | (steps > pause)
    jumps = np.flatnonzero(np.abs(steps) > wobble)
    undone = np.abs(steps[jumps[:-1]] + steps[jumps[1:]]) < 2 * wobble
    spliced[jumps[:-1][undone]] = spliced[jumps[1:][undone]] = True
    shift = np.zeros(len(dts))
    shift[known[1:]] = np.where(spliced, period - steps, 0)
    return np.cumsum(shift)


def from_decoding_times(dts: Seconds, delay: int, period: float) -> Seconds:
    """(P,) display times: a frame is shown when the packet `delay` places later is decoded."""
    known = np.flatnonzero(~np.isnan(dts))
    places = np.arange(len(dts)) + delay
    steady = np.asarray(places * period, np.float64)
    if not len(known):
        return steady
    drift = dts[known] - known * period
    # While it gathers B-frames an encoder writes empty chunks, which are no pause in the picture.
    if delay and np.ptp(drift) < _LONGEST_B_RUN * period:
        return steady
    return steady + np.interp(places, known, drift)


def near_decoding_times(pts: Seconds, dts: Seconds) -> Seconds:
    """(P,) `pts` of a stream without B-frames, where none lies a second from its decoding time."""
    lag = pts - dts
    if np.isnan(lag).any() or np.ptp(lag) < 1:
        return pts
    usual = np.median(lag)
    return np.where(np.abs(lag - usual) < 1, pts, dts + usual)


def gaps(times: Seconds, most: int) -> NDArray[np.int64]:
    """The frames that follow the `most` longest holes in the rhythm of ascending `times`."""
    if len(steps := np.diff(times)) < 2:
        return np.empty(0, np.int64)
    around = np.concatenate([[0], steps, [0]])
    usual = np.maximum(np.median(steps), np.minimum(around[:-2], around[2:]))
    holes = np.flatnonzero(steps > 1.6 * usual)
    return holes[np.argsort(-steps[holes], kind="stable")[:most]] + 1


def tamed(times: Seconds) -> Seconds:
    """(n,) `times` of frames as a decoder gave them, with the few that are out of order replaced.

    Sorting would hand each frame after a wild one its neighbour's time.
    """
    if not 0 < (np.diff(times) < 0).sum() <= _MOST_WILD * len(times):
        return times
    places, ordered = np.arange(len(times)), np.sort(times)
    period = np.median(np.diff(ordered))
    choices = []
    # Next to an end, leaving out a wild time and leaving out its neighbour are as good.
    for sound in _longest_rise(times), places[::-1][_longest_rise(-times[::-1])][::-1]:
        if len(sound) >= (1 - _MOST_WILD) * len(times):
            drift = times[sound] - sound * period
            choices.append(places * period + np.interp(places, sound, drift))

    def unevenness(times: Seconds) -> float:
        return float(np.abs(np.diff(times) - period).sum())

    mended = min(choices, key=unevenness, default=ordered)
    return mended if unevenness(mended) < unevenness(ordered) - period / 2 else times


def _longest_rise(times: Seconds) -> NDArray[np.int64]:
    """The places of a longest subsequence that never falls, by patience sorting."""
    tops: list[float] = []
    piles = []
    for time in times.tolist():
        piles.append(pile := bisect_right(tops, time))
        tops[pile : pile + 1] = [time]
    rise: list[int] = []
    for place in reversed(range(len(piles))):
        if piles[place] == len(tops) - 1 - len(rise):
            rise.append(place)
    return np.array(rise[::-1], np.int64)
